"""Builds an HTTP request from an operation and the values of a call.

Each value is encoded or refused, so that no value can change the structure of the request.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote

from onceward._base import json_path
from onceward._base.json_values import Json
from onceward._base.schemas import Problem, pointer
from onceward.definition.rules import Source
from onceward.errors import ToolError
from onceward.tools.http.bodies import encoded
from onceward.tools.http.operation import PLACEHOLDER, WHOLE_BODY, Operation, Style
from onceward.tools.http.styles import form, joined
from onceward.tools.http.urls import split_url

_CONTROL = re.compile(r"[\0-\x1f\x7f-\x9f\u2028\u2029]")
_COOKIE_CHARACTERS = "!#$&'()*+-./:<=>?@[]^_`{|}~"

Parts = dict[str, Json]
"""Values by their names, for each part of a request, such as `query` or `headers`."""


@dataclass(frozen=True, slots=True, repr=False)
class HttpRequest:
    """A request that is ready to send. It has no `repr`, because its headers may hold secrets."""

    url: str
    """The URL, already percent-encoded."""
    headers: dict[str, str]
    body: bytes | None


class RequestTemplate:
    """An operation's URL and mappings, from which a request is built for each call."""

    def __init__(self, operation: Operation, url: str) -> None:
        """Parse `url`, and raise a ValueError that gives the reason if it cannot be used."""
        self._operation = operation
        self.origin, self._path, self._query = split_url(url, operation.allow_insecure_http)
        names, declared = PLACEHOLDER.findall(self._path), operation.map
        for name in declared.path.keys() - names:
            raise ValueError(f"it has no {{{name}}} for map.path to fill")
        implied = {name: Source(source="tool-input", path=json_path.of(name)) for name in names}
        self.sources = {
            (part, name): source
            for part, mapping in {**dict(declared), "path": implied | declared.path}.items()
            for name, source in mapping.items()
        }

    @property
    def values(self) -> dict[str, Source]:
        """The sources other than the tool's input, whose values must be frozen with the input."""
        sources = self.sources.items()
        return {".".join(place): each for place, each in sources if each.source != "tool-input"}

    def check(self, arguments: Json) -> list[Problem]:
        """Return a problem for each argument that cannot be sent in its path segment or header."""
        problems = []
        for (part, _), source in self.sources.items():
            if source.source == "tool-input" and part in ("path", "headers"):
                value, keys = json_path.read(source.path, arguments), json_path.parse(source.path)
                if reason := _why_unsendable(part, value):
                    at = pointer(keys) if isinstance(keys, tuple) else ""
                    problems.append(Problem(at, reason, missing=bool(at) and value is None))
        return problems

    async def fill(self, arguments: Json, values: Json, credentials: Parts) -> HttpRequest:
        """Build the request from the arguments and the frozen `values`, or raise a ToolError."""
        parts: Parts = {part: {} for part, _ in self._operation.map}
        for (part, name), source in self.sources.items():
            is_input = source.source == "tool-input"
            value = json_path.read(source.path, arguments) if is_input else values[f"{part}.{name}"]
            if reason := _why_unsendable(part, value):
                raise ToolError(f"Nothing was sent: the value for {name} {reason}.")
            if value is not None or (part == "body" and _is_explicit_null(source, arguments)):
                parts[part][name] = value
        texts = {
            part: {k: joined(v, self._style(part, k)) for k, v in parts[part].items()}
            for part in ("path", "headers", "cookies")
        }
        path = PLACEHOLDER.sub(lambda found: quote(texts["path"][found[1]], safe=""), self._path)
        fields = parts["query"] | credentials["query"]
        query = form(fields, *self._form_rules("query", fields, credentials["query"]))
        query = "&".join(filter(None, (self._query, query)))
        body, headers = await self._body(parts["body"])
        headers |= {name.lower(): text for name, text in texts["headers"].items()}
        headers |= cookie_header(texts["cookies"] | credentials["cookies"]) | credentials["headers"]
        url = f"{self.origin}{path}?{query}" if query else self.origin + path
        return HttpRequest(url, {"accept": "application/json, */*;q=0.8"} | headers, body)

    async def _body(self, fields: Json) -> tuple[bytes | None, dict[str, str]]:
        """Return the body, if there is one, and the header that gives its type."""
        declared = self._operation.map.body
        body = fields.get(WHOLE_BODY) if WHOLE_BODY in declared else fields
        if not declared or body is None:
            return None, {}
        rules = self._form_rules("body", body if isinstance(body, dict) else {})
        data, media_type = await encoded(body, self._operation.encoding, *rules)
        return data, {"content-type": media_type}

    def _form_rules(
        self, part: str, fields: Json, more: Iterable[str] = ()
    ) -> tuple[dict[str, Style | None], set[str]]:
        """Return each field's style, and the names that no field's own fields may set."""
        taken = {name for place, name in self.sources if place == part}
        styles = {name: self._style(part, name) for name in fields}
        return styles, {*taken, *more, *dict(parse_qsl(self._query))}

    def _style(self, part: str, name: str) -> Style | None:
        return self._operation.styles.get(f"{part}.{name}")


def cookie_header(cookies: Json) -> dict[str, str]:
    """Return the header that sends these cookies, or no header if there are none."""
    pairs = [f"{name}={quote(text, _COOKIE_CHARACTERS)}" for name, text in cookies.items()]
    return {"cookie": "; ".join(pairs)} if pairs else {}


def _why_unsendable(part: str, value: Any) -> str | None:
    """Return why a value cannot be sent in this part of a request, or None if it can be."""
    if part == "headers" and _CONTROL.search(joined(value) + joined(value, "comma")):
        return "holds a line break or control character, which a header cannot"
    if part != "path":
        return None
    if not (text := joined(value)):
        return "is required" if value is None else "is empty, which part of a URL cannot be"
    # Encoding a dot segment is not enough, since some servers decode a path before resolving it.
    if {".", ".."} & {*re.split(r"[/\\]", text)}:
        return "holds a dot segment, which part of a URL cannot"
    return None


def _is_explicit_null(source: Source, arguments: Json) -> bool:
    """Return whether a None value was written as null, as opposed to being left out."""
    if source.source != "tool-input":
        return source.source == "constant"
    keys = json_path.parse(source.path)
    return isinstance(keys, tuple) and bool(keys) and json_path.omit(arguments, keys) != arguments
