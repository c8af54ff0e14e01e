"""Tools that call another MCP server.

The MCP SDK is optional and takes a second to import, so `tool` imports the modules that use it only
when it first connects.
"""
