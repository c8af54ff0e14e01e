"""A server on the official MCP SDK. Each booking is a line in a file.

python mcp_server.py TRANSPORT LEDGER [PORT]
"""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp_types import ToolAnnotations

transport, ledger, *port = sys.argv[1:]
server = MCPServer("Bookings", log_level="CRITICAL")


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
def whoami(ctx: Context) -> dict:
    """Tell who is calling."""
    headers = ctx.headers or (ctx.request_context.meta or {}).get("onceward/headers", {})
    return {"pid": os.getpid(), **{k: headers.get(k) for k in ("authorization", "x-tenant")}}


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def chart(of: str):
    """Draw a chart."""
    return [f"Of {of}.", Image(data=of.encode(), format="png"), Image(data=b"<svg>", format="svg")]


@server.tool()
def book(slot: str) -> str:
    """Book a slot."""
    with Path(ledger).open("a") as file:
        file.write(f"{slot}\n")
    if slot == "crash":
        os._exit(1)
    if slot == "raise":
        raise ValueError("halfway")
    return f"Booked {slot}."


@server.tool(annotations=ToolAnnotations(destructive_hint=True))
def wipe() -> str:
    """Wipe the diary."""
    return "Wiped."


@server.tool(annotations=ToolAnnotations(read_only_hint=False, idempotent_hint=False))
def note() -> str:
    """Add a note."""
    return "Noted."


server.run(transport, **{"host": "127.0.0.1", "port": int(port[0])} if port else {})
