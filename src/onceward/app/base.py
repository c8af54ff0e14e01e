"""What all design-time models share: one JSON form, and enums that are read by name."""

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
"""Relative to the app's folder."""


class AppModel(StrictModel):
    """Keys are read in either spelling, and written in camelCase."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        validate_assignment=True,
        hide_input_in_errors=True,
    )

    def to_dict(self) -> Json:
        return self.model_dump(mode="json", by_alias=True)

    def to_json(self, indent: int | None = None) -> str:
        return self.model_dump_json(by_alias=True, indent=indent)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        return cls.model_validate(data)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls.model_validate_json(text)


class LenientEnum(StrEnum):
    """A member is found by its name or value, whatever the case and separators."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        wanted = _bare(str(value))
        return next((each for each in cls if wanted in (_bare(each.name), _bare(each))), None)


def _bare(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).casefold()
