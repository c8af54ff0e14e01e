"""What a conversation call returns: a `Result`, and the events that are streamed before it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from onceward._base.json_values import Json
from onceward.errors import ErrorCode


class Status(StrEnum):
    """How a call ended, and so what your application should do next."""

    COMPLETED = "completed"
    """The turn has finished. Show `message` or `data`."""
    NEEDS_INPUT = "needs_input"
    """A tool lacks the inputs in `missing`. Supply them with `chat` or `invoke`."""
    NEEDS_SELECTION = "needs_selection"
    """The user must choose from `selection`. Answer with `select`."""
    NEEDS_CONFIRMATION = "needs_confirmation"
    """The user must approve or decline `confirmation`. Answer with `confirm`."""
    ERROR = "error"
    """The call failed, and `error` says why. Check `effects` for actions that did start."""

    if TYPE_CHECKING:
        _FUTURE = "future"
        """Keeps mypy from folding the members in `AnyStatus` back into this class."""


if TYPE_CHECKING:
    # A type checker lets a `StrEnum` be compared with any string. With literals it finds typos.
    AnyStatus = Literal[
        "completed",
        "needs_input",
        "needs_selection",
        "needs_confirmation",
        "error",
        Status.COMPLETED,
        Status.NEEDS_INPUT,
        Status.NEEDS_SELECTION,
        Status.NEEDS_CONFIRMATION,
        Status.ERROR,
    ]
else:
    AnyStatus = Status


class EffectState(StrEnum):
    """Where an action is in its life, from proposal to outcome."""

    PROPOSED = "proposed"
    """The action is waiting for the user's approval."""
    AWAITING_REVIEW = "awaiting_review"
    """The action is waiting for a member of staff to approve it."""
    SCHEDULED = "scheduled"
    """The action is approved, and is waiting for its time or for a process that has its tool."""
    DECLINED = "declined"
    """The user or staff refused the action, or the user went on without it. It did not run."""
    CANCELLED = "cancelled"
    """The action was withdrawn before it was sent, and did not run."""
    EXPIRED = "expired"
    """The action was not approved, or not started, in time. It did not run."""
    STARTED = "started"
    """The action is running."""
    PENDING = "pending"
    """The action is under way: its backend has accepted it, or its saga has steps left."""
    SUCCEEDED = "succeeded"
    """The action took effect."""
    FAILED = "failed"
    """The action failed. If its tool declares an effect, that effect did not happen."""
    UNKNOWN = "unknown"
    """The action may or may not have taken effect, as after a timeout or a crash."""
    PARTIAL = "partial"
    """Some steps of a saga took effect and others did not. Staff must retry or resolve it."""


class _Value(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True
    )

    def to_dict(self) -> Json:
        """Return the value as JSON-compatible data, with camelCase keys and ISO 8601 times."""
        return self.model_dump(mode="json", by_alias=True)


class Option(_Value):
    """One of the items that the user can choose in a selection."""

    id: str
    """The value to pass to `select` as the choice."""
    label: str
    """The text to show for the option."""
    facts: Json = Field(default_factory=dict)
    """Further details to show, by name."""


class Selection(_Value):
    """A question that asks the user to choose from a list."""

    id: str
    """The value to pass to `select` as `selection_id`."""
    expires_at: datetime
    """When the selection can no longer be answered."""
    options: list[Option]
    """The options, in the order in which to show them."""
    many: bool = False
    """Whether the user may choose several options. The answer is then a list of their ids."""


class Confirmation(_Value):
    """An action that is waiting for the user's approval."""

    id: str
    """The value to pass to `confirm` as `confirmation_id`. It is also the effect's id."""
    expires_at: datetime
    """When the action can no longer be approved."""
    preview: Json
    """Labelled values that describe the action. The tool's author can choose them."""
    arguments: Json = Field(default_factory=dict)
    """Every visible argument as the tool will get it, with defaults. Show it with `preview`."""
    warnings: list[str] = Field(default_factory=list)
    """Cautions to show: the same action succeeded recently, or an earlier one is still open."""


