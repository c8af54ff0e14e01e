"""The values in a YAML 1.2 text, and the line of each. This module needs the `yaml` extra."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from onceward._base.json_values import MAX_DEPTH
from onceward.config.line_error import LineError

ALIAS_ALLOWANCE = 1024 * 1024
"""Characters that aliases may add to a document."""

_NO_BREAK = "This has a no-break space, as text from a web page may. Type a plain space for it."
_SLIPS = (
    (r"^[ -]*\xa0|:\xa0", _NO_BREAK),
    (r"^```", "This is a Markdown fence. Remove it, and the one at the end."),
    (r"^ *\t", "This is indented with a tab. YAML needs spaces."),
)
_TAG = "tag:yaml.org,2002:"


class YamlText:
    """A parsed text. Creating one raises a `LineError` if the text is not YAML."""

    def __init__(self, text: str) -> None:
        self._root, self._length = _composed(text), len(text)

    def value(self) -> Any:
        return _ValueBuilder(self._length + ALIAS_ALLOWANCE).of(self._root) if self._root else None

    def line(self, place: Iterable[str | int]) -> int | None:
        """Return the line of the value at `place`, or of its nearest parent that exists."""
        if not (node := self._root):
            return None
        mark = node.start_mark
        for step in place:
            if isinstance(node, SequenceNode) and isinstance(step, int):
                mark = (node := node.value[step]).start_mark
            elif isinstance(node, MappingNode):
                found = ((k.start_mark, v) for k, v in node.value if k.value == step)
                mark, node = next(found, (mark, None))
        return int(mark.line) + 1


def _composed(text: str) -> Node | None:
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH + 1
    try:
        root: Node | None = yaml.compose(text)
    except MaxDepthExceededError:
        raise RecursionError from None
    except YAMLError as error:
        # Avoid `str(error)`, which quotes the line and so may reveal a secret.
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
        if hint := _plain_cause(text.split("\n"), line):
            raise hint from None
        said = [getattr(error, part, None) for part in ("context", "problem", "reason")]
        raise LineError(line, f"This is not valid YAML: {', '.join(filter(None, said))}.") from None
    return root


def _plain_cause(lines: list[str], line: int) -> LineError | None:
    """Return the error for a slip of pasting at or just before a line, which YAML words badly."""
    for number in range(min(line, len(lines)), max(line - 3, 0), -1):
        for slip, message in _SLIPS:
            if re.search(slip, lines[number - 1]):
                return LineError(number, message)
    return None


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
            if not key.style and re.search(r"^\xa0|\xa0$|:\xa0", key.value):
                raise _error_at(key, _NO_BREAK)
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


def _error_at(node: Node, message: str) -> LineError:
    return LineError(node.start_mark.line + 1, message)
