"""What a conversation call returns: a `Result` and its parts."""

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from onceward._base.json_values import Json
from onceward.results.records import Effect
from onceward.results.value import Error, Value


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


class Option(Value):
    """One of the items that the user can choose in a selection."""

    id: str
    """The value to pass to `select` as the choice."""
    label: str
    """The text to show for the option."""
    facts: Json = Field(default_factory=dict)
    """Further details to show, by name."""


class Selection(Value):
    """A question that asks the user to choose from a list."""

    id: str
    """The value to pass to `select` as `selection_id`."""
    expires_at: datetime
    """When the selection can no longer be answered."""
    options: list[Option]
    """The options, in the order in which to show them."""
    many: bool = False
    """Whether the user may choose several options. The answer is then a list of their ids."""


class Confirmation(Value):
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


class Notice(Value):
    """A sentence about an action's outcome that the reply would not otherwise report."""

    effect_id: str
    """The id of the action."""
    text: str
    """The sentence, which the runtime writes and no model can change."""


class Output(Value):
    """The data from one successful tool call."""

    tool: str
    """The name of the tool."""
    data: Any
    """What the tool returned, without private fields."""


class SessionFile(Value):
    """An upload that a call's `files` has switched on at some time."""

    id: str
    """The id of the upload."""
    name: str
    """The file's name."""
    is_active: bool
    """Whether agents read it now."""


class Meta(Value):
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


class Result(Value):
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
