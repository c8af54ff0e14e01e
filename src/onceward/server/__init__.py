"""Serves an app over HTTP. Each protocol is a thin adapter over the runtime's calls and events.

Importing this package without the `server` extra raises an `OncewardError` that names the command
which installs the extra.
"""

from onceward.errors import require_extra

require_extra("Serving an app", "server", "fastapi", "python_multipart")

from onceward.server.routes.conversation import router  # noqa: E402

__all__ = ["router"]
