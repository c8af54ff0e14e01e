"""The kinds of tool, such as Python, HTTP and MCP. Each is turned into a `ToolSpec`."""
