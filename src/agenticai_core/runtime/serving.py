"""A second import path for `onceward.mcp.serving`."""

from onceward.mcp.serving import serve

__all__ = ["serve"]
