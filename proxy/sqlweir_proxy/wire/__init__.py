"""MySQL's client/server protocol, for both sides. Bytes go in and messages come out; the caller owns the socket."""
