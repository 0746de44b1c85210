"""The Model Context Protocol. Its SDK is slow to load and large, so `tools` and `bridge` are imported only to serve."""
