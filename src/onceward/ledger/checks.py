"""Running an action's checks. Whatever keeps one from passing refuses the action."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from onceward._base import json_path
from onceward._base.json_values import Json, copied, merged
from onceward.context import CallContext, TurnContext, current
from onceward.definition.business_rules import Requirement, RuleCheck
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, OncewardError, ToolError
from onceward.ledger import attempt
from onceward.ledger.effects import EffectRow
from onceward.ledger.outcome import Failure
from onceward.ledger.resources import LedgerResources

_RETURNED = "it returned a value. A check returns nothing to pass, and raises ToolError to refuse."


def parts(row: EffectRow, tool: ToolSpec) -> Iterator[tuple[EffectRow, ToolSpec]]:
    """Yield an effect with its tool and, for a saga, a likeness of each step that it needs.

    A saga whose step would be refused is thus not begun, only to be undone.
    """
    yield row, tool
    for step, planned in zip(tool.steps, (row.payload or {}).get("steps") or (), strict=False):
        if not step.is_optional:
            own = planned["step"]
            frozen = row.frozen | {"arguments": own["arguments"], "shown": own["shown"]}
            payload = (row.payload or {}) | {"prepared": own["prepared"]}
            yield row._replace(frozen=frozen, payload=payload), step.tool


async def refusal(
    ledger: LedgerResources, scope: TurnContext, row: EffectRow, tool: ToolSpec
) -> Failure | None:
    """Run an effect's checks in order, and return why the first that refuses does."""
    for part, spec in parts(row, tool):
        required = (
            RuleCheck(each.name or each.tool, partial(_meet, ledger, each, spec))
            for each in spec.require
        )
        for rule in (*required, *spec.checks):
            if failure := await _failure(rule, spec, part, scope):
                message = f"The rule {rule.name} refused it: {failure.message}"
                return Failure(
                    ErrorCode.TOOL_FAILED, message, {"rule": rule.name}, failure.diagnosis
                )
    return None


async def _failure(
    rule: RuleCheck, tool: ToolSpec, row: EffectRow, scope: TurnContext
) -> Failure | None:
    frozen = copied(row.frozen | (row.payload or {}))
    call = CallContext(
        scope,
        frozen["context"],
        tool=tool.name,
        prepared=frozen.get("prepared"),
        results=frozen.get("results", {}),
    )
    hook = replace(tool.hook_as_tool(rule.run), name=rule.name)
    given = merged(frozen["arguments"], frozen["shown"]) if tool.saga else frozen["arguments"]
    outcome = await attempt.read(hook, given, call)
    if outcome.failure or outcome.data is None or outcome.data is True:
        return outcome.failure
    return Failure(ErrorCode.TOOL_FAILED, "it is not met." if outcome.data is False else _RETURNED)


async def _meet(ledger: LedgerResources, rule: Requirement, tool: ToolSpec, given: Json) -> None:
    """Ask a requirement's tool, with the bindings that the action has, and judge its result."""
    call = current.get()
    arguments = rule.arguments_for(ledger.tools[rule.tool].input_schema, given, call.context)
    bindings = {name: json_path.read(at, given) for at, name in tool.rules.bound.items()}
    try:
        scope = replace(call.request, context=call.context)
        outcome = await ledger.toolbox.read(rule.tool, arguments, scope, bindings)
    except OncewardError as error:
        raise ToolError(f"{rule.tool} could not be asked. {error.message}") from None
    if failure := outcome.failure:
        raise ToolError(f"{rule.tool} failed. {failure.message}", diagnosis=failure.diagnosis)
    rule.judge(outcome.data)
