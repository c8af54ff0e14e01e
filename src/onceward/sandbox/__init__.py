"""What runs inside a platform's sandbox: the app's own code, behind a bare MCP server.

It has no journal, database or provider key. It asks for memory and `fetch` on the stream of the
call in hand, so it needs no address of the platform, and what it may reach ends with that call.
"""
