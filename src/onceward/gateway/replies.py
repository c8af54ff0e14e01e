"""Puts an effect into words for an MCP client.

Only an effect that succeeded gives a result without `isError`. Every other result begins with a
sentence that names the effect's state, since a model reads nothing but the content.
"""

from contextlib import suppress
from typing import Any

import mcp_types as types
from pydantic import ValidationError

from onceward._base.json_values import Json, as_text
from onceward._base.schemas import Schema
from onceward.gateway.catalogue import STATUS_TOOL
from onceward.result_text import approval_lines, one_line
from onceward.results import Confirmation, EffectRecord

EFFECTS_KEY = "onceward/effects"
REPLAYED_KEY = "onceward/replayed"

_FOLLOW = f"Repeat this call, or call {STATUS_TOOL} with the reference, to learn what became of it."
_ADVICE = {
    "proposed": "Repeat the call to be asked for approval.",
    "awaiting_review": f"It is held as awaiting_review. Tell the user. {_FOLLOW}",
    "scheduled": _FOLLOW,
    "started": _FOLLOW,
    "pending": _FOLLOW,
    "unknown": (
        "Do not try it again in another way. Tell the user that a member of staff must find out "
        f"what happened. {_FOLLOW}"
    ),
}


def question(effect: EffectRecord) -> str:
    """Return what the user reads before approving: the tool, every argument, and the warnings."""
    assert effect.expires_at
    asked = Confirmation(
        id=effect.id,
        expires_at=effect.expires_at,
        preview={},
        arguments=(effect.shown_arguments or {}) | (effect.arguments or {}),
        warnings=effect.warnings,
    )
    return "\n".join(
        [one_line(f"Do you approve this call of {effect.tool}?"), *approval_lines(asked, "")]
    )


def outcome(
    effect: EffectRecord,
    *,
    is_replay: bool,
    output_schema: Json | None,
    reason: str | None,
) -> types.CallToolResult:
    """Return the result for an effect in any state.

    Args:
        effect: The effect as it now stands.
        is_replay: Whether any send was made before this request, which then made none.
        output_schema: The schema that the client expects a success to meet.
        reason: Why the effect was cancelled, if the client may be told.
    """
    kept = _upstream_result(effect.data)
    meta = (kept and kept.meta) or {}
    meta |= {EFFECTS_KEY: [_reference(effect)], REPLAYED_KEY: is_replay}
    if effect.state != "succeeded":
        said = " ".join(filter(None, [effect.summary, reason, _ADVICE.get(effect.state)]))
        return types.CallToolResult(
            content=[types.TextContent(text=said), *(kept.content if kept else ())],
            structured_content=kept and kept.structured_content,
            is_error=True,
            _meta=meta,
        )
    result = kept or _recorded_by_staff(effect.data)
    result.meta, result.is_error = meta, False
    is_recorded = is_replay or not kept
    notes = ["This is its recorded outcome, and nothing has run again."] if is_recorded else []
    if output_schema and not _fits(result.structured_content, output_schema):
        # A client would raise on this result, and so hide that the action succeeded.
        result.is_error, result.structured_content = True, None
        notes.append("Do not repeat it. Only its result is not in the form that the tool declares.")
    if notes:
        note = types.TextContent(text=" ".join([effect.summary, *notes]))
        result.content.insert(0 if result.is_error else len(result.content), note)
    return result


def refusal(message: str) -> types.CallToolResult:
    """Return the result of a call that did not get as far as an effect of its own."""
    return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


def _reference(effect: EffectRecord) -> Json:
    return {"id": effect.id, "tool": effect.tool, "state": effect.state.value}


def _upstream_result(data: Any) -> types.CallToolResult | None:
    with suppress(ValidationError):
        return types.CallToolResult.model_validate(data)
    return None


def _recorded_by_staff(data: Any) -> types.CallToolResult:
    return types.CallToolResult(
        content=[] if data is None else [types.TextContent(text=as_text(data))],
        structured_content=data if isinstance(data, dict) else None,
    )


def _fits(value: Any, schema: Json) -> bool:
    with suppress(ValueError):
        return value is not None and not Schema(schema, check_formats=False).problems(value)
    return True  # A schema that is not valid refuses nothing.
