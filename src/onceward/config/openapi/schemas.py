"""OpenAPI's schemas as JSON Schema that stands alone."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from onceward._base.json_schema import keys_of
from onceward._base.json_values import Json

INLINE_DEPTH = 6
"""References within references are written out this deep, and go to `$defs` beyond."""

_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_MANY = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = {"example", "examples", "xml", "externalDocs", "discriminator", "deprecated", "nullable"}
_DROPPED |= {"readOnly", "writeOnly", "$id", "$schema", "$defs", "$comment", "$anchor"}


class Unsupported(Exception):
    """Why an operation cannot be imported."""


class Components:
    def __init__(self, document: Json) -> None:
        self._document = document

    def follow(self, value: Any) -> Json:
        """An object, with its chain of references followed."""
        seen = set()
        while isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
            if reference in seen:
                raise Unsupported(f"{reference} refers only to itself")
            seen.add(reference)
            value = self._target(reference) | {k: v for k, v in value.items() if k != "$ref"}
        return value if isinstance(value, dict) else {}

    def flattened(self, written: Any, depth: int = 0) -> Json:
        """An object's schema, with its `allOf` merged in where the parts are plain objects."""
        schema = self.follow(written)
        if depth > INLINE_DEPTH or not schema.get("allOf"):
            return schema
        parts = [self.flattened(part, depth + 1) for part in schema["allOf"]]
        parts.append({key: value for key, value in schema.items() if key != "allOf"})
        if any(key in part for part in parts for key in _MANY):
            return schema
        merged: Json = {key: value for part in parts for key, value in part.items()}
        fields: Json = {}
        for name, field in (pair for part in parts for pair in part.get("properties", {}).items()):
            fields[name] = {"allOf": [fields[name], field]} if name in fields else field
        required = [name for part in parts for name in part.get("required", ())]
        return (
            merged | {"properties": fields, "required": [*dict.fromkeys(required)]}
            if fields
            else merged
        )

    def writable(self, schema: Json) -> Json:
        """An object's schema without the fields that only the server sets."""
        fields = schema.get("properties", {})
        if not (theirs := {name for name in fields if self.follow(fields[name]).get("readOnly")}):
            return schema
        return schema | {
            "properties": {name: field for name, field in fields.items() if name not in theirs},
            "required": [name for name in schema.get("required", ()) if name not in theirs],
        }

    def standalone(self, schema: Json) -> Json:
        """What is used once is written in place. The rest, cycles included, is in `$defs`."""
        uses = self._uses(schema)
        names: dict[str, str] = {}
        waiting: list[str] = []

        def convert(node: Any, depth: int) -> Any:
            if not isinstance(node, dict):
                return node
            own = _modern(_mapped(self.writable(node), lambda inner: convert(inner, depth)))
            if not isinstance(reference := own.pop("$ref", None), str):
                return own
            if uses[reference] == 1 and depth < INLINE_DEPTH:
                return convert(self._target(reference), depth + 1) | own
            if reference not in names:
                name = re.sub(r"[^A-Za-z0-9_.-]", "_", reference.rpartition("/")[2])
                names[reference] = f"{name}{len(names)}" if name in names.values() else name
                waiting.append(reference)
            return {"$ref": f"#/$defs/{names[reference]}"} | own

        result: Json = convert(schema, 0)
        for reference in waiting:  # which grows meanwhile
            result.setdefault("$defs", {})[names[reference]] = convert(self._target(reference), 0)
        return result

    def _uses(self, schema: Json) -> Counter[str]:
        uses: Counter[str] = Counter()
        waiting = [schema]
        for node in waiting:
            if isinstance(node, dict):
                _mapped(self.writable(node), waiting.append)
                if isinstance(reference := node.get("$ref"), str):
                    uses[reference] += 1
                    waiting += [self._target(reference)] if uses[reference] == 1 else []
        return uses

    def _target(self, reference: str) -> Json:
        if not reference.startswith("#/"):
            raise Unsupported(f"it refers to {reference}, outside the document")
        value: Any = self._document
        try:
            for key in keys_of(unquote(reference)):
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            raise Unsupported(f"it refers to {reference}, which is not in the document") from None
        return value if isinstance(value, dict) else {}


def _mapped(schema: Json, change: Callable[[Any], Any]) -> Json:
    """A schema with each schema directly inside it changed."""
    result = dict(schema)
    for key, value in schema.items():
        if key in _ONE:
            result[key] = change(value)
        elif key in _MANY:
            result[key] = [change(each) for each in value]
        elif key in _NAMED:
            result[key] = {name: change(each) for name, each in value.items()}
    return result


def _modern(schema: Json) -> Json:
    """One level of a schema, with OpenAPI 3.0's own keywords put in today's terms."""
    result = {k: v for k, v in schema.items() if k not in _DROPPED and not k.startswith("x-")}
    if schema.get("nullable") and isinstance(schema.get("type"), str):
        result["type"] = [schema["type"], "null"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(result.get(flag), bool) and result.pop(flag) and bound in result:
            result[flag] = result.pop(bound)
    if not isinstance(result.get("required"), list) or not result["required"]:
        result.pop("required", None)
    return result
