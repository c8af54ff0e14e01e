"""An app over HTTP. Each protocol is a thin adapter over the same calls and events."""

from onceward.server.routes.conversation import router

__all__ = ["router"]
