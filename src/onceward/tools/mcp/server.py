"""An MCP server as a developer declares it."""

import shlex
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from onceward.definition.rules import Mapped
from onceward.definition.settings import Declared
from onceward.tools.http.operation import Auth, HeaderName


class Server(Declared):
    url: str | None = None
    """It may start with `$ENV:NAME`."""
    transport: Literal["streamable-http", "sse"] | None = None
    """The default is `sse` for a path that ends in `/sse`."""
    allow_insecure_http: bool = False
    command: tuple[str, ...] = ()
    env: dict[str, str] = Field(default={})
    """For the command, which inherits little else. A value may be `$ENV:NAME`."""
    tool: str | None = None
    """The tool's name there, if it differs."""
    auth: Auth = Field(default_factory=Auth)
    headers: dict[HeaderName, Mapped] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _in_short(cls, given: Any) -> Any:
        if isinstance(given, str):
            is_url = given.startswith(("http://", "https://", "$ENV:"))
            return {"url": given} if is_url else {"command": shlex.split(given)}
        return {"command": list(map(str, given))} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either a url or a command")
        if (self.url and self.env) or (self.command and self.transport):
            raise ValueError("env is for a command, and transport for a url")
        return self

    def uses_sse(self, url: str) -> bool:
        is_usual = urlsplit(url).path.rstrip("/").endswith("/sse")
        return self.transport == "sse" if self.transport else is_usual
