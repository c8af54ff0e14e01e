"""A second import path for `onceward.server.routes.conversation`."""

from onceward.server.routes.conversation import router

__all__ = ["router"]
