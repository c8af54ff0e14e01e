"""A Pydantic base class whose error for an unknown field suggests the name that was meant."""

from collections.abc import Callable
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from onceward._base.suggestions import unknown_name


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    _shorthands: ClassVar[tuple[str, ...]] = ()
    """Arguments that the class accepts besides its fields."""

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_names(cls, data: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(data)
        except ValidationError as error:
            if not any(map(_is_unknown_field, found := error.errors())):
                raise
            known = [*cls.model_fields, *cls._shorthands]
            details = [_with_suggestion(each, known) for each in found]
            raise ValidationError.from_exception_data(error.title, details) from None


def _is_unknown_field(error: ErrorDetails) -> bool:
    return error["type"] == "extra_forbidden" and len(error["loc"]) == 1


def _with_suggestion(error: ErrorDetails, known: list[str]) -> InitErrorDetails:
    message = error["msg"]
    if _is_unknown_field(error):
        message += f". {unknown_name('field', error['loc'][0], known)}"
    context = {**error.get("ctx", {}), "message": message}
    kind = PydanticCustomError(error["type"], "{message}", context)
    return {"type": kind, "loc": error["loc"], "input": error["input"]}


def problems_in(error: ValidationError) -> list[str]:
    """Return each of an error's problems as a line that begins with its field."""
    return [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()]
