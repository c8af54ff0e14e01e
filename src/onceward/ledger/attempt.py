"""Calling a tool once under its timeout, and deciding what the way the call ended proves.

For a declared effect, `succeeded` and `failed` both need proof: a return value for the first, and a
`ToolError` for the second. After a timeout or any other exception, the backend may or may not have
acted, so the outcome is `unknown`.
"""

import asyncio
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from onceward import tracing
from onceward._base import json_path, retry
from onceward._base.json_values import Json, copied
from onceward._base.logs import log
from onceward.context import CallContext, TurnContext, current
from onceward.definition.rules import PendingReply
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, ToolError, ToolFault, ToolRaised
from onceward.ledger.findings import Pending
from onceward.ledger.outcome import Failure, Outcome, uncertain, unusable
from onceward.ledger.tool_output import output_of

TIME_TO_STOP = 0.05
"""The seconds that a cancelled tool is given to end, before it counts as still running."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """The result of calling a tool once."""

    outcome: Outcome
    retryable: bool = False
    """Whether the failure may be temporary. The caller decides whether a retry is safe."""
    retry_after: float | None = None
    """The seconds that the backend asked callers to wait."""
    overdue: "asyncio.Task[Attempt] | None" = None
    """The call's task, if it timed out and could not be stopped, as happens with a thread."""
    pending: Pending | None = None
    """What the tool said about an action that its backend will finish later."""

    def wait_before_retry(self, tool: ToolSpec, tries: int) -> float | None:
        """Return the seconds to wait before the next try, or None if there is to be none."""
        if not self.retryable or self.overdue or tries >= tool.retry.attempts:
            return None
        if self.retry_after is not None:
            return retry.wait_before(tries, self.retry_after)
        return min(
            retry.MAX_WAIT, tool.retry.backoff_ms * tool.retry.multiplier ** (tries - 1) / 1000
        )


async def attempt(
    tool: ToolSpec, arguments: Json, scope: CallContext, timeout: float, deadline: int | None = None
) -> Attempt:
    """Call the tool once, waiting up to `timeout` seconds. Its errors become the outcome.

    The call is not made at all from `deadline` on, which is a time on the runtime's clock.
    """
    # The call is a task of its own, so that the wait can end even if the tool ignores cancellation,
    # and its late result can still be collected.
    task = asyncio.create_task(_run(tool, arguments, scope, deadline))
    try:
        has_ended, _ = await asyncio.wait([task], timeout=timeout)
    finally:
        task.cancel()
    if not task.done():
        await asyncio.wait([task], timeout=TIME_TO_STOP)
    if task.done() and not task.cancelled():
        return task.result()
    if has_ended:
        return Attempt(_outcome_of_fault(tool, ToolFault("It was cancelled."), scope.request))
    fault = ToolFault(f"It gave no answer within {tool.timeout:g} s.", code=ErrorCode.TOOL_TIMEOUT)
    outcome = _outcome_of_fault(tool, fault, scope.request)
    return Attempt(outcome, retryable=True, overdue=None if task.done() else task)


async def read(tool: ToolSpec, arguments: Json, scope: CallContext) -> Outcome:
    """Run a read-only tool, retrying as its settings allow. Nothing is written to the ledger."""
    tries = 1
    while True:
        tried = await attempt(tool, arguments, scope, tool.timeout)
        if (wait := tried.wait_before_retry(tool, tries)) is None:
            return tried.outcome
        scope.request.counts.retries += 1
        tries += 1
        await asyncio.sleep(wait)


async def _run(
    tool: ToolSpec, arguments: Json, scope: CallContext, deadline: int | None
) -> Attempt:
    current.set(scope)
    request = scope.request
    # Some time after the deadline, staff may resolve the effect as failed, so a worker that was
    # held up until then must not make the call. No other task runs between this check and the call.
    if deadline is not None and request.services.now() >= deadline:
        message = f"{tool.name} was not sent: the worker was held up past its deadline."
        return Attempt(Outcome("failed", failure=Failure(ErrorCode.TOOL_TIMEOUT, message)))
    try:
        with tracing.tool_span(scope, arguments) as span:
            data = output_of(await tool.run(copied(arguments)), request.secrets)
            pending = _pending(tool, data)
            span.ended(None if pending else data)
        return (
            Attempt(Outcome("pending"), pending=pending)
            if pending
            else Attempt(Outcome("succeeded", data))
        )
    except ToolFault as fault:
        if fault.diagnosis:
            reason = request.mask(f"{fault} {fault.diagnosis}")
            log.warning("The tool %s, in %s: %s", tool.name, request.place, reason)
        outcome = replace(_outcome_of_fault(tool, fault, request), data=fault._reply)
        return Attempt(outcome, fault.retryable, fault.retry_after)
    except (Exception, SystemExit) as error:
        diagnosis = request.diagnose(error, f"The tool {tool.name}")
        crash = ToolRaised(f"{tool.name} met an unexpected error.", diagnosis=diagnosis)
        return Attempt(_outcome_of_fault(tool, crash, request))


def _pending(tool: ToolSpec, data: Any) -> Pending | None:
    """Return the `Pending` that a result is or stands for. Raise if the result shows a failure."""
    if isinstance(data, Pending):
        if not tool.is_declared_effect:
            raise ToolFault("Only a tool that declares a side effect can return Pending.")
        return data
    if not isinstance(rule := tool.pending, PendingReply):
        return None
    state, status = rule.read(data)
    if state == "failed":
        raise ToolError(f"The backend gives its status as {status}.")
    if state == "succeeded":
        return None
    ref = json_path.read(rule.ref, data) if rule.ref else None
    return Pending(ref, timedelta(milliseconds=rule.expires_ms))


def _outcome_of_fault(tool: ToolSpec, fault: ToolFault, scope: TurnContext) -> Outcome:
    """Return what a fault proves about the call, with secrets masked in its message."""
    diagnosis = fault.diagnosis and scope.mask(fault.diagnosis)[:2000]
    reason = scope.mask(str(fault))[:2000] or f"{tool.name} failed."
    reason = scope.with_diagnosis(reason, diagnosis)
    # Only a ToolError promises that a declared effect did not happen.
    if not isinstance(fault, ToolError):
        if fault.code is ErrorCode.TOOL_OUTPUT_INVALID:
            if isinstance(tool.pending, PendingReply):  # Only the reply says how the action stands.
                return uncertain(tool.name, f"Its reply could not be read: {reason}", diagnosis)
            return unusable(tool, reason, diagnosis)
        is_plain_error = isinstance(fault, ToolRaised) and not tool.is_declared_effect
        if not (tool.is_read_only or is_plain_error):
            return uncertain(tool.name, reason, diagnosis)
    details = {"status": fault.status} if fault.status else {}
    return Outcome("failed", failure=Failure(fault.code, reason, details, diagnosis))
