"""The interfaces of what the loop is handed. It knows nothing of their implementations."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

from onceward._base.json_values import Json
from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.ledger.action import Action
from onceward.ledger.outcome import Outcome
from onceward.session.events import Call, Event, FilesSwitched, Question, UserSaid, ViewChange
from onceward.session.state import State
from onceward.turn.request import Chat, FileSwitches, Invoke


@dataclass(frozen=True, slots=True)
class Lookup:
    """A read-only action that must run before a call can. Its result is kept as a note."""

    action: Action
    note: str
    ttl_ms: int
    is_hook: bool = False
    """Whether this is the tool's own `prepare` or `review` function, and not another tool."""


Verdict = Action | Lookup | Question | Outcome
"""What comes next for a call: it runs, something else runs first, the user is asked, or it ends."""


class Guards(Protocol):
    """Decides what each tool call needs. The methods are pure functions, and do no I/O."""

    def schema(self, tool: str) -> Json:
        """Return the schema of the inputs that a model may give."""

    def screen(self, tool: str, arguments: Json) -> Json:
        """Return a model's arguments without those that only guards may fill."""

    def examine(self, call: Call, state: State) -> Verdict: ...

    def twin_key(self, tool: str, arguments: Json, values: Json) -> str:
        """Return the `Action.twin_key` that a stored action has under the tool as it is now."""

    def conclude(self, call: Call, outcome: Outcome, state: State, now: int) -> list[Event]:
        """Return the call's `CallFinished` event, and the events that follow from its outcome."""

    def present(self, tool: str, outcome: Outcome) -> tuple[Outcome, str | None]:
        """Return an outcome as the user may see it, and the model's view of it if that differs."""


Record = Callable[[ViewChange], None]
"""Appends an event to the journal, and applies it to the state."""


@dataclass(slots=True)
class AgentReply:
    """What an agent produced in one step."""

    message: Json
    kind: Literal["message", "plan", "hand back"] = "message"
    """With `hand back`, a worker says that the user's message is outside its job."""
    blocked: dict[str, str] = field(default_factory=dict)
    """The reason why a guardrail blocked a tool call, by the id of that call in the message."""


class AgentStep(Protocol):
    async def __call__(self, state: State, scope: TurnContext, record: Record) -> AgentReply:
        """Return the current agent's next step, or raise an OncewardError."""


class AdmissionPolicy(Protocol):
    """Applies rate limits and guardrails. Each method raises an OncewardError to refuse."""

    async def message(self, chat: Chat, scope: TurnContext) -> UserSaid:
        """Return the user's message as it is to be stored."""

    async def files(
        self, switches: FileSwitches, state: State, scope: TurnContext
    ) -> list[FilesSwitched]:
        """Return the event that switches uploads on and off, if any of them changes."""

    async def screen(self, text: str, scope: TurnContext) -> str:
        """Return a user's text as it is to be stored, for text that is stored outside a turn."""

    async def invocation(self, asked: Invoke, state: State, scope: TurnContext) -> Invoke:
        """Return the application's own tool call, as the guardrails leave it."""

    async def tool(self, tool: ToolSpec, scope: TurnContext) -> None:
        """Check that the tool may be called at this moment."""
