"""Turns each operation of an OpenAPI document into a tool.

An operation that cannot become a tool is listed with the reason. None is dropped silently.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, get_args
from urllib.parse import urlsplit

from onceward._base.json_values import Json, dumps
from onceward._base.suggestions import unknown_name
from onceward.config.document import Document
from onceward.config.loader import definition_of
from onceward.config.openapi import swagger
from onceward.config.openapi.inputs import Inputs
from onceward.config.openapi.references import References, Unsupported
from onceward.config.openapi.schemas import Schemas
from onceward.config.openapi.security import Security
from onceward.config.shared_schemas import SharedSchemas
from onceward.errors import OncewardError, config_error
from onceward.tools.http.auth import Auth
from onceward.tools.http.operation import PLACEHOLDER, Method
from onceward.tools.http.urls import is_loopback

PLACEHOLDER_URL = "http://localhost:8000"
MAX_DESCRIPTION = 1024

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")
_EFFECTS = {
    "POST": "side-effect",
    "PUT": "side-effect",
    "PATCH": "side-effect",
    "DELETE": "destructive",
}
_NO_AUTH = {"type": "none"}
_WINDOW_UNKNOWN = (
    "Idempotency keys are sent, but no action is sent again. To allow that, set each "
    "idempotency.window_ms to how long the backend keeps a key, or use --idempotency-window-ms."
)


@dataclass
class Imported:
    """The result of an import: the content of a `config.yml`, and notes for the developer."""

    config: Json
    notes: list[str] = field(default_factory=list)
    """What was left out and why, and what the developer still has to set."""


class _Choices(NamedTuple):
    """What the developer has asked of an import. `imported` describes each field."""

    base_url: str | None
    key_window_ms: int | None
    tags: Sequence[str]
    names: Sequence[str]
    security: Sequence[str]
    as_app: bool


def imported(
    document: Document,
    base_url: str | None = None,
    *,
    key_window_ms: int | None = None,
    tags: Sequence[str] = (),
    names: Sequence[str] = (),
    security: Sequence[str] = (),
    as_app: bool = False,
) -> Imported:
    """Convert an OpenAPI 3 or Swagger 2.0 document into a config.

    Args:
        document: The API's description.
        base_url: A URL or `$ENV:NAME` to use in place of the document's servers.
        key_window_ms: How long the backend keeps an idempotency key, if the developer knows.
        tags: With these or with `names`, only the operations that match one are imported.
        names: Patterns of operations' ids.
        security: The security schemes to prefer, where an operation has alternatives.
        as_app: Whether Bearer tokens are the app's own, and not the user's.

    Raises:
        OncewardError: The document as a whole, or one of the choices, cannot be used.
    """
    api = document.value if isinstance(document.value, dict) else {}
    if not re.match(r"3\b", str(api.get("openapi"))) and not _is_swagger(api):
        raise config_error([f"{document.name}: This is not an OpenAPI 3 or Swagger 2.0 document."])
    choices = _Choices(base_url, key_window_ms, tags, names, security, as_app)
    try:
        return _Importer(References(document), choices).run()
    except Unsupported as reason:
        raise config_error([f"{document.name}: It cannot be read, because {reason}."]) from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise config_error(
            [f"{document.name}: The document's info, servers or paths are malformed."]
        ) from None


class _Operation(NamedTuple):
    method: str
    path: str
    item: Json
    """The path item, which holds what the path's operations share."""
    own: Json

    @property
    def name(self) -> str:
        return str(self.own.get("operationId") or f"{self.method.lower()} {self.path}")


