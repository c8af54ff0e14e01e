"""Tools that are not Python functions: HTTP requests, MCP tools, inline code and searches."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, Unpack, cast

from pydantic import BaseModel

from onceward._base import json_path
from onceward._base.json_values import Json
from onceward.app.tool import Tool, ToolType
from onceward.app.typed.base import texts
from onceward.app.typed.guards import Value
from onceward.app.typed.options import (
    BasicOptions,
    NameOf,
    ToolOptions,
    json_schema,
    sources,
    tool_fields,
)
from onceward.app.typed.tools import TypedTool
from onceward.definition.declaration import given
from onceward.definition.rules import as_source
from onceward.tools.http.auth import Auth
from onceward.tools.http.operation import (
    PLACEHOLDER,
    WHOLE_BODY,
    CircuitBreaker,
    Encoding,
    Method,
    Style,
)

Inputs = type[BaseModel] | Mapping[str, Any]
"""A tool's inputs, as a Pydantic model or a JSON Schema."""
Fields = Sequence[str] | Mapping[str, Value]
"""The names of inputs to send under those names, or values by the name to send each under."""


class _DescribedTool(TypedTool):
    def __init__(self, name: str, options: ToolOptions, inputs: Inputs | None, **own: Any) -> None:
        super().__init__(name, options)
        self._own = given(input_schema=_input_schema(inputs), **own)

    def _tool(self, name_of: NameOf) -> Tool:
        return Tool(name=self.name, **self._fields(tool_fields(self._options, (), name_of)))

    def _fields(self, common: Json) -> Json:
        return common | self._own

    def _option_names(self) -> list[str]:
        return [*super()._option_names(), *type(self).__init__.__annotations__.keys() - _NOT_NAMES]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


_NOT_NAMES = {"return", "options"}


def _input_schema(inputs: Inputs | None) -> Json | None:
    """A model's schema refuses other inputs, as a function's does, unless the model allows them."""
    if inputs is None or isinstance(inputs, Mapping):
        return None if inputs is None else dict(inputs)
    return {"additionalProperties": False} | json_schema(inputs)


