"""The schema of an HTTP operation, as a developer declares it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from onceward.definition.rules import RESEND_WINDOW_MS, Mapping, Retry
from onceward.definition.settings import Count, Declared, Milliseconds

WHOLE_BODY = "$"
"""The key in `Map.body` that stands for the whole body, when the body is given as one path."""

_HEADER = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FRAMING = ("host", "content-length", "transfer-encoding", "connection")


def _header_name(name: str) -> str:
    if not _HEADER.fullmatch(name) or name.lower() in _FRAMING:
        raise ValueError(f"{name!r} is not a header that a tool can set")
    return name


def _body(value: Any) -> Any:
    return {WHOLE_BODY: value} if isinstance(value, str) else value


HeaderName = Annotated[str, AfterValidator(_header_name)]
StyledPlace = Annotated[str, Field(pattern=r"^(path|query|headers|body)\..")]
Style = Literal["comma", "space", "pipe", "indexed", "fields", "json"]
Method = Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]


class Auth(Declared):
    """How a request is authenticated."""

    type: Literal["none", "session", "api-key"] = Field(
        default="none", description="`session` sends the user's token as a Bearer token."
    )
    env: str | None = Field(default=None, description="The variable that holds the API key.")
    header: HeaderName = "X-API-Key"

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        if self.type == "api-key" and not self.env:
            raise ValueError("api-key needs env, the name of the variable that holds the key")
        if self.type != "api-key" and (self.env or self.header != "X-API-Key"):
            raise ValueError("env and header are only for the type api-key")
        return self


class Defaults(Declared):
    """Settings that all HTTP tools share."""

    base_url: str = Field(description="A URL, or $ENV:NAME. A tool's url may then be a path.")
    auth: Auth | None = None


class Map(Declared):
    """Where each value in a request's path, query, body and headers comes from."""

    path: Mapping = Field(
        default={}, description="A placeholder that is not listed takes the input of the same name."
    )
    query: Mapping = Field(default={})
    body: Annotated[Mapping, BeforeValidator(_body, json_schema_input_type=Mapping | str)] = Field(
        default={}, description="A mapping, or one path for the whole body."
    )
    headers: Mapping = Field(default={})

    @model_validator(mode="after")
    def _is_sendable(self) -> Self:
        for name in self.headers:
            _header_name(name)
        if WHOLE_BODY in self.body and len(self.body) > 1:
            raise ValueError(f"{WHOLE_BODY} is the whole body, so it must stand alone")
        return self


class Idempotency(Declared):
    """Declares that the backend acts only once on requests that carry the same key."""

    header: HeaderName = "Idempotency-Key"
    window_ms: Milliseconds | None = Field(
        default=RESEND_WINDOW_MS,
        description="How long the backend keeps a key. With null, a request is never resent.",
    )


class CircuitBreaker(Declared):
    """Pauses calls for `reset_ms` after the backend has failed repeatedly."""

    threshold: Count = Field(default=5, description="Failures in a row that stop further calls.")
    reset_ms: Milliseconds = 30_000


class Operation(Declared):
    """The HTTP request that a tool sends."""

    method: Annotated[Method, BeforeValidator(lambda v: v.upper() if isinstance(v, str) else v)]
    url: str
    timeout_ms: Milliseconds = 8000
    max_response_bytes: Count = 1024 * 1024
    allow_insecure_http: bool = False
    encoding: Literal["json", "form"] = "json"
    map: Map = Field(default_factory=Map)
    styles: dict[StyledPlace, Style] = Field(
        default={},
        description="How each list or object is serialised, by its place, such as query.ids.",
    )
    auth: Auth | None = None
    retry: Retry = Field(default_factory=Retry)
    idempotency: Idempotency | None = None
    circuit_breaker: CircuitBreaker = Field(default_factory=CircuitBreaker)

    @property
    def is_safe(self) -> bool:
        """Whether HTTP defines the method as read-only."""
        return self.method in ("GET", "HEAD")
