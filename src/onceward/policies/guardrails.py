"""Runs an app's guardrails on messages, tool calls, results and answers.

A guardrail that crashes or times out blocks whatever it was checking.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from onceward._base.json_values import Json, copied, plain
from onceward.context import CallContext, TurnContext, current
from onceward.definition.guardrails import Check, Stage
from onceward.errors import ErrorCode, OncewardError, ToolError

TIME_TO_CHECK = 30.0
"""The seconds that one guardrail may take."""


class Guardrails:
    """An app's checks. They run in order, and each sees what the one before it returned."""

    def __init__(self, checks: Iterable[Check]) -> None:
        self._checks = tuple(checks)
        self.stages = {check.stage for check in self._checks}

    async def text(self, stage: Stage, text: str, scope: TurnContext) -> str:
        """Return `text` as this stage's checks leave it. Raises an `OncewardError` if blocked."""
        for check in (each for each in self._checks if each.stage == stage):
            text = await _verdict(check, text, text, scope)
        return text

    async def arguments(self, tool: str, arguments: Json, scope: TurnContext) -> Json:
        """Return a call's arguments as the checks leave them. Raises `INPUT_BLOCKED` if blocked."""
        for check in (each for each in self._checks if each.stage == "tool_call"):
            given = {"tool": tool, "arguments": copied(arguments)}
            arguments = await _verdict(check, given, arguments, scope)
        return arguments

    async def result(self, tool: str, text: str, scope: TurnContext) -> str:
        """Return a tool's result as the checks leave it. Raises an `OncewardError` if blocked."""
        for check in (each for each in self._checks if each.stage == "tool_result"):
            text = await _verdict(check, {"tool": tool, "result": text}, text, scope)
        return text


async def _verdict(check: Check, given: Any, unchanged: Any, scope: TurnContext) -> Any:
    """Run one check on `given`, and return its replacement, or `unchanged` if it gives none."""
    outer = current.set(CallContext(scope, copied(scope.context)))
    try:
        async with asyncio.timeout(TIME_TO_CHECK):
            result = await check.run(given)
        if result is not None and not isinstance(result, type(unchanged)):
            raise TypeError(
                f"it must return None or a {type(unchanged).__name__}, or raise Blocked"
            )
        return unchanged if result is None else plain(result, scope.secrets)
    except ToolError as error:
        reason = scope.mask(str(error))
    except Exception as error:
        scope.diagnose(error, "A guardrail")
        reason = "A guardrail failed, so this was not let through."
    finally:
        current.reset(outer)
    code = ErrorCode.MODEL_ANSWER_BLOCKED if check.stage == "answer" else ErrorCode.INPUT_BLOCKED
    raise OncewardError(code, reason)
