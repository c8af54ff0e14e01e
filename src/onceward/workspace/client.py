"""The command line's client of the platform's API."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx2
import orjson

from onceward._base.sse import EventDecoder
from onceward.errors import config_error
from onceward.workspace.folder import workspace

DEFAULT_HOST = "http://127.0.0.1:8800"
TIME_TO_RELEASE = 1200
"""Seconds to wait for a reply. A deploy may have to install requirements and start the app."""
_EVENTS = "text/event-stream"


def segment(name: str) -> str:
    """Return `name` percent-encoded as one segment of a URL's path."""
    return quote(name, safe="")


def app_path(app: str | None) -> str:
    """Return the API path of an app. The default is the app last deployed from this workspace."""
    if not (app := app or workspace.remembered.get("appId")):
        raise config_error(["Name the app with -a. Nothing has been deployed from here."])
    return f"/api/v2/apps/{segment(app)}"


def environment_path(app: str | None, name: str | None) -> str:
    """Return the API path of an environment. The default is the remembered one, or `draft`."""
    name = name or workspace.remembered.get("environment", "draft")
    return f"{app_path(app)}/environments/{segment(name)}"


_AFTER_CONNECTING = (
    httpx2.ReadError,
    httpx2.ReadTimeout,
    httpx2.WriteError,
    httpx2.WriteTimeout,
    httpx2.RemoteProtocolError,
)


class Client:
    """A synchronous client of the platform at ONCEWARD_HOST.

    The key is APP_API_KEY, or else ONCEWARD_ADMIN_KEY, and `as_admin` reverses that order. A
    refusal or a connection failure is raised as an OncewardError.
    """

    def __init__(self, *, as_admin: bool = False) -> None:
        env, names = os.environ, ["APP_API_KEY", "ONCEWARD_ADMIN_KEY"]
        self.host = (env.get("ONCEWARD_HOST") or env.get("KORE_HOST") or DEFAULT_HOST).rstrip("/")
        keys = filter(None, map(env.get, reversed(names) if as_admin else names))
        if not (key := next(keys, "").strip()) or not key.isascii():
            raise config_error(
                ["Set APP_API_KEY to the app's key, or to the platform's admin key."]
            )
        self._headers = {"x-api-key": key}

    def call(self, method: str, path: str, body: object = None, **options: Any) -> Any:
        """Send `body` as JSON, and return the decoded reply. `options` are passed to httpx."""
        with self._response(method, path, json=body, **options) as response:
            return orjson.loads(response.read() or b"null")

    def events(self, path: str, body: object = None) -> Generator[Any, None, None]:
        """Yield the decoded server-sent events of a GET, or of a POST if `body` is given."""
        with self._response(
            "GET" if body is None else "POST", path, json=body, accept=_EVENTS
        ) as response:
            decoder = EventDecoder()
            for block in response.iter_bytes():
                yield from map(orjson.loads, decoder.feed(block))

    @contextmanager
    def _response(
        self, method: str, path: str, accept: str = "*/*", **options: Any
    ) -> Iterator[httpx2.Response]:
        timeout = httpx2.Timeout(TIME_TO_RELEASE, connect=10)
        try:
            with httpx2.stream(
                method,
                self.host + path,
                headers=self._headers | {"accept": accept},
                timeout=timeout,
                **options,
            ) as response:
                if not response.is_success:
                    raise config_error([_reason(response)])
                yield response
        except (httpx2.HTTPError, httpx2.InvalidURL, orjson.JSONDecodeError) as error:
            may_have_acted = method != "GET" and isinstance(error, _AFTER_CONNECTING)
            advice = (
                "It may have done what was asked, so check before you try again."
                if may_have_acted
                else "Is it running, and is ONCEWARD_HOST right?"
            )
            raise config_error(
                [f"The platform at {self.host} gave no answer: {error}. {advice}"]
            ) from None


def _reason(response: httpx2.Response) -> str:
    try:
        return str(orjson.loads(response.read())["error"]["message"])
    except (ValueError, LookupError, TypeError):
        return f"The platform answered {response.status_code}."
