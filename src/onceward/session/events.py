"""The events in a session's journal.

These classes are a stored format, so the only safe change is to add a field with a default. Any
other change needs a new `VERSION`, and a way to read the old version. The "speaker" is the agent
whose step it is when the event is applied (`State.speaker`).
"""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from onceward._base.json_values import Json, type_adapter
from onceward.definition.specs import LEAD, Presentation
from onceward.ledger.outcome import Failure, Outcome

VERSION = 1


@dataclass(frozen=True, slots=True)
class Call:
    """A request to run a tool. The runtime makes the id, since providers repeat and omit ids."""

    id: str
    tool: str
    arguments: Json
    origin: Literal["model", "host", "runtime"]
    flaw: str | None = None
    """Why the call cannot run: its arguments were unreadable, or a guardrail blocked it."""
    purpose: Literal["run", "choose", "choose again", "task", "task begun"] = "run"
    """`run` runs the tool. `choose` only offers the tool's last result as options, and `choose
    again` follows a choice that is no longer available. For a task, `tool` names a worker."""
    agent: str = LEAD
    """The agent that the call belongs to."""

    @property
    def is_task(self) -> bool:
        return self.purpose in ("task", "task begun")


@dataclass(frozen=True, slots=True)
class Choice:
    """One option of a selection."""

    id: str
    label: str
    key: str
    """The backend's id for the option. `id` differs from this if the backend's id is sensitive."""
    facts: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Question:
    """What the user is asked when a call pauses: an input, a selection or a confirmation."""

    kind: Literal["input", "selection", "confirmation"]
    message: str
    id: str = ""
    """The id that the answer must quote. A confirmation has the same id as its effect."""
    expires_at: int | None = None
    fingerprint: str = ""
    """The fingerprint of the tool's definition at the time of the question."""
    missing: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    note: str = ""
    """The key of the note that will hold the user's choice."""
    basis: str = ""
    """A hash of the data that the choices came from, or the identity of the action to confirm."""
    preview: Json = field(default_factory=dict)
    arguments: Json | None = None
    """The visible arguments of the action to confirm. The first release did not store them."""
    warnings: list[str] = field(default_factory=list)
    many: bool = False
    """Whether the user may choose several of the options."""


@dataclass(frozen=True, slots=True)
class TurnStarted:
    """A request has begun a new turn."""

    request_id: str
    at: int
    presentation: Presentation


@dataclass(frozen=True, slots=True)
class ContextReplaced:
    """The host has supplied a different context, which voids all notes."""

    context: Json


@dataclass(frozen=True, slots=True)
class MetadataKept:
    """The host has changed the session's metadata, which is now this."""

    metadata: Json


@dataclass(frozen=True, slots=True)
class FilesSwitched:
    """The host has switched uploaded files on or off. Agents read each file that is on."""

    files: list[Json]
    """The `id`, `name` and `is_active` of each file that has changed."""


@dataclass(frozen=True, slots=True)
class UserSaid:
    """The user sent a chat message."""

    text: str
    attachments: list[Json] = field(default_factory=list)
    """The `id` and `name` of each attachment."""


@dataclass(frozen=True, slots=True)
class MessageWithdrawn:
    """The last message is taken out of the speaker's history.

    The provider or a budget refused the message, and might refuse every request that held it.
    """


@dataclass(frozen=True, slots=True)
class HandedBack:
    """A worker that waits for input found the user's message to be about something else."""


@dataclass(frozen=True, slots=True)
class TaskBegan:
    """The first call in the queue is a task, and its worker has now been given this text."""

    text: str


@dataclass(frozen=True, slots=True)
class Planned:
    """The speaker's model wrote a plan, which it is to follow next."""

    text: str


@dataclass(frozen=True, slots=True)
class PromptFilled:
    """Stores the passages of the speaker's prompt that vary: the date, and those that hold memory.

    `passages` maps a hash of each passage's template to the passage's text and the number of its
    variables that have a value.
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
    """The speaker has too many tools to offer at once. These are offered until others are
    needed."""

    names: list[str]


@dataclass(frozen=True, slots=True)
class Compacted:
    """The speaker's history was compacted. The transcript that the user sees keeps everything."""

    exchanges: int | None = None
    """The number of latest exchanges that are kept, or None if none is dropped."""
    old_results: int | None = None
    """The number of characters that are kept of each tool result before the latest exchange."""
    new_results: int | None = None
    """The number of characters that are kept of each tool result in the latest exchange."""
    summary: str | None = None
    """A summary of everything dropped so far. If None, the earlier summary stands."""
    usage: Json | None = None
    """The tokens that writing the summary used."""
    files: list[str] = field(default_factory=list)
    """The ids of the attachments whose content is left out of a worker's history."""
    is_trial: bool = False
    """The provider refused a request without saying why, and accepted a smaller one. The history
    itself is unchanged, and is compacted only if the same happens to the next request."""


