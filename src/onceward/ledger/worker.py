"""The work that is due without a caller: sending scheduled effects, and storing what has expired.

Due work is a row in the database, so any number of workers can share it. Each send is claimed.
"""

import asyncio
from contextlib import suppress

from onceward._base.logs import log
from onceward.errors import OncewardError
from onceward.ledger import effects
from onceward.ledger.claim import Claim
from onceward.ledger.effects import EffectRow
from onceward.ledger.resources import Host
from onceward.ledger.staff_calls import send_approved

POLL_SECONDS = 1.0


async def work(host: Host) -> None:
    """Do what is due, again and again, until cancelled."""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        host.sweep_if_due()
        try:
            await start_scheduled(host)
        except OncewardError as error:
            log.warning("Scheduled actions could not be read. %s", error)


async def start_scheduled(host: Host) -> "list[asyncio.Task[None]]":
    """Start sending each scheduled effect that this process has the tool for."""
    ledger = host.ledger
    rows = await ledger.database.read(lambda q: effects.in_state(q, "scheduled", ledger.now()))
    tasks = [asyncio.create_task(_send(host, row)) for row in rows if row.tool in ledger.tools]
    for task in tasks:
        host.track(task)
    return tasks


async def _send(host: Host, row: EffectRow) -> None:
    # If the tool has changed or cannot be called now, another worker may yet send the effect.
    with suppress(OncewardError):
        await send_approved(host.ledger, host.new_request(None, None), Claim(row))
