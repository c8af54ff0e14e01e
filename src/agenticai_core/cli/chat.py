"""The terminal chat. The runtime runs on a loop of its own, so it works on while the user types."""

import os
import sys
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent_core.threads import block_on
from agent_runtime import AgentRuntime, Result, StreamEvent, offline
from agent_runtime.definition import Definition, Model
from agent_runtime.errors import config_error
from agent_runtime.providers import model_for, provider_name
from agent_runtime.turn.request import CallOptions
from agenticai_core.cli.apps import load
from agenticai_core.cli.screen import Screen, aside, say

if TYPE_CHECKING:
    from agenticai_core.cli.remote import Remote

HELP = "/attach FILE, /cancel drops a question, /new starts afresh, /quit or Ctrl-D leaves."

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False}
_DEFAULT_MODELS = {
    ("OPENAI_API_KEY", "OPENAI_BASE_URL"): ("openai", "gpt-5.4-mini"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"): ("anthropic", "claude-haiku-4-5"),
    ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"): ("gemini", "gemini-3.8-flash"),
}


def chosen_model(
    provider: str | None, name: str | None, env: Mapping[str, str]
) -> tuple[Model, str]:
    """The model that the flags or else the environment point to, and a line that says which."""
    if provider is None:
        found = (pair[0] for names, pair in _DEFAULT_MODELS.items() if any(map(env.get, names)))
        provider = next(found, "openai" if name else "offline")
    try:
        provider = provider_name(provider)
    except ValueError as error:
        raise config_error([str(error)]) from None
    name = name or dict(_DEFAULT_MODELS.values()).get(provider)
    model = model_for(provider, {"model": name}, env)
    if model.provider is offline.OfflineProvider:
        return model, f"{offline.NOTICE} Set OPENAI_API_KEY to use one."
    if not name:
        raise config_error([f"Name the model for {provider}, with --model."])
    return model, f"Model: {name} ({provider})."


def with_model(
    app: Path | None, provider: str | None, name: str | None
) -> tuple[Definition, Model | None]:
    """An app, and the model to run it with if it has none or the flags name another."""
    chosen, notice = chosen_model(provider, name, os.environ)
    is_overridden = bool(provider or name)
    definition = load(app).compiled({"model": chosen} if is_overridden else {})
    models = (agent.model for agent in definition.agents.values())
    own = None if is_overridden else next(filter(None, models), None)
    if own is None or own.provider is offline.OfflineProvider:
        aside(offline.NOTICE if own else notice)
    return definition, None if own else chosen


def talk(
    creation: "Coroutine[Any, Any, AgentRuntime | Remote]",
    session_id: str,
    user_id: str,
    token: str | None = None,
) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401  (it gives `input` line editing)

    runtime = block_on(creation)
    try:
        _Chat(runtime, session_id, user_id, token).run()
    except (EOFError, KeyboardInterrupt):
        print()
    finally:
        with suppress(KeyboardInterrupt):  # a second Ctrl-C does not wait for a running action
            block_on(runtime.dispose())


class _Chat:
    def __init__(
        self, runtime: "AgentRuntime | Remote", session_id: str, user_id: str, token: str | None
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
                aside("It goes with your next message.")
            elif line:
                block_on(_show(self._events(line, pending)))
            pending = self._pending()

    def _events(self, line: str, pending: Result | None) -> AsyncIterator[StreamEvent]:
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
    """What was typed before the question appeared, such as a second "y", must not answer it."""
    if sys.platform != "win32" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    return _read("Approve? [y/n] ")


def _read(prompt: str) -> str:
    line = input(prompt).removeprefix("\ufeff").strip()
    if not sys.stdin.isatty():  # so that a transcript shows both sides
        say(line)
    return line
