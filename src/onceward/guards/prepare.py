"""What is worked out just before a proposal: `prepare`, and whether staff must review it."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from onceward._base import json_path
from onceward._base.json_values import merged
from onceward.definition.rules import Retry, Threshold
from onceward.definition.specs import EffectClass, Run, ToolSpec
from onceward.guards.dependencies import InputResolver
from onceward.session.state import notes_of
from onceward.turn.ports import Action, Lookup


def completed(action: Action, filler: InputResolver) -> Action:
    """Raises `Halt` at a hook that has yet to run."""
    tool = action.tool
    if tool.prepare:
        prepared = _result("prepare", tool.prepare, action, filler)
        shown = prepared if isinstance(prepared, dict) else {"details": prepared}
        declared = action.preview if tool.confirmation.preview else {}
        preview = action.preview if prepared is None else declared | shown
        action = replace(action, prepared=prepared, preview=preview)
    is_reviewed = bool(tool.review) and _is_held("review", action, filler)
    # The tool's validators may change a value, as from "kp" to "KP". Either form can hold it.
    given = action.arguments
    changed = {k: v for k, v in action.shown.items() if k in given and v != given[k]}
    if tool.review and changed and not is_reviewed:
        validated = replace(action, arguments=merged(given, changed))
        is_reviewed = _is_held("review as validated", validated, filler)
    return replace(action, is_reviewed=is_reviewed, valid_until=filler.valid_until)


def _is_held(name: str, action: Action, filler: InputResolver) -> bool:
    if action.tool.review_if:
        return bool(_result(name, action.tool.review_if, action, filler))
    threshold = action.tool.review and action.tool.review.when
    return not threshold or not _is_within(threshold, action)


def _result(name: str, hook: Run, action: Action, filler: InputResolver) -> Any:
    tool = action.tool
    read = replace(action, tool=_reading(tool, hook))
    note = f"{notes_of(tool.name)}/hooks/{name}"
    return filler.looked_up(Lookup(read, note, tool.confirmation.ttl_ms, is_hook=True)).value


def _reading(tool: ToolSpec, hook: Run) -> ToolSpec:
    return replace(tool, run=hook, effect=EffectClass.READ_ONLY, retry=Retry())


def _is_within(threshold: Threshold, action: Action) -> bool:
    """What is absent, or is no number, is not known to be small."""
    prepared = action.prepared if isinstance(action.prepared, dict) else {}
    value = json_path.read(threshold.path, action.arguments | prepared)
    try:
        return Decimal(str(value)) <= Decimal(str(threshold.above))
    except ArithmeticError:
        return False
