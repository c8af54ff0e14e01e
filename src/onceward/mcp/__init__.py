"""An app as an MCP server, on the official SDK."""