class Error(_Value):
    """Why a call or an action failed."""

    code: ErrorCode
    """A stable code for programs to test."""
    message: str
    """An explanation for people to read."""
    details: Json = Field(default_factory=dict)
    """Further facts that depend on the code, such as the fields that were invalid."""


class Effect(_Value):
    """An action, which is a tool call that is not read-only, and its current state."""

    id: str
    """The action's id, which notices give as its reference."""
    tool: str
    """The name of the tool."""
    state: EffectState
    """The action's state when this value was made."""


class Notice(_Value):
    """A sentence about an action's outcome that the reply would not otherwise report."""

    effect_id: str
    """The id of the action."""
    text: str
    """The sentence, which the runtime writes and no model can change."""


class StepRecord(Effect):
    """A step or an undo of a saga, which is an effect of its own."""

    undoes: str | None = None
    """For an undo, the name of the step that it reverses."""


class EffectRecord(Effect):
    """An action's full record, for operators.

    Once a record has been erased or has passed its retention period, it keeps its id and state, but
    no details of the user, the tool or the call.
    """

    session_id: str | None
    """The session in which the action was proposed, or None if `Ledger` proposed it."""
    user_id: str | None
    """The user whose action it is, or None if the session had no user."""
    arguments: Json | None
    """The arguments that were fixed at the proposal, including those that guards filled."""
    preview: Json | None
    """The description that the user was asked to approve."""
    idempotency_key: str | None
    """The key that every send carries. Use it to look the action up in your backend."""
    data: Any
    """What the tool returned or an operator recorded, without private fields."""
    error: Error | None
    """What went wrong, including details that users are not shown."""
    sends: int
    """How many sends were started. Only an idempotent action can have more than one."""
    resolved: bool
    """Whether an operator settled the outcome with `resolve`."""
    conflict: bool
    """Whether a late result contradicted the recorded outcome, such as an operator's."""
    reviewer_id: str | None
    """The member of staff who approved or declined the action, if it was reviewed."""
    created_at: datetime | None
    """When the action was proposed."""
    updated_at: datetime | None
    """When the record last changed."""
    expires_at: datetime | None = None
    """When an unsent action becomes `expired`, or a `pending` one becomes `unknown`."""
    key: str | None = None
    """The key that was given to `Ledger.propose` or `Ledger.run`."""
    shown_arguments: Json | None = None
    """The arguments to show beside `preview`: with defaults, and without the hidden ones."""
    warnings: list[str] = Field(default_factory=list)
    """Cautions to show with a proposal of `Ledger`, as in `Confirmation.warnings`."""
    summary: str = ""
    """The action and its state in words, which are safe to show to its user."""
    run_at: datetime | None = None
    """The time for which the action was scheduled."""
    ref: str | None = None
    """The backend's own id for the action, as its tool gave it in `Pending`."""
    steps: list[StepRecord] = Field(default_factory=list)
    """For a saga, the steps and undos that have been made so far, in order."""
    saga_id: str | None = None
    """For a step or an undo, the id of its saga."""
    revision: int = 0
    """Grows with each change. `resolve` and `retry` take it, to act only on what was shown."""


class StepView(StepRecord):
    """A step or an undo of a saga, as its user may see it."""

    title: str
    """The title of the step's tool, or else its name in words."""


class EffectView(Effect):
    """An action as its user may see it. It has no diagnosis, and nothing that staff wrote."""

    title: str
    """The title of the tool, or else its name in words."""
    summary: str
    """The action and its state in words."""
    session_id: str | None
    """The session in which the action was proposed, or None if `Ledger` proposed it."""
    preview: Json
    """The description that the user was asked to approve."""
    arguments: Json
    """The arguments that the user was shown with it."""
    data: Any
    """What the tool returned, without private fields. The presentation `ai` withholds it."""
    error: Error | None
    """What went wrong."""
    steps: list[StepView]
    """For a saga, the steps and undos that have been made so far, in order."""
    can_cancel: bool
    """Whether nothing has been sent yet, so that the action can still be withdrawn."""
    run_at: datetime | None
    """The time for which the action was scheduled."""
    expires_at: datetime | None
    """When an unsent action becomes `expired`, or a `pending` one becomes `unknown`."""
    updated_at: datetime | None
    """When it came into this state."""
    revision: int
    """Grows with each change. Of two views of an action, the one with the higher is newer."""


