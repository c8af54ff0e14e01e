"""The checks and limits that an action must pass, whatever a model or a user has asked for."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from onceward._base.json_values import Json
from onceward._base.schemas import Schema
from onceward.definition import strict_schemas
from onceward.definition.rules import Mapping, Path
from onceward.definition.settings import Declared, JsonSchema, Name
from onceward.errors import ToolError

MAX_TOTAL = 10**12
MAX_WINDOW_MS = 3660 * 86_400_000


class RuleCheck(NamedTuple):
    """A check in code. `run` takes the action's arguments, and raises `ToolError` to refuse."""

    name: str
    run: Callable[[Json], Awaitable[Any]]


class Requirement(Declared):
    """A check without code: the result of a read-only tool must fit a schema."""

    tool: str = Field(description="The read-only tool to call.")
    arguments: Mapping | None = Field(
        default=None, description="By default, the tool gets the action's inputs of the same names."
    )
    result_schema: JsonSchema = Field(
        alias="schema", description="The JSON Schema that its result must fit."
    )
    message: str = Field(min_length=1, description="Why the action is refused if it does not fit.")
    name: Name | None = Field(default=None, description="The rule's name. The default is `tool`.")

    model_config = Declared.model_config | {"serialize_by_alias": True}

    @model_validator(mode="after")
    def _can_be_judged(self) -> Self:
        known = ("tool-input", "session", "constant")
        if any(each.source not in known for each in (self.arguments or {}).values()):
            raise ValueError("its arguments can come from tool-input, session or constant")
        strict_schemas.tightened(self.result_schema)
        return self

    def arguments_for(self, reader_schema: Json, arguments: Json, context: Json) -> Json:
        """Return what to call the read-only tool with, given the action's arguments."""
        if self.arguments is None:
            return {k: v for k, v in arguments.items() if k in reader_schema.get("properties", {})}
        known = {"tool-input": arguments, "session": context}
        values = {name: each.read(known) for name, each in self.arguments.items()}
        return {name: value for name, value in values.items() if value is not None}

    def judge(self, result: Any) -> None:
        """Raise a ToolError with the message, unless a result fits."""
        if result is None:
            raise ToolError(f"{self.tool} gave no result.")
        if self._validator.problems(result):
            raise ToolError(self.message)

    @cached_property
    def _validator(self) -> Schema:
        return Schema(strict_schemas.tightened(self.result_schema))


def _as_path(given: Any) -> Any:
    return f"$.{given}" if isinstance(given, str) and not given.startswith("$") else given


class ActionLimit(Declared):
    """How many actions may be sent in a sliding window, or how much they may add up to."""

    count: Annotated[int, Field(ge=0, le=MAX_TOTAL, strict=True)] | None = Field(
        default=None, description="The most actions. Give this or `total`."
    )
    total: Annotated[Decimal, Field(ge=0, le=MAX_TOTAL, allow_inf_nan=False)] | None = Field(
        default=None, description="The most that they may add up to."
    )
    of: Annotated[Path, BeforeValidator(_as_path)] | None = Field(
        default=None, description="The input that `total` adds up, or a field that `prepare` gives."
    )
    per_ms: Annotated[int, Field(gt=0, le=MAX_WINDOW_MS)] = Field(
        description="The length of the window."
    )
    scope: Literal["user", "app"] = Field(
        default="user", description="Whether to count for each user, or for all together."
    )
    name: Name | None = Field(
        default=None, description="Tools whose limits have the same name count together."
    )

    @model_validator(mode="after")
    def _counts_or_adds_up(self) -> Self:
        if (self.count is None) == (self.total is None):
            raise ValueError("give either count or total")
        if (self.total is None) != (self.of is None):
            raise ValueError("total goes together with of, the input to add up")
        return self


def disagreements(limits: Iterable[tuple[str, ActionLimit]]) -> Iterator[tuple[str, str]]:
    """Yield each tool, of those paired with their limits, whose named limit cannot be shared."""
    first: dict[str, tuple[str, Json]] = {}
    seen = set()
    for tool, limit in limits:
        if name := limit.name:
            other, terms = first.setdefault(name, (tool, own := limit.model_dump(exclude={"of"})))
            if (tool, name) in seen:
                yield tool, f"It has two limits named {name}. Give each a name of its own."
            elif terms != own:
                yield (
                    tool,
                    f"Its limit {name} must have the same size, window and scope as {other}'s.",
                )
            seen.add((tool, name))
