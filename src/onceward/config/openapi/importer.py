"""Turns each operation of an OpenAPI document into a tool.

An operation that cannot become a tool is listed with the reason. None is dropped silently.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, get_args
from urllib.parse import urlsplit

from onceward._base.json_values import Json
from onceward.config.document import Document
from onceward.config.loader import definition_of
from onceward.config.openapi.inputs import Inputs
from onceward.config.openapi.schemas import Components, Unsupported
from onceward.errors import OncewardError, config_error
from onceward.tools.http.message import is_loopback
from onceward.tools.http.operation import Method

PLACEHOLDER_URL = "http://localhost:8000"
MAX_DESCRIPTION = 1024

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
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


def imported(
    document: Document, base_url: str | None = None, key_window_ms: int | None = None
) -> Imported:
    """Convert an OpenAPI document into a config.

    Args:
        document: An OpenAPI 3.0 or 3.1 document.
        base_url: A URL or `$ENV:NAME` to use in place of the document's servers.
        key_window_ms: How long the backend keeps an idempotency key, if the user knows.

    Raises:
        OncewardError: The document as a whole, or `base_url`, cannot be used.
    """
    api = document.value
    if not isinstance(api, dict) or not re.match(r"3\.[01]\b", str(api.get("openapi"))):
        raise config_error([f"{document.name}: This is not an OpenAPI 3.0 or 3.1 document."])
    try:
        return _Importer(api, base_url, key_window_ms).run()
    except (AttributeError, KeyError, TypeError, ValueError):
        raise config_error(
            [f"{document.name}: The document's info, servers or paths are malformed."]
        ) from None


class _Importer:
    def __init__(self, api: Json, base_url: str | None, key_window_ms: int | None) -> None:
        self._api = api
        self._key_window_ms = key_window_ms
        self._components = Components(api)
        self._notes: list[str] = []
        self._is_overridden = bool(base_url)
        self._base_url = base_url or _server(api.get("servers"))
        if not self._base_url.startswith(("http://", "https://", "$ENV:")):
            if base_url:
                raise config_error(["The base URL must start with https://, http:// or $ENV:."])
            self._base_url = f"{PLACEHOLDER_URL}/{self._base_url.lstrip('./')}".rstrip("/")
            self._notes.append("The document names no server. Set http.base_url.")
        self._tools: dict[str, Json] = {}

    def run(self) -> Imported:
        for path, item in (self._api.get("paths") or {}).items():
            for method in _METHODS if not path.startswith("x-") else ():
                self._import_operation(method, path, item)
        self._notes += [
            f"Not imported: the webhook {name}." for name in self._api.get("webhooks", ())
        ]
        title = " ".join(str(self._api.get("info", {}).get("title") or "API").split())[:200]
        assistant = {
            "name": title,
            "system_prompt": f"You help people use {title}.",
            "presentation": "ai",
        }
        http = {"base_url": self._base_url} | self._shared_auth()
        config = {
            "version": "2",
            "assistant": assistant,
            "http": http,
            "tools": [*self._tools.values()],
        }
        return Imported(config, list(dict.fromkeys(self._notes)))

    def _import_operation(self, method: str, path: str, item: Any) -> None:
        """Add the tool for one method of a path, or a note that says why there is none."""
        label = path
        try:
            if method not in (item := self._components.follow(item)):
                return
            label = f"{method.upper()} {path}"
            tool = self._tool(method.upper(), path, item, item[method] or {})
            self._check(tool)
        except Unsupported as reason:
            self._notes.append(f"Not imported: {label}: {reason}.")
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            self._notes.append(f"Not imported: {label}: its description is malformed.")
        else:
            self._tools[tool["id"]] = tool

    def _tool(self, method: str, path: str, item: Json, operation: Json) -> Json:
        if method not in get_args(Method):
            raise Unsupported("a tool cannot use that method")
        auth, inputs = self._auth(operation), Inputs(self._components)
        listed = map(
            self._components.follow, [*item.get("parameters", ()), *operation.get("parameters", ())]
        )
        parameters = {(each["in"], each["name"]): each for each in listed}
        for name in re.findall(r"\{([^{}/]+)\}", path):
            parameters.setdefault(("path", name), {"in": "path", "name": name})
        for (place, name), parameter in sorted(parameters.items(), key=lambda p: p[0][0] != "path"):
            is_auth_header = place == "header" and name.lower() == auth.get("header", "").lower()
            if not is_auth_header and (place != "path" or f"{{{name}}}" in path):
                inputs.add_parameter(parameter)
        if (body := self._components.follow(operation.get("requestBody"))).get("content"):
            inputs.add_body(body)
        self._notes += [f"Left out of {method} {path}: {what}." for what in inputs.left_out]
        texts = (
            " ".join(str(operation.get(key) or "").split()) for key in ("summary", "description")
        )
        about = " - ".join(dict.fromkeys(filter(None, texts)))[:MAX_DESCRIPTION]
        tool: Json = {
            "id": self._id(str(operation.get("operationId") or f"{method.lower()} {path}")),
            "tool": {"description": about or f"{method} {path}", "input_schema": inputs.schema()},
            "request": {"method": method, **self._url(path, item, operation), "auth": auth},
        }
        tool["request"] |= inputs.request
        if idempotency := tool["request"].get("idempotency"):
            idempotency["window_ms"] = self._key_window_ms
            self._notes += [] if self._key_window_ms else [_WINDOW_UNKNOWN]
        if effect := _EFFECTS.get(method):
            tool["behavior"] = {"effect": effect, "confirmation": {"required": True}}
        return tool

    def _id(self, written: str) -> str:
        """Return a valid tool id, made from `written`, that no other tool has."""
        stem = name = re.sub(r"[^\w-]+", "_", written).strip("_")[:60] or "operation"
        number = 1
        while name in self._tools:
            name = f"{stem}_{(number := number + 1)}"
        return name

    def _url(self, path: str, item: Json, operation: Json) -> Json:
        own = (
            "" if self._is_overridden else _server(operation.get("servers") or item.get("servers"))
        )
        own = own if "://" in own else ""
        server = urlsplit(own or self._base_url)
        url = {"url": own + path.partition("#")[0]}
        if server.scheme != "http" or is_loopback(server.hostname or ""):
            return url
        self._notes.append(f"{server.hostname} is reached without TLS: allow_insecure_http is set.")
        return url | {"allow_insecure_http": True}

    def _auth(self, operation: Json) -> Json:
        """Return the `auth` for the operation's first security scheme that a tool can use."""
        alternatives = operation.get("security", self._api.get("security")) or [{}]
        schemes = self._api.get("components", {}).get("securitySchemes", {})
        if {} in alternatives:
            return _NO_AUTH
        for (name,) in (alternative for alternative in alternatives if len(alternative) == 1):
            scheme = self._components.follow(schemes.get(name))
            kind = str(scheme.get("scheme") or scheme.get("type")).lower()
            variable = re.sub(r"[^A-Z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).upper())
            if kind in ("bearer", "oauth2", "openidconnect"):
                return {"type": "session"}
            if kind == "basic":
                self._notes.append(f"Set {variable} to 'Basic ' and the Base64 of user:password.")
                return {"type": "api-key", "env": variable, "header": "Authorization"}
            if kind == "apikey" and scheme.get("in") == "header":
                self._notes.append(f"Set {variable} to the API key.")
                return {"type": "api-key", "env": variable, "header": scheme["name"]}
        names = " or ".join(" with ".join(alternative) for alternative in alternatives)
        raise Unsupported(
            f"it needs {names}, and a tool sends only a Bearer token or one key header"
        )

    def _shared_auth(self) -> Json:
        """Remove the most common `auth` from the tools, and return it as the `http` default."""
        requests = [tool["request"] for tool in self._tools.values()]
        counted = Counter(tuple(request["auth"].items()) for request in requests)
        common = dict(counted.most_common(1)[0][0]) if counted else _NO_AUTH
        for request in requests:
            if request["auth"] == common:
                del request["auth"]
        return {} if common == _NO_AUTH else {"auth": common}

    def _check(self, tool: Json) -> None:
        """Raise `Unsupported` unless the tool loads, assuming that all its variables are set."""
        config = {"http": {"base_url": self._base_url}, "tools": [tool]}
        names = [
            tool["request"]["auth"].get("env"),
            self._base_url.removeprefix("$ENV:").partition("/")[0],
        ]
        try:
            definition_of(
                Document("its tool", config), {"env": dict.fromkeys(names, PLACEHOLDER_URL)}
            )
        except OncewardError as error:
            raise Unsupported(error.details["problems"][0].rstrip(".")) from None


def _server(servers: Any) -> str:
    """Return the URL of the first server, with its variables replaced by their defaults."""
    server: Json = servers[0] if servers else {"url": ""}
    defaults = defaultdict(
        str, {n: v.get("default", "") for n, v in server.get("variables", {}).items()}
    )
    url = re.sub(r"\{([^{}]+)\}", lambda found: str(defaults[found[1]]), server["url"]).rstrip("/")
    return f"https:{url}" if url.startswith("//") else url
