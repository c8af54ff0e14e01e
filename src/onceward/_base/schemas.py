"""Validates values against a JSON Schema, with errors that name the field."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from onceward._base.json_values import Json

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError


class Problem(NamedTuple):
    """One validation error. `missing` is true if the field at `pointer` is required but absent."""

    pointer: str
    message: str
    missing: bool = False

    def __str__(self) -> str:
        return f"{self.pointer}: {self.message}" if self.pointer else self.message


class Schema:
    """A compiled JSON Schema.

    An invalid schema raises ValueError. So does a `$ref` to a URL or a file, which is never
    fetched. `formats` replaces the checks of the formats that it names.
    """

    def __init__(
        self,
        schema: Json,
        *,
        check_formats: bool = True,
        formats: dict[str, Callable[[str], bool]] | None = None,
    ) -> None:
        import jsonschema_rs

        try:
            self._validator = jsonschema_rs.validator_for(
                schema, validate_formats=check_formats, formats=formats, offline=True
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            reason = getattr(error, "message", error)
            raise ValueError(f"not a valid JSON Schema: {reason}") from None

    def problems(self, value: Any) -> list[Problem]:
        """Return every way in which `value` violates the schema, or [] if the value is valid."""
        if self._validator.is_valid(value):
            return []
        return [_problem(error) for error in self._validator.iter_errors(value)]


def pointer(path: Iterable[str | int]) -> str:
    """Return the JSON pointer for a path of keys and indexes."""
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def _problem(error: "ValidationError") -> Problem:
    if error.kind.name == "required":
        absent = error.kind.as_dict()["property"]
        return Problem(pointer([*error.instance_path, absent]), "is required", missing=True)
    message = error.message
    if len(message) > 300:  # the message quotes the value, which may be huge
        message = f"{message[:100]} ... {message[-190:]}"
    return Problem(pointer(error.instance_path), message)
