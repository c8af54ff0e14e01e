"""Combines an operation's parameters and body into a tool's single input schema."""

from typing import Any

from onceward._base import json_path
from onceward._base.json_values import Json
from onceward.config.openapi.schemas import Components, Unsupported

_PARTS = {"path": "path", "query": "query", "header": "headers"}
_JOINED = {"form": "comma", "simple": "comma", "spaceDelimited": "space", "pipeDelimited": "pipe"}
_NOT_PARAMETERS = ("accept", "content-type", "authorization", "host", "content-length")
_FORM = "application/x-www-form-urlencoded"


class Inputs:
    """Collects one operation's inputs, and maps each input to its place in the HTTP request."""

    def __init__(self, components: Components) -> None:
        self._components = components
        self._properties: Json = {}
        self._required: list[str] = []
        self.request: Json = {}
        """The keys that the inputs add to the tool's `request`, such as `map` and `styles`."""
        self.left_out: list[str] = []
        """A description of each optional parameter that a tool cannot send."""

    def schema(self) -> Json:
        """Return the JSON Schema of all the inputs added so far."""
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        return self._components.standalone(schema | {"additionalProperties": False})

    def add_parameter(self, parameter: Json) -> None:
        """Add an OpenAPI parameter. Raise `Unsupported` if it is required but cannot be sent."""
        name, place = str(parameter["name"]), parameter["in"]
        is_required = place == "path" or bool(parameter.get("required"))
        if place == "header" and name.lower() in _NOT_PARAMETERS:
            return
        if place == "header" and name.lower() in ("idempotency-key", "x-idempotency-key"):
            self.request["idempotency"] = {"header": name, "window_ms": None}
            return
        if place not in _PARTS or parameter.get("style") in ("matrix", "label"):
            kind = parameter.get("style", place) if place in _PARTS else place
            self._cannot_send(f"the {kind} parameter {name}", is_required)
            return
        schema, names = self._as_sent(parameter, f"{_PARTS[place]}.{name}")
        own = self._add(name, place, schema, is_required)
        for key in names:
            self._map(_PARTS[place], key, json_path.of(own, key))
        if not names:
            self._map(_PARTS[place], name, json_path.of(own))

    def _as_sent(self, parameter: Json, place: str) -> tuple[Json, list[str]]:
        """Record a parameter's style, and return its schema and the names of its exploded fields.

        The list of names is empty unless each field is sent as a parameter of its own.
        """
        schema, names = parameter.get("schema", {"type": "string"}), []
        about, is_query = parameter.get("description", "").strip(), parameter["in"] == "query"
        style = parameter.get("style", "form" if is_query else "simple")
        explodes, kinds = parameter.get("explode", style == "form"), self._kinds(schema)
        if "content" in parameter:
            schema, about = {"type": "string"}, f"{about} As {', '.join(parameter['content'])}."
        elif style == "deepObject":
            self._set_style(place, "indexed" if kinds & {"array", "object"} else None)
        elif explodes and "object" in kinds:
            known = self._components.flattened(schema)
            if is_query and not known.get("additionalProperties"):
                names = list(known.get("properties", ()))
            self._set_style(place, None if names else "fields")
        elif not explodes and ("object" in kinds or (is_query and "array" in kinds)):
            self._set_style(place, _JOINED.get(style))
            if is_query:  # The caller may also pass the values already joined.
                schema = {"anyOf": [schema, {"type": "string"}]}
        described = {"description": about.strip()} if about else {}
        return (schema if isinstance(schema, dict) else {}) | described, names

    def add_body(self, body: Json) -> None:
        """Add a request body. Raise `Unsupported` if it is neither JSON nor a form.

        Each field of a plain object becomes an input. Any other body becomes one input, `body`.
        """
        offered = {
            media.partition(";")[0].strip().lower(): v for media, v in body["content"].items()
        }
        usable = ["application/json", *(m for m in offered if m.endswith("+json")), _FORM, "*/*"]
        if not (media := next((media for media in usable if media in offered), None)):
            raise Unsupported(f"its body is {', '.join(offered)}, and only JSON and forms are sent")
        if media == _FORM:
            self.request["encoding"] = "form"
        elif media.endswith("+json") and "*" not in media:
            self._map("headers", "Content-Type", {"source": "constant", "value": media})
        written = (offered[media] or {}).get("schema", {})
        schema = self._components.writable(self._components.flattened(written))
        encodings = (offered[media] or {}).get("encoding") if media == _FORM else None
        for name, encoding in (encodings or {}).items():
            self._set_style(f"body.{name}", _form_style(encoding))
        is_open = schema.get("additionalProperties") or schema.keys() & {"oneOf", "anyOf", "allOf"}
        if is_open or not schema.get("properties") or "$" in schema["properties"]:
            own = self._add("body", "request", written, bool(body.get("required")))
            self.request.setdefault("map", {})["body"] = json_path.of(own)
            return
        for name, field in schema["properties"].items():
            own = self._add(name, "body", field, name in schema.get("required", ()))
            self._map("body", name, json_path.of(own))

    def _add(self, name: str, place: str, schema: Any, is_required: bool) -> str:
        """Add an input and return its name, which is prefixed with `place` if `name` is taken."""
        while name in self._properties:
            name = f"{place}_{name}"
        self._properties[name] = schema
        self._required += [name] * is_required
        return name

    def _set_style(self, place: str, style: str | None) -> None:
        if style:
            self.request.setdefault("styles", {})[place] = style

    def _kinds(self, schema: Any) -> set[str]:
        """Return the JSON types that a schema allows, in any `anyOf` or `oneOf` branch too."""
        known = self._components.flattened(schema)
        branches = [*known.get("anyOf", ()), *known.get("oneOf", ())]
        kinds = {"object"} if known.keys() & {"properties", "additionalProperties"} else set()
        for each in (known, *map(self._components.flattened, branches)):
            kinds.update([said] if isinstance(said := each.get("type", ()), str) else said)
        return kinds

    def _map(self, part: str, name: str, source: Any) -> None:
        self.request.setdefault("map", {}).setdefault(part, {})[name] = source

    def _cannot_send(self, what: str, is_required: bool) -> None:
        if is_required:
            raise Unsupported(f"it requires {what}, which cannot be sent")
        self.left_out.append(what)


def _form_style(encoding: Json) -> str | None:
    """Return the style of a form field, given the field's OpenAPI `encoding` object."""
    if not encoding.keys() & {"style", "explode"}:
        return "json" if "json" in encoding.get("contentType", "") else None
    if (style := encoding.get("style", "form")) == "deepObject":
        return "indexed"
    return "fields" if encoding.get("explode", style == "form") else _JOINED.get(style)
