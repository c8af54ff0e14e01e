"""Adapts a schema for the model's answer to the subset of JSON Schema that a vendor enforces."""

from typing import Any

from onceward._base.json_values import Json, as_text

_KEPT = {"type", "enum", "const", "title", "description", "required", "$ref", "default"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "uri", "uuid"}
_FORMATS |= {"ipv4", "ipv6"}
_DEFINING = {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"}


def openai_format(schema: Json) -> Json:
    """Return OpenAI's structured-output format, in strict mode if the schema allows that."""
    return {"name": "response", "schema": schema, "strict": _is_closed(schema)}


def _is_closed(schema: Any) -> bool:
    """Return whether every object requires all its properties and allows no others."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" and (
        schema.get("additionalProperties") is not False
        or set(schema.get("required", ())) != set(schema.get("properties", ()))
    ):
        return False
    return all(map(_is_closed, schema.values()))


def anthropic_schema(schema: Any) -> Json:
    """Return the schema in the form that Anthropic's structured output accepts.

    Every object forbids additional properties, and unsupported keywords move into the description.

    Raises:
        ValueError: Part of the schema accepts any value or any key, so the conversion would change
            its meaning.
    """
    if not isinstance(schema, dict) or _DEFINING.isdisjoint(schema):
        raise ValueError("it takes any value")
    fitted: Json = {}
    limits: Json = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs", "definitions"):
            fitted[keyword] = {name: anthropic_schema(each) for name, each in value.items()}
        elif keyword in ("anyOf", "oneOf", "allOf"):
            fitted[keyword.replace("one", "any")] = [anthropic_schema(each) for each in value]
        elif keyword == "items":
            fitted[keyword] = anthropic_schema(value)
        elif keyword in _KEPT or (keyword == "format" and value in _FORMATS):
            fitted[keyword] = value
        elif keyword not in ("additionalProperties", "$schema"):
            limits[keyword] = value
    if "object" in schema.get("type", ()):
        if schema.get("additionalProperties", "properties" not in schema) is not False:
            raise ValueError("it takes any key")
        fitted["additionalProperties"] = False
    if limits:
        fitted["description"] = f"{schema.get('description', '')} {as_text(limits)}".strip()
    return fitted
