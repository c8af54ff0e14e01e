"""Translates a schema's keywords, of any version of OpenAPI or JSON Schema, to current ones."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import orjson

from onceward._base.json_values import Json, as_text, dumps
from onceward._base.schemas import Schema

_ONE = {"items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"}
_ONE |= {"unevaluatedProperties", "unevaluatedItems", "contentSchema"}
LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_OTHERS = {"type", "enum", "const", "default", "format", "pattern", "title", "description"}
_OTHERS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_OTHERS |= {"minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "minContains"}
_OTHERS |= {"maxContains", "minProperties", "maxProperties", "required", "dependentRequired"}
_OTHERS |= {"contentEncoding", "contentMediaType"}
_NEVER_WRONG = ("const", "default", "$ref")


def modern(schema: Json) -> Json:
    """Return a schema with older keywords replaced, and without those that validate nothing."""
    new = dict(schema)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.get("additionalItems", {})
    for name, needs in dict(new.get("dependencies") or {}).items():
        keyword = "dependentRequired" if isinstance(needs, list) else "dependentSchemas"
        new[keyword] = new.get(keyword, {}) | {name: needs}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(flag), bool) and new.pop(flag) and bound in new:
            new[flag] = new.pop(bound)
    if isinstance(kind := new.get("type"), str):
        new |= {"type": "string", "format": "binary"} if kind == "file" else {"type": kind.lower()}
    if new.get("type") == "string" and isinstance(new.get("enum"), list):  # YAML without quotes
        new["enum"] = [each if each is None else as_text(each) for each in new["enum"]]
    if "discriminator" in new and "oneOf" in new and "anyOf" not in new:
        new["anyOf"] = new.pop("oneOf")  # the branches may overlap, as a field tells them apart
    new["required"] = required_in(schema)
    for keyword in (*LISTS, "required"):
        if not isinstance(new.get(keyword), list) or not new[keyword]:
            new.pop(keyword, None)
    return {key: value for key, value in new.items() if key in _KNOWN}


_KNOWN = {*_ONE, *LISTS, *_NAMED, *_OTHERS, "$ref"}


def required_in(schema: Json) -> list[str]:
    """Return an object's required fields, also those that say so themselves, as in draft 3."""
    listed = schema["required"] if isinstance(schema.get("required"), list) else []
    fields = (schema.get("properties") or {}).items()
    own = [name for name, each in fields if isinstance(each, dict) and each.get("required") is True]
    return list(dict.fromkeys([*map(str, listed), *own]))


def with_subschemas(schema: Json, change: Callable[[Any], Any]) -> Json:
    """Return a copy of a `modern` schema with `change` applied to each direct subschema."""
    result = dict(schema)
    for key, value in schema.items():
        if key in _ONE:
            result[key] = change(value)
        elif key in LISTS:
            result[key] = [change(each) for each in value]
        elif key in _NAMED:
            result[key] = {name: change(each) for name, each in (value or {}).items()}
    return result


def invalid_keywords(schema: Json) -> list[str]:
    """Return the keywords whose values no validator accepts, such as a broken `pattern`."""
    checked = (key for key in schema if key in _OTHERS and key not in _NEVER_WRONG)
    return [key for key in checked if not _is_valid(dumps({key: schema[key]}))]


@lru_cache(maxsize=4096)
def _is_valid(schema: str) -> bool:
    try:
        Schema(orjson.loads(schema))
    except ValueError:
        return False
    return True


def is_nullable(schema: Json) -> bool:
    """Return whether a schema allows null in the way of OpenAPI 3.0 or Swagger."""
    parts = (each for each in schema.get("allOf") or () if isinstance(each, dict))
    marks = schema, *(each for each in parts if not each.keys() & {"type", "properties", "$ref"})
    return any(each.get("nullable") is True or each.get("x-nullable") is True for each in marks)


def or_null(schema: Json) -> Json:
    """Return a schema that also allows null."""
    if schema.keys() & {"$ref", "const", "not", "allOf", "anyOf", "oneOf"}:
        about = {key: schema[key] for key in ("title", "description") if key in schema}
        rest = {key: value for key, value in schema.items() if key not in about}
        return about | {"anyOf": [rest, {"type": "null"}]}
    wider = dict(schema)
    for key, null in (("type", "null"), ("enum", None)):
        if key in schema:
            values = schema[key] if isinstance(schema[key], list) else [schema[key]]
            wider[key] = values if null in values else [*values, null]
    return wider
