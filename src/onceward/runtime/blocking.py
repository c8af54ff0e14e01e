"""The runtime for code that has no event loop: scripts, Flask, Django and Streamlit.

Every call runs on one background event loop, while the calling thread waits for it.
"""

import os
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from onceward._base.json_values import Json
from onceward._base.threads import block_on
from onceward.errors import config_error
from onceward.results import Result, SessionUpdate, StreamEvent
from onceward.runtime.conversation import await_call, stream_call
from onceward.runtime.runtime import Runtime
from onceward.runtime.session import SessionCalls
from onceward.turn.request import CallOptions, Input

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Runtime, P], Coroutine[Any, Any, T]],
) -> "Callable[Concatenate[SyncRuntime, P], T]":
    @wraps(method)
    def call(self: "SyncRuntime", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._wait(method(self._runtime, *args, **kwargs))

    return call


class SyncRuntime:
    """A `Runtime` whose calls block. Get one from `App.open_sync`, and share it between threads.

    The methods take, return and raise what those of `Runtime` do.
    """

    def __init__(self, opening: Coroutine[Any, Any, Runtime]) -> None:
        """Open a runtime, as in `SyncRuntime(Runtime.create(config_path="config.yml"))`."""
        self._pid = os.getpid()
        self._runtime = block_on(opening)

    def session(self, id: str, *, user_id: str | None = None) -> "SyncSession":
        """Return one user's conversation. See `Runtime.session`."""
        return SyncSession(self, id, user_id)

    def list_tools(self) -> list[Json]:
        """Describe the tools as the model sees them."""
        return self._runtime.list_tools()

    def get_config(self) -> Json:
        """Return the app's definition as JSON, with its defaults and without its secrets."""
        return self._runtime.get_config()

    def diagnostics(self) -> Json:
        """Return the state of each HTTP tool's circuit breaker, under the key `circuits`."""
        return self._runtime.diagnostics()

    upload = _blocking(Runtime.upload)
    history = _blocking(Runtime.history)
    pending = _blocking(Runtime.pending)
    clear_session = _blocking(Runtime.clear_session)
    is_handed_off = _blocking(Runtime.is_handed_off)
    effects = _blocking(Runtime.effects)
    resolve = _blocking(Runtime.resolve)
    review = _blocking(Runtime.review)
    post = _blocking(Runtime.post)
    release = _blocking(Runtime.release)
    erase_user = _blocking(Runtime.erase_user)
    erase_session = _blocking(Runtime.erase_session)
    sweep = _blocking(Runtime.sweep)
    dispose = _blocking(Runtime.dispose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dispose()

    def _call(self, asked: Input, options: CallOptions) -> Result:
        return self._wait(await_call(self._runtime._begin, asked, options))

    def _stream(self, asked: Input, options: CallOptions) -> Generator[StreamEvent, None, None]:
        return self._iterate(stream_call(self._runtime._begin, asked, options))

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        if os.getpid() != self._pid:  # the threads that would do the work are in the parent
            work.close()
            problem = "This runtime was opened before the process forked."
            raise config_error([f"{problem} Call app.open_sync() in each worker process."])
        return block_on(work)

    def _iterate(self, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        async def next_items() -> list[T]:
            async for item in items:
                return [item]
            return []

        async def close() -> None:
            if not items.ag_running:  # type: ignore[attr-defined]  # Ctrl-C cancels that step
                await items.aclose()

        try:
            while found := self._wait(next_items()):
                yield found[0]
        finally:
            self._wait(close())


class SyncSession(SessionCalls[Result]):
    """One user's conversation, with blocking calls. It has the methods of `Session`.

    Attributes:
        stream: The five calls as generators of `StreamEvent`. The last event has the type `result`.
    """

    def __init__(self, runtime: SyncRuntime, session_id: str, user_id: str | None) -> None:
        super().__init__(runtime._call, session_id, user_id)
        self.stream = SessionCalls(runtime._stream, session_id, user_id)
        self._runtime = runtime
        self._session = runtime._runtime.session(session_id, user_id=user_id)

    def history(self) -> list[Json]:
        """Return the conversation as the user saw it. An entry has a `role`, `content` and `at`."""
        return self._runtime._wait(self._session.history())

    def pending(self) -> Result | None:
        """Return the question that waits for the user, as the result that asked it, or None."""
        return self._runtime._wait(self._session.pending())

    def clear(self) -> None:
        """Delete the conversation. The record of its actions is kept."""
        self._runtime._wait(self._session.clear())

    def watch(self, after: str | None = None) -> Generator[SessionUpdate, None, None]:
        """Follow what is stored in the session. See `Session.watch`."""
        return self._runtime._iterate(self._session.watch(after))
