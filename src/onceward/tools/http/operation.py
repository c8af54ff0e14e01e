"""The schema of an HTTP operation, as a developer declares it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from onceward.definition.rules import RESEND_WINDOW_MS, Mapping, Retry, Source
from onceward.definition.settings import Count, Declared, Milliseconds
from onceward.tools.http.auth import Auth, HeaderName, header_name, is_unset

PLACEHOLDER = re.compile(r"\{([^{}/]+)\}")
"""Finds each `{name}` in an operation's URL."""
WHOLE_BODY = "$"
"""The key in `Map.body` that stands for the whole body, when the body is given as one path."""


def _body(value: Any) -> Any:
    is_one_source = isinstance(value, dict) and value.get("source") == "attachment"
    return {WHOLE_BODY: value} if isinstance(value, str) or is_one_source else value


StyledPlace = Annotated[str, Field(pattern=r"^(path|query|headers|cookies|body)\..")]
Style = Literal["comma", "space", "pipe", "tab", "indexed", "fields", "json"]
Encoding = Literal["json", "form", "multipart", "raw"]
Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]


class Defaults(Declared):
    """Settings that all HTTP tools share."""

    base_url: str = Field(description="A URL, or $ENV:NAME. A tool's url may then be a path.")
    auth: Auth | None = None


class Map(Declared):
    """Where each value in a request's path, query, body, headers and cookies comes from."""

    path: Mapping = Field(
        default={}, description="A placeholder that is not listed takes the input of the same name."
    )
    query: Mapping = Field(default={}, description="The query's parameters.")
    body: Annotated[
        Mapping, BeforeValidator(_body, json_schema_input_type=Mapping | Source | str)
    ] = Field(default={}, description="A mapping, or one path for the whole body.")
    headers: Mapping = Field(default={}, description="The request's headers.")
    cookies: Mapping = Field(default={}, exclude_if=is_unset, description="The request's cookies.")

    @model_validator(mode="after")
    def _is_sendable(self) -> Self:
        for name in (*self.headers, *self.cookies):
            header_name(name)
        if WHOLE_BODY in self.body and len(self.body) > 1:
            raise ValueError(f"{WHOLE_BODY} is the whole body, so it must stand alone")
        return self


class Idempotency(Declared):
    """Declares that the backend acts only once on requests that carry the same key."""

    header: HeaderName = Field(
        default="Idempotency-Key", description="The header that carries the key."
    )
    window_ms: Milliseconds | None = Field(
        default=RESEND_WINDOW_MS,
        description="How long the backend keeps a key. With null, a request is never resent.",
    )


class CircuitBreaker(Declared):
    """Pauses calls for `reset_ms` after the backend has failed repeatedly."""

    threshold: Count = Field(default=5, description="Failures in a row that stop further calls.")
    reset_ms: Milliseconds = Field(default=30_000, description="How long the pause lasts.")


class Operation(Declared):
    """The HTTP request that a tool sends."""

    method: Annotated[Method, BeforeValidator(lambda v: v.upper() if isinstance(v, str) else v)] = (
        Field(description="The HTTP method.")
    )
    url: str = Field(description="A URL, or a path under `base_url`. It can have `{placeholders}`.")
    timeout_ms: Milliseconds = Field(default=8000, description="How long one try may take.")
    max_response_bytes: Count = Field(
        default=1024 * 1024, description="The largest reply that is read."
    )
    allow_insecure_http: bool = Field(
        default=False, description="Allows `http://` to a host other than loopback."
    )
    encoding: Encoding = Field(
        default="json", description="`raw` sends one text or one attachment as the whole body."
    )
    map: Map = Field(default_factory=Map)
    styles: dict[StyledPlace, Style] = Field(
        default={},
        description="How each list or object is serialised, by its place, such as query.ids.",
    )
    auth: Auth | None = None
    retry: Retry = Field(default_factory=Retry)
    idempotency: Idempotency | None = None
    circuit_breaker: CircuitBreaker = Field(default_factory=CircuitBreaker)

    @model_validator(mode="after")
    def _can_send_its_body(self) -> Self:
        if self.encoding == "raw" and self.map.body.keys() != {WHOLE_BODY}:
            raise ValueError("the encoding raw needs map.body to be one value")
        takes_files = "body" if self.encoding in ("multipart", "raw") else None
        for part, mapping in self.map:
            if part != takes_files and any(s.source == "attachment" for s in mapping.values()):
                raise ValueError("an attachment goes in a body whose encoding is multipart or raw")
        return self

    @property
    def is_safe(self) -> bool:
        """Whether HTTP defines the method as read-only."""
        return self.method in ("GET", "HEAD")
