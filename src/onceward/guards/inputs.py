"""A tool's inputs: which the model may give, which are missing, and which are wrong."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from onceward._base import json_path, leniency
from onceward._base.abridging import abridged
from onceward._base.json_schema import Shapes, field_at, keys_of, resolved
from onceward._base.json_values import Json, copied, dumps
from onceward._base.schemas import Problem, Schema, pointer
from onceward.definition.specs import ToolSpec
from onceward.session.events import Question


class Inputs:
    """Validates one tool's arguments, and hides the inputs that guards fill from the model."""

    def __init__(self, tool: ToolSpec, hidden: Iterable[json_path.Keys]) -> None:
        """Take the tool, and the paths of the inputs that its guards fill."""
        self._tool = tool
        self._root = tool.input_schema
        self._hidden = tuple(hidden)

    @cached_property
    def _schema(self) -> Schema:
        return self._compiled(self._root)

    @cached_property
    def offered(self) -> Json:
        """The schema that the model sees."""
        schema: Json = copied(self._root)
        for keys in self._hidden:
            _hide(schema, schema, keys)
        return schema

    @cached_property
    def _visible(self) -> Schema:
        return self._compiled(self.offered) if self._hidden else self._schema

    def _compiled(self, schema: Json) -> Schema:
        return Schema(schema, formats=leniency.TIME_FORMATS if self._tool.convert else None)

    def is_hidden(self, at: str) -> bool:
        """Return whether a JSON pointer names a hidden input, a part of one, or its parent."""
        keys = keys_of(at)
        return any(keys and hidden[: len(keys)] == keys[: len(hidden)] for hidden in self._hidden)

    def screen(self, arguments: Json) -> Json:
        """Return the arguments without the hidden inputs."""
        for keys in self._hidden:
            arguments = json_path.omit(arguments, keys)
        return arguments

    def tidy(self, arguments: Json) -> Json:
        """Return the arguments with those slips mended whose meaning is plain.

        Models write null for a value that they do not know, and a list or an object as JSON text.
        Only what the schema refuses is changed, and every guard sees the mended value.
        """
        if not (problems := self._schema.problems(arguments)):
            return arguments
        nulls = {pointer(keys): keys for keys in _nulls(arguments)}
        for at in (each.pointer for each in problems if each.pointer in nulls):
            arguments = json_path.omit(arguments, nulls[at])
        shapes = Shapes(self._root)
        refused = {name for each in problems for name in keys_of(each.pointer)[:1]} & {*arguments}
        mended = {name: leniency.decoded(arguments[name], shapes.field(name)) for name in refused}
        if convert := self._tool.convert:
            mended = {name: convert(name, value) for name, value in mended.items()}
        return arguments | mended

    def own_problems(self, arguments: Json) -> list[Problem]:
        """Return the problems with the visible inputs, which the user must supply."""
        found = self._visible.problems(given := self.screen(arguments))
        if found or not self._hidden or not self._tool.check:
            return found
        return [each for each in self._tool.check(given) if not self.is_hidden(each.pointer)]

    def problems(self, arguments: Json) -> list[Problem]:
        """Return the problems with all the inputs, once the guards have filled theirs."""
        found = self._schema.problems(arguments)
        return found or (self._tool.check(arguments) if self._tool.check else [])

    def unseen_part(self, at: str, limit: int) -> str:
        """Return a sentence with the schema of the input at `at`, if models see it abridged."""
        whole, inputs = self.offered, self.offered.get("properties", {})
        if len(dumps(whole)) <= limit or (name := next(iter(keys_of(at)), "")) not in inputs:
            return ""
        alone = whole | {"properties": {name: inputs[name]}, "required": []}
        return f". More about {name}: {dumps(abridged(alone, limit // 2)['properties'].get(name))}"

    def with_defaults(self, arguments: Json) -> Json:
        """Return the arguments with the schema's top-level defaults, and without nulls."""
        properties = self._root.get("properties", {}).items()
        defaults = {
            k: v["default"] for k, v in properties if isinstance(v, dict) and "default" in v
        }
        return {key: value for key, value in (defaults | arguments).items() if value is not None}

    def question(self, missing: list[str]) -> Question:
        """Return the question that asks the user for the inputs at these JSON pointers."""
        first, *rest = missing
        field = field_at(self._root, first)
        message = f"Please enter {field.get('title') or _name(first)}"
        if hint := field.get("description"):
            message += f" ({hint.rstrip('.')})"
        if choices := field.get("enum"):
            message += f", one of: {', '.join(map(str, choices[:20]))}"
        also = f" After that: {', '.join(map(_name, rest))}." if rest else ""
        return Question(kind="input", message=f"{message}.{also}", missing=missing)


def _hide(root: Json, schema: Json, keys: json_path.Keys) -> None:
    """Remove the input at `keys` from `schema`, in place."""
    name, properties = keys[0], schema.get("properties", {})
    if len(keys) > 1 and name in properties:
        inner = properties[name] = copied(resolved(root, properties[name]))
        _hide(root, inner, keys[1:])
        if inner.get("required"):
            return
        if inner.get("properties"):  # Only optional fields remain, so keep it as optional.
            properties = {}
    properties.pop(name, None)
    if "required" in schema:
        schema["required"] = [each for each in schema["required"] if each != name]


def _nulls(value: Any, above: json_path.Keys = ()) -> Iterator[json_path.Keys]:
    for key, item in value.items() if isinstance(value, dict) else ():
        if item is None:
            yield (*above, key)
        yield from _nulls(item, (*above, key))


def _name(at: str) -> str:
    return " ".join(keys_of(at)).replace("_", " ")
