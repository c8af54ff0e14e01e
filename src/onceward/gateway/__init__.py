"""The gateway: an MCP server that offers other MCP servers' tools, with the ledger in between.

A server behind the gateway is called an *upstream*.

| Module | Its job |
|---|---|
| `config` | Reads the settings |
| `upstream`, `watcher` | Send requests to one upstream, and follow its changes |
| `catalogue`, `tool` | Name the upstreams' tools and prompts, and make each tool a `ToolSpec` |
| `calls`, `replies` | Take a tool call through the ledger, and put its state into a result |
| `passthrough`, `notifications`, `relay` | Pass on everything else, in both directions |
| `endpoint`, `serving` | Assemble the MCP server, and serve it with the console |

Importing this package without the `server` extra raises an `OncewardError` that names the command
which installs the extra.
"""

from onceward._base.distribution import SERVER_MODULES
from onceward.errors import require_extra

require_extra("The gateway", "server", *SERVER_MODULES)
