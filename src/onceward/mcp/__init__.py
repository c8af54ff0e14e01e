"""Serves an app as an MCP server, using the official SDK, on the same port as its HTTP routes.

Importing this package without the `server` extra raises an `OncewardError` that names the command
which installs the extra. The client side of MCP is in `onceward.tools.mcp`.
"""

from onceward._base.distribution import SERVER_MODULES
from onceward.errors import require_extra

require_extra("Serving an app", "server", *SERVER_MODULES)
