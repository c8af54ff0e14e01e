"""The last steps before a proposal: running `prepare`, and deciding whether staff must review."""

from dataclasses import replace
from decimal import Decimal
from typing import Any

from onceward._base import json_path
from onceward._base.json_values import merged
from onceward.definition.rules import Threshold
from onceward.definition.specs import Run
from onceward.guards.dependencies import InputResolver
from onceward.ledger.action import Action
from onceward.session.state import notes_of
from onceward.turn.ports import Lookup


def completed(action: Action, resolver: InputResolver) -> Action:
    """Return the action with the result of `prepare` and the decision on review.

    Raises:
        Halt: If one of the tool's hooks has yet to run.
    """
    tool = action.tool
    if tool.prepare:
        prepared = _hook_result("prepare", tool.prepare, action, resolver)
        shown = prepared if isinstance(prepared, dict) else {"details": prepared}
        declared = action.preview if tool.confirmation.preview else {}
        preview = action.preview if prepared is None else declared | shown
        action = replace(action, prepared=prepared, preview=preview)
    is_reviewed = bool(tool.review) and _needs_review("review", action, resolver)
    # The tool's validators may change a value, as from "kp" to "KP". The action needs review if
    # either form does.
    given = action.arguments
    changed = {k: v for k, v in action.shown.items() if k in given and v != given[k]}
    if tool.review and changed and not is_reviewed:
        validated = replace(action, arguments=merged(given, changed))
        is_reviewed = _needs_review("review as validated", validated, resolver)
    if tool.prepare:  # its result is the preview, and the user must still see what was chosen
        chosen = {
            name: each.label for _, name, each in resolver.picks if name not in action.preview
        }
        action = replace(action, shown=chosen | action.shown)
    return replace(action, is_reviewed=is_reviewed, valid_until=resolver.valid_until)


def _needs_review(name: str, action: Action, resolver: InputResolver) -> bool:
    if action.tool.review_if:
        return bool(_hook_result(name, action.tool.review_if, action, resolver))
    threshold = action.tool.review and action.tool.review.when
    return not threshold or not _is_within(threshold, action)


def _hook_result(name: str, hook: Run, action: Action, resolver: InputResolver) -> Any:
    tool = action.tool
    read = replace(action, tool=tool.hook_as_tool(hook))
    note = f"{notes_of(tool.name)}/hooks/{name}"
    return resolver.looked_up(Lookup(read, note, tool.confirmation.ttl_ms, is_hook=True)).value


def _is_within(threshold: Threshold, action: Action) -> bool:
    """Return whether the value is at most the threshold. A missing or non-numeric one is not."""
    prepared = action.prepared if isinstance(action.prepared, dict) else {}
    value = json_path.read(threshold.path, action.arguments | prepared)
    try:
        return Decimal(str(value)) <= Decimal(str(threshold.above))
    except ArithmeticError:
        return False
