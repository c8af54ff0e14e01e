"""What a call gives back: a result in one of five states, and the events that lead to it."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from onceward._base.json_values import Json
from onceward.errors import ErrorCode


class Status(StrEnum):
    COMPLETED = "completed"
    NEEDS_INPUT = "needs_input"
    NEEDS_SELECTION = "needs_selection"
    NEEDS_CONFIRMATION = "needs_confirmation"
    ERROR = "error"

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
    PROPOSED = "proposed"
    AWAITING_REVIEW = "awaiting_review"
    DECLINED = "declined"
    EXPIRED = "expired"
    STARTED = "started"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    UNKNOWN = "unknown"


class _Value(BaseModel):
    model_config = ConfigDict(
        frozen=True, alias_generator=to_camel, validate_by_name=True, defer_build=True
    )

    def to_dict(self) -> Json:
        """The wire form: camelCase keys, and times in ISO 8601."""
        return self.model_dump(mode="json", by_alias=True)


class Option(_Value):
    id: str
    label: str
    facts: Json = Field(default_factory=dict)


class Selection(_Value):
    id: str
    expires_at: datetime
    options: list[Option]
    many: bool = False
    """Whether the user may choose several options. The answer is then a list of their ids."""


class Confirmation(_Value):
    id: str
    expires_at: datetime
    preview: Json
    """The action as its author chose to describe it."""
    arguments: Json = Field(default_factory=dict)
    """Every visible argument as the tool will get it, defaults included. Show it too."""
    warnings: list[str] = Field(default_factory=list)
    """Reasons to think twice: the same action has just succeeded, or an earlier one is open."""


class Error(_Value):
    code: ErrorCode
    message: str
    details: Json = Field(default_factory=dict)


class Effect(_Value):
    """A call that is not read-only, and how it stands."""

    id: str
    tool: str
    state: EffectState


class Notice(_Value):
    """A sentence about an outcome that the reply would not otherwise give."""

    effect_id: str
    text: str


class EffectRecord(Effect):
    """An effect as an operator sees it. A tombstone has only its id and its state."""

    session_id: str | None
    user_id: str | None
    arguments: Json | None
    preview: Json | None
    idempotency_key: str | None
    data: Any
    error: Error | None
    sends: int
    resolved: bool
    conflict: bool
    """A late result contradicted what an operator had resolved."""
    reviewer_id: str | None
    created_at: datetime | None
    updated_at: datetime | None


class Output(_Value):
    tool: str
    data: Any


class Meta(_Value):
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    """The part of `input_tokens` that the provider read from its prompt cache."""
    cache_write_tokens: int | None = None
    """The part that it wrote there. All token counts include the tries that were repeated."""
    retries: int = 0
    fallbacks: int = 0
    duration_ms: float = 0
    finish_reason: str | None = None
    workers: list[str] = Field(default_factory=list)
    """Those that were given a task, in order."""
    typed: bool = False
    """`data` is an agent's answer in its output type."""
    handed_off: bool = False
    """A person has the conversation, and no model answers."""
    offline: bool = False
    """No language model was in use."""
    model_error: Error | None = None
    """The tools ran, but the model then failed to put their results into words."""
    trace: list[str] | None = None
    """With `debug`, each step that the loop took."""


class Result(_Value):
    status: AnyStatus
    request_id: str
    session_id: str
    message: str | None = None
    data: Any = None
    outputs: list[Output] = Field(default_factory=list)
    """Every tool's data, when a turn had several. `data` is the last."""
    missing: list[str] = Field(default_factory=list)
    selection: Selection | None = None
    confirmation: Confirmation | None = None
    error: Error | None = None
    tool: str | None = None
    effects: list[Effect] = Field(default_factory=list)
    notices: list[Notice] = Field(default_factory=list)
    """Outcomes that the user must be told. `message` and `error.message` already hold them."""
    replayed: bool = False
    meta: Meta = Field(default_factory=Meta)


@dataclass(slots=True)
class StreamEvent:
    """Something that happened in a turn. Which fields are set depends on `type`."""

    type: Literal["text", "thought", "tool_started", "tool_finished", "log", "filler", "result"]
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
        given = ((key, getattr(self, name)) for name, key in _EVENT_KEYS.items())
        fields = {key: value for key, value in given if value is not None}
        return fields | {"result": self.result.to_dict()} if self.result else fields


@dataclass(frozen=True, slots=True)
class SessionUpdate:
    """Something that has been stored in a session. `Session.watch` yields these.

    Attributes:
        id: Pass it as `after` to continue from here, in any process.
        type: `message` for an entry of the history, `handed_off` when a person takes over, and
            `released` when the agent has the conversation again. Ignore types that you do not know.
        message: For the type `message`, the entry as `Session.history` lists it.
    """

    id: str
    type: Literal["message", "handed_off", "released"]
    message: Json | None = None


_EVENT_KEYS = {name: to_camel(name) for name in StreamEvent.__slots__}
