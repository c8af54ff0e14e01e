"""What follows the end of a call: references, expired choices, navigation and recovery."""

from collections.abc import Iterator
from dataclasses import replace

from onceward._base import json_path
from onceward._base.json_values import digest
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode
from onceward.guards.dependencies import InputResolver, origin_note, reference_note
from onceward.guards.selections import read_chosen
from onceward.ledger.outcome import Outcome
from onceward.session.events import Call, CallAdded, Event, Forgot, HandedOff, Noted
from onceward.session.state import CALL_NOTES, State, notes_of

OPTIONS_TTL_MS = 300_000
"""How long the user has to choose from a tool's own result."""
_MAY_CHANGE_DATA = ("succeeded", "unknown", "scheduled", "pending", "partial")


def follow(
    tool: ToolSpec, call: Call, outcome: Outcome, resolver: InputResolver, state: State, now: int
) -> Iterator[Event]:
    """Yield the events that come after a call's `CallFinished`."""
    if outcome.state in ("succeeded", "scheduled", "pending"):
        yield from _published(resolver, now)
    if again := list(_recovery(tool, call, outcome, resolver)):
        yield from again
        return
    if outcome.failure and outcome.failure.code.startswith("DEPENDENCY_"):
        if outcome.failure.code is ErrorCode.DEPENDENCY_EMPTY and resolver.last_note:
            yield Forgot([resolver.last_note])  # So that another try repeats the lookup.
        return  # Earlier choices are kept, for a corrected input or another try.
    if used_up := _used_up_notes(tool, outcome, state):
        yield Forgot(used_up)
    if outcome.state == "succeeded" and tool.handoff:
        yield HandedOff()
    elif outcome.state == "succeeded" and not outcome.failure and call.purpose != "choose":
        yield from _offer(tool, call, outcome, now)


def _published(resolver: InputResolver, now: int) -> Iterator[Event]:
    for source, _, picked in resolver.picks:
        rule = source.rules.references.publish
        if rule and (value := read_chosen(rule.path, picked.item)) is not None:
            kept = {"value": value, "label": picked.label}
            yield Noted(reference_note(rule.name), kept, "", now + rule.ttl_ms)


def _used_up_notes(tool: ToolSpec, outcome: Outcome, state: State) -> list[str]:
    """Return the keys of the notes to forget now that the call has ended.

    A choice serves only one call. An effect may have changed any data, so the notes of all calls
    are forgotten after it.
    """
    if not tool.is_read_only and outcome.state in _MAY_CHANGE_DATA:
        return [CALL_NOTES] if any(key.startswith(CALL_NOTES) for key in state.notes) else []
    own = tuple(f"{notes_of(name)}/" for name in (tool.name, *tool.step_names))
    used_up = "/choice", "/origin", "/hooks/prepare", "/hooks/review", "/hooks/review as validated"
    return [key for key in state.notes if key.startswith(own) and key.endswith(used_up)]


def _recovery(
    tool: ToolSpec, call: Call, outcome: Outcome, resolver: InputResolver
) -> Iterator[Event]:
    """If the backend says that a choice is gone, forget the options and queue the call again."""
    rule, failure = tool.recovery, outcome.failure
    if not (rule and failure and outcome.state == "failed" and "cause" not in failure.details):
        return
    if failure.details.get("status") not in rule.statuses:
        return
    stale = [n for n, d in enumerate(tool.rules.depends_on) if d.tool == rule.refresh_dependency]
    yield Forgot([f"{notes_of(tool.name)}/{position}" for position in stale])
    # Trying again is safe only because the user will be asked first.
    if tool.needs_confirmation or any(
        s.name == rule.refresh_dependency for s, _, _ in resolver.picks
    ):
        yield CallAdded(replace(_follow_up(call), purpose="choose again"))


def _offer(tool: ToolSpec, call: Call, outcome: Outcome, now: int) -> Iterator[Event]:
    """Offer the result as options, if a choice would navigate or publish a reference."""
    rules = tool.rules
    if not rules.selection or not (rules.navigates_to or rules.references.publish):
        return
    if not json_path.read(rules.selection.items_path, outcome.data):
        return  # There is nothing to choose, so the empty result is shown as it is.
    target = rules.navigates_to.tool if rules.navigates_to else tool.name
    origin = {"tool": tool.name, "arguments": call.arguments, "data": outcome.data}
    yield Noted(origin_note(target), origin, call.id, now + OPTIONS_TTL_MS)
    yield CallAdded(
        replace(
            _follow_up(call),
            tool=target,
            arguments={},
            purpose="run" if rules.navigates_to else "choose",
        )
    )


def _follow_up(call: Call) -> Call:
    return replace(call, id=f"call_{digest(call.id)[:16]}", origin="runtime")
