"""Deleting what has expired, or has passed the app's retention period."""

from onceward.ledger import changes, completions, limits, outbox, retention, sagas, transitions
from onceward.memory import records as memory
from onceward.session import sessions
from onceward.store import attachments, rates
from onceward.store.database import Sql
from onceward.turn.engine import Engine


async def delete_expired(engine: Engine) -> None:
    """Sweep each table whose rows expire, and age the ledger if the app sets a retention."""
    now = engine.now()
    while await engine.database.write(lambda sql: sessions.sweep(sql, now)):
        pass
    sweeps = [sagas.sweep, transitions.sweep, retention.sweep_orphans, limits.sweep]
    sweeps += [memory.sweep, attachments.sweep]
    sweeps += [rates.sweep, outbox.sweep, engine.tokens.sweep]
    await engine.database.write(lambda sql: [sweep(sql, now) for sweep in sweeps])
    if days := engine.definition.effects.retention_days:
        before = now - round(days * 86_400_000)
        await engine.database.write(lambda sql: _give_up_on_news(sql, before))
        await engine.database.write(lambda sql: completions.age(sql, before))
        await engine.database.write(lambda sql: changes.age(sql, before))
        while await engine.database.write(lambda sql: retention.age(sql, before)):
            pass


def _give_up_on_news(sql: Sql, before: int) -> None:
    """Let old outcomes that no user was told be aged, once their sessions have gone."""
    untold = retention.old_and_untold(sql, before)
    retention.stop_telling(sql, [id for id, uid in untold if not sessions.exists(sql, uid)])
