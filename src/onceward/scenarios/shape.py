"""The schema of a scenario's YAML file."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AwareDatetime,
    BeforeValidator,
    Field,
    JsonValue,
    field_validator,
    model_validator,
)

from onceward._base.json_values import as_text
from onceward.config.document import Document
from onceward.config.mistakes import Mistakes
from onceward.definition.settings import Declared
from onceward.errors import ErrorCode
from onceward.results import Status

_ACTIONS = ("say", "invoke", "choose", "confirm", "cancel", "wait", "complete", "simulate")

Text = Annotated[str, BeforeValidator(lambda v: as_text(v) if isinstance(v, int | float) else v)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
Object = dict[str, JsonValue]


def _as_call(given: Any) -> Any:
    has_arguments = isinstance(given, dict) and [*map(type, given.values())] == [dict]
    if not (isinstance(given, str) or has_arguments):
        raise ValueError("write a tool's name, or its name and arguments as in `pay: {to: Gym}`")
    return given


Call = Annotated[str | dict[str, Object], BeforeValidator(_as_call)]
"""A tool's name, or `{name: arguments}`."""
_Amount = Annotated[float, Field(ge=0, le=100_000)]


class Expectation(Declared):
    """What a step should lead to. In an object, only the keys that are written are compared."""

    status: Status | None = None
    error: ErrorCode | None = None
    tools: tuple[Call, ...] | None = None
    """Tools that must run in this order, perhaps among others."""
    actions: tuple[Call, ...] | None = None
    """All the actions that the session has approved and that have not failed, in any order."""
    text: Texts = ()
    """Phrases that the reply must contain, in any letter case."""
    not_text: Texts = ()
    """Phrases that the reply must not contain, in any letter case."""
    data: JsonValue = None
    preview: Object | None = None
    options: Texts | None = None
    """The labels of the options that the user is offered."""
    effects: dict[str, str] | None = None
    """The state of each effect, by the name of its tool. The steps of a saga can be named too."""
    memory: dict[str, Object | None] = Field(default={})
    """The record in each named memory store after the step."""

    @field_validator("tools", "actions", mode="before")
    @classmethod
    def _is_given(cls, calls: Any) -> Any:
        if calls is None:
            raise ValueError("list the calls, or write [] to expect none")
        return calls


class Wait(Declared):
    """A length of time. Its parts are added up."""

    days: _Amount = 0
    hours: _Amount = 0
    minutes: _Amount = 0
    seconds: _Amount = 0

    @property
    def length(self) -> timedelta:
        return timedelta(**self.model_dump())


class Completion(Declared):
    """What a backend's webhook would report about the latest pending action of a tool."""

    tool: str
    outcome: Literal["succeeded", "failed"]
    data: JsonValue = None
    reason: str | None = None


class Simulation(Declared):
    """A user whom a model plays, until they are done or have used up their turns."""

    persona: Text = "An ordinary customer."
    goal: Text
    knows: Text | Texts | Object = Field(default=(), description="The facts that they can give.")
    opening: Text | None = Field(default=None, description="Their first message, word for word.")
    max_turns: Annotated[int, Field(ge=1, le=100)] = 10


class Step(Declared):
    """One thing that the user does or that happens meanwhile, with its expected outcome."""

    say: Text | None = None
    invoke: str | None = None
    arguments: Object | None = None
    choose: Annotated[Texts, Field(min_length=1)] | None = None
    """The label or id of an option, or a list of them if the selection has `many`."""
    confirm: bool | None = None
    cancel: Literal[True] | None = None
    wait: Wait | None = None
    complete: Completion | None = None
    simulate: Simulation | None = None
    expect: Expectation = Field(default_factory=Expectation)

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(getattr(self, name) is not None for name in _ACTIONS) != 1:
            raise ValueError(f"a step has exactly one of {', '.join(_ACTIONS)}")
        if self.arguments is not None and not self.invoke:
            raise ValueError("arguments can be given only with invoke")
        if self.is_silent and self.expect.model_fields_set - {"effects", "actions", "memory"}:
            raise ValueError(
                "wait and complete get no reply, and expect only effects, actions and memory"
            )
        return self

    @property
    def is_silent(self) -> bool:
        """Whether the step happens outside the conversation."""
        return bool(self.wait or self.complete)

    def __str__(self) -> str:
        if self.wait:
            return f"wait: {self.wait.length}"
        if self.complete:
            return f"complete: {self.complete.tool}"
        if self.simulate:
            return f"simulate: {self.simulate.goal.strip()}"
        if self.choose:
            return f"choose: {', '.join(self.choose)}"
        return next(f"{n}: {as_text(v)}" for n in _ACTIONS if (v := getattr(self, n)) is not None)


class Scenario(Declared):
    """A conversation to run as a test."""

    steps: tuple[Step, ...] = Field(min_length=1)
    user: str | None = Field(
        default=None, description="The user's id. By default, each run has a new user."
    )
    context: Object | None = None
    app: str | None = Field(
        default=None, description="With --local: the app's file, if it is not in a usual place."
    )
    env: dict[str, Text] = Field(
        default={}, description="With --local: extra environment variables."
    )
    now: AwareDatetime | None = Field(
        default=None, description="With --local: the time at which the scenario begins."
    )
    model: Literal["offline"] | None = Field(
        default=None, description="With --local: use the offline model in place of the app's."
    )


def read(path: Path) -> Scenario:
    """Read a scenario's file. Raise an OncewardError that lists every mistake with its line."""
    mistakes = Mistakes(document := Document.read(path))
    scenario: Any = mistakes.read(Scenario, document.value)
    mistakes.raise_any()
    assert isinstance(scenario, Scenario)
    return scenario
