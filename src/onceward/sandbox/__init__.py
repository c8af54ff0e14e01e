"""The program inside a platform's sandbox: an app's own code behind a minimal MCP server.

The sandbox has no journal, database or provider key. To use memory or `fetch`, it sends a question
on the response stream of the current call. It therefore needs no address of the platform, and its
access ends when that call ends.
"""