@dataclass(frozen=True, slots=True)
class Recapped:
    """Lists the session's actions and bindings for a speaker whose history was compacted."""

    text: str


@dataclass(frozen=True, slots=True)
class ModelReplied:
    """The speaker's next message, whether a model or the app's own code produced it."""

    message: Json
    calls: list[Call]


@dataclass(frozen=True, slots=True)
class CallAdded:
    """The host or the runtime, and not a model, put a call at the front of the queue."""

    call: Call


@dataclass(frozen=True, slots=True)
class Asked:
    """The first call in the queue waits for the user, and the rest wait behind it."""

    question: Question
    tool: str = ""
    """That call's tool. The first release did not store it."""


@dataclass(frozen=True, slots=True)
class Answered:
    """The user answered the pending selection or confirmation, so the paused calls resume."""

    question_id: str
    answer: str
    """`approved`, `declined`, or the label of the choice."""


@dataclass(frozen=True, slots=True)
class CallStarted:
    """An effect is about to be sent or held for review.

    This event is committed first, so that a crash cannot hide the effect.
    """

    call_id: str
    effect_id: str


@dataclass(frozen=True, slots=True)
class CallFinished:
    """A call has ended with this outcome, and leaves the queue."""

    call_id: str
    tool: str
    outcome: Outcome
    view: str | None = None
    """The result as the model reads it, if that differs from the plain outcome."""
    images: list[Json] = field(default_factory=list)
    """A reference to each image that the tool returned, which is stored as an attachment."""


@dataclass(frozen=True, slots=True)
class ResultsChecked:
    """The guardrails have seen these results. A key is the digest of a tool's name and a text."""

    texts: dict[str, str | None]
    """What the agent reads in place of each result, or None if that is unchanged."""
    blocked: list[str]


@dataclass(frozen=True, slots=True)
class OutcomeLearned:
    """An effect's outcome became known after the turn that started the effect had ended."""

    effect_id: str
    tool: str
    outcome: Outcome
    view: str
    notice: str = ""
    """What the user is told. `view` is what the model reads."""
    is_from_here: bool = False
    """Whether the effect is this session's own. The first release did not store that."""


@dataclass(frozen=True, slots=True)
class Dropped:
    """Some calls will never run.

    `interrupted` drops the calls in the queue. The other reasons drop the calls that are paused.
    """

    reason: Literal["interrupted", "cancelled", "expired"]


@dataclass(frozen=True, slots=True)
class Noted:
    """The guards stored a note, such as a lookup's result. Notes under the same key are voided."""

    key: str
    value: Any
    basis: str
    expires_at: int


@dataclass(frozen=True, slots=True)
class Forgot:
    """The notes with these keys, and all notes under those keys, are voided."""

    keys: list[str]


@dataclass(frozen=True, slots=True)
class Bound:
    """A tool's result or the host set these bindings, which hold for the rest of the session."""

    values: Json


@dataclass(frozen=True, slots=True)
class HandedOff:
    """A member of staff has the conversation, and no agent speaks until `Released`."""


@dataclass(frozen=True, slots=True)
class StaffSaid:
    """A member of staff sent the user a message."""

    author: str
    text: str


@dataclass(frozen=True, slots=True)
class Released:
    """Staff have given the conversation back to the agents."""


@dataclass(frozen=True, slots=True)
class TurnEnded:
    """The turn is over. The fields repeat those of its result."""

    status: str
    message: str | None
    failure: Failure | None = None
    unsent: str = ""
    """The part of `message` in which Onceward names the actions that were never sent."""


Event = (
    TurnStarted
    | ContextReplaced
    | MetadataKept
    | FilesSwitched
    | UserSaid
    | MessageWithdrawn
    | HandedBack
    | TaskBegan
    | Planned
    | PromptFilled
    | ToolsOffered
    | Compacted
    | Recapped
    | ResultsChecked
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
ViewChange = PromptFilled | ToolsOffered | Compacted | Recapped | ResultsChecked
"""An event that changes only what one agent's model is shown."""

_KINDS = {kind.__name__: kind for kind in get_args(Event)}


def decode(kind: str, version: int, data: str) -> Event:
    """Return the event that a journal row holds, or raise ValueError if it cannot be read."""
    if kind not in _KINDS or version != VERSION:
        raise ValueError(f"this release knows no {kind} event of version {version}")
    event: Event = type_adapter(_KINDS[kind]).validate_json(data)
    return event
