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
from typing import Any, Self

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from onceward._base.json_values import MAX_DEPTH, plain
from onceward.errors import config_error

MAX_BYTES = 10 * 1024 * 1024
ALIAS_ALLOWANCE = 1024 * 1024
"""Characters that aliases may add to a document."""

_TAG = "tag:yaml.org,2002:"


class Document:
    """A parsed file, with its content in `value` and the `name` that error messages use."""

    def __init__(self, name: str, source: Any) -> None:
        """Parse `source`, which is a file's content or values that have already been parsed.

        Raises an OncewardError that names the file and, where it is known, the line of the mistake.
        """
        self.name = name
        self._text = ""
        try:
            if isinstance(source, str | bytes):
                self._text = _decoded(source.encode() if isinstance(source, str) else source)
                source = self._parsed()
            self.value = plain(source, inexact=_nearest_float)
        except _LineError as error:
            raise config_error([f"{name}:{error.line}: {error}"]) from None
        except RecursionError:
            raise config_error([f"{name}: it nests more than {MAX_DEPTH} deep."]) from None
        except ValueError as error:
            raise config_error([f"{name}: {error}."]) from None

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Read and parse the file at `path`, or raise an OncewardError."""
        try:
            with Path(path).open("rb") as file:
                return cls(str(path), file.read(MAX_BYTES + 1))
        except OSError as error:
            raise config_error([f"{path}: {error.strerror}."]) from None

    def line(self, place: Iterable[str | int]) -> int | None:
        """Return the line of the value at `place`, or of its nearest parent that exists."""
        with suppress(_LineError):
            if node := self._root:
                mark = node.start_mark
                for step in place:
                    if isinstance(node, SequenceNode) and isinstance(step, int):
                        mark = (node := node.value[step]).start_mark
                    elif isinstance(node, MappingNode):
                        found = ((k.start_mark, v) for k, v in node.value if k.value == step)
                        mark, node = next(found, (mark, None))
                return int(mark.line) + 1
        return None

    def _parsed(self) -> Any:
        # JSON is valid YAML, but the JSON parser is about a hundred times faster.
        with suppress(ValueError):
            return json.loads(self._text, object_pairs_hook=_without_duplicates)
        return (
            _ValueBuilder(len(self._text) + ALIAS_ALLOWANCE).of(self._root) if self._root else None
        )

    @cached_property
    def _root(self) -> Node | None:
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth = MAX_DEPTH + 1
        try:
            root: Node | None = yaml.compose(self._text)
        except MaxDepthExceededError:
            raise RecursionError from None
        except YAMLError as error:
            # Avoid `str(error)`, which quotes the line and so may reveal a secret.
            mark = getattr(error, "problem_mark", None)
            line = (
                mark.line + 1
                if mark
                else self._text.count("\n", 0, getattr(error, "position", 0)) + 1
            )
            said = [getattr(error, part, None) for part in ("context", "problem", "reason")]
            raise _LineError(
                line, f"This is not valid YAML: {', '.join(filter(None, said))}."
            ) from None
        return root


class _LineError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _ValueBuilder:
    """Builds values from YAML nodes, and charges each use of an alias to a size budget."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._constructor = YAML(typ="safe", pure=True).constructor
        self._built: dict[int, tuple[Any, int]] = {}

    def of(self, node: Node) -> Any:
        if id(node) in self._built:
            value, cost = self._built[id(node)]
            self._budget -= cost
            if self._budget < 0:
                raise _error_at(node, "Aliases make this document too large.")
            return value
        before = self._budget
        value = self._build(node)
        self._budget -= len(node.value) if isinstance(node, ScalarNode) else 1
        self._built[id(node)] = value, max(1, before - self._budget)
        return value

    def _build(self, node: Node) -> Any:
        kind = str(node.tag).removeprefix(_TAG)
        if kind == "seq" and isinstance(node, SequenceNode):
            return [self.of(item) for item in node.value]
        if kind == "map" and isinstance(node, MappingNode):
            return self._mapping(node)
        if isinstance(node, ScalarNode) and kind in ("str", "timestamp", "value", "merge"):
            return node.value
        if kind in ("null", "bool", "int", "float"):
            with suppress(ValueError, KeyError, YAMLError):
                return self._constructor.construct_object(node)
        raise _error_at(node, f"A value with the tag {kind} cannot be read. Put it in quotes.")

    def _mapping(self, node: MappingNode) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                raise _error_at(key, "A key must be text. Quote a value that starts with a brace.")
            value = self.of(item)
            if key.tag == f"{_TAG}merge":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _error_at(key, "Only mappings can be merged.")
                    inherited = other | inherited
            elif key.value in own:
                raise _error_at(key, f"The key {key.value!r} is given twice.")
            else:
                own[key.value] = value
        return inherited | own


def _nearest_float(number: str) -> float | None:
    """Round a number to a float, or return None if it is out of range.

    API descriptions write bounds such as 1e30 out in full, and those need not be exact.
    """
    return value if math.isfinite(value := float(number)) else None


def _error_at(node: Node, message: str) -> _LineError:
    return _LineError(node.start_mark.line + 1, message)


def _decoded(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise _LineError(data.count(b"\n", 0, error.start) + 1, "Save the file as UTF-8.") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("the YAML parser will name the line")
    return mapping
