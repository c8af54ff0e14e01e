"""A YAML 1.2 or JSON file as JSON values, with the line of each.

Dates stay text. Duplicate keys are refused, and so is a file that is, or expands to, too much.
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
    """Making one raises an OncewardError that names the file and line of what is wrong."""

    def __init__(self, name: str, source: Any) -> None:
        """`source` is the file's content, or values that have been read already."""
        self.name = name
        self._text = ""
        try:
            if isinstance(source, str | bytes):
                self._text = _decoded(source.encode() if isinstance(source, str) else source)
                source = self._parsed()
            self.value = plain(source, inexact=_nearest)
        except _AtLine as error:
            raise config_error([f"{name}:{error.line}: {error}"]) from None
        except RecursionError:
            raise config_error([f"{name}: it nests more than {MAX_DEPTH} deep."]) from None
        except ValueError as error:
            raise config_error([f"{name}: {error}."]) from None

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                return cls(str(path), file.read(MAX_BYTES + 1))
        except OSError as error:
            raise config_error([f"{path}: {error.strerror}."]) from None

    def line(self, place: Iterable[str | int]) -> int | None:
        """The line of the value at these keys, or of the nearest thing above it."""
        with suppress(_AtLine):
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
        with suppress(ValueError):  # JSON is YAML, but its own parser is a hundred times faster
            return json.loads(self._text, object_pairs_hook=_without_duplicates)
        return _Values(len(self._text) + ALIAS_ALLOWANCE).of(self._root) if self._root else None

    @cached_property
    def _root(self) -> Node | None:
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth = MAX_DEPTH + 1
        try:
            root: Node | None = yaml.compose(self._text)
        except MaxDepthExceededError:
            raise RecursionError from None
        except YAMLError as error:
            # Its own text quotes the line, which may hold a secret.
            mark = getattr(error, "problem_mark", None)
            line = (
                mark.line + 1
                if mark
                else self._text.count("\n", 0, getattr(error, "position", 0)) + 1
            )
            said = [getattr(error, part, None) for part in ("context", "problem", "reason")]
            raise _AtLine(
                line, f"This is not valid YAML: {', '.join(filter(None, said))}."
            ) from None
        return root


class _AtLine(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _Values:
    """Builds values from nodes, paying for each as often as an alias repeats it."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._constructor = YAML(typ="safe", pure=True).constructor
        self._built: dict[int, tuple[Any, int]] = {}

    def of(self, node: Node) -> Any:
        if id(node) in self._built:
            value, cost = self._built[id(node)]
            self._budget -= cost
            if self._budget < 0:
                raise _at(node, "Aliases make this document too large.")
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
        raise _at(node, f"A value with the tag {kind} cannot be read. Put it in quotes.")

    def _mapping(self, node: MappingNode) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                raise _at(key, "A key must be text. Quote a value that starts with a brace.")
            value = self.of(item)
            if key.tag == f"{_TAG}merge":
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, dict):
                        raise _at(key, "Only mappings can be merged.")
                    inherited = other | inherited
            elif key.value in own:
                raise _at(key, f"The key {key.value!r} is given twice.")
            else:
                own[key.value] = value
        return inherited | own


def _nearest(number: str) -> float | None:
    """API descriptions write bounds such as 1e30 out in full, and those need not be exact."""
    return value if math.isfinite(value := float(number)) else None


def _at(node: Node, message: str) -> _AtLine:
    return _AtLine(node.start_mark.line + 1, message)


def _decoded(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise _AtLine(data.count(b"\n", 0, error.start) + 1, "Save the file as UTF-8.") from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("the YAML parser will name the line")
    return mapping
