"""Questions and answers as JSON, for HTTP, MCP and jobs."""