class EffectPage(list[EffectRecord]):
    """One page of effects, newest first. It is a list.

    Attributes:
        next: The `cursor` for the following page, or None if this is the last.
    """

    next: str | None = None


class UnmatchedCompletion(_Value):
    """What `Ledger.complete` was told about an action that the ledger does not know."""

    tool: str
    """The tool that the completion named."""
    ref: str
    """The ref or the idempotency key that it named."""
    outcomes: list[Literal["succeeded", "failed"]]
    """What was reported. There are two if the reports disagree."""


InboxKind = Literal["review", "unknown", "partial", "conflict", "overdue", "unmatched"]


class InboxItem(_Value):
    """Something that needs a person."""

    id: str
    """The id of the effect, or of the unmatched completion."""
    kind: InboxKind
    """Why it is here. `overdue` is work that no worker has been able to do for a minute."""
    since: datetime
    """When it last changed, or became due."""
    effect: EffectRecord | None = None
    """The action, for every kind but `unmatched`."""
    completion: UnmatchedCompletion | None = None
    """The completion, for the kind `unmatched`."""


class AuditEntry(_Value):
    """One move of an action from one state to another."""

    at: datetime
    """When the move was stored."""
    role: Literal["user", "staff", "system"]
    """Who made the move: the action's user, a member of staff, or Onceward itself."""
    by: str | None
    """The id of that user or member of staff, if it was given and has not been erased."""
    from_state: EffectState | None
    """The state before the move. It is None in the first entry."""
    to_state: EffectState
    """The state after the move."""
    reason: str | None
    """Why the move was made, in Onceward's words or the decider's. Erasure removes it."""
    release: str | None
    """The version of the app that made the move, if the app names its versions."""


class Change(_Value):
    """A move of an action, a hand-off or an act of staff. Webhooks and `on_change` get these."""

    id: str
    """It is the same each time that this change is delivered."""
    at: datetime
    """When the change was stored."""
    type: str
    """`effect.` and the new state, such as `effect.succeeded`, or else an act, such as
    `session.handed_off`. Ignore types that you do not know."""
    role: Literal["user", "staff", "system"]
    """Who made the change: a user, a member of staff, or Onceward itself."""
    by: str | None
    """The id of that user or the name of that member of staff, if it is known."""
    user_id: str | None
    """The user whom it concerns."""
    session_id: str | None
    """The session that it concerns."""
    effect_id: str | None
    """For a move, the action's id."""
    tool: str | None
    """For a move, the action's tool."""
    revision: int | None
    """For a move, which of the action's moves it is. Deliveries can arrive out of order."""
    from_state: EffectState | None
    """For a move, the state before it."""
    to_state: EffectState | None
    """For a move, the state after it."""
    reason: str | None
    """Why the change was made, in Onceward's words or the decider's."""
    release: str | None
    """The version of the app that made the change, if the app names its versions."""
    effect: EffectRecord | None = None
    """For a move, the action as it stands on delivery, which may be after later moves."""


class Output(_Value):
    """The data from one successful tool call."""

    tool: str
    """The name of the tool."""
    data: Any
    """What the tool returned, without private fields."""


class SessionFile(_Value):
    """An upload that a call's `files` has switched on at some time."""

    id: str
    """The id of the upload."""
    name: str
    """The file's name."""
    is_active: bool
    """Whether agents read it now."""


