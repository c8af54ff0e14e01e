"""Reads a YAML 1.2 or JSON file as JSON values, and finds the line of each value.

Dates stay text. A file is refused if it has duplicate keys, is too large, or would become too large
when its aliases are expanded.
"""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from onceward._base.json_values import MAX_DEPTH, plain
from onceward.config.line_error import LineError
from onceward.errors import OncewardError, config_error, missing_extra

if TYPE_CHECKING:
    from onceward.config.yaml_text import YamlText

MAX_BYTES = 10 * 1024 * 1024


class Document:
    """A parsed file, with its content in `value` and the `name` that error messages use."""

    def __init__(self, name: str, source: Any, max_bytes: int = MAX_BYTES) -> None:
        """Parse `source`, which is a file's content or values that have already been parsed.

        Raises an OncewardError that names the file and, where it is known, the line of the mistake.
        """
        self.name = name
        self._text = ""
        try:
            if isinstance(source, str | bytes):
                data = source.encode() if isinstance(source, str) else source
                self._text = _decoded(data, max_bytes)
                source = self._parsed()
            self.value = plain(source, inexact=_nearest_float)
        except LineError as error:
            raise config_error([f"{name}:{error.line}: {error}"]) from None
        except RecursionError:
            raise config_error([f"{name}: it nests more than {MAX_DEPTH} deep."]) from None
        except ValueError as error:
            raise config_error([f"{name}: {error}."]) from None

    @classmethod
    def read(cls, path: str | PathLike[str], max_bytes: int = MAX_BYTES) -> Self:
        """Read and parse the file at `path`, or raise an OncewardError."""
        try:
            with Path(path).open("rb") as file:
                return cls(str(path), file.read(max_bytes + 1), max_bytes)
        except OSError as error:
            raise config_error([f"{path}: {error.strerror}."]) from None

    def line(self, place: Iterable[str | int]) -> int | None:
        """Return the line of the value at `place`, or of its nearest parent that exists."""
        with suppress(LineError, OncewardError):
            return self._yaml.line(place)
        return None

    def _parsed(self) -> Any:
        # JSON is valid YAML, but the JSON parser is about a hundred times faster.
        with suppress(ValueError):
            return json.loads(self._text, object_pairs_hook=_without_duplicates)
        return self._yaml.value()

    @cached_property
    def _yaml(self) -> "YamlText":
        try:
            from onceward.config.yaml_text import YamlText
        except ImportError:
            raise missing_extra(f"Reading {self.name} as YAML", "yaml") from None
        return YamlText(self._text)


def _nearest_float(number: str) -> float | None:
    """Round a number to a float, or return None if it is out of range.

    API descriptions write bounds such as 1e30 out in full, and those need not be exact.
    """
    return value if math.isfinite(value := float(number)) else None


def _decoded(data: bytes, max_bytes: int) -> str:
    if len(data) > max_bytes:
        raise ValueError(f"it is larger than {max_bytes // 2**20} MB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise LineError(data.count(b"\n", 0, error.start) + 1, "Save the file as UTF-8.") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("the YAML parser will name the line")
    return mapping
