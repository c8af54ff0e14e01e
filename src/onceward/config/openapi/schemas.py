"""Converts OpenAPI's schemas into self-contained JSON Schema."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from onceward._base.json_schema import keys_of
from onceward._base.json_values import Json

INLINE_DEPTH = 6
"""Nested references are inlined to this depth. Deeper ones are put in `$defs`."""

_SCHEMA_KEYWORDS = (
    "items",
    "additionalProperties",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
)
_LIST_KEYWORDS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPPING_KEYWORDS = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = {"example", "examples", "xml", "externalDocs", "discriminator", "deprecated", "nullable"}
_DROPPED |= {"readOnly", "writeOnly", "$id", "$schema", "$defs", "$comment", "$anchor"}


class Unsupported(Exception):
    """An operation cannot be imported. The message gives the reason."""


class Components:
    """Resolves the `$ref` references within one OpenAPI document."""

    def __init__(self, document: Json) -> None:
        self._document = document

    def follow(self, value: Any) -> Json:
        """Return the object at the end of a chain of references, or `{}` if there is no object."""
        seen = set()
        while isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
            if reference in seen:
                raise Unsupported(f"{reference} refers only to itself")
            seen.add(reference)
            value = self._target(reference) | {k: v for k, v in value.items() if k != "$ref"}
        return value if isinstance(value, dict) else {}

    def flattened(self, written: Any, depth: int = 0) -> Json:
        """Return a schema with its `allOf` parts merged, provided that they are plain objects."""
        schema = self.follow(written)
        if depth > INLINE_DEPTH or not schema.get("allOf"):
            return schema
        parts = [self.flattened(part, depth + 1) for part in schema["allOf"]]
        parts.append({key: value for key, value in schema.items() if key != "allOf"})
        if any(key in part for part in parts for key in _LIST_KEYWORDS):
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
        """Return an object's schema without the `readOnly` fields, which only the server sets."""
        fields = schema.get("properties", {})
        if not (
            read_only := {name for name in fields if self.follow(fields[name]).get("readOnly")}
        ):
            return schema
        return schema | {
            "properties": {name: field for name, field in fields.items() if name not in read_only},
            "required": [name for name in schema.get("required", ()) if name not in read_only],
        }

    def standalone(self, schema: Json) -> Json:
        """Return a schema that no longer refers to the OpenAPI document.

        A schema that is referred to once is inlined. The others, including cycles, go in `$defs`.
        """
        uses = self._uses(schema)
        names: dict[str, str] = {}
        waiting: list[str] = []

        def convert(node: Any, depth: int) -> Any:
            if not isinstance(node, dict):
                return node
            own = _as_json_schema(
                _map_subschemas(self.writable(node), lambda inner: convert(inner, depth))
            )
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
        for reference in waiting:  # `convert` appends to this list during the loop.
            result.setdefault("$defs", {})[names[reference]] = convert(self._target(reference), 0)
        return result

    def _uses(self, schema: Json) -> Counter[str]:
        """Count the uses of each reference that can be reached from `schema`."""
        uses: Counter[str] = Counter()
        waiting = [schema]
        for node in waiting:
            if isinstance(node, dict):
                _map_subschemas(self.writable(node), waiting.append)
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


def _map_subschemas(schema: Json, change: Callable[[Any], Any]) -> Json:
    """Return a copy of a schema with `change` applied to each direct subschema."""
    result = dict(schema)
    for key, value in schema.items():
        if key in _SCHEMA_KEYWORDS:
            result[key] = change(value)
        elif key in _LIST_KEYWORDS:
            result[key] = [change(each) for each in value]
        elif key in _MAPPING_KEYWORDS:
            result[key] = {name: change(each) for name, each in value.items()}
    return result


def _as_json_schema(schema: Json) -> Json:
    """Translate OpenAPI 3.0 keywords at the top level of a schema, and drop those not needed."""
    result = {k: v for k, v in schema.items() if k not in _DROPPED and not k.startswith("x-")}
    if schema.get("nullable") and isinstance(schema.get("type"), str):
        result["type"] = [schema["type"], "null"]
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(result.get(flag), bool) and result.pop(flag) and bound in result:
            result[flag] = result.pop(bound)
    if not isinstance(result.get("required"), list) or not result["required"]:
        result.pop("required", None)
    return result
