"""A model that says what a test tells it to.

model = ScriptedModel(call("transfer", to="Rent", amount=50), "Sent.")
runtime = await app.runtime(model=model, session_store="sqlite://")
"""

import inspect
from collections import deque
from dataclasses import dataclass
from typing import Any

from agent_core import ProviderError
from agent_core.calls import tool_call
from agent_core.defaults import Step
from agent_core.types import Json
from agent_runtime.definition import Model
from agent_runtime.values import copied, dumps

__all__ = ["ModelRequest", "ScriptedModel", "call"]


@dataclass(frozen=True)
class ModelRequest:
    messages: list[Json]
    tools: dict[str, Json]
    """The input schema of each tool on offer."""


def call(tool: str, /, **arguments: Any) -> Json:
    """A reply, or part of one, that calls a tool."""
    return tool_call("", tool, dumps(arguments))


class ScriptedModel(Model):
    """Gives its replies in order, and keeps each request.

    A reply is text, a `call`, a list of those, an exception to raise, or a function (plain or
    async) from the `ModelRequest` to any of these.
    """

    def __init__(self, *replies: Any) -> None:
        super().__init__(_Reader, {"script": self})
        self.replies = deque(replies)
        self.requests: list[ModelRequest] = []

    def add(self, *replies: Any) -> None:
        self.replies.extend(replies)


class _Reader:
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
