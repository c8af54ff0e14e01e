"""The settings that tell an MCP tool which server to call."""

import shlex
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from onceward.definition.rules import Mapped
from onceward.definition.settings import Declared
from onceward.tools.http.auth import Auth, HeaderName


class Address(Declared):
    """Where an MCP server is. Give either a `url` or a `command`."""

    url: str | None = None
    """The server's URL, which may start with `$ENV:NAME`."""
    transport: Literal["streamable-http", "sse"] | None = None
    """The default is `sse` for a path that ends in `/sse`, and otherwise `streamable-http`."""
    allow_insecure_http: bool = False
    """Whether to allow an `http://` URL that is not on this machine."""
    command: tuple[str, ...] = ()
    """The program and arguments that start a server on standard input and output."""
    env: dict[str, str] = Field(default={})
    """The command's environment variables. It inherits few others. A value may be `$ENV:NAME`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, given: Any) -> Any:
        """Accept a URL, a command line or a list of arguments in place of a mapping."""
        if isinstance(given, str):
            is_url = given.startswith(("http://", "https://", "$ENV:"))
            return {"url": given} if is_url else {"command": shlex.split(given)}
        return {"command": list(map(str, given))} if isinstance(given, list | tuple) else given

    @model_validator(mode="after")
    def _check_url_or_command(self) -> Self:
        if bool(self.url) == bool(self.command):
            raise ValueError("give either a url or a command")
        if (self.url and self.env) or (self.command and self.transport):
            raise ValueError("env is for a command, and transport for a url")
        return self

    def uses_sse(self, url: str) -> bool:
        """Return whether to use the SSE transport. `url` has its variables expanded."""
        has_sse_path = urlsplit(url).path.rstrip("/").endswith("/sse")
        return self.transport == "sse" if self.transport else has_sse_path


class Server(Address):
    """The MCP server of a tool. Give either a `url` or a `command`."""

    tool: str | None = None
    """The tool's name on the server, if it differs from its name in the app."""
    auth: Auth = Field(default_factory=Auth)
    headers: dict[HeaderName, Mapped] = Field(default={})

    @model_validator(mode="after")
    def _has_no_key_in_its_url(self) -> Self:
        if any(each.query for each in self.auth.all):
            raise ValueError("an MCP server takes no key in the query")
        return self
