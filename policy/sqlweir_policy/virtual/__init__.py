"""The schema as a caller sees it: information_schema and DDL, made from the caller's view alone."""