class _Importer:
    def __init__(self, references: References, choices: _Choices) -> None:
        api = references.root
        self._api = api = swagger.top_level(api) if _is_swagger(api) else api
        self._choices = choices
        self._references, self._schemas = references, Schemas(references)
        self._security = Security(api, references, choices.security, choices.as_app)
        self._notes: list[str] = []
        self._base_url = choices.base_url or _server(api.get("servers"))
        if not self._base_url.startswith(("http://", "https://", "$ENV:")):
            if choices.base_url:
                raise config_error(["The base URL must start with https://, http:// or $ENV:."])
            self._base_url = f"{PLACEHOLDER_URL}/{self._base_url.lstrip('./')}".rstrip("/")
            self._notes.append("The document names no server. Set http.base_url.")
        self._tools: dict[str, Json] = {}

    def run(self) -> Imported:
        for operation in self._picked(list(self._operations())):
            with self._noting(f"{operation.method} {operation.path}"):
                tool, notes = self._tool(operation)
                self._check(tool)
                self._tools[tool["id"]] = tool
                self._notes += notes
        self._notes += [
            f"Not imported: the webhook {name}." for name in self._api.get("webhooks") or ()
        ]
        title = self._references.follow(self._api.get("info")).get("title")
        title = " ".join(str(title or "API").split())[:200]
        assistant = {
            "name": title,
            "system_prompt": f"You help people use {title}.",
            "presentation": "ai",
        }
        http = {"base_url": self._base_url} | self._shared_auth()
        config: Json = {
            "version": "2",
            "assistant": assistant,
            "http": http,
            "tools": [*self._tools.values()],
        }
        if shared := self._schemas.shared:
            used = [tool["tool"]["input_schema"] for tool in self._tools.values()]
            config["schemas"] = SharedSchemas(shared).needed_by({"anyOf": used})
        return Imported(config, list(dict.fromkeys(self._notes)))

    @contextmanager
    def _noting(self, label: str) -> Iterator[None]:
        """Turn a failure in a `with` block into a note that says what was not imported, and why."""
        try:
            yield
        except Unsupported as reason:
            self._notes.append(f"Not imported: {label}: {reason}.")
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            self._notes.append(f"Not imported: {label}: its description is malformed.")

    def _operations(self) -> Iterator[_Operation]:
        follow = self._references.follow
        for path, written in (self._references.followed(self._api.get("paths")) or {}).items():
            with self._noting(path):
                item = {} if path.startswith("x-") else follow(written)
                found = {method: item[method] for method in _METHODS if method in item}
                for method, own in (found | item.get("additionalOperations", {})).items():
                    with self._noting(f"{method.upper()} {path}"):
                        yield _Operation(method.upper(), path, item, follow(own))

    def _picked(self, operations: list[_Operation]) -> list[_Operation]:
        """Return the operations that were asked for. Raise if a tag or a name matches none."""
        by_tag = defaultdict[str, list[int]](list)
        for position, each in enumerate(operations):
            for tag in each.own.get("tags") or ():
                by_tag[str(tag)].append(position)
        picked: set[int] = set()
        for tag in self._choices.tags:
            if not (found := [at for t in by_tag if t.lower() == tag.lower() for at in by_tag[t]]):
                raise config_error([unknown_name("tag", tag, by_tag)])
            picked.update(found)
        for pattern in self._choices.names:
            names = [(each.name, _valid_id(each.name)) for each in operations]
            found = [at for at, n in enumerate(names) if any(fnmatchcase(s, pattern) for s in n)]
            if not found:
                raise config_error([unknown_name("operation", pattern, dict(names))])
            picked.update(found)
        if picked and (others := len(operations) - len(picked)):
            self._notes.append(f"Operations that were not asked for: {others}.")
        return [operations[at] for at in sorted(picked)] or operations

    def _tool(self, operation: _Operation) -> tuple[Json, list[str]]:
        """Return an operation's tool, and the notes about it."""
        method, path, _, own = operation
        if method not in get_args(Method):
            raise Unsupported("a tool cannot use that method")
        auth, notes = self._security.auth(own, self._base_url)
        inputs = self._inputs(operation, auth)
        texts = (self._references.followed(own.get(key)) for key in ("summary", "description"))
        about = " - ".join(dict.fromkeys(" ".join(str(text).split()) for text in texts if text))
        tool: Json = {
            "id": self._id(operation.name),
            "tool": {
                "description": about[:MAX_DESCRIPTION] or f"{method} {path}",
                "input_schema": inputs.schema(),
            },
            "request": {
                "method": method,
                **self._url(inputs.path, operation),
                "auth": _written(auth),
            },
        }
        tool["request"] |= inputs.request
        left_out = (
            *inputs.left_out,
            *(f"the callback {name}" for name in own.get("callbacks") or ()),
        )
        notes += [f"Left out of {method} {path}: {what}." for what in left_out]
        if idempotency := tool["request"].get("idempotency"):
            idempotency["window_ms"] = self._choices.key_window_ms
            notes += [] if self._choices.key_window_ms else [_WINDOW_UNKNOWN]
        if effect := _EFFECTS.get(method):
            tool["behavior"] = {"effect": effect, "confirmation": {"required": True}}
        return tool, notes

    def _inputs(self, operation: _Operation, auth: Auth) -> Inputs:
        _, path, item, own = operation
        follow, (path, in_query) = self._references.follow, _without_query_placeholders(path)
        written = (self._references.followed(each.get("parameters")) or () for each in (item, own))
        by_place = {(p["in"], p["name"]): p for listed in written for p in map(follow, listed)}
        for place, name in by_place:  # as web frameworks write it
            path = (
                re.sub(f"/:{re.escape(str(name))}(?!\\w)", f"/{{{name}}}", path)
                if place == "path"
                else path
            )
        inputs = Inputs(self._schemas, path)
        for name, placeholder in in_query.items():
            known = by_place.pop(("path", placeholder), {"required": True, "type": "string"})
            by_place.setdefault(("query", name), known | {"in": "query", "name": name})
        for name in PLACEHOLDER.findall(path):
            by_place.setdefault(("path", name), {"in": "path", "name": name, "type": "string"})
        parameters, body = list(by_place.values()), follow(own.get("requestBody"))
        if _is_swagger(self._api):
            consumes = own.get("consumes") or self._api.get("consumes") or []
            parameters, body = swagger.inputs(parameters, consumes)
        taken = {
            (part.removesuffix("s"), name.lower()) for part, name in (a.place for a in auth.all)
        }
        for parameter in sorted(parameters, key=lambda each: each["in"] != "path"):
            place, name = parameter["in"], str(parameter["name"])
            if (place, name.lower()) in taken:
                continue
            if place == "path" and f"{{{name}}}" not in path:
                inputs.left_out.append(f"the path parameter {name}, which the path does not have")
            elif (place, name.lower()) == ("header", "authorization"):
                inputs.left_out.append(f"the header {name}, which no model may fill. Set auth")
            else:
                inputs.add_parameter(parameter)
        if body.get("content"):
            inputs.add_body(body)
        return inputs

    def _id(self, written: str) -> str:
        """Return a valid tool id, made from `written`, that no other tool has."""
        stem = name = _valid_id(written)
        number = 1
        while name in self._tools:
            name = f"{stem}_{(number := number + 1)}"
        return name

    def _url(self, path: str, operation: _Operation) -> Json:
        servers = operation.own.get("servers") or operation.item.get("servers")
        own = "" if self._choices.base_url else _server(servers)
        own = own if "://" in own else ""
        server = urlsplit(own or self._base_url)
        url = {"url": own + path.partition("#")[0]}
        if server.scheme != "http" or is_loopback(server.hostname or ""):
            return url
        self._notes.append(f"{server.hostname} is reached without TLS: allow_insecure_http is set.")
        return url | {"allow_insecure_http": True}

    def _shared_auth(self) -> Json:
        """Remove the most common `auth` from the tools, and return it as the `http` default."""
        requests = [tool["request"] for tool in self._tools.values()]
        counted = Counter(dumps(request["auth"]) for request in requests)
        common = max(
            (r["auth"] for r in requests), key=lambda a: counted[dumps(a)], default=_NO_AUTH
        )
        for request in requests:
            if request["auth"] == common:
                del request["auth"]
        return {} if common == _NO_AUTH else {"auth": common}

    def _check(self, tool: Json) -> None:
        """Raise `Unsupported` unless the tool loads, assuming that all its variables are set."""
        # Each shared schema's keywords have been checked once, so empty ones stand in for them.
        shared = SharedSchemas(dict.fromkeys(self._schemas.shared, True))
        stand_ins = shared.needed_by(tool["tool"]["input_schema"])
        config = {"http": {"base_url": self._base_url}, "schemas": stand_ins, "tools": [tool]}
        credentials = Auth.model_validate(tool["request"]["auth"]).all
        names = [name for each in credentials for name in (each.env, each.client_id_env) if name]
        names.append(self._base_url.removeprefix("$ENV:").partition("/")[0])
        try:
            definition_of(
                Document("its tool", config), {"env": dict.fromkeys(names, PLACEHOLDER_URL)}
            )
        except OncewardError as error:
            raise Unsupported(error.details["problems"][0].rstrip(".")) from None


def _without_query_placeholders(path: str) -> tuple[str, dict[str, str]]:
    """Split a path such as `/find?q={text}` into `/find` and `{"q": "text"}`."""
    path, _, query = path.partition("?")
    found = {pair: re.fullmatch(r"(.+)=\{(.+)\}", pair) for pair in query.split("&")}
    fixed = "&".join(pair for pair, match in found.items() if not match)
    return f"{path}?{fixed}".rstrip("?"), {m[1]: m[2] for m in found.values() if m}


def _is_swagger(api: Json) -> bool:
    return str(api.get("swagger")) in ("2", "2.0")


def _valid_id(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name).strip("_")[:60] or "operation"


def _written(auth: Auth) -> Json:
    return {"type": auth.type} | auth.model_dump(mode="json", exclude_defaults=True)


def _server(servers: Any) -> str:
    """Return the URL of the first server, with its variables replaced by their defaults."""
    server: Json = servers[0] if servers else {"url": ""}
    defaults = defaultdict(
        str, {n: v.get("default", "") for n, v in server.get("variables", {}).items()}
    )
    url = re.sub(r"\{([^{}]+)\}", lambda found: str(defaults[found[1]]), server["url"]).rstrip("/")
    return f"https:{url}" if url.startswith("//") else url
