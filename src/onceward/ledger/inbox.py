"""The inbox: everything in the ledger that needs a person."""

from collections.abc import Iterator

from onceward._base.clock import as_datetime
from onceward.errors import input_error
from onceward.ledger import audit, changes, completions, effects
from onceward.ledger.effects import EffectRow
from onceward.ledger.records import effect_record
from onceward.ledger.resources import LedgerResources
from onceward.results import InboxItem, InboxKind, UnmatchedCompletion
from onceward.store.database import HERE, Sql

PATIENCE_MS = 60_000
"""How long due work, or a completion with no effect, waits before it is put in the inbox."""
MAX_OF_A_KIND = 200

_CONDITIONS: dict[InboxKind, list[str]] = {
    "review": effects.state_conditions("awaiting_review"),
    # A saga is unknown because one of its steps is, and that step is what staff can settle.
    "unknown": [f"{each} AND steps IS NULL" for each in effects.state_conditions("unknown")],
    "partial": effects.state_conditions("partial"),
    "conflict": ["conflict = 1"],
    "overdue": [
        f"due_at <= :long_ago AND {effects.STATE} NOT IN ('expired', 'started', 'unknown')"
    ],
}


async def items(ledger: LedgerResources) -> list[InboxItem]:
    """Return what needs a person, oldest first. An effect is listed once."""
    now = ledger.now()
    rows, unmatched = await ledger.database.read(
        lambda sql: (
            list(_waiting(sql, now)),
            completions.unmatched(sql, now - PATIENCE_MS, MAX_OF_A_KIND),
        )
    )
    found: dict[str, InboxItem] = {}
    for kind, row in rows:
        since = as_datetime(row.due_at if kind == "overdue" and row.due_at else row.updated_at)
        item = InboxItem(id=row.id, kind=kind, since=since, effect=effect_record(row, ledger))
        found.setdefault(row.id, item)
    for each in unmatched:
        completion = UnmatchedCompletion.model_validate(
            {"tool": each.tool, "ref": each.ref, "outcomes": [o.state for o in each.outcomes]}
        )
        since = as_datetime(each.at)
        found[each.id] = InboxItem(id=each.id, kind="unmatched", since=since, completion=completion)
    return sorted(found.values(), key=lambda item: item.since)


def totals(sql: Sql, now: int) -> dict[str, int]:
    """Count what waits of each kind, including what `items` leaves out."""
    long_ago = now - PATIENCE_MS

    def count(condition: str) -> int:
        query = f"SELECT COUNT(*) FROM onceward_ledger WHERE {HERE} AND {condition}"
        return int(sql.all(query, now=now, long_ago=long_ago)[0][0])

    counted: dict[str, int] = {kind: sum(map(count, each)) for kind, each in _CONDITIONS.items()}
    return counted | {"unmatched": completions.count_unmatched(sql, long_ago)}


def dismiss(sql: Sql, item_id: str, by: str | None, reason: str | None, now: int) -> None:
    """Take a conflict or an unmatched completion out of the inbox, or raise INPUT_INVALID."""
    if completions.dismiss(sql, item_id):
        changes.record_act(sql, "completion.dismissed", audit.staff(by), now, reason=reason)
        return
    if not ((row := effects.find(sql, item_id, now)) and row.conflict):
        raise input_error(f"There is no conflict or unmatched completion {item_id!r}.")
    for number, state in sql.all(
        """UPDATE onceward_ledger SET conflict = 2, moves = moves + 1
        WHERE id = :id AND conflict = 1 RETURNING moves, state""",
        id=item_id,
    ):
        reason = reason or "Staff looked into its conflict."
        audit.append(sql, item_id, number, now, audit.staff(by), state, state, reason)


def _waiting(sql: Sql, now: int) -> Iterator[tuple[InboxKind, EffectRow]]:
    for kind, conditions in _CONDITIONS.items():
        for condition in conditions:
            order = "due_at" if kind == "overdue" else "created_at"
            oldest = f"{condition} ORDER BY {order} LIMIT {MAX_OF_A_KIND}"
            for row in effects.select(sql, oldest, now, long_ago=now - PATIENCE_MS):
                yield kind, row
