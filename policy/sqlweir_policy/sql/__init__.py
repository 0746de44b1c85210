"""The passes that turn a caller's SQL into the statement that is run."""
