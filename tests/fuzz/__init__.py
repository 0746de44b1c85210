"""Fuzz targets for the project's own parsers. `make fuzz` runs them, and `make test` tries their seeds."""
