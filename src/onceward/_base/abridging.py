"""Shortens a large JSON Schema for a model to read. The result allows all that the schema does."""

from contextlib import suppress
from typing import Any

from onceward._base.json_schema import referenced
from onceward._base.json_values import Json, as_text, dumps

MAX_OPTIONS = 40
_KEPT = ("type", "const", "format", "minimum", "maximum", "maxLength", "required")
_LEVELS = (
    (8, 400, 200),
    (8, 200, 60),
    (4, 200, 0),
    (3, 200, 0),
    (2, 200, 0),
    (1, 200, 0),
    (1, 60, 0),
)
"""What to try, in order: how many objects deep to go, and how many characters to keep of the
description of an input and of a field inside one."""


def abridged(schema: Json, limit: int) -> Json:
    """Return a schema of about `limit` characters at most. One that is short enough is unchanged.

    Descriptions are cut first, and then the deepest objects, of which only the fields' names stay.
    If even that is too long, the last of the optional inputs are left out.
    """
    if len(dumps(schema)) <= limit:
        return schema
    for level in _LEVELS:
        with suppress(_TooLong):
            if len(dumps(short := _Abridger(schema, limit, *level).cut(schema, 0))) <= limit:
                return short
    required, inputs = schema.get("required", []), schema.get("properties", {})
    kept: Json = {}
    room = limit - len(dumps(required)) - 60
    for name in sorted(inputs, key=lambda name: name not in required):
        kind = inputs[name].get("type") if isinstance(inputs[name], dict) else None
        if (room := room - len(dumps({name: (field := {"type": kind} if kind else {})}))) < 0:
            break
        kept[name] = field
    return {"type": "object", "properties": kept, "required": required}


class _TooLong(Exception):
    """Raised early, since following references can make a schema grow without bound."""


class _Abridger:
    def __init__(self, root: Json, room: int, depth: int, outer: int, inner: int) -> None:
        self._root, self._room, self._depth = root, room, depth
        self._lengths = outer, inner

    def cut(self, schema: Any, depth: int, followed: tuple[str, ...] = ()) -> Json:
        if not isinstance(schema, dict) or schema.get("$ref") in followed:
            return {}
        if "$ref" in schema:
            own = {key: value for key, value in schema.items() if key != "$ref"}
            whole = referenced(self._root, schema) | own
            return self.cut(whole, depth, (*followed, schema["$ref"]))
        short = self._own(schema, depth)
        self._room -= len(dumps(short))
        if self._room < 0:
            raise _TooLong
        if "items" in schema and "prefixItems" not in schema:
            short["items"] = self.cut(schema["items"], depth, followed)
        for keyword, loose in (("allOf", "allOf"), ("anyOf", "anyOf"), ("oneOf", "anyOf")):
            if branches := [self.cut(each, depth, followed) for each in schema.get(keyword, ())]:
                short[loose] = list({dumps(each): each for each in branches}.values())
        if depth < self._depth and (fields := schema.get("properties")):
            short["properties"] = {k: self.cut(v, depth + 1, followed) for k, v in fields.items()}
        return short

    def _own(self, schema: Json, depth: int) -> Json:
        """Return what stays of a schema apart from its subschemas."""
        short = {key: schema[key] for key in _KEPT if key in schema}
        about = [_shortened(str(schema.get("description", "")), self._lengths[depth > 1])]
        if len(options := schema.get("enum", ())) > MAX_OPTIONS:
            about.append(f"One of {len(options)}, such as {', '.join(map(as_text, options[:3]))}.")
        elif options:
            short["enum"] = options
        if depth >= self._depth and (fields := schema.get("properties")):
            names = sorted(fields, key=lambda name: name not in schema.get("required", ()))
            about.append(_shortened(f"Fields: {', '.join(names)}", self._lengths[0]))
        if depth >= self._depth or not short.get("required"):
            short.pop("required", None)
        return short | {"description": " ".join(filter(None, about))} if any(about) else short


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] and f"{text[:length]}…"
