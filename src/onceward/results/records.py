"""What the ledger reports: an action, its state, its moves, and what needs a person."""

from datetime import datetime
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from onceward._base.json_values import Json
from onceward.results.value import Error, Value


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


class Effect(Value):
    """An action, which is a tool call that is not read-only, and its current state."""

    id: str
    """The action's id, which notices give as its reference."""
    tool: str
    """The name of the tool."""
    state: EffectState
    """The action's state when this value was made."""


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


class UnmatchedCompletion(Value):
    """What `Ledger.complete` was told about an action that the ledger does not know."""

    tool: str
    """The tool that the completion named."""
    ref: str
    """The ref or the idempotency key that it named."""
    outcomes: list[Literal["succeeded", "failed"]]
    """What was reported. There are two if the reports disagree."""


InboxKind = Literal["review", "unknown", "partial", "conflict", "overdue", "unmatched"]


class InboxItem(Value):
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


class AuditEntry(Value):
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


class Change(Value):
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
