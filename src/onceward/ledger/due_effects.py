"""The ledger's work for the worker: schedules, saga steps, reconciliation and resends.

An effect is due when its `due_at` has come. Taking one only keeps other workers from doing the same
work for a while. It is the claim that keeps them from making the same send.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import partial

from onceward._base.logs import log
from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.errors import OncewardError
from onceward.ledger import effects, reconciling, sagas, transitions
from onceward.ledger.claim import FIRST_LOOK_MS, Claim
from onceward.ledger.effects import STATE, EffectRow
from onceward.ledger.resources import Host
from onceward.ledger.sender import Sender, reread
from onceward.ledger.staff_calls import on_behalf, send_approved
from onceward.ledger.worker import Job
from onceward.store.database import HERE, Sql

LONGEST_PAUSE_MS = 3_600_000

_DUE = "due_at <= :now AND taken_until <= :now"


class DueEffects:
    """Takes the due effects whose tool this process has, in the definition that was approved."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._has_adopted = False

    async def take(self, most: int, running: Collection[str]) -> Mapping[str, Job] | None:
        ledger = self._host.ledger
        if not (tools := [tool for tool in list(ledger.tools.values()) if tool.is_declared_effect]):
            return None
        if not self._has_adopted:
            if reconciled := [tool for tool in tools if tool.can_reconcile]:
                await ledger.database.write(lambda sql: _adopt(sql, reconciled, ledger.now()))
            self._has_adopted = True
        now = ledger.now()
        due = await ledger.database.read(lambda sql: _due(sql, tools, most + len(running), now))
        if not (ids := [each for each in due if each not in running][:most]):
            return None
        until = now + ledger.heartbeat.lease_ms
        taken = await ledger.database.write(lambda sql: self._reserve(sql, ids, until, now))
        return {row.id: partial(self._attend, row, token) for row, token in taken}

    def _reserve(
        self, sql: Sql, ids: list[str], until: int, now: int
    ) -> list[tuple[EffectRow, str | None]]:
        """Return the effects that no other worker took first, each with its user's token."""
        statement = f"UPDATE onceward_ledger SET taken_until = :until WHERE id = :id AND {_DUE}"
        won = [id for id in sorted(ids) if sql.change(statement, id=id, until=until, now=now)]
        rows = (effects.existing(sql, id, now) for id in won)
        return [
            (row, self._host.remembered_token(sql, row.session) if row.session else None)
            for row in rows
        ]

    async def _attend(self, row: EffectRow, token: str | None) -> None:
        """Do what is due for one effect. After an error, it is taken again a little later."""
        ledger = self._host.ledger
        try:
            scope = self._host.new_request(None, token)
            on_behalf(row, scope)
            if row.state == "scheduled":
                await send_approved(ledger, scope, Claim(row._replace(fence=0)))
            elif row.is_saga:
                await ledger.write(lambda sql: sagas.follow(sql, row.id, ledger.now()))
                await Sender(ledger, scope).send(row)
            else:
                await self._settle(row, scope)
        except OncewardError as error:
            log.warning("The effect %s is due, and will be tried again. %s", row.id, error)

    async def _settle(self, row: EffectRow, scope: TurnContext) -> None:
        """Ask the backend about a sent effect. If that does not settle it, resend it or wait."""
        ledger = self._host.ledger
        if not (tool := ledger.tools.get(row.tool)):
            return
        if row.state != row.stored_state:
            row = await ledger.write(lambda sql: transitions.current(sql, row.id, ledger.now()))
        if tool.can_reconcile and row.state in ("pending", "unknown"):
            await reconciling.ask(ledger, scope, row, tool)
            row = await reread(ledger, row)
        if row.state == "unknown" and Sender(ledger, scope).can_resend(row):
            await send_approved(ledger, scope, Claim(row._replace(fence=0)))
        elif row.is_open:
            due_at = _next_look(row, ledger.now()) if tool.can_reconcile or row.is_running else None
            await ledger.database.write(lambda sql: _postpone(sql, row, due_at))


def lag(sql: Sql, now: int) -> int:
    """Return how many milliseconds the oldest due work has been waiting."""
    query = f"""SELECT due_at FROM onceward_ledger
        WHERE {HERE} AND due_at <= :now AND {STATE} <> 'expired' ORDER BY due_at LIMIT 1"""
    return now - int((sql.one(query, now=now) or [now])[0])


def _due(sql: Sql, tools: Iterable[ToolSpec], most: int, now: int) -> list[str]:
    query = f"""SELECT id FROM onceward_ledger
        WHERE {HERE} AND {_DUE} AND {STATE} <> 'expired' AND {_is_of(tools)}
        ORDER BY due_at LIMIT :most"""
    return [id for (id,) in sql.all(query, now=now, most=most)]


def _adopt(sql: Sql, tools: Iterable[ToolSpec], now: int) -> None:
    """Make the effects due that were sent before their tool had a way to reconcile them."""
    sql.change(
        f"""UPDATE onceward_ledger SET due_at = :now WHERE {HERE} AND due_at IS NULL
            AND state IN ('started', 'pending', 'unknown') AND {_is_of(tools)}""",
        now=now,
    )


def _is_of(tools: Iterable[ToolSpec]) -> str:
    """Return an SQL condition for the effects of these tools. Fingerprints are hexadecimal."""
    listed = ", ".join(f"'{each}'" for tool in tools for each in tool.fingerprints)
    return f"fingerprint IN ({listed})"


def _next_look(row: EffectRow, now: int) -> int:
    """Wait for as long again as the effect has already waited, so that the pauses double."""
    return now + min(max(now - (row.first_sent_at or now), FIRST_LOOK_MS), LONGEST_PAUSE_MS)


def _postpone(sql: Sql, row: EffectRow, due_at: int | None) -> None:
    sql.change(
        """UPDATE onceward_ledger SET due_at = :due_at, taken_until = 0
        WHERE id = :id AND moves = :moves""",
        id=row.id,
        moves=row.moves,
        due_at=due_at,
    )
