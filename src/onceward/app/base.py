"""The base classes of the models and enums with which an app is defined."""

import os
import re
from collections.abc import Mapping
from enum import StrEnum
from os import PathLike
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from onceward._base.json_values import Json
from onceward._base.strict_model import StrictModel

AnyPath = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, PathLike) else v)]
"""A path, as a string or a path object. A relative one starts from the app's folder."""


class AppModel(StrictModel):
    """A Pydantic model that reads snake_case or camelCase keys, and writes camelCase."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        validate_assignment=True,
        hide_input_in_errors=True,
    )

    def to_dict(self) -> Json:
        """Return the model as JSON-compatible data with camelCase keys."""
        return self.model_dump(mode="json", by_alias=True)

    def to_json(self, indent: int | None = None) -> str:
        """Return the model as JSON text with camelCase keys, indented by `indent` spaces."""
        return self.model_dump_json(by_alias=True, indent=indent)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Create a model from a mapping, such as one that `to_dict` returned.

        Raises:
            pydantic.ValidationError: If a key is unknown or a value is wrong.
        """
        return cls.model_validate(data)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Create a model from JSON text, such as `to_json` returned.

        Raises:
            pydantic.ValidationError: If the text is not JSON, a key is unknown or a value is wrong.
        """
        return cls.model_validate_json(text)


class LenientEnum(StrEnum):
    """An enum whose members are found by name or value, ignoring case and separators."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        wanted = _bare(str(value))
        return next((each for each in cls if wanted in (_bare(each.name), _bare(each))), None)


def _bare(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).casefold()
