"""How a tool's requests authenticate, as a developer declares it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from onceward.definition.settings import Declared

_HEADER = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_FRAMING = ("host", "content-length", "transfer-encoding", "connection")


def header_name(name: str) -> str:
    if not _HEADER.fullmatch(name) or name.lower() in _FRAMING:
        raise ValueError(f"{name!r} is not a header that a tool can set")
    return name


HeaderName = Annotated[str, AfterValidator(header_name)]


def is_unset(value: Any) -> bool:
    """Stored approvals are tied to these models' dumps, so some fields are left out if unset."""
    return not value


_KEYS = {
    "none": (set[str](), set[str]()),
    "session": (set(), {"optional"}),
    "api-key": ({"env"}, {"optional", "header", "query", "cookie"}),
    "bearer": ({"env"}, {"optional"}),
    "basic": ({"env"}, {"optional"}),
    "client-credentials": (
        {"env", "client_id_env", "token_url"},
        {"optional", "scopes", "secret_in_body"},
    ),
}
"""The keys that each type needs, and the others that it takes."""


class Auth(Declared):
    """How a request is authenticated."""

    type: Literal["none", "session", "api-key", "bearer", "basic", "client-credentials"] = Field(
        default="none", description="`session` sends the user's token as a Bearer token."
    )
    env: str | None = Field(
        default=None,
        description="The variable that holds the API key, the Bearer token, `user:password` for "
        "`basic`, or the OAuth client's secret.",
    )
    header: HeaderName = Field(default="X-API-Key", description="The header for an `api-key`.")
    query: str | None = Field(
        default=None, exclude_if=is_unset, description="The parameter for the key, if no header."
    )
    cookie: HeaderName | None = Field(
        default=None, exclude_if=is_unset, description="The cookie for the key, if no header."
    )
    token_url: str | None = Field(
        default=None, exclude_if=is_unset, description="Where an OAuth client gets its token."
    )
    client_id_env: str | None = Field(
        default=None, exclude_if=is_unset, description="The variable that holds the client's id."
    )
    scopes: tuple[str, ...] = Field(
        default=(), exclude_if=is_unset, description="The scopes that an OAuth client asks for."
    )
    secret_in_body: bool = Field(
        default=False,
        exclude_if=is_unset,
        description="Whether the client's id and secret go in the form, and not in a Basic header.",
    )
    optional: bool = Field(
        default=False,
        exclude_if=is_unset,
        description="Whether to send the request without this if its token or variable is absent.",
    )
    also: tuple["Auth", ...] = Field(
        default=(), exclude_if=is_unset, description="Further credentials that are sent as well."
    )

    @model_validator(mode="after")
    def _has_its_keys(self) -> Self:
        needed, others = _KEYS[self.type]
        fields = type(self).model_fields.items()
        given = {name for name, field in fields if getattr(self, name) != field.default}
        if "env" in needed - given:
            raise ValueError(f"{self.type} needs env, the name of the variable that holds the key")
        if lacking := needed - given:
            raise ValueError(f"{self.type} needs {' and '.join(sorted(lacking))}")
        if strange := given - needed - others - {"type", "also"}:
            raise ValueError(f"the type {self.type} does not take {' or '.join(sorted(strange))}")
        if len(given & {"header", "query", "cookie"}) > 1:
            raise ValueError("a key goes in one place: a header, the query or a cookie")
        places = [each.place for each in self.all]
        for part, name in (place for place in places if places.count(place) > 1):
            raise ValueError(f"two credentials cannot both be sent as {name} in the {part}")
        return self

    @property
    def all(self) -> list["Auth"]:
        """Each credential to send: this one, and those in `also`."""
        own = [] if self.type == "none" else [self]
        return own + [each for other in self.also for each in other.all]

    @property
    def place(self) -> tuple[str, str]:
        """The part of a request in which this credential goes, and its name there."""
        if self.query or self.cookie:
            return ("query", self.query) if self.query else ("cookies", self.cookie or "")
        return "headers", self.header.lower() if self.type == "api-key" else "authorization"
