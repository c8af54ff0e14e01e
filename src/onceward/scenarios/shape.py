"""The shape of a scenario's file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from onceward._base.json_values import as_text
from onceward.config.document import Document
from onceward.config.mistakes import Mistakes
from onceward.definition.settings import Declared
from onceward.errors import ErrorCode
from onceward.results import Status

_ACTIONS = ("say", "invoke", "choose", "confirm", "cancel")

Text = Annotated[str, BeforeValidator(lambda v: as_text(v) if isinstance(v, int | float) else v)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
Object = dict[str, JsonValue]


class Expectation(Declared):
    """Of an object, only the keys that are written are compared."""

    status: Status | None = None
    error: ErrorCode | None = None
    tools: (
        tuple[str | Annotated[dict[str, Object], Field(min_length=1, max_length=1)], ...] | None
    ) = None
    text: Texts = ()
    not_text: Texts = ()
    data: JsonValue = None
    preview: Object | None = None
    options: Texts | None = None
    effects: dict[str, str] | None = None
    memory: dict[str, Object | None] = Field(default={})


class Step(Declared):
    say: Text | None = None
    invoke: str | None = None
    arguments: Object | None = None
    choose: Text | None = None
    confirm: bool | None = None
    cancel: Literal[True] | None = None
    expect: Expectation = Field(default_factory=Expectation)

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if sum(getattr(self, name) is not None for name in _ACTIONS) != 1:
            raise ValueError(f"a step has exactly one of {', '.join(_ACTIONS)}")
        if self.arguments is not None and not self.invoke:
            raise ValueError("arguments are for invoke")
        return self

    def __str__(self) -> str:
        return next(f"{n}: {as_text(v)}" for n in _ACTIONS if (v := getattr(self, n)) is not None)


class Scenario(Declared):
    steps: tuple[Step, ...] = Field(min_length=1)
    user: str | None = Field(default=None, description="By default, a new one for each run.")
    context: Object | None = None
    app: str | None = Field(default=None, description="For --local: its file, if not the usual.")
    env: dict[str, Text] = Field(default={}, description="For --local: more variables.")
    model: Literal["offline"] | None = Field(default=None, description="For --local.")


def read(path: Path) -> Scenario:
    mistakes = Mistakes(document := Document.read(path))
    scenario: Any = mistakes.read(Scenario, document.value)
    mistakes.raise_any()
    assert isinstance(scenario, Scenario)
    return scenario
