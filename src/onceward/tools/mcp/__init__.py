"""A tool of another MCP server. Its SDK takes a second to import, so that waits until needed."""