class HttpTool(_DescribedTool):
    """A tool that makes one HTTP request.

    Args:
        name: The tool's name.
        url: The address. It may start with `$ENV:NAME`, and `{name}` is filled from that input.
        method: A method other than GET and HEAD must state its `effect`.
        inputs: A Pydantic model or a JSON Schema. Only a model's schema is used, not its code.
        query: What goes into the query string. If neither this nor `body` is given, the inputs that
            the URL and headers do not use go here for GET, HEAD and DELETE, and else into the body.
        body: What goes into the body. One string names the input that is the whole body.
        headers: The headers, by their names.
        auth: How the request authenticates.
        idempotency_header: The header for the idempotency key. An `idempotent` tool sends the key
            as `Idempotency-Key` by default. Without `idempotent`, no request is ever sent again.
        encoding: The body is `json`, a `form`, a `multipart` form, or one `raw` text or file.
        files: The inputs that name attachments of the conversation. Their files are sent in the
            body, which must be `multipart` or `raw`.
        styles: How lists and objects are written, by a key such as `query.ids`.
        allow_insecure_http: Allows `http://` to another machine.
        max_response_bytes: The size of the largest response. The default is 1 MB.
        circuit_breaker: When to leave a failing backend alone, and for how long.
        **options: The keys of `ToolOptions`, such as `description`, `effect` and `guards`.
    """

    def __init__(
        self,
        name: str,
        *,
        url: str,
        method: Method = "GET",
        inputs: Inputs | None = None,
        query: Fields | None = None,
        body: Fields | None = None,
        headers: Mapping[str, Value] | None = None,
        auth: Auth | None = None,
        idempotency_header: str | None = None,
        encoding: Encoding = "json",
        files: Sequence[str] = (),
        styles: Mapping[str, Style] | None = None,
        allow_insecure_http: bool = False,
        max_response_bytes: int | None = None,
        circuit_breaker: CircuitBreaker | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        super().__init__(name, options, inputs, type=ToolType.CUSTOM)
        if query is None and body is None:
            used = [*PLACEHOLDER.findall(url), *(headers or {}).values()]
            names = self._own.get("input_schema", {}).get("properties", ())
            rest = [each for each in names if each not in used]
            query, body = (rest, None) if method.upper() in _WITHOUT_BODY else (None, rest)
        body = {WHOLE_BODY: body} if isinstance(body, str) else body
        self._idempotency_header = idempotency_header
        self._request = given(
            method=method,
            url=url,
            map={
                "query": _mapped(query),
                "body": _with_files(_mapped(body), files),
                "headers": sources(headers),
            },
            auth=auth,
            encoding=encoding,
            styles=styles,
            allow_insecure_http=allow_insecure_http,
            max_response_bytes=max_response_bytes,
            circuit_breaker=circuit_breaker,
        )

    def _fields(self, common: Json) -> Json:
        key = given(header=self._idempotency_header, window_ms=common.get("idempotency_window_ms"))
        if not common.get("idempotent"):
            key |= {"window_ms": None}
        sends_key = common.get("idempotent") or self._idempotency_header
        request = self._request | {"idempotency": key} if sends_key else self._request
        return super()._fields(common) | {"request": request}


_WITHOUT_BODY = ("GET", "HEAD", "DELETE")


def _mapped(fields: Fields | None) -> Json:
    if fields is None or isinstance(fields, Mapping):
        return sources(fields)
    return sources({name: json_path.of(name) for name in texts("query", fields) or ()})


def _with_files(body: Json, files: Sequence[str]) -> Json:
    """Return a body's mapping, with attachments as the source where it reads these inputs."""
    paths = {name: as_source(source) for name, source in body.items()}
    for file in texts("files", files) or ():
        wanted = {"source": "tool-input", "path": json_path.of(file)}
        if not (names := [name for name, source in paths.items() if source == wanted]):
            raise ValueError(f"The file {file} is not an input that the body sends.")
        body = body | dict.fromkeys(names, wanted | {"source": "attachment"})
    return body


class McpTool(_DescribedTool):
    """One tool of an MCP server. Give either a `url` or a `command`.

    Args:
        name: The tool's name in your app.
        url: The server's address. It may start with `$ENV:NAME`.
        command: The program and arguments that start a server on standard input and output.
        remote_name: The tool's name on the server, if that differs.
        inputs: A Pydantic model or a JSON Schema. The default is the server's own schema.
        env: Variables for the command, which inherits few others. A value may be `$ENV:NAME`.
        auth: How requests to a URL authenticate.
        headers: More headers for a URL, by their names.
        transport: The default is `sse` for a path that ends in `/sse`, else `streamable-http`.
        allow_insecure_http: Allows `http://` to another machine.
        **options: The keys of `ToolOptions`, such as `effect` and `confirm`.
    """

    def __init__(
        self,
        name: str,
        *,
        url: str | None = None,
        command: Sequence[str] | None = None,
        remote_name: str | None = None,
        inputs: Inputs | None = None,
        env: Mapping[str, str] | None = None,
        auth: Auth | None = None,
        headers: Mapping[str, Value] | None = None,
        transport: Literal["streamable-http", "sse"] | None = None,
        allow_insecure_http: bool = False,
        **options: Unpack[ToolOptions],
    ) -> None:
        server = given(
            url=url,
            command=texts("command", command),
            tool=remote_name,
            env=env,
            auth=auth,
            headers=sources(headers),
            transport=transport,
            allow_insecure_http=allow_insecure_http,
        )
        super().__init__(name, options, inputs, server=server)


class InlineTool(_DescribedTool):
    """A piece of JavaScript or Python that runs in a separate process, with limits.

    Args:
        name: The tool's name.
        language: The language of `code`.
        code: The body of a function. It reads the input `n` as `$n`.
        inputs: A Pydantic model or a JSON Schema.
        allowed_hosts: What its `fetch` can reach: `host`, `host:port` or `*.host`.
        memory_limit_mb: The memory that it may use.
        **options: The keys of `ToolOptions`, such as `description` and `effect`.
    """

    def __init__(
        self,
        name: str,
        *,
        language: Literal["javascript", "python"],
        code: str,
        inputs: Inputs | None = None,
        allowed_hosts: Sequence[str] | None = None,
        memory_limit_mb: int | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        super().__init__(
            name,
            options,
            inputs,
            type=ToolType.INLINE,
            code_type=language,
            func=code,
            allowed_hosts=texts("allowed_hosts", allowed_hosts),
            memory_limit_mb=memory_limit_mb,
        )


class KnowledgeTool(_DescribedTool):
    """A read-only tool that searches documents, and returns the best passages.

    Args:
        name: The tool's name.
        sources: Files and folders, relative to the app's folder. The default is `knowledge`.
        top_k: How many passages to return.
        embeddings: Whether to search by meaning too, with the default model or with the one in
            this folder or Hugging Face repository.
        **options: The keys of `BasicOptions`, such as `description`.
    """

    def __init__(
        self,
        name: str,
        *,
        sources: Sequence[str | PathLike[str]] | None = None,
        top_k: int | None = None,
        embeddings: bool | str | None = None,
        **options: Unpack[BasicOptions],
    ) -> None:
        paths = [sources] if isinstance(sources, str | PathLike) else sources
        own = given(sources=paths, top_k=top_k, embeddings=embeddings)
        super().__init__(name, cast(ToolOptions, options), None, type=ToolType.KNOWLEDGE, **own)

    def _option_names(self) -> list[str]:
        return [*BasicOptions.__annotations__, "sources", "top_k", "embeddings"]


class LibraryTool(_DescribedTool):
    """`calculator`, `current_datetime`, or a tool from one of the app's `tool_libraries`.

    Args:
        name: The tool's name in the library.
        **options: The keys of `ToolOptions`. They override what the library says.
    """

    def __init__(self, name: str, **options: Unpack[ToolOptions]) -> None:
        super().__init__(name, options, None, type=ToolType.LIBRARY)
