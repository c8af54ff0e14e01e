"""The gateway's settings, from a YAML file or from the command line."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from onceward._base.json_values import Json
from onceward._base.redaction import SECRET_NAME
from onceward.config.document import Document
from onceward.config.mistakes import Mistakes
from onceward.definition.business_rules import ActionLimit, Requirement, disagreements
from onceward.definition.declaration import Effect
from onceward.definition.rules import AnyReview
from onceward.definition.settings import Declared, Name
from onceward.definition.variables import REFERENCE, Env, expanded, secret
from onceward.tools.http.auth import HeaderName
from onceward.tools.http.urls import checked_url
from onceward.tools.mcp.server import Address

DEFAULT_APP = "gateway"
DEFAULT_TIMEOUT = 60.0


class ToolEntry(Declared):
    """How the gateway treats one tool of an upstream."""

    effect: Effect | None = None
    confirm: StrictBool = True
    """Whether each call needs approval: the user's, or staff's if the client cannot ask."""
    review: AnyReview = None
    """Whether staff must approve too: always, or above a threshold."""
    require: tuple[Requirement, ...] = ()
    """What must hold, by the results of the same server's read-only tools."""
    limits: tuple[ActionLimit, ...] = ()
    timeout: Annotated[float, Field(gt=0, le=86_400, strict=True)] = DEFAULT_TIMEOUT
    """The seconds that one call may take."""
    idempotent: StrictBool = False
    """Whether a call whose outcome is unknown can safely be sent again."""
    on_error: Literal["unknown", "failed"] = "unknown"
    """The outcome of a result with `isError`. `failed` promises that nothing happened."""

    @property
    def side_effect_options(self) -> list[str]:
        """The keys that were given and that only a tool with a side effect can use."""
        return sorted(self.model_fields_set - {"effect", "timeout"})

    @model_validator(mode="after")
    def _fits_its_effect(self) -> Self:
        if self.effect == "read-only" and (unused := self.side_effect_options):
            raise ValueError(f"A read-only tool just runs, so it cannot have {', '.join(unused)}")
        if self.effect == "destructive" and not self.confirm:
            raise ValueError("A destructive tool is always confirmed")
        return self


class ServerEntry(Address):
    """One upstream."""

    headers: dict[HeaderName, str] = Field(default={})
    """The headers of each HTTP request. A value may hold `$ENV:NAME` anywhere."""
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]*$", max_length=64)] = ""
    """Put before the names of the server's tools and prompts."""
    trust_annotations: StrictBool = False
    tools: dict[str, ToolEntry] = Field(default={})
    """The tools' settings, by the names that the server gives them."""

    @model_validator(mode="after")
    def _has_headers_only_for_http(self) -> Self:
        if self.headers and self.command:
            raise ValueError("headers are for a url. Give a command its secrets in env")
        return self


class Config(Declared):
    """The whole file."""

    app: Name = DEFAULT_APP
    database: str | None = None
    servers: Annotated[dict[Name, ServerEntry], Field(min_length=1)]

    @model_validator(mode="after")
    def _named_limits_agree(self) -> Self:
        tools = [each for server in self.servers.values() for each in server.tools.items()]
        limits = ((name, limit) for name, entry in tools for limit in entry.limits)
        for name, problem in disagreements(limits):
            raise ValueError(f"{name}: {problem}")
        return self


@dataclass(frozen=True)
class ServerSettings:
    """One upstream's entry, with the values of the environment variables that it names."""

    name: str
    entry: ServerEntry
    folder: Path
    """The folder in which a command runs."""
    url: str | None = field(repr=False)
    env: dict[str, str] = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)


@dataclass(frozen=True)
class Settings:
    """Everything that the gateway needs in order to start."""

    app: str
    database: str | None = field(repr=False)
    servers: tuple[ServerSettings, ...]
    document: Document
    """Where the settings came from, so that a mistake that is found later can name its line."""

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(each for server in self.servers for each in server.secrets)

    def overridden(self, *, app: str | None, database: str | None, trust_annotations: bool) -> Self:
        """Return a copy with those of the command line's options that were given."""
        trust = {"trust_annotations": True} if trust_annotations else {}
        servers = (replace(e, entry=e.entry.model_copy(update=trust)) for e in self.servers)
        return replace(
            self, app=app or self.app, database=database or self.database, servers=tuple(servers)
        )


def from_file(path: Path, env: Env) -> Settings:
    """Read a config file, or raise one `OncewardError` that lists all of its mistakes."""
    return _settings(Document.read(path), path.parent, env)


def for_one_server(entry: Json, env: Env) -> Settings:
    """Return the settings for the one server that a command line describes."""
    return _settings(Document("The command line", {"servers": {"upstream": entry}}), Path(), env)


def _settings(document: Document, folder: Path, env: Env) -> Settings:
    mistakes = Mistakes(document)
    config = mistakes.read(Config, document.value)
    mistakes.raise_any()
    assert config
    servers = tuple(
        _server(name, entry, folder, env, mistakes) for name, entry in config.servers.items()
    )
    database = None
    with mistakes.at("database"):
        database = config.database and expanded(config.database, env)
    mistakes.raise_any()
    return Settings(config.app, database, servers, document)


def _server(
    name: str, entry: ServerEntry, folder: Path, env: Env, mistakes: Mistakes
) -> ServerSettings:
    """Fill in an entry's variables. Every value that comes from a variable counts as a secret."""
    url, variables, headers = None, {}, {}
    if entry.url:
        with mistakes.at("servers", name, "url"):
            url = checked_url(expanded(entry.url, env), entry.allow_insecure_http)
    for key, text in entry.env.items():
        with mistakes.at("servers", name, "env", key):
            variables[key] = expanded(_without_secret(key, text), env)
    for key, text in entry.headers.items():
        with mistakes.at("servers", name, "headers", key):
            headers[key.lower()] = _header(key, _without_secret(key, text), env)
    written = " ".join([entry.url or "", *entry.env.values(), *entry.headers.values()])
    values = {env.get(each, "").strip() for each in re.findall(REFERENCE, written)}
    secrets = {*values, *(each.removeprefix("Bearer ") for each in values)} - {""}
    longest_first = tuple(sorted(secrets, key=len, reverse=True))
    return ServerSettings(name, entry, folder.resolve(), url, variables, headers, longest_first)


def _without_secret(key: str, text: str) -> str:
    """Return `text`, or raise a ValueError if it seems to be a secret that was written out."""
    if SECRET_NAME.search(key) and not re.search(REFERENCE, text):
        raise ValueError(f"Put the value of {key} in an environment variable, and write $ENV:NAME.")
    return text


def _header(key: str, text: str, env: Env) -> str:
    if not (text.isascii() and text.isprintable()):
        raise ValueError(f"The header {key} holds a character that a header cannot.")
    return re.sub(REFERENCE, lambda found: secret(found[1], env), text)
