"""The environment variables that say whom a server admits, besides the holder of its key."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from onceward.definition.variables import Env
from onceward.errors import config_error
from onceward.tools.http.urls import is_loopback

_PROVIDER = ("ONCEWARD_USER_JWKS_URL", "ONCEWARD_USER_ISSUER", "ONCEWARD_USER_AUDIENCE")
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/*?#@\s]+")


class Provider(NamedTuple):
    """The team's own identity provider, whose JWTs stand for users."""

    jwks_url: str
    issuer: str
    audience: str


@dataclass(frozen=True, kw_only=True)
class AccessSettings:
    provider: Provider | None
    origins: tuple[str, ...]
    has_guests: bool
    guests_per_hour: int
    user_max_streams: int
    user_max_requests: int
    user_requests_per_minute: int
    guest_requests_per_minute: int

    @classmethod
    def from_env(cls, env: Env) -> Self:
        """Read the variables, or raise CONFIG_INVALID."""
        return cls(
            provider=_provider(env),
            origins=_origins(env),
            has_guests=_switch(env, "ONCEWARD_GUESTS"),
            guests_per_hour=count(env, "ONCEWARD_GUESTS_PER_HOUR", 30),
            user_max_streams=count(env, "ONCEWARD_USER_MAX_STREAMS", 10),
            user_max_requests=count(env, "ONCEWARD_USER_MAX_REQUESTS", 10),
            user_requests_per_minute=count(env, "ONCEWARD_USER_REQUESTS_PER_MINUTE", 600),
            guest_requests_per_minute=count(env, "ONCEWARD_GUEST_REQUESTS_PER_MINUTE", 60),
        )

    def allows(self, origin: str) -> bool:
        return origin in self.origins or "*" in self.origins


def count(env: Env, name: str, default: int) -> int:
    """Return the limit in a variable, or raise CONFIG_INVALID."""
    given = env.get(name, "").strip() or str(default)
    if not given.isdecimal() or not 0 < int(given) < 2**31:
        raise config_error([f"{name} must be a whole number above zero."])
    return int(given)


def _switch(env: Env, name: str) -> bool:
    given = env.get(name, "").strip().lower()
    if given not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise config_error([f"{name} must be true or false."])
    return given in ("1", "true", "yes", "on")


def _provider(env: Env) -> Provider | None:
    if not any(values := [env.get(name, "").strip() for name in _PROVIDER]):
        return None
    if not all(values):
        raise config_error([f"Set all of {', '.join(_PROVIDER)}, or none of them."])
    url = urlsplit(values[0])
    if not (url.scheme == "https" or (url.scheme == "http" and is_loopback(url.hostname or ""))):
        raise config_error([f"{_PROVIDER[0]} must be an https URL."])
    return Provider(*values)


def _origins(env: Env) -> tuple[str, ...]:
    listed = env.get("ONCEWARD_ALLOWED_ORIGINS", "").replace(",", " ").lower().split()
    origins = tuple(each.removesuffix("/") for each in listed)
    if wrong := [each for each in origins if not _ORIGIN.fullmatch(each)]:
        problem = f"ONCEWARD_ALLOWED_ORIGINS has {wrong[0]!r}, which is not an origin"
        raise config_error([f"{problem} such as https://shop.example.com."])
    return origins
