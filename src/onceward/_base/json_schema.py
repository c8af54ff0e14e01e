"""Reading a JSON Schema: the parts that apply to a value, its defaults, and its bare meaning."""

from collections.abc import Iterable
from typing import Any

from onceward._base.json_values import Json

_ANNOTATIONS = {"description", "title", "examples", "example", "$comment", "deprecated"}
_NAMED_SCHEMAS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_LITERALS = {"const", "default", "enum", "dependentRequired"}


def without_annotations(schema: Any) -> Any:
    """A schema without the wording that only describes it. A field may still be named `title`."""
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
    """The keys along a JSON pointer."""
    return tuple(key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:])


def referenced(root: Json, schema: Json) -> Json:
    """The part of `root` that a schema's `$ref` names, or an empty schema."""
    target: Any = root if schema.get("$ref", "").startswith("#") else {}
    for key in keys_of(schema.get("$ref", "")):
        target = target.get(key) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


class Shapes:
    """Every schema that may describe one place in a value, with references and unions opened."""

    def __init__(self, root: Json, schemas: Iterable[Any] | None = None) -> None:
        self._root = root
        found: dict[int, Json] = {}
        waiting = [root] if schemas is None else list(schemas)
        for schema in waiting:  # which grows meanwhile
            if isinstance(schema, dict) and schema and id(schema) not in found:
                found[id(schema)] = schema
                waiting.append(referenced(root, schema))
                waiting += [s for key in ("anyOf", "oneOf", "allOf") for s in schema.get(key, ())]
        self._schemas = list(found.values())

    def said(self, keyword: str) -> list[Any]:
        """The values that these schemas give a keyword."""
        return [schema[keyword] for schema in self._schemas if keyword in schema]

    def field(self, name: str) -> "Shapes":
        named = [fields[name] for fields in self.said("properties") if name in fields]
        return Shapes(self._root, named or self.said("additionalProperties"))

    def item(self, position: int) -> "Shapes":
        fixed = [items[position] for items in self.said("prefixItems") if position < len(items)]
        return Shapes(self._root, fixed or self.said("items"))

    def defaults(self) -> Json:
        """An object's fields that have one default. Branches of a union must agree on it."""
        described = [fields for fields in self.said("properties") if fields]
        is_union = any(len(each) > 1 for key in ("anyOf", "oneOf") for each in self.said(key))
        found = {}
        for name in dict.fromkeys(name for fields in described for name in fields):
            if is_union and not all(name in fields for fields in described):
                continue
            said = self.field(name).said("default")
            if said and all(each == said[0] for each in said):
                found[name] = said[0]
        return found


def with_defaults(value: Any, shapes: Shapes) -> Any:
    """A JSON value with the defaults of its absent fields, at every depth. Null is left out."""
    if isinstance(value, list):
        return [with_defaults(item, shapes.item(at)) for at, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    given = {name: with_defaults(item, shapes.field(name)) for name, item in value.items()}
    absent = {k: v for k, v in shapes.defaults().items() if k not in given and v is not None}
    return given | absent


def field_at(schema: Json, at: str) -> Json:
    """The schema of the field at a JSON pointer, or an empty one if it is not spelled out."""
    field = schema
    for key in keys_of(at):
        field = resolved(schema, field.get("properties", {}).get(key) or field.get("items"))
    return field


def resolved(root: Json, field: Any) -> Json:
    """A field's schema, with a reference followed and `or null` set aside."""
    if not isinstance(field, dict):
        return {}
    options = [each for each in field.get("anyOf", ()) if each != {"type": "null"}]
    if len(options) == 1 and isinstance(options[0], dict):
        field = {key: value for key, value in field.items() if key != "anyOf"} | options[0]
    return referenced(root, field) | {key: value for key, value in field.items() if key != "$ref"}
