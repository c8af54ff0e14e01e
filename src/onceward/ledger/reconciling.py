"""Asking a backend what became of a `pending` or `unknown` effect.

The answer is JSON, so that it can come from a sandbox: a `state` with `data`, or with a `reason`
and `not_found`. Anything else, and any error, means that the backend cannot tell yet.
"""

from typing import Any

from onceward._base.json_values import Json, copied
from onceward._base.logs import log
from onceward.context import CallContext, TurnContext
from onceward.definition.rules import Reconcile
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger import attempt, sagas, settling, transitions
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure, Outcome
from onceward.ledger.records import effect_record
from onceward.ledger.resources import LedgerResources
from onceward.ledger.stored_outcome import with_outcome
from onceward.store.database import Sql

_REASON = "The backend was asked what became of it."


async def ask(ledger: LedgerResources, scope: TurnContext, row: EffectRow, tool: ToolSpec) -> None:
    """Ask about an effect, and settle it if the answer is proof. Read `row` before calling this."""
    asked_at = ledger.now()
    match await _answer(ledger, scope, row, tool):
        case {"state": "succeeded", "data": data}:
            outcome = Outcome("succeeded", data)
        case {"state": "failed", "reason": str(reason), "not_found": not_found}:
            # A backend that has accepted an action may be slow to list it.
            if (not_found and row.was_pending) or not settling.proves_failure(row, asked_at):
                return
            message = reason[:2000] or "The backend says that it did not take effect."
            outcome = Outcome("failed", failure=Failure(ErrorCode.TOOL_FAILED, message))
        case _:
            return

    def settle(sql: Sql) -> None:
        now = ledger.now()
        with sagas.following(sql, row, now):
            current = transitions.current(sql, row.id, now)
            # A failure says nothing of a send that was claimed or accepted while we were asking.
            is_unchanged = current.moves == row.moves and not current.is_running
            if outcome.state != current.state and (outcome.state == "succeeded" or is_unchanged):
                transitions.complete(sql, with_outcome(current, outcome, tool), now, _REASON)

    await ledger.write(settle)


async def _answer(
    ledger: LedgerResources, scope: TurnContext, row: EffectRow, tool: ToolSpec
) -> Any:
    record, payload = effect_record(row, ledger).to_dict(), copied(row.payload or {})
    scope.context = payload.get("context") or scope.context
    if tool.reconcile_by:
        return await _look_up(ledger, scope, record, tool.reconcile_by)
    assert tool.reconcile
    call = CallContext(
        scope,
        scope.context,
        idempotency_key=row.frozen["idempotency_key"],
        tool=tool.name,
        prepared=payload.get("prepared"),
        results=payload.get("results", {}),
    )
    return (await attempt.read(tool.hook_as_tool(tool.reconcile), record, call)).data


async def _look_up(
    ledger: LedgerResources, scope: TurnContext, record: Json, rule: Reconcile
) -> Json | None:
    """Call the read-only tool that a rule names, and read the answer from its result."""
    known = {"effect": record, "tool-input": record["arguments"], "session": scope.context}
    values = {name: each.read(known) for name, each in rule.arguments.items()}
    # Without its ref, a lookup might find some other action.
    if any(values[name] is None for name, s in rule.arguments.items() if s.source == "effect"):
        return None
    arguments = {name: value for name, value in values.items() if value is not None}
    try:
        outcome = await ledger.toolbox.read(rule.tool, arguments, scope)
    except OncewardError as error:
        log.warning("%s could not be asked about %s. %s", rule.tool, scope.place, error)
        return None
    if failure := outcome.failure:
        is_absent = failure.details.get("status") == 404 and "cause" not in failure.details
        absent = {"state": "failed", "reason": "The backend never received it.", "not_found": True}
        return absent if is_absent and rule.not_found == "failed" else None
    state, status = rule.read(outcome.data)
    reason = f"The backend gives its status as {status}."
    return {"state": state, "data": outcome.data, "reason": reason, "not_found": False}
