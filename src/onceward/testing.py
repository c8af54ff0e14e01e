"""Test helpers: a model with scripted replies, and a request in which to call a tool directly.

Example:
    model = ScriptedModel(call("transfer", to="Rent", amount=50), "Sent.")
    runtime = await app.runtime(model=model, session_store="sqlite://")
"""

import inspect
import uuid
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from typing_extensions import TypeVar

from onceward._base.json_values import Json, copied, dumps
from onceward.context import CallContext, Services, TurnContext, current
from onceward.definition.specs import Model
from onceward.llm import ProviderError
from onceward.llm.calls import tool_call
from onceward.llm.defaults import Step
from onceward.results import StreamEvent
from onceward.tools.context import Context

__all__ = ["ModelRequest", "ScriptedModel", "call", "context", "request"]

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True)
class ModelRequest:
    """One request that a `ScriptedModel` received."""

    messages: list[Json]
    """The messages that the model was sent, each with a `role` and its `content`."""
    tools: dict[str, Json]
    """The input schema of each tool that the model was offered, by the tool's name."""


def call(tool: str, /, **arguments: Any) -> Json:
    """Return a scripted reply, or a part of one, in which the model calls a tool.

    Args:
        tool: The name of the tool.
        **arguments: The arguments that the model gives.
    """
    return tool_call("", tool, dumps(arguments))


class ScriptedModel(Model):
    """A model that gives prepared replies in order, and records the requests it receives.

    A request that comes after the last reply fails as a provider's error would.

    Args:
        *replies: One for each request. A reply is text, a `call`, a list of those, an exception to
            raise, or a function (plain or async) that takes the `ModelRequest` and returns any of
            these.

    Attributes:
        replies: The replies that have not been given yet.
        requests: The requests that were received, oldest first.
    """

    def __init__(self, *replies: Any) -> None:
        super().__init__(_ScriptedProvider, {"script": self})
        self.replies = deque(replies)
        self.requests: list[ModelRequest] = []

    def add(self, *replies: Any) -> None:
        """Append replies to the end of the script."""
        self.replies.extend(replies)


class _RequestOptions(TypedDict, total=False):
    user_id: str | None
    memory: dict[str, Json] | None
    env: Mapping[str, str] | None
    session_id: str
    context: Mapping[str, Any] | None
    token: str | None
    prepared: Any
    results: Mapping[str, Any] | None


@contextmanager
def request(
    *,
    user_id: str | None = "user",
    deps: Any = None,
    memory: dict[str, Json] | None = None,
    env: Mapping[str, str] | None = None,
    session_id: str = "session",
    context: Mapping[str, Any] | None = None,
    token: str | None = None,
    prepared: Any = None,
    results: Mapping[str, Any] | None = None,
) -> Iterator[list[StreamEvent]]:
    """Simulate a request, so that a tool can be called as a plain function inside the block.

    No runtime is involved, so no guards run and nothing is confirmed or recorded.

    Args:
        user_id: The signed-in user, or None for an anonymous session.
        deps: What the tool gets as `deps`, in place of the value from the app's lifespan.
        memory: The record of each memory store, by name. Writes change this dict in place.
        env: The app's variables.
        session_id: The session's id.
        context: The request's context. `userId`, `sessionId` and `appId` are added to it.
        token: The user's auth token.
        prepared: What the tool gets as the result of its `prepare` function.
        results: What a step of a saga gets as the results of the earlier steps.

    Yields:
        A list that collects the events which the tool emits, such as log entries.
    """
    events: list[StreamEvent] = []
    records = _Records({} if memory is None else memory)
    scope = TurnContext(
        services=Services(memory=records, variables={"": env or {}}, deps=deps),
        session_id=session_id,
        request_id=str(uuid.uuid4()),
        user_id=user_id,
        token=token,
        listeners=(events.append,),
    )
    ids = {"userId": user_id, "sessionId": session_id, "appId": "test"}
    facts, key = {**(context or {}), **ids}, str(uuid.uuid4())
    outer = current.set(
        CallContext(scope, facts, {}, key, prepared=prepared, results=dict(results or {}))
    )
    try:
        yield events
    finally:
        current.reset(outer)


def context(
    *,
    deps: Deps = None,  # type: ignore[assignment]
    **options: Unpack[_RequestOptions],
) -> Context[Deps]:
    """Return a `Context` to pass to a tool that is called as a plain function.

    Args:
        deps: What the tool gets as `deps`.
        **options: The other arguments of `request`, such as `user_id` and `memory`.
    """
    with request(deps=deps, **options):
        return Context.current()


@dataclass
class _Records:
    """Memory stores that are kept in a dict."""

    records: dict[str, Json]

    async def get(self, store: str, scope: CallContext) -> Json | None:
        record: Json | None = copied(self.records.get(store))
        return record

    async def merge(self, store: str, fields: Json, scope: CallContext) -> Json:
        self.records[store] = self.records.get(store, {}) | fields
        return await self.get(store, scope) or {}

    async def delete(self, store: str, scope: CallContext) -> None:
        self.records.pop(store, None)


class _ScriptedProvider:
    """The provider plugin that answers from a `ScriptedModel`."""

    name = "scripted"

    async def call_api_async(self, native: list[Json], state: Json) -> Step:
        script: ScriptedModel = state["config"]["script"]
        functions = [tool["function"] for tool in state["config"]["tools"]]
        request = ModelRequest(copied(native), {f["name"]: f["parameters"] for f in functions})
        script.requests.append(request)
        if not script.replies:
            raise ProviderError(f"The script has no reply for request {len(script.requests)}.")
        reply = script.replies.popleft()
        if callable(reply) and inspect.isawaitable(reply := reply(request)):
            reply = await reply
        if isinstance(reply, BaseException):
            raise reply
        parts = reply if isinstance(reply, list | tuple) else [reply]
        calls = [copied(part) for part in parts if not isinstance(part, str)]
        metadata = {"finish_reason": "tool_calls" if calls else "stop", "tool_calls": calls}
        text = "".join(part for part in parts if isinstance(part, str))
        message = {"role": "assistant", "content": text, "metadata": metadata}
        return [], [message], [*native, message], state
