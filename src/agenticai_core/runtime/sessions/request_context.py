"""What a tool can know of the request that it serves."""

from typing import Any

from agent_core.types import Json
from agent_runtime.context import current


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
    def auth_token(self) -> str | None:
        return self._scope.request.token

    @property
    def deps(self) -> Any:
        """The app's pools and clients."""
        return self._scope.request.services.deps
