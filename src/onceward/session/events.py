"""What a session's journal holds. These are a stored format: a field may be added, with a default.

Any other change needs a new `VERSION`, and a way to read the old one.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from onceward._base.json_values import Json, type_adapter
from onceward.definition.specs import LEAD, Presentation
from onceward.ledger.outcome import Failure, Outcome

VERSION = 1


@dataclass(frozen=True, slots=True)
class Call:
    """A wish to run a tool. The id is ours, since providers' ids repeat and go missing."""

    id: str
    tool: str
    arguments: Json
    origin: Literal["model", "host", "runtime"]
    flaw: str | None = None
    """Why the model's arguments could not be read."""
    purpose: Literal["run", "choose", "choose again", "task", "task begun"] = "run"
    """`choose` only offers the tool's last result, and `choose again` follows a lost choice.
    A task's `tool` is a worker."""
    agent: str = LEAD
    """Whose call it is."""

    @property
    def is_task(self) -> bool:
        return self.purpose in ("task", "task begun")


@dataclass(frozen=True, slots=True)
class Choice:
    id: str
    label: str
    key: str
    """The backend's id, which `id` may hide."""
    facts: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    kind: Literal["input", "selection", "confirmation"]
    message: str
    id: str = ""
    """A confirmation's id is also its effect's."""
    expires_at: int | None = None
    fingerprint: str = ""
    """Of the tool's definition, when it was asked."""
    missing: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    note: str = ""
    """Where a choice is to be kept."""
    basis: str = ""
    """What the choices came from, or the identity of the action to confirm."""
    preview: Json = field(default_factory=dict)
    arguments: Json | None = None
    """The visible arguments of the action to confirm. The first release did not store them."""
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class TurnStarted:
    request_id: str
    at: int
    presentation: Presentation


@dataclass(frozen=True, slots=True)
class ContextReplaced:
    context: Json


@dataclass(frozen=True, slots=True)
class UserSaid:
    text: str
    attachments: list[Json] = field(default_factory=list)
    """Each one's `id` and `name`."""


@dataclass(frozen=True, slots=True)
class MessageWithdrawn:
    """The provider refused the user's last message, and would refuse every request that held it."""


@dataclass(frozen=True, slots=True)
class HandedBack:
    """A worker that waits for input found the user's message to be about something else."""


@dataclass(frozen=True, slots=True)
class TaskBegan:
    """The task that is first in the queue has been put to its worker."""

    text: str


@dataclass(frozen=True, slots=True)
class Planned:
    text: str


@dataclass(frozen=True, slots=True)
class PromptFilled:
    """The passages of the speaker's prompt that vary: the date, and those that hold memory.

    Each is its text and how many of its variables have a value, under a hash of its template.
    """

    passages: dict[str, tuple[str, int]]
    is_update: bool = False
    """If true, the passages are told with the latest message, and the system prompt keeps its
    earlier text."""
    facts: list[str] | None = None
    """A hash for each remembered value and list item that the whole prompt now holds. When one
    disappears, the prompt is written afresh. Earlier releases did not store these."""


@dataclass(frozen=True, slots=True)
class ToolsOffered:
    """The speaker has more tools than are offered at once. These stay until others are needed."""

    names: list[str]


@dataclass(frozen=True, slots=True)
class Compacted:
    """The speaker's history has been made smaller. The user's own history keeps everything."""

    exchanges: int | None = None
    """How many of the latest are kept, if any are dropped."""
    old_results: int | None = None
    """Characters that are kept of each tool result before the latest exchange."""
    new_results: int | None = None
    """The same for the latest exchange."""
    summary: str | None = None
    """Of all that has been dropped so far. Without it, the earlier summary stands."""
    usage: Json | None = None
    """The tokens that writing the summary used."""
    files: list[str] = field(default_factory=list)
    """The ids of the attachments whose content is left out of a worker's history."""
    is_trial: bool = False
    """The provider refused a request without saying why, and accepted a smaller one. The history
    itself is unchanged, and is compacted only if the same happens to the next request."""


@dataclass(frozen=True, slots=True)
class Recapped:
    """The session's actions and bindings, for a speaker who no longer sees all of it."""

    text: str


@dataclass(frozen=True, slots=True)
class ModelReplied:
    """What the state's speaker said, whether a model or the app's own code spoke for it."""

    message: Json
    calls: list[Call]


@dataclass(frozen=True, slots=True)
class CallAdded:
    """A call that did not come from the model."""

    call: Call


@dataclass(frozen=True, slots=True)
class Asked:
    """The first call in the queue waits for the user, and the rest wait behind it."""

    question: Question


@dataclass(frozen=True, slots=True)
class Answered:
    question_id: str
    answer: str
    """`approved`, `declined`, or the label of the choice."""


@dataclass(frozen=True, slots=True)
class CallStarted:
    """Committed before an effect is sent or held for review, so a crash cannot hide it."""

    call_id: str
    effect_id: str


@dataclass(frozen=True, slots=True)
class CallFinished:
    call_id: str
    tool: str
    outcome: Outcome
    view: str | None = None
    """What the model reads, if that is not simply the outcome."""


@dataclass(frozen=True, slots=True)
class OutcomeLearned:
    """News of an effect whose own turn is over."""

    effect_id: str
    tool: str
    outcome: Outcome
    view: str
    notice: str = ""
    """What the user is told. `view` is what the model reads."""


@dataclass(frozen=True, slots=True)
class Dropped:
    """Calls that will never run. `interrupted` drops the queue, and the others the pause."""

    reason: Literal["interrupted", "cancelled", "expired"]


@dataclass(frozen=True, slots=True)
class Noted:
    """Something for the guards to remember. It voids the notes whose keys lie under its own."""

    key: str
    value: Any
    basis: str
    expires_at: int


@dataclass(frozen=True, slots=True)
class Forgot:
    keys: list[str]


@dataclass(frozen=True, slots=True)
class Bound:
    values: Json


@dataclass(frozen=True, slots=True)
class HandedOff:
    """From here until `Released`, a person has the conversation."""


@dataclass(frozen=True, slots=True)
class StaffSaid:
    author: str
    text: str


@dataclass(frozen=True, slots=True)
class Released:
    pass


@dataclass(frozen=True, slots=True)
class TurnEnded:
    status: str
    message: str | None
    failure: Failure | None = None


Event = (
    TurnStarted
    | ContextReplaced
    | UserSaid
    | MessageWithdrawn
    | HandedBack
    | TaskBegan
    | Planned
    | PromptFilled
    | ToolsOffered
    | Compacted
    | Recapped
    | ModelReplied
    | CallAdded
    | Asked
    | Answered
    | CallStarted
    | CallFinished
    | OutcomeLearned
    | Dropped
    | Noted
    | Forgot
    | Bound
    | HandedOff
    | StaffSaid
    | Released
    | TurnEnded
)
ViewChange = PromptFilled | ToolsOffered | Compacted | Recapped
"""An event that changes only what one agent's model is shown."""

_KINDS = {kind.__name__: kind for kind in get_args(Event)}


def decode(kind: str, version: int, data: str) -> Event:
    """The event in a row, or a ValueError."""
    if kind not in _KINDS or version != VERSION:
        raise ValueError(f"this release knows no {kind} event of version {version}")
    event: Event = type_adapter(_KINDS[kind]).validate_json(data)
    return event
