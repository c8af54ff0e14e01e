"""The rules that a tool may declare, in the shape that `config.yml` and `Tool` share.

Field names are hashed into stored tool fingerprints, so renaming one voids pending approvals.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    model_serializer,
    model_validator,
)

from onceward._base import json_path
from onceward._base.json_values import as_text
from onceward.definition.settings import Count, Declared, Milliseconds

RESEND_WINDOW_MS = 600_000
"""How long a backend is assumed to remember an idempotency key, unless its tool says."""
PENDING_MS = 86_400_000
"""How long a pending action waits for its outcome, unless its tool says."""
GRACE_MS = 3_600_000
"""How late a scheduled action may still start, unless its tool says."""
MAX_WAIT_MS = 3653 * 86_400_000
"""Ten years: the longest that an action can be scheduled or pending for."""
SIGNED_IN_USER = "user_id"
"""The binding that holds the session's `user_id`, unless one of the app's tools binds that name."""


def _any_path(path: str) -> str:
    json_path.parse(path)
    return path


def _one_field(path: str) -> str:
    json_path.keys(path)
    return path


Path = Annotated[str, AfterValidator(_any_path)]
"""A JSONPath, such as `$.items[0].id`."""
InputPath = Annotated[str, AfterValidator(_one_field)]
"""A path that names exactly one field."""

_NEEDS = {
    "tool-input": {"path"},
    "session": {"path"},
    "selection": {"path"},
    "dependency": {"tool", "path"},
    "constant": {"value"},
    "generated": {"generator"},
    "result": {"tool", "path"},
    "effect": {"path"},
    "attachment": {"path"},
}


class Source(Declared):
    """Where a value comes from. A bare path reads the tool's input.

    `result` reads an earlier step of a saga. `effect` reads the record of an action to reconcile.
    `attachment` is the conversation's file whose name is in the input at `path`.
    """

    source: Literal[
        "tool-input",
        "session",
        "selection",
        "dependency",
        "constant",
        "generated",
        "result",
        "effect",
        "attachment",
    ] = Field(description="The kind of source.")
    path: Path = Field(default="$", description="A JSONPath into the source.")
    tool: str = Field(default="", description="The tool, for `dependency` and `result`.")
    value: JsonValue = Field(default=None, description="The value, for `constant`.")
    generator: Literal["uuid"] = Field(default="uuid", description="What to make, for `generated`.")

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        if self.model_fields_set - {"source"} != _NEEDS[self.source]:
            raise ValueError(f"{self.source} takes {' and '.join(sorted(_NEEDS[self.source]))}")
        if _may_be_rounded(self.value):
            raise ValueError("the value is too large a number to be held exactly. Put it in quotes")
        return self

    def read(self, known: dict[str, Any]) -> Any:
        """Return the value, given the data of each kind of source but `constant`."""
        return json_path.read(self.path, known[self.source]) if self.source in known else self.value

    @model_serializer
    def _only_its_keys(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("source", *sorted(_NEEDS[self.source]))}


def _may_be_rounded(value: JsonValue) -> bool:
    if isinstance(value, dict | list):
        return any(map(_may_be_rounded, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float) and not -(2**63) <= value < 2**64


def as_source(value: Any) -> Any:
    """Expand a bare path into a `tool-input` source. Raise `ValueError` for any other scalar."""
    if isinstance(value, dict | Source):
        return value
    if isinstance(value, str) and value.startswith("$") and not value.startswith("$ENV:"):
        return {"source": "tool-input", "path": value}
    raise ValueError(f"write a path such as $.name, or {{source: constant, value: {value!r}}}")


Mapped = Annotated[Source, BeforeValidator(as_source, json_schema_input_type=Source | str)]
Mapping = dict[str, Mapped]


class Match(Declared):
    """Compares one of the tool's inputs with a field of each item, to choose without asking."""

    input_path: Path = Field(description="The input that holds what the user said.")
    item_path: Path = Field(description="The item's field to compare it with.")


