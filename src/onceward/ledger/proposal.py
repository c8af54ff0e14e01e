"""Freezing an action into a row of the ledger, and recognising its twins.

*Twins* are calls by one owner that would do the same thing. They have the same `exclusion`, and a
unique index refuses a second open row with that value.

Without confirmation, no person checks the arguments, and a model could retry with a small change.
So all of an owner's calls of such a tool also share a `tool_exclusion`, which has an index of the
same kind. A call gives that up once it is scheduled or pending, since nothing is in doubt then.
"""

import uuid
from collections.abc import Callable, Collection, Iterable
from typing import Any

from onceward._base.json_values import Json, digest, plain
from onceward.definition.specs import ToolSpec
from onceward.ledger import effects, wording
from onceward.ledger.action import Action
from onceward.ledger.effects import EffectRow
from onceward.ledger.moves import PARKED
from onceward.store.database import Sql

RECENT_MS = 24 * 3_600_000
"""For this long after an action has succeeded, a proposal of the same action carries a warning."""

TwinKey = Callable[[str, Json, Json], str]
"""Takes a tool's name with stored arguments and values, and returns their `Action.twin_key`."""


def freeze(
    action: Action,
    *,
    effect_id: str,
    owner: str,
    given: Json,
    context: Json,
    secrets: Collection[str],
    now: int,
    **more: Any,
) -> EffectRow:
    """Return a new row that fixes everything that will be sent. The row is not yet stored.

    The idempotency key is chosen here, so that every send of the effect uses the same key. `given`
    holds the caller's own arguments, which are the only ones that a model may be shown. `more` is
    frozen with the rest, for the caller's own use.
    """
    tool = action.tool
    frozen = {
        "arguments": action.arguments,
        "given": given,
        "preview": action.preview,
        "shown": plain(action.shown, secrets),
        "idempotency_key": str(uuid.uuid4()),
        "fingerprint": tool.fingerprint,
        "is_reviewed": action.is_reviewed,
        "private_fields": list(tool.private_fields),
    }
    payload = {"context": context, "values": action.values, "prepared": action.prepared}
    if moment := action.run_at:
        run_at = round(moment.timestamp() * 1000)
        frozen |= {"run_at": run_at, "when": wording.moment(moment), "grace_ms": tool.grace_ms}
    if tool.saga:
        payload["steps"] = action.steps
        frozen["steps"] = [
            {"tool": each.tool, "undo": each.undo, "is_optional": each.optional}
            for each in tool.saga
        ]
    is_unconfirmed = tool.is_declared_effect and not tool.needs_confirmation
    return EffectRow(
        id=effect_id,
        owner=owner,
        session="",
        tool=tool.name,
        frozen=frozen | more,
        payload=payload,
        tool_exclusion=digest(owner, tool.name, None) if is_unconfirmed else None,
        exclusion=exclusion(owner, tool, action.twin_key),
        created_at=now,
        updated_at=now,
    )


def expiry(action: Action, now: int) -> int:
    """Return when a proposal expires. It must not outlast the data that the action is based on."""
    too_late = (
        round(action.run_at.timestamp() * 1000) + action.tool.grace_ms if action.run_at else None
    )
    return min(filter(None, (now + action.tool.confirmation.ttl_ms, action.valid_until, too_late)))


def exclusion(owner: str, tool: ToolSpec, twin_key: str) -> str | None:
    """Return the hash that an action shares with its twins, of which only one can be open.

    A tool that neither declares an effect nor needs confirmation has no twins, and gets None.
    """
    if not (tool.is_declared_effect or tool.needs_confirmation):
        return None
    return digest(owner, tool.name, twin_key)


def current_exclusion(row: EffectRow, tool: ToolSpec, twin_key: TwinKey) -> str | None:
    """Return the exclusion that this release and this definition of the tool give a stored row."""
    values = (row.payload or {}).get("values", {})
    return exclusion(row.owner, tool, twin_key(row.tool, row.frozen["arguments"], values))


def twins(
    row: EffectRow, among: Iterable[EffectRow], tool: ToolSpec, twin_key: TwinKey
) -> list[EffectRow]:
    """Return the twins of `row` among other effects of its owner, in whatever state they are."""
    others = (e for e in among if e.id != row.id and e.tool == row.tool and e.exclusion)
    return [
        other
        for other in others
        if (row.tool_exclusion and other.state not in PARKED)
        or (
            row.exclusion
            and row.exclusion in (other.exclusion, current_exclusion(other, tool, twin_key))
        )
    ]


def has_recently_succeeded(sql: Sql, action: Action, owner: str, now: int) -> bool:
    """Return whether the same action of this owner has succeeded within `RECENT_MS`."""
    # The first release hashed arguments as they were spelt, so look for that hash too.
    hashes = {
        exclusion(owner, action.tool, key) or "" for key in (action.twin_key, action.identity)
    }
    return effects.has_succeeded(sql, hashes, now - RECENT_MS)
