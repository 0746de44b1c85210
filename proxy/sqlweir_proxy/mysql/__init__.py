"""The front that MySQL clients talk to. It reaches the database only through the gateway."""
