"""A config's mistakes, collected so that all are reported at once, each with its line."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from onceward._base.suggestions import unknown_name
from onceward.config.document import Document
from onceward.definition.validation import Place
from onceward.errors import config_error

M = TypeVar("M", bound=BaseModel)

_SHAPES = {"model_type": "a mapping", "dict_type": "a mapping", "tuple_type": "a list"}


class Mistakes:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._found: dict[tuple[Place, str], None] = {}

    def add(self, place: Place, message: str) -> None:
        self._found[place, message] = None

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Take a ValueError as a mistake in this place, and go on."""
        try:
            yield
        except ValueError as error:
            if all(str(error) != message for _, message in self._found):  # one unset variable, once
                self.add(place, str(error))

    def read(self, model: type[M], value: Any, *place: str | int) -> M | None:
        try:
            return model.model_validate(value)
        except ValidationError as failure:
            errors = failure.errors()
        meant = {
            (*error["loc"][:-1], key)
            for error in errors
            if error["type"] == "extra_forbidden"
            for key in get_close_matches(str(error["loc"][-1]), _keys_at(model, error["loc"]), 1)
        }
        # A list whose only item is wrong is reported as too short as well.
        holders = {error["loc"][:n] for error in errors for n in range(len(error["loc"]))}
        echoes = {"missing": meant, "too_short": holders}
        for error in errors:
            if error["loc"] not in echoes.get(error["type"], ()):
                self.add((*place, *error["loc"]), _worded(error, model))
        return None

    def raise_any(self) -> None:
        lined = [(self._document.line(place), place, message) for place, message in self._found]
        problems = [
            f"{self._document.name}{f':{line}' if line else ''}: {_dotted(place)}{message}"
            for line, place, message in sorted(lined, key=lambda each: each[0] or 0)
        ]
        if problems:
            raise config_error(problems)


def _worded(error: ErrorDetails, model: type[BaseModel]) -> str:
    """No value is quoted, in case it is a secret."""
    if error["type"] == "extra_forbidden":
        return unknown_name("key", error["loc"][-1], _keys_at(model, error["loc"]))
    if error["type"] == "missing":
        return "This key is missing."
    if error["type"] in _SHAPES:
        return f"This must be {_SHAPES[error['type']]}."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "This should")
    return message if message.endswith((".", "?")) else f"{message}."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    """The keys that may stand where the last of `place` does."""
    for step in place[:-1]:
        if field := model.model_fields.get(str(step)):
            model = next(_models_in(field.annotation), model)
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)


def _dotted(place: Place) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return f"{''.join(steps).lstrip('.')}: " if place else ""
