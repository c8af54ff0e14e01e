"""Applying a tool's guards to a call that is made outside any conversation.

The guards are the same as in a turn. They are given a session state that lasts for this one call.
"""

from collections.abc import Iterator, Mapping

from onceward._base.json_values import Json, copied
from onceward.context import CallContext, TurnContext
from onceward.definition.rules import SIGNED_IN_USER
from onceward.definition.specs import ToolSpec
from onceward.errors import OncewardError, input_error
from onceward.guards.pipeline import GuardPipeline
from onceward.ledger import attempt
from onceward.ledger.action import Action
from onceward.ledger.outcome import Outcome, failed_dependency
from onceward.session.events import Call, Noted, Question
from onceward.session.state import State
from onceward.turn.ports import AdmissionPolicy, Lookup
from onceward.turn.start import call_id


def conversation_needs(tool: ToolSpec, tools: Mapping[str, ToolSpec]) -> Iterator[str]:
    """Yield a message for each guard of a tool that only a conversation can serve."""
    rules = tool.rules
    sources = [tools[each.tool] for each in rules.depends_on if each.tool in tools]
    needs = {
        "asks the user to choose": any(each.select for each in rules.depends_on)
        or any(source.rules.selection for source in sources),
        "offers its result as options": rules.navigates_to or rules.references.publish,
        "reads what another call has kept": rules.references.consume
        or any(name != SIGNED_IN_USER for name in rules.bound.values()),
        "keeps a value for the session": rules.binds,
        "sends an attachment": tool.sends_files,
        "hands the conversation to staff": tool.handoff,
    }
    for what in (what for what, is_used in needs.items() if is_used):
        yield f"{tool.name} {what}, and that needs a conversation."


async def plan(
    guards: GuardPipeline,
    admission: AdmissionPolicy,
    tool: str,
    arguments: Json,
    scope: TurnContext,
    bindings: Json | None = None,
) -> Action | Outcome:
    """Return a call's action, or why a guard refused it. Raise if the call itself is wrong."""
    call, state = Call(call_id(), tool, arguments, "host"), State(context=scope.context)
    state.bindings |= bindings or {}
    state.turn.started_at = scope.services.now()
    while isinstance(verdict := guards.examine(call, state), Lookup):
        outcome = await _look_up(guards, admission, tool, verdict, scope)
        if outcome.failure:
            return outcome
        expires_at = scope.services.now() + verdict.ttl_ms
        note = Noted(verdict.note, outcome.data, verdict.action.identity, expires_at)
        state.notes[note.key] = note
    if isinstance(verdict, Question):
        if verdict.kind != "input":
            raise input_error(f"{tool} asks the user to choose, and that needs a conversation.")
        missing = ", ".join(verdict.missing)
        raise input_error(f"Invalid arguments: {tool} needs {missing}.", fields=verdict.missing)
    if isinstance(verdict, Outcome) and verdict.state == "invalid" and verdict.failure:
        failure = verdict.failure
        raise OncewardError(failure.code, failure.message, **failure.details)
    return verdict


async def read(action: Action, scope: TurnContext) -> Outcome:
    """Run the action of a read-only tool or a hook."""
    values, prepared, name = copied(action.values), copied(action.prepared), action.tool.name
    call = CallContext(scope, copied(scope.context), values, tool=name, prepared=prepared)
    return await attempt.read(action.tool, action.arguments, call)


async def _look_up(
    guards: GuardPipeline, admission: AdmissionPolicy, tool: str, lookup: Lookup, scope: TurnContext
) -> Outcome:
    action = lookup.action
    if not lookup.is_hook:
        await admission.tool(action.tool, scope)
    outcome = await read(action, scope)
    if not lookup.is_hook and (failure := guards.present(action.tool.name, outcome)[0].failure):
        return failed_dependency(tool, action.tool.name, failure)
    return outcome
