"""`RequestContext` and `Logger`, with which a tool or a custom agent reaches its request."""

from typing import Any

from onceward.context import current, log_plainly
from onceward.memory.manager import MemoryManager, MemoryStoreManager
from onceward.tools.context import Context
from onceward.tools.environment import EnvironmentVariables

__all__ = ["Logger", "RequestContext"]


class RequestContext(Context[Any]):
    """The `Context` of the request being served. Create it inside the function that needs it.

    Raises:
        RuntimeError: If no request is being served, as at import.
    """

    def __init__(self) -> None:
        if (call := current.get(None)) is None:
            message = "RequestContext() needs a request. Make it inside a tool, not at import."
            raise RuntimeError(message)
        super().__init__(call)

    @property
    def headers(self) -> dict[str, str | None]:
        """The request's `userId`, `sessionId`, `appId`, `envId` and `trace_id`.

        These are not its HTTP headers, which hold credentials. If the turn is not traced,
        `trace_id` is the request's id.
        """
        request = self._call.request
        return {
            "userId": request.user_id,
            "sessionId": request.session_id,
            "appId": self.context.get("appId"),
            "envId": request.services.environment,
            "trace_id": request.trace_id or request.request_id,
        }

    def get_memory(self) -> MemoryManager:
        """Return the request's memory stores, as `memory` does."""
        return self.memory

    def get_memory_store_manager(self, name: str) -> MemoryStoreManager:
        """Return a manager for the memory store that has this technical name."""
        return MemoryStoreManager(self.get_memory(), name)

    async def get_environment_variables(self) -> EnvironmentVariables:
        """Return the app's variables that the current tool may read, as `env` does."""
        return self.env


class Logger:
    """Writes entries to the request's events and to standard logging. Await each method.

    A logger can be created at import. Outside a request, it writes only to standard logging.

    Args:
        name: The name that each entry carries.
        request_context: The request to log to. The default is the one current at each call.
    """

    def __init__(self, name: str, request_context: RequestContext | None = None) -> None:
        self.name = name
        self._scope = request_context and request_context._call

    async def debug(self, message: object) -> None:
        self._log("DEBUG", message)

    async def info(self, message: object) -> None:
        self._log("INFO", message)

    async def warning(self, message: object) -> None:
        self._log("WARNING", message)

    async def error(self, message: object) -> None:
        self._log("ERROR", message)

    def _log(self, level: str, message: object) -> None:
        scope = self._scope or current.get(None)
        (scope.log if scope else log_plainly)(self.name, level, str(message))
