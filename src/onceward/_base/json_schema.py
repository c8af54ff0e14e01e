"""Inspects JSON Schemas: finds subschemas, fills in defaults and strips annotations."""

from collections.abc import Iterable
from typing import Any

from onceward._base.json_values import Json

_ANNOTATIONS = {"description", "title", "examples", "example", "$comment", "deprecated"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_LITERALS = {"const", "default", "enum", "dependentRequired"}


def without_annotations(schema: Any) -> Any:
    """Return a schema without descriptive keywords such as `title`, and with `required` sorted.

    A property that happens to be named like such a keyword is kept.
    """
    if isinstance(schema, list):
        return [without_annotations(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    bare: Json = {}
    for keyword, value in schema.items():
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            bare[keyword] = {name: without_annotations(each) for name, each in value.items()}
        elif keyword == "required" and isinstance(value, list):
            bare[keyword] = sorted(value)
        elif keyword not in _ANNOTATIONS and not keyword.startswith("x-"):
            bare[keyword] = value if keyword in _LITERALS else without_annotations(value)
    return bare


def keys_of(pointer: str) -> tuple[str, ...]:
    """Return the unescaped keys of a JSON pointer."""
    return tuple(key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:])


def referenced(root: Json, schema: Json) -> Json:
    """Return the part of `root` that the schema's local `$ref` names, or else an empty schema."""
    target: Any = root if schema.get("$ref", "").startswith("#") else {}
    for key in keys_of(schema.get("$ref", "")):
        target = target.get(key) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


class Shapes:
    """All the subschemas that may apply to one position in a value.

    References are followed, and every branch of `anyOf`, `oneOf` and `allOf` is included. Without
    `schemas`, the position is the top level of `root`.
    """

    def __init__(self, root: Json, schemas: Iterable[Any] | None = None) -> None:
        self._root = root
        found: dict[int, Json] = {}
        waiting = [root] if schemas is None else list(schemas)
        for schema in waiting:  # the loop appends to this list
            if isinstance(schema, dict) and schema and id(schema) not in found:
                found[id(schema)] = schema
                waiting.append(referenced(root, schema))
                waiting += [s for key in ("anyOf", "oneOf", "allOf") for s in schema.get(key, ())]
        self._schemas = list(found.values())

    def said(self, keyword: str) -> list[Any]:
        """Return the value of `keyword` from each of the subschemas that has the keyword."""
        return [schema[keyword] for schema in self._schemas if keyword in schema]

    def types(self) -> set[str]:
        """Return every JSON type that the subschemas name, whether alone or in a list."""
        lists = ([each] if isinstance(each, str) else each for each in self.said("type"))
        return {name for names in lists for name in names}

    def field(self, name: str) -> "Shapes":
        """Return the subschemas for the property `name` of an object at this position."""
        named = [fields[name] for fields in self.said("properties") if name in fields]
        return Shapes(self._root, named or self.said("additionalProperties"))

    def item(self, position: int) -> "Shapes":
        """Return the subschemas for one item of an array at this position."""
        fixed = [items[position] for items in self.said("prefixItems") if position < len(items)]
        return Shapes(self._root, fixed or self.said("items"))

    def defaults(self) -> Json:
        """Return the default of each property. In a union, the branches must agree on it."""
        described = [fields for fields in self.said("properties") if fields]
        is_union = any(len(each) > 1 for key in ("anyOf", "oneOf") for each in self.said(key))
        found = {}
        for name in dict.fromkeys(name for fields in described for name in fields):
            if is_union and not all(name in fields for fields in described):
                continue
            defaults = self.field(name).said("default")
            if defaults and all(each == defaults[0] for each in defaults):
                found[name] = defaults[0]
        return found


def with_defaults(value: Any, shapes: Shapes) -> Any:
    """Return `value` with defaults filled in at every depth. A default of null is not added."""
    if isinstance(value, list):
        return [with_defaults(item, shapes.item(at)) for at, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    given = {name: with_defaults(item, shapes.field(name)) for name, item in value.items()}
    absent = {k: v for k, v in shapes.defaults().items() if k not in given and v is not None}
    return given | absent


def field_at(schema: Json, at: str) -> Json:
    """Return the schema of the field at the JSON pointer `at`, or {} if none is declared."""
    field = schema
    for key in keys_of(at):
        field = resolved(schema, field.get("properties", {}).get(key) or field.get("items"))
    return field


def resolved(root: Json, field: Any) -> Json:
    """Return a field's schema with its `$ref` followed and "X or null" reduced to X."""
    if not isinstance(field, dict):
        return {}
    options = [each for each in field.get("anyOf", ()) if each != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict):
        field = {key: value for key, value in field.items() if key != "anyOf"} | options[0]
    return referenced(root, field) | {key: value for key, value in field.items() if key != "$ref"}
