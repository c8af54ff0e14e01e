"""Combines an operation's parameters and body into a tool's single input schema."""

from typing import Any

from onceward._base import json_path
from onceward._base.json_values import Json
from onceward.config.openapi.keywords import required_in
from onceward.config.openapi.references import Unsupported
from onceward.config.openapi.schemas import Schemas

_PARTS = {"path": "path", "query": "query", "header": "headers", "cookie": "cookies"}
_JOINED = {"spaceDelimited": "space", "pipeDelimited": "pipe", "tabDelimited": "tab"}
_NOT_PARAMETERS = ("accept", "content-type", "host", "content-length")
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_FILE = {"type": "string", "description": "The name of an attached file."}


class Inputs:
    """Collects one operation's inputs, and maps each input to its place in the HTTP request."""

    def __init__(self, schemas: Schemas, path: str) -> None:
        self._schemas = schemas
        self._properties: Json = {}
        self._required: list[str] = []
        self.path = path
        """The operation's path, with the prefix that a `label` or `matrix` parameter needs."""
        self.request: Json = {}
        """The keys that the inputs add to the tool's `request`, such as `map` and `styles`."""
        self.left_out: list[str] = []
        """A description of each thing that the tool cannot send or check, though it works."""

    def schema(self) -> Json:
        """Return the JSON Schema of all the inputs added so far."""
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        whole = self._schemas.standalone(
            schema | {"additionalProperties": False}, ignored := set[str]()
        )
        self.left_out += [f"a schema's {each}, which is not valid" for each in sorted(ignored)]
        return whole

    def add_parameter(self, parameter: Json) -> None:
        """Add an OpenAPI parameter. Raise `Unsupported` if it is required but cannot be sent."""
        name, place = str(parameter["name"]), parameter["in"]
        is_required = place == "path" or bool(parameter.get("required"))
        style = parameter.get("style")
        if place == "header" and name.lower() in _NOT_PARAMETERS:
            return
        if place == "header" and name.lower() in ("idempotency-key", "x-idempotency-key"):
            self.request["idempotency"] = {"header": name, "window_ms": None}
            return
        is_plain = not self._schemas.kinds(parameter.get("schema")) & {"array", "object"}
        is_prefixed = style in ("matrix", "label") and place == "path"
        if place not in _PARTS or (is_prefixed and parameter.get("explode") and not is_plain):
            what = f"the {f'exploded {style}' if place in _PARTS else place} parameter {name}"
            if is_required:
                raise Unsupported(f"it requires {what}, which cannot be sent")
            self.left_out.append(what)
            return
        if is_prefixed:
            prefix = "." if style == "label" else f";{name}="
            self.path = self.path.replace(f"{{{name}}}", f"{prefix}{{{name}}}")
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
        about, is_query = (
            str(parameter.get("description") or "").strip(),
            parameter["in"] == "query",
        )
        style = parameter.get("style", "form" if is_query else "simple")
        explodes, kinds = parameter.get("explode", style == "form"), self._schemas.kinds(schema)
        if "content" in parameter:
            schema, about = {"type": "string"}, f"{about} As {', '.join(parameter['content'])}."
        elif style == "deepObject":
            self._set_style(place, "indexed" if kinds & {"array", "object"} else None)
        elif explodes and "object" in kinds:
            known = self._schemas.flattened(schema)
            if is_query and not known.get("additionalProperties"):
                names = list(known.get("properties", ()))
            self._set_style(place, None if names else "fields")
        elif not explodes and (
            "object" in kinds or ("array" in kinds and (is_query or style in _JOINED))
        ):
            self._set_style(place, _JOINED.get(style, "comma"))
            if is_query:  # The caller may also pass the values already joined.
                schema = {"anyOf": [schema, {"type": "string"}]}
        described = {"description": about.strip()} if about else {}
        return (schema if isinstance(schema, dict) else {}) | described, names

    def add_body(self, body: Json) -> None:
        """Add a request body, in the best of the media types that it is offered in."""
        media = min(body["content"], key=_rank)
        about, kind = body["content"][media] or {}, _bare(media)
        is_file = self._is_file(about.get("schema")) and not kind.endswith("json")
        if kind in (_FORM, _MULTIPART):
            self.request["encoding"] = "form" if kind == _FORM else "multipart"
            for name, encoding in (about.get("encoding") or {}).items():
                self._set_style(f"body.{name}", _form_style(encoding))
        elif kind.startswith("multipart/"):
            raise Unsupported(f"its body is {kind}, and the only multipart body sent is a form")
        elif kind not in ("application/json", "*/*") and "*" not in kind:
            self._map("headers", "Content-Type", {"source": "constant", "value": media})
        if kind in (_FORM, _MULTIPART) or (_rank(media) < _RAW and not is_file):
            self._add_fields(about.get("schema", {}), bool(body.get("required")), kind)
        else:
            self._add_raw(about.get("schema"), bool(body.get("required")), kind)

    def _add_fields(self, written: Any, is_required: bool, kind: str) -> None:
        """Make an input of each field of a plain object, or one input, `body`, of anything else."""
        schema = self._schemas.writable(self._schemas.flattened(written))
        fields = schema.get("properties") or {}
        is_open = schema.get("additionalProperties") or schema.keys() & {"oneOf", "anyOf", "allOf"}
        if kind == _MULTIPART and is_open:  # A file can only be a field that is known by its name.
            branches = map(self._schemas.writable, self._schemas.branches(written))
            every = {k: v for each in branches for k, v in each.get("properties", {}).items()}
            if any(map(self._as_files, every.values())):
                fields, is_open = every, False
                self.left_out.append("the rules on which fields of its form go together")
        if schema.get("additionalProperties") is False and not (fields or is_open or is_required):
            self.request.pop("encoding", None)  # It takes nothing.
        elif is_open or not fields or "$" in fields:
            own = self._add("body", "request", written, is_required)
            self.request.setdefault("map", {})["body"] = json_path.of(own)
        else:
            absent = (name for name in required_in(schema) if name not in fields)
            self.left_out += [f"the required field {name}, which has no schema" for name in absent]
            for name, field in fields.items():
                files = self._as_files(field) if kind == _MULTIPART else None
                own = json_path.of(
                    self._add(name, "body", files or field, name in required_in(schema))
                )
                self._map("body", name, {"source": "attachment", "path": own} if files else own)

    def _add_raw(self, written: Any, is_required: bool, kind: str) -> None:
        """Add a body that is one attached file, or one text such as XML."""
        is_text = kind.startswith("text/") or kind.endswith(("xml", "yaml", "graphql", "ndjson"))
        known = self._schemas.flattened(written)
        self.request["encoding"] = "raw"
        if self._is_file(written) or not (is_text or known.get("format") in ("byte", "base64")):
            own = json_path.of(self._add("file", "request", _FILE, is_required))
            self.request.setdefault("map", {})["body"] = {"source": "attachment", "path": own}
            return
        about = f"The whole body, as {kind}. {known.get('description', '')}".strip()
        if fields := known.get("properties"):
            about += f" Its fields are {', '.join(fields)}."
            self.left_out.append(f"the schema of its {kind} body, which the model writes as text")
        own = self._add("body", "request", {"type": "string", "description": about}, is_required)
        self.request.setdefault("map", {})["body"] = json_path.of(own)

    def _as_files(self, field: Any) -> Json | None:
        """Return the input's schema for a field that is a file or a list of files, or else None."""
        about = f"{self._schemas.follow(field).get('description', '')} {_FILE['description']}"
        branches = self._schemas.branches(field)
        if any(self._is_file(each.get("items")) for each in branches):
            return {"type": "array", "items": {"type": "string"}, "description": about.strip()}
        return _FILE | {"description": about.strip()} if any(map(self._is_file, branches)) else None

    def _is_file(self, schema: Any) -> bool:
        known = self._schemas.flattened(schema)
        is_bytes = "contentMediaType" in known and "contentEncoding" not in known
        is_bytes = is_bytes and not str(known["contentMediaType"]).endswith(("json", "plain"))
        return is_bytes or known.get("type") == "file" or known.get("format") in ("binary", "file")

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

    def _map(self, part: str, name: str, source: Any) -> None:
        self.request.setdefault("map", {}).setdefault(part, {})[name] = source


def _bare(media: str) -> str:
    return media.partition(";")[0].strip().lower()


def _rank(media: str) -> int:
    """Return a media type's place in the order of preference. From `_RAW` on, it has no fields."""
    kind = _bare(media)
    is_json = kind.endswith(("+json", "/json"))
    tests = kind == "application/json", is_json, kind == _FORM, kind == "*/*", kind == _MULTIPART
    return (*tests, not kind.startswith("multipart/"), True).index(True)


_RAW = 5


def _form_style(encoding: Json) -> str | None:
    """Return the style of a form field, given the field's OpenAPI `encoding` object."""
    if not encoding.keys() & {"style", "explode"}:
        return "json" if "json" in encoding.get("contentType", "") else None
    if (style := encoding.get("style", "form")) == "deepObject":
        return "indexed"
    return "fields" if encoding.get("explode", style == "form") else _JOINED.get(style, "comma")
