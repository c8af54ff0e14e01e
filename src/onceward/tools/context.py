"""`Context`: what a tool can reach of the request that it serves."""

from typing import Any, Generic

from typing_extensions import TypeVar

from onceward._base.json_values import Json
from onceward.context import CallContext, current
from onceward.memory.manager import MemoryManager
from onceward.tools.environment import EnvironmentVariables

Deps = TypeVar("Deps", default=Any, covariant=True)


class Context(Generic[Deps]):
    """The request that a tool is running for. `Deps` is the type of the app's `deps`.

    Give a parameter of this type to a tool, to a guardrail, or to a tool's `prepare`, `review`,
    `check` or `reconcile` function. Onceward fills it in, and the model never sees it.
    In a test, `onceward.testing.context` makes one.
    """

    def __init__(self, call: CallContext) -> None:
        self._call = call

    @staticmethod
    def current() -> "Context[Any]":
        """Return the context in code that takes no such parameter, such as a custom agent.

        Raises:
            RuntimeError: If no request is being served, as at import.
        """
        if (call := current.get(None)) is None:
            raise RuntimeError("Context.current() needs a request. Call it in a tool or an agent.")
        return Context(call)

    @property
    def deps(self) -> Deps:
        """The `deps` that the runtime was opened with, or the value of the app's `lifespan`."""
        deps: Deps = self._call.request.services.deps
        return deps

    @property
    def user_id(self) -> str | None:
        """The signed-in user, or None in an anonymous session."""
        return self._call.request.user_id

    @property
    def session_id(self) -> str:
        return self._call.request.session_id

    @property
    def request_id(self) -> str:
        return self._call.request.request_id

    @property
    def idempotency_key(self) -> str | None:
        """The key to give your backend: the same for every send of one action. A read has none."""
        return self._call.idempotency_key

    @property
    def prepared(self) -> Any:
        """What the tool's `prepare` function returned and the user approved, as JSON."""
        return self._call.prepared

    @property
    def results(self) -> Json:
        """In a `Saga`, the result of each earlier step as JSON, by the name of its tool."""
        return self._call.results

    @property
    def context(self) -> Json:
        """The `context` that your application gave, with `userId`, `sessionId` and `appId`."""
        return self._call.context

    @property
    def auth_token(self) -> str | None:
        """The user's token, if a call's `auth` gave one."""
        return self._call.request.token

    @property
    def host(self) -> str:
        """The URL at which the app is served, or the empty string."""
        return self._call.request.services.host

    @property
    def memory(self) -> MemoryManager:
        """The app's memory stores, as this user and session reach them."""
        return MemoryManager(self._call)

    @property
    def env(self) -> EnvironmentVariables:
        """The app's variables that this tool may read."""
        return EnvironmentVariables(self._call.variables)

    @property
    def log(self) -> "RequestLog":
        """A log whose entries carry the session's ids, and have secrets masked."""
        return RequestLog(self._call)


class RequestLog:
    """Writes to the turn's events and the console, and to the standard logger `onceward.TOOL`."""

    def __init__(self, call: CallContext) -> None:
        self._call = call

    def debug(self, message: object) -> None:
        self._write("DEBUG", message)

    def info(self, message: object) -> None:
        self._write("INFO", message)

    def warning(self, message: object) -> None:
        self._write("WARNING", message)

    def error(self, message: object) -> None:
        self._write("ERROR", message)

    def _write(self, level: str, message: object) -> None:
        self._call.log(self._call.tool or self._call.agent or "app", level, str(message))
