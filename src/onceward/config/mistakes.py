"""Collects the mistakes in a file, so that all are reported at once, each with its line."""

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
    """The mistakes found in one document. A place is the keys and indexes that lead to a value."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._found: dict[tuple[Place, str], None] = {}

    def add(self, place: Place, message: str) -> None:
        self._found[place, message] = None

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        """Record a ValueError from the `with` block as a mistake at `place`, and suppress it."""
        try:
            yield
        except ValueError as error:
            # Report a message only once, such as that of an unset variable used in many places.
            if all(str(error) != message for _, message in self._found):
                self.add(place, str(error))

    def read(self, model: type[M], value: Any, *place: str | int) -> M | None:
        """Validate the value at `place` as `model`, or record its mistakes and return None."""
        try:
            return model.model_validate(value)
        except ValidationError as failure:
            errors = failure.errors()
        # A misspelled key is reported as unknown, so do not also report the right key as missing.
        misspelled = {
            (*error["loc"][:-1], key)
            for error in errors
            if error["type"] == "extra_forbidden"
            for key in get_close_matches(str(error["loc"][-1]), _keys_at(model, error["loc"]), 1)
        }
        # Pydantic also calls a list too short when its only item is wrong. Leave that out too.
        parents = {error["loc"][:n] for error in errors for n in range(len(error["loc"]))}
        redundant = {"missing": misspelled, "too_short": parents}
        for error in errors:
            if error["loc"] not in redundant.get(error["type"], ()):
                self.add((*place, *error["loc"]), _message_for(error, model))
        return None

    def raise_any(self) -> None:
        """Raise an OncewardError that lists the mistakes in line order, if there are any."""
        lined = [(self._document.line(place), place, message) for place, message in self._found]
        problems = [
            f"{self._document.name}{f':{line}' if line else ''}: {_dotted(place)}{message}"
            for line, place, message in sorted(lined, key=lambda each: each[0] or 0)
        ]
        if problems:
            raise config_error(problems)


def _message_for(error: ErrorDetails, model: type[BaseModel]) -> str:
    """Describe a Pydantic error without quoting the value, which may be a secret."""
    if error["type"] == "extra_forbidden":
        return unknown_name("key", error["loc"][-1], _keys_at(model, error["loc"]))
    if error["type"] == "missing":
        return "This key is missing."
    if error["type"] in _SHAPES:
        return f"This must be {_SHAPES[error['type']]}."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "This should")
    return message if message.endswith((".", "?")) else f"{message}."


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    """Return the keys that are allowed in the mapping that holds the last key of `place`."""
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
