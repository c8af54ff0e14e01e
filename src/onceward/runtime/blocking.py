"""The runtime for code that has no event loop: scripts, Flask, Django and Streamlit."""

from collections.abc import AsyncGenerator, Coroutine, Generator
from typing import Any, Self, TypeVar

from onceward._base.json_values import Json
from onceward.blocking_calls import BlockingCalls, blocking
from onceward.ledger.ledger import Ledger, SyncLedger
from onceward.results import Result, SessionUpdate, StreamEvent
from onceward.runtime.conversation import await_call, stream_call
from onceward.runtime.runtime import Runtime
from onceward.runtime.session import SessionCalls
from onceward.turn.request import CallOptions, Input

T = TypeVar("T")


class SyncRuntime(BlockingCalls[Runtime]):
    """A `Runtime` whose calls block. Get one from `App.open_sync`, and share it between threads.

    The methods take, return and raise what those of `Runtime` do.
    """

    def __init__(self, opening: Coroutine[Any, Any, Runtime]) -> None:
        """Open a runtime, as in `SyncRuntime(Runtime.create(config_path="config.yml"))`."""
        super().__init__(opening)
        self.ledger = SyncLedger(_ledger_of(self._target))
        """The app's actions, as `Runtime.ledger` has them."""

    def session(self, id: str, *, user_id: str | None = None) -> "SyncSession":
        """Return one user's conversation. See `Runtime.session`."""
        return SyncSession(self, id, user_id)

    def list_tools(self) -> list[Json]:
        """Describe the tools as the model sees them."""
        return self._target.list_tools()

    def get_config(self) -> Json:
        """Return the app's definition as JSON, with its defaults and without its secrets."""
        return self._target.get_config()

    def diagnostics(self) -> Json:
        """Return the state of each HTTP tool's circuit breaker, under the key `circuits`."""
        return self._target.diagnostics()

    upload = blocking(Runtime.upload)
    history = blocking(Runtime.history)
    pending = blocking(Runtime.pending)
    clear_session = blocking(Runtime.clear_session)
    is_handed_off = blocking(Runtime.is_handed_off)
    effects = blocking(Runtime.effects)
    resolve = blocking(Runtime.resolve)
    review = blocking(Runtime.review)
    post = blocking(Runtime.post)
    release = blocking(Runtime.release)
    erase_user = blocking(Runtime.erase_user)
    erase_session = blocking(Runtime.erase_session)
    sweep = blocking(Runtime.sweep)
    dispose = blocking(Runtime.dispose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.dispose()

    def _call(self, asked: Input, options: CallOptions) -> Result:
        return self._wait(await_call(self._target._begin, asked, options))

    def _stream(self, asked: Input, options: CallOptions) -> Generator[StreamEvent, None, None]:
        return self._iterate(stream_call(self._target._begin, asked, options))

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


async def _ledger_of(runtime: Runtime) -> Ledger:
    return runtime.ledger


class SyncSession(SessionCalls[Result]):
    """One user's conversation, with blocking calls. It has the methods of `Session`.

    Attributes:
        stream: The five calls as generators of `StreamEvent`. The last event has the type `result`.
    """

    def __init__(self, runtime: SyncRuntime, session_id: str, user_id: str | None) -> None:
        super().__init__(runtime._call, session_id, user_id)
        self.stream = SessionCalls(runtime._stream, session_id, user_id)
        self._runtime = runtime
        self._session = runtime._target.session(session_id, user_id=user_id)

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