class Meta(_Value):
    """Usage figures and other facts about how a turn ran.

    Token counts include requests that were retried, and are None if no provider reported them.
    """

    model_calls: int = 0
    """How many times a model was asked."""
    tool_calls: int = 0
    """How many tool calls ran, including dependencies."""
    input_tokens: int | None = None
    """The tokens that were sent to models."""
    output_tokens: int | None = None
    """The tokens that models wrote."""
    cached_tokens: int | None = None
    """The part of `input_tokens` that the provider read from its prompt cache."""
    cache_write_tokens: int | None = None
    """The part of `input_tokens` that the provider wrote to its prompt cache."""
    cost: float | None = None
    """What the calls of models that have a `price` have cost. It is None if there were none."""
    retries: int = 0
    """How many times a request to a model or a tool was retried."""
    fallbacks: int = 0
    """How many times a fallback model took over."""
    duration_ms: float = 0
    """How long the turn took, in milliseconds."""
    finish_reason: str | None = None
    """Why the last model reply ended, such as `stop` or `length`."""
    workers: list[str] = Field(default_factory=list)
    """The names of the worker agents that were given a task, in order."""
    typed: bool = False
    """Whether the result's `data` is an agent's answer in its `output_type`."""
    handed_off: bool = False
    """Whether a person has taken over the conversation, so that no model answers."""
    offline: bool = False
    """Whether the offline provider answered in place of a language model."""
    model_error: Error | None = None
    """The model's error, if tools ran but the model failed to put their results into words."""
    trace: list[str] | None = None
    """Each step that the turn took. It is recorded only with `debug=True`."""
    files: list[SessionFile] = Field(default=[])
    """The uploads that the option `files` has switched on in this session, now or earlier."""


class Result(_Value):
    """The answer to a conversation call, such as `chat`, `invoke` or `confirm`.

    Read `status` first, because it says which of the other fields are set.
    """

    status: AnyStatus
    """How the call ended. It compares equal to its string, such as `"completed"`."""
    request_id: str
    """The id that the caller gave the request, or else a generated one."""
    session_id: str
    """The session that the call was made in."""
    message: str | None = None
    """The text to show the user: an agent's reply, a question, or the runtime's own words."""
    data: Any = None
    """The data of the last successful tool call, or an agent's typed answer.

    With `presentation="ai"`, a tool's data is left out when there is a reply to show instead.
    """
    outputs: list[Output] = Field(default_factory=list)
    """The data of each successful tool call, when `data` and `tool` do not already give it all.

    That is the case when several calls succeeded, when `tool` names a different call, and when
    `data` is a typed answer.
    """
    missing: list[str] = Field(default_factory=list)
    """With `needs_input`, the JSON pointers of the missing inputs, such as `/amount`."""
    selection: Selection | None = None
    """With `needs_selection`, the options to choose from."""
    confirmation: Confirmation | None = None
    """With `needs_confirmation`, the action to approve or decline."""
    error: Error | None = None
    """With the status `error`, what went wrong."""
    tool: str | None = None
    """The tool that is waiting for the user, or else the one that was called last."""
    effects: list[Effect] = Field(default_factory=list)
    """The actions that this call concerned or reports on, each with its true state."""
    notices: list[Notice] = Field(default_factory=list)
    """Outcomes that the user must be told. `message` and `error.message` already include them."""
    replayed: bool = False
    """Whether this is the recorded answer to a repeated request or confirmation."""
    meta: Meta = Field(default_factory=Meta)
    """Usage figures, and other facts about how the turn ran."""


