"""The terminal chat.

The runtime has an event loop in another thread, so it keeps working while the user types.
"""

import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onceward._base.json_values import digest
from onceward._base.threads import block_on
from onceward.cli.common import DEFAULT_SESSION
from onceward.cli.screen import Screen, aside, say
from onceward.errors import ErrorCode, OncewardError
from onceward.results import Result, StreamEvent
from onceward.runtime.runtime import Runtime
from onceward.turn.request import CallOptions

if TYPE_CHECKING:
    from onceward.workspace.remote import Remote

HELP = (
    "/attach FILE adds a file, /cancel drops a question, /new starts over, /quit or Ctrl-D exits."
)

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}


def talk(
    creation: "Coroutine[Any, Any, Runtime | Remote]",
    session_id: str,
    user_id: str,
    token: str | None = None,
) -> None:
    """Open a runtime with `creation`, chat until the user leaves, and then close the runtime."""
    with suppress(ImportError):
        import readline  # noqa: F401  (it gives `input` line editing)

    runtime = block_on(creation)
    try:
        if session_id == DEFAULT_SESSION:
            session_id = block_on(_default_session(runtime, user_id))
        _Chat(runtime, session_id, user_id, token).run()
    except (EOFError, KeyboardInterrupt):
        print()
    finally:
        with suppress(KeyboardInterrupt):  # a second Ctrl-C does not wait for a running action
            block_on(runtime.dispose())


async def _default_session(runtime: "Runtime | Remote", user_id: str) -> str:
    """The default session belongs to its first user, so each later user gets one of their own."""
    try:
        await runtime.pending(DEFAULT_SESSION, user_id)
    except OncewardError as error:
        if error.code != ErrorCode.AUTH_REJECTED:
            raise
        own = f"{DEFAULT_SESSION}-{digest(user_id)[:8]}"
        aside(f"The session {DEFAULT_SESSION} is another user's, so yours is {own}.")
        return own
    return DEFAULT_SESSION


class _Chat:
    """Reads the user's lines and commands for one session, and shows each turn."""

    def __init__(
        self, runtime: "Runtime | Remote", session_id: str, user_id: str, token: str | None
    ) -> None:
        self._runtime = runtime
        self._session = session_id, user_id
        self._files: list[Path] = []
        self._call: CallOptions = {
            "session_id": session_id,
            "user_id": user_id,
            "auth": {"token": token},
        }

    def run(self) -> None:
        aside(HELP)
        if pending := self._pending():
            Screen().show_result(pending)
        while (
            line := _read_approval() if pending and pending.confirmation else _read("> ")
        ) != "/quit":
            if line == "/new":
                block_on(self._runtime.clear_session(*self._session))
                aside("This is a new conversation.")
            elif line.startswith("/attach "):
                self._files.append(Path(line.removeprefix("/attach ").strip("'\" ")).expanduser())
                aside("The file will be sent with your next message.")
            elif line:
                block_on(_show(self._events(line, pending)))
            pending = self._pending()

    def _events(self, line: str, pending: Result | None) -> AsyncIterator[StreamEvent]:
        """Start the call that a line asks for. The runtime reads typed choices from a message."""
        stream, answer = self._runtime.stream, _ANSWERS.get(line.lower())
        if line == "/cancel":
            return stream.cancel(**self._call)
        if pending and pending.confirmation and answer is not None:
            return stream.confirm(
                confirmation_id=pending.confirmation.id, approve=answer, **self._call
            )
        files, self._files = self._files, []
        return stream.chat(message=line, attachments=files, **self._call)

    def _pending(self) -> Result | None:
        return block_on(self._runtime.pending(*self._session))


async def _show(events: AsyncIterator[StreamEvent]) -> None:
    screen = Screen()
    async for event in events:
        screen.show(event)


def _read_approval() -> str:
    """Read the answer to a confirmation.

    Anything typed before the question appeared, such as a second "y", is discarded first.
    """
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    return _read("Approve? [y/n] ")


def _read(prompt: str) -> str:
    line = input(prompt).removeprefix("\ufeff").strip()
    if not sys.stdin.isatty():  # Echo piped input, so that a transcript shows both sides.
        say(line)
    return line
