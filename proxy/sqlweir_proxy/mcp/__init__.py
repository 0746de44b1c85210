"""The Model Context Protocol. Its SDK is slow to load and large, so `sdk` and `bridge` are imported only to serve."""
