"""Everything that inline code can reach outside its interpreter: memory, the log and `fetch`."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import orjson

from onceward._base import numbers
from onceward._base.json_values import Json, as_text
from onceward.context import CallContext
from onceward.memory.manager import MemoryManager
from onceward.tools.inline.fetch import allowed, fetch

MAX_CALLS = 200
MAX_LOG_ENTRIES = 1000
MAX_LOG_ENTRY = 10_000


class Stopped(Exception):
    """The code was stopped by a limit, or its interpreter crashed."""


class UncaughtError(Exception):
    """The code raised something that it did not catch."""


class Host:
    """Serves the calls of one run of inline code, and tracks whether they changed anything."""

    def __init__(self, context: CallContext, allowed_hosts: Collection[str]) -> None:
        self.env = dict(context.variables)
        self.context = context.context | {"idempotencyKey": context.idempotency_key}
        if context.prepared is not None:
            self.context["prepared"] = context.prepared
        self.readable: Callable[[Any], Any] = lambda value: value
        """Converts a JSON value to a form that the interpreter can hold without rounding."""
        self.has_acted = False
        """Whether the code has used `fetch` or changed memory. If not, a failure is harmless."""
        self.writes_in_doubt = 0
        """The number of write requests for which no reply has shown success or refusal."""
        self._call_context = context
        self._allowed = allowed_hosts
        self._calls = self._entries = 0

    def log(self, level: str, text: str) -> None:
        """Log an entry with its secrets masked. Entries beyond `MAX_LOG_ENTRIES` are dropped."""
        self._entries += 1
        if self._entries <= MAX_LOG_ENTRIES:
            self._call_context.log(
                self._call_context.tool,
                level,
                self._call_context.request.mask(text)[:MAX_LOG_ENTRY],
            )

    async def call(self, name: str, *arguments: Any) -> Any:
        """Run `fetch` or a memory method. A ValueError should be passed on to the inline code."""
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise ValueError(f"One run can use memory and fetch {MAX_CALLS} times at most.")
        try:
            if name == "fetch":
                return await self._fetch(*arguments)
            if name not in ("get_content", "set_content", "delete_content"):
                raise ValueError(f"There is no {name}.")
            self.has_acted |= name != "get_content"
            return self.readable(
                asdict(await getattr(MemoryManager(self._call_context), name)(*arguments))
            )
        except (TypeError, AttributeError):
            raise ValueError(f"{name} was given arguments that it does not take.") from None

    async def _fetch(self, url: str, method: str | None, headers: Json | None, body: Any) -> Json:
        from onceward.tools.http.exchange import is_refusal

        url = allowed(url, self._allowed)
        sent = {name.lower(): as_text(value) for name, value in (headers or {}).items()}
        if isinstance(body, dict | list):
            sent.setdefault("content-type", "application/json")
        self.has_acted = True
        request = {"url": url, "method": (method or "GET").upper(), "headers": sent}
        is_write = request["method"] not in ("GET", "HEAD", "OPTIONS")
        self.writes_in_doubt += is_write
        reply = await (self._call_context.request.services.fetch or fetch)(
            request | {"body": as_text(body)}
        )
        status = reply.get("status")
        if status is None or 200 <= status < 300 or is_refusal(status):
            self.writes_in_doubt -= is_write
        if status is None:
            raise ValueError(reply["unsent"])
        with suppress(ValueError):  # the code's own parser would round long numbers
            exact = self.readable(numbers.loads(reply["text"], str))
            if exact != orjson.loads(reply["text"]):
                reply["exact"] = as_text(exact)
        return reply
