"""The types that guardrails share."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, NamedTuple

from onceward.errors import ToolError

Stage = Literal["message", "tool_call", "tool_result", "answer"]
"""Where a guardrail runs: on a user's message, on a tool's call or result, or on an answer."""


class Blocked(ToolError):
    """Raise this from a guardrail to stop a message, a tool call, a result or an answer.

    The exception's message goes to the user or, for a model's tool call or a result, to the model.
    """


class Check(NamedTuple):
    """One guardrail function, with the stage at which it runs."""

    stage: Stage
    run: Callable[[Any], Awaitable[Any]]
    """Takes text, or a dict of `tool` and its `arguments` or `result`. Returns a replacement, or
    None to pass."""
