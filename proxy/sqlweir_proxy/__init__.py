"""Does the I/O: listeners, upstream connections, state and commands. It decides nothing about SQL."""
