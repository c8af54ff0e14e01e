"""What the loop is handed. It knows these shapes, and nothing of what stands behind them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from onceward._base.json_values import Json
from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.ledger.outcome import Outcome
from onceward.session.events import Call, Event, Question, UserSaid, ViewChange
from onceward.session.state import State
from onceward.turn.request import Chat, Invoke


@dataclass(frozen=True, slots=True)
class Action:
    """A call with all that it needs."""

    tool: ToolSpec
    arguments: Json
    values: Json = field(default_factory=dict)
    identity: str = ""
    """Equal for two actions whose arguments are spelt the same."""
    twin_key: str = ""
    """Equal for two declared effects that would do the same thing, however they are spelt."""
    preview: Json = field(default_factory=dict)
    shown: Json = field(default_factory=dict)
    """A declared effect's visible arguments, as the tool will get them."""
    valid_until: int | None = None
    """When the data that it rests on expires."""
    prepared: Any = None
    is_reviewed: bool = False


@dataclass(frozen=True, slots=True)
class Lookup:
    """A read-only action that must run first. Its result is kept as a note."""

    action: Action
    note: str
    ttl_ms: int
    is_hook: bool = False
    """It is part of the call's own tool, and not a call of another."""


Verdict = Action | Lookup | Question | Outcome
"""What comes next for a call: it runs, something else runs first, the user is asked, or it ends."""


class Guards(Protocol):
    """Pure functions of the state."""

    def schema(self, tool: str) -> Json:
        """The inputs that a model may give."""

    def screen(self, tool: str, arguments: Json) -> Json:
        """The model's arguments, less any that are not the model's to give."""

    def examine(self, call: Call, state: State) -> Verdict: ...

    def twin_key(self, tool: str, arguments: Json, values: Json) -> str:
        """The `Action.twin_key` that a stored action has under the tool as it is now."""

    def conclude(self, call: Call, outcome: Outcome, state: State, now: int) -> list[Event]:
        """The call's `CallFinished`, then whatever follows from it."""

    def present(self, tool: str, outcome: Outcome) -> tuple[Outcome, str | None]:
        """An outcome as the user may see it, and the model's view of it if that differs."""


Record = Callable[[ViewChange], None]
"""Appends an event to the journal, and applies it to the state."""


class AgentStep(Protocol):
    async def __call__(self, state: State, scope: TurnContext, record: Record) -> Json:
        """The model's next message, or an OncewardError."""


class AdmissionPolicy(Protocol):
    """Raises an OncewardError at what may not go ahead just now."""

    async def message(self, chat: Chat, scope: TurnContext) -> UserSaid:
        """The message as it is to be stored."""

    async def screen(self, text: str, scope: TurnContext) -> str:
        """The same, for a user's words that are stored ahead of a turn or beside it."""

    async def invocation(self, asked: Invoke, state: State, scope: TurnContext) -> Invoke: ...

    async def tool(self, tool: ToolSpec, scope: TurnContext) -> None: ...