@dataclass(slots=True)
class StreamEvent:
    """Something that happened during a turn. Which fields are set depends on `type`.

    | `type` | Meaning | Fields |
    |---|---|---|
    | `text` | The next part of the reply | `text` |
    | `draft` | The next part of a worker's words, which are not the reply yet | `text` |
    | `retracted` | Remove all the `text` and `draft` that has come so far | |
    | `thought` | A plan, or a task for a worker | `text`, `tool`, `arguments` |
    | `tool_started` | A tool call began | `tool`, `call_id`, `arguments` |
    | `tool_finished` | A tool call ended | `tool`, `call_id`, `state`, `data`, `text` |
    | `log` | The app's code wrote a log entry | `text`, `tool`, `data` |
    | `filler` | A message to show while the user waits | `text` |
    | `result` | The turn ended | `result` |

    Attributes:
        type: The kind of event.
        session_id: The session that the turn belongs to.
        request_id: The request that began the turn.
        text: The text to show. For `tool_finished`, the error message if there is one.
        tool: The name of the tool, or of the worker that is given a task.
        call_id: An id that is the same in a call's `tool_started` and `tool_finished`.
        arguments: The arguments of the call or the task.
        state: How the call ended, such as `succeeded`, `failed` or `unknown`.
        data: The tool's result without private fields, or the whole log entry.
        result: The turn's result.
    """

    type: Literal[
        "text",
        "draft",
        "retracted",
        "thought",
        "tool_started",
        "tool_finished",
        "log",
        "filler",
        "result",
    ]
    session_id: str
    request_id: str
    text: str | None = None
    tool: str | None = None
    call_id: str | None = None
    arguments: Json | None = None
    state: str | None = None
    data: Any = None
    result: Result | None = None

    def to_dict(self) -> Json:
        """Return the fields that are set, as JSON-compatible data with camelCase keys."""
        given = zip(_EVENT_KEYS.values(), _event_values(self), strict=True)
        fields = {key: value for key, value in given if value is not None}
        return fields | {"result": self.result.to_dict()} if self.result else fields


class Question(_Value):
    """Something that the user is asked before a tool can run."""

    id: str
    """The id of its selection or confirmation, if it is one."""
    kind: Literal["input", "selection", "confirmation"]
    """What is asked for."""
    message: str
    """The question in the runtime's own words."""
    tool: str
    """The tool that waits for the answer."""
    title: str
    """That tool's title, or else its name in words."""
    missing: list[str]
    """For the kind `input`, the JSON pointers of the missing inputs."""
    selection: Selection | None
    """For the kind `selection`, the options."""
    confirmation: Confirmation | None
    """For the kind `confirmation`, the action to approve."""


class SessionUpdate(_Value):
    """One event of a session's stream. `Session.watch` yields these.

    | `type` | Meaning | Fields |
    |---|---|---|
    | `message` | An entry of the history, as it was first shown | `message` |
    | `question`, `question_closed` | The user is asked something, or no longer is | `question` |
    | `effect` | An action has moved. It replaces what was shown for that id. | `effect` |
    | `handed_off`, `released` | Staff have taken the conversation over, or given it back | |
    | `accepted` | A call was answered with 202. A chat call has the user's message. | `text` |
    | `finished` | That call has ended | `status`, `error` |
    | `text`, `filler` | Provisional text, which the next `message` replaces | `text` |
    | `retracted` | Remove the provisional text that has come so far | |
    | `cleared` | The session that `after` belongs to is gone, so the stream starts afresh | |

    Ignore types that you do not know.
    """

    id: str | None = None
    """Pass it as `after` to go on from here, in any process. What is not stored has none."""
    type: Literal[
        "message",
        "question",
        "question_closed",
        "effect",
        "handed_off",
        "released",
        "accepted",
        "finished",
        "text",
        "filler",
        "retracted",
        "cleared",
    ]
    """The kind of update."""
    request_id: str | None = None
    """The request whose turn this belongs to."""
    message: Json | None = None
    """An entry in the form of `Session.history`."""
    question: Question | None = None
    """The question that was asked or closed."""
    answers: str | None = None
    """The id of the selection or confirmation that the message answers."""
    restates: Literal[True] | None = None
    """The message is Onceward's own sentence for a question or an action's state. A client that
    draws those itself can leave it out."""
    unsent: str | None = None
    """The lines of the message in which Onceward names actions that were never sent. They use the
    tools' names, which a client can replace with titles."""
    effect: EffectView | None = None
    """The action after one of its moves."""
    text: str | None = None
    """The next part of the reply, or a message to show while the user waits."""
    status: Status | None = None
    """The status of the call's result."""
    error: Error | None = None
    """The error of the call's result."""

    def to_dict(self) -> Json:
        """Return the fields that are set, as JSON-compatible data with camelCase keys."""
        return {key: value for key, value in super().to_dict().items() if value is not None}


_EVENT_KEYS = {name: to_camel(name) for name in StreamEvent.__slots__}
_event_values = attrgetter(*_EVENT_KEYS)
