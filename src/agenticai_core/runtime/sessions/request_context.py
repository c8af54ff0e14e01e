"""What a tool or a custom agent can reach of the request that it serves."""

from typing import Any

from onceward._base.json_values import Json
from onceward.context import current, log_plainly
from onceward.memory.manager import MemoryManager, MemoryStoreManager
from onceward.tools.environment import EnvironmentVariables


class RequestContext:
    """Make it inside the function that needs it. Outside a request there is none."""

    def __init__(self) -> None:
        try:
            self._scope = current.get()
        except LookupError:
            message = "RequestContext() needs a request. Make it inside a tool, not at import."
            raise RuntimeError(message) from None

    @property
    def request_id(self) -> str:
        return self._scope.request.request_id

    @property
    def context(self) -> Json:
        """What the host supplied, with `userId`, `sessionId` and `appId`."""
        return self._scope.context

    @property
    def idempotency_key(self) -> str | None:
        """The same for every send of one effect. A read-only call has none."""
        return self._scope.idempotency_key

    @property
    def prepared(self) -> Any:
        """What the tool's `prepare` returned, as the user approved it."""
        return self._scope.prepared

    @property
    def auth_token(self) -> str | None:
        return self._scope.request.token

    @property
    def deps(self) -> Any:
        """The app's pools and clients."""
        return self._scope.request.services.deps

    @property
    def host(self) -> str:
        """The URL at which the app is served, if it is."""
        return self._scope.request.services.host

    def get_memory(self) -> MemoryManager:
        return MemoryManager(self._scope)

    def get_memory_store_manager(self, name: str) -> MemoryStoreManager:
        return MemoryStoreManager(self.get_memory(), name)

    async def get_environment_variables(self) -> EnvironmentVariables:
        return EnvironmentVariables(self._scope.variables)


class Logger:
    """Logs to the request in which it is used, so it can be made at import."""

    def __init__(self, name: str, request_context: RequestContext | None = None) -> None:
        self.name = name
        self._scope = request_context and request_context._scope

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
