"""Reads a JSON Schema as a rule, which must not pass what it cannot judge.

By the standard, a schema ignores a keyword that it does not know, a field that is absent, and a
value of another type than its keywords are about. Each of those would let an action through.
"""

from typing import Any

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name

_ABOUT_ONE_TYPE = {
    "object": """properties required additionalProperties patternProperties propertyNames
        minProperties maxProperties dependentRequired dependentSchemas unevaluatedProperties""",
    "array": """items prefixItems contains minContains maxContains minItems maxItems uniqueItems
        unevaluatedItems""",
    "number": "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf",
    "string": "pattern minLength maxLength format",
}
_TYPE_OF = {word: kind for kind, words in _ABOUT_ONE_TYPE.items() for word in words.split()}
_OTHERS = """type const enum allOf anyOf oneOf not if then else $ref $defs $schema $comment title
    description"""
_KEYWORDS = (*_TYPE_OF, *_OTHERS.split())
_MUST_FIT = ("items", "prefixItems", "contains", "allOf", "anyOf", "oneOf", "then", "else")


def tightened(schema: Json) -> Json:
    """Return a schema with the `type` that its keywords imply, and its `properties` required.

    A `type` or a `required` that is written stands. Raises ValueError for an unknown keyword.
    """
    tight = dict(schema)
    for keyword, value in schema.items():
        if keyword not in _KEYWORDS:
            raise ValueError(unknown_name("keyword of JSON Schema", keyword, _KEYWORDS))
        if keyword in _TYPE_OF:
            tight.setdefault("type", _TYPE_OF[keyword])
        if keyword == "properties":
            tight.setdefault("required", list(value))
        if keyword in ("properties", "$defs"):
            tight[keyword] = {name: _each(part) for name, part in value.items()}
        elif keyword in _MUST_FIT:
            tight[keyword] = _each(value)
    return tight


def _each(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_each, value))
    return tightened(value) if isinstance(value, dict) else value
