"""One try at a tool, under its timeout, and what the way it ended tells us."""

import asyncio
from dataclasses import dataclass
from typing import Any

from agent_core import retry
from agent_core.types import Json
from agent_runtime import tracing
from agent_runtime.context import Scope, ToolScope, current
from agent_runtime.definition import ToolSpec
from agent_runtime.errors import ErrorCode, ToolError, ToolFault
from agent_runtime.turn.events import Failure, Outcome
from agent_runtime.values import copied, plain

TIME_TO_STOP = 0.05
"""Seconds for a cancelled tool to end, before it counts as still running."""


@dataclass(frozen=True, slots=True)
class Attempt:
    outcome: Outcome
    retryable: bool = False
    retry_after: float | None = None
    overdue: "asyncio.Task[Attempt] | None" = None
    """The call itself, if it could not be stopped. A thread cannot."""

    def wait_before_retry(self, tool: ToolSpec, tries: int) -> float | None:
        """Seconds to wait before trying again, or None if this try is the last."""
        if not self.retryable or self.overdue or tries >= tool.retry.attempts:
            return None
        if self.retry_after is not None:
            return retry.wait_before(tries, self.retry_after)
        return min(
            retry.MAX_WAIT, tool.retry.backoff_ms * tool.retry.multiplier ** (tries - 1) / 1000
        )


async def attempt(tool: ToolSpec, arguments: Json, scope: ToolScope, timeout: float) -> Attempt:
    task = asyncio.create_task(_run(tool, arguments, scope))
    try:
        await asyncio.wait([task], timeout=timeout)
    finally:
        task.cancel()
    if not task.done():
        await asyncio.wait([task], timeout=TIME_TO_STOP)
    if task.done() and not task.cancelled():
        return task.result()
    fault = ToolFault(f"It gave no answer within {tool.timeout:g} s.", code=ErrorCode.TOOL_TIMEOUT)
    outcome = _faulted(tool, fault, scope.request)
    return Attempt(outcome, retryable=True, overdue=None if task.done() else task)


async def read(tool: ToolSpec, arguments: Json, scope: ToolScope) -> Outcome:
    """Run a read-only tool, with its retries."""
    tries = 1
    while True:
        tried = await attempt(tool, arguments, scope, tool.timeout)
        if (wait := tried.wait_before_retry(tool, tries)) is None:
            return tried.outcome
        scope.request.counts["retries"] += 1
        tries += 1
        await asyncio.sleep(wait)


async def _run(tool: ToolSpec, arguments: Json, scope: ToolScope) -> Attempt:
    current.set(scope)
    try:
        with tracing.tool_span(scope, arguments) as span:
            outcome = _returned(tool, await tool.run(copied(arguments)), scope.request)
            span.ended(outcome.data)
        return Attempt(outcome)
    except ToolFault as fault:
        return Attempt(_faulted(tool, fault, scope.request), fault.retryable, fault.retry_after)
    except (Exception, SystemExit) as error:
        reason = scope.request.describe(error, f"The tool {tool.name}")
        # Only a ToolError promises that a declared effect did not happen.
        kind = ToolFault if tool.is_declared_effect else ToolError
        return Attempt(_faulted(tool, kind(reason), scope.request))


def _returned(tool: ToolSpec, value: Any, scope: Scope) -> Outcome:
    try:
        return Outcome("succeeded", plain(value, scope.secrets))
    except ValueError as error:
        return unusable(tool, scope.mask(str(error)))


def unusable(tool: ToolSpec, reason: str) -> Outcome:
    """The call returned, so an effect has happened, whatever became of its output."""
    message = f"{tool.name} ran, but its output cannot be used: {reason[:500]}"
    failure = Failure(ErrorCode.TOOL_OUTPUT_INVALID, message)
    return Outcome("failed" if tool.is_read_only else "succeeded", failure=failure)


def uncertain(tool: str, reason: str) -> Outcome:
    message = f"It is not known whether {tool} took effect. {reason}".strip()
    return Outcome("unknown", failure=Failure(ErrorCode.TOOL_EXECUTION_UNCERTAIN, message))


def _faulted(tool: ToolSpec, fault: ToolFault, scope: Scope) -> Outcome:
    reason = scope.mask(str(fault))[:2000] or f"{tool.name} failed."
    if fault.code is ErrorCode.TOOL_OUTPUT_INVALID:
        return unusable(tool, reason)
    if not (tool.is_read_only or isinstance(fault, ToolError)):
        return uncertain(tool.name, reason)
    details = {"status": fault.status} if fault.status else {}
    return Outcome("failed", failure=Failure(fault.code, reason, details))