class Selection(Declared):
    """How a result becomes options for the user."""

    items_path: Path = Field(default="$", description="Where the result's list of items is.")
    id_path: Path = Field(description="Where an item's id is.")
    label_path: Path = Field(description="Where an item's text for the user is.")
    facts: dict[str, Path] = Field(default={}, description="More to show about each option.")
    id_sensitive: bool = Field(
        default=False, description="Show opaque ids in place of the backend's."
    )
    match: Match | None = Field(default=None, description="Lets what the user said pick the item.")
    many: bool = Field(default=False, description="Lets the user choose several, to fill a list.")


class Dependency(Declared):
    """A read-only tool that runs first, and fills inputs that the model never sees."""

    tool: str = Field(description="The read-only tool to call.")
    when: Literal["always", "missing"] = Field(
        default="always", description="`missing` calls it only if your application gave no value."
    )
    arguments: Mapping = Field(
        default={}, description="Where each of that tool's arguments comes from."
    )
    select: Selection | None = None
    map: dict[InputPath, Path] = Field(
        default={}, description="For each input, a path into the result or the chosen item."
    )
    ttl_ms: Milliseconds = Field(default=300_000, description="How long the result is reused.")


class Navigation(Declared):
    """The tool to call next, with the item that the user chooses from this tool's result."""

    tool: str = Field(description="The tool to start.")
    arguments: Mapping = Field(default={}, description="Where its other arguments come from.")
    map: dict[InputPath, Path] = Field(description="For each of its inputs, a path into the item.")


class Publication(Declared):
    """Keeps a field of the chosen item under a name, for other tools to consume."""

    name: str = Field(description="The name under which the value is kept.")
    path: Path = Field(description="A path into the chosen item.")
    ttl_ms: Milliseconds = Field(default=600_000, description="How long the value is kept.")


class References(Declared):
    """Values that pass from a choice in one tool to the inputs of later calls."""

    publish: Publication | None = None
    consume: dict[InputPath, str] = Field(
        default={}, description="For each input, the kept value to use when it is absent."
    )


class Confirmation(Declared):
    """Whether the user must approve a call, how long they have, and what they are shown."""

    required: bool | None = Field(
        default=None, description="The default is true, unless the tool is read-only."
    )
    ttl_ms: Milliseconds = Field(default=300_000, description="How long the user has to answer.")
    preview: Mapping = Field(
        default={}, description="The values to show. The default is the visible inputs."
    )


class Threshold(Declared):
    """Requires review unless the value at `path` is a number no greater than `above`."""

    path: Path = Field(description="The input to compare.")
    above: float = Field(description="The most that needs no review.")


class Review(Declared):
    """Staff must approve the action too, after the user has."""

    when: Threshold | None = None
    ttl_ms: Milliseconds = Field(
        default=3 * 86_400_000, description="How long staff have to decide."
    )


def _review_from_bool(given: Any) -> Any:
    return {} if given is True else None if given is False else given


AnyReview = Annotated[
    Review | None, BeforeValidator(_review_from_bool, json_schema_input_type=Review | bool | None)
]


class Recovery(Declared):
    """When the backend says that a choice is gone, fetch the options again and ask again."""

    refresh_dependency: str = Field(description="The dependency that gives the options.")
    statuses: tuple[int, ...] = Field(
        default=(409, 410), description="The HTTP statuses which mean that it is gone."
    )


class Statuses(Declared):
    """How to tell from a reply whether an action has finished. Any other status means not yet."""

    status: Path | None = Field(default=None, description="Where the status is in the reply.")
    succeeded: tuple[str | int | bool, ...] = Field(
        default=(), description="The statuses that prove that the action is done."
    )
    failed: tuple[str | int | bool, ...] = Field(
        default=(), description="The statuses that prove that nothing happened, and nothing will."
    )

    @model_validator(mode="after")
    def _has_its_statuses(self) -> Self:
        if bool(self.status) != bool(self.succeeded or self.failed):
            raise ValueError("status goes together with the values in succeeded or failed")
        if {*map(as_text, self.succeeded)} & {*map(as_text, self.failed)}:
            raise ValueError("a status cannot be in both succeeded and failed")
        return self

    def read(self, reply: Any) -> tuple[Literal["succeeded", "failed", "pending"], str]:
        """Return the state that a reply shows, and its status as text."""
        status = as_text(json_path.read(self.status, reply) if self.status else None)
        if status in map(as_text, self.succeeded):
            return "succeeded", status
        return "failed" if status in map(as_text, self.failed) else "pending", status


class PendingReply(Statuses):
    """The tool's reply says only that the backend has accepted the action."""

    ref: Path | None = Field(default=None, description="The backend's own id for the action.")
    expires_ms: Annotated[int, Field(gt=0, le=MAX_WAIT_MS)] = Field(
        default=PENDING_MS, description="How long to wait before the outcome is unknown."
    )


class Reconcile(Statuses):
    """A read-only tool that finds out what became of a pending or unknown action."""

    tool: str = Field(description="The read-only tool to ask.")
    arguments: Mapping = Field(
        default={}, description="Where each of that tool's arguments comes from."
    )
    status: Path = Field(description="Where the status is in the reply.")
    not_found: Literal["unknown", "failed"] = Field(
        default="unknown",
        description="`failed` takes a 404 as proof that the action never arrived.",
    )


class SagaStep(Declared):
    """One step of a saga, by the names of its tools."""

    tool: str = Field(description="The tool to run.")
    undo: str | None = Field(
        default=None, description="The tool that reverses it, if a later step fails."
    )
    optional: bool = Field(
        default=False, description="Whether the saga succeeds even if this step does not."
    )


class ModelView(Declared):
    """The part of a result that the model reads, and the limits at which it is cut."""

    path: Path = Field(default="$", description="The part of the result to show.")
    max_items: Count = Field(default=20, description="The most items of a list.")
    max_chars: Count = Field(default=12_000, description="The most characters in all.")
    include: tuple[InputPath, ...] | None = Field(
        default=None, description="The only fields to show."
    )


class Response(Declared):
    """How a tool's result is validated, which fields are private, and what the model reads."""

    output_schema: dict[str, JsonValue] | None = Field(
        default=None, description="A JSON Schema that the result must fit."
    )
    private_fields: tuple[Path, ...] = Field(
        default=(), description="Fields that neither the user nor the model sees."
    )
    instructions: str | None = Field(
        default=None, description="How the model is to present the result."
    )
    model_view: ModelView = Field(default_factory=ModelView)


class Retry(Declared):
    """How often a failed call is tried in all. Only read-only and idempotent tools can retry."""

    attempts: Annotated[int, Field(ge=1, le=10)] = Field(
        default=1, description="The most tries, counting the first."
    )
    backoff_ms: Annotated[int, Field(ge=0, le=60_000)] = Field(
        default=500, description="The wait before the second try."
    )
    multiplier: Annotated[float, Field(ge=1, le=10)] = Field(
        default=2, description="How much longer each later wait is."
    )
    idempotent: bool = Field(
        default=False, description="Whether sending the request twice is harmless."
    )


class Rules(Declared):
    """A tool's guards. They work the same way for every kind of tool."""

    depends_on: tuple[Dependency, ...] = Field(
        default=(), description="The tools that run first, to fill this one's inputs."
    )
    selection: Selection | None = None
    navigates_to: Navigation | None = None
    references: References = Field(default_factory=References)
    response: Response | None = None
    binds: dict[str, Path] = Field(
        default={}, description="Fields of the result that are kept for the session."
    )
    bound: dict[InputPath, str] = Field(
        default={}, description="Inputs that are filled from the fields that `binds` kept."
    )

    @property
    def filled_inputs(self) -> list[str]:
        """The paths of the inputs that a binding or a dependency fills."""
        return [*self.bound, *(at for each in self.depends_on for at in each.map)]
