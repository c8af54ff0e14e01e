"""What waiting costs: many open session streams, and a long line of queued runs."""

import asyncio
import random
import sqlite3
import statistics
import time
from contextlib import closing

import aiohttp
import orjson

from benchmarks.load.conversations import CHUNKS, TURNS_IN_A_SESSION, turn
from benchmarks.load.servers import cpu_seconds, megabytes, on_sqlite
from benchmarks.peers.run import model_server
from tests.support.serving import Api, execution

STREAMS, TALKERS = 10_000, 500
PAUSE = 16
"""The most seconds that a customer takes to read an answer and write the next message."""


def streams(folder):
    with model_server("1") as model, on_sqlite(folder, model) as target:
        heard_at = asyncio.run(_talk_among_listeners(target))
        peak = megabytes(target.pids[0], "VmHWM")
    with closing(sqlite3.connect(folder / ".onceward/state.db")) as db:
        query = "SELECT effect, at FROM onceward_audit WHERE to_state = 'succeeded'"
        delays = [heard_at[id] - at for id, at in db.execute(query) if id in heard_at]
    assert len(delays) == TALKERS * (TURNS_IN_A_SESSION - 1), len(delays)
    share = statistics.quantiles(delays, n=100)
    print(f"Peak {peak:.0f} MB. From a stored outcome to its stream, of {len(delays):,}:", end=" ")
    print(f"median {share[49]:.0f} ms, 99th {share[98]:.0f} ms, worst {max(delays):.0f} ms")


async def _talk_among_listeners(target):
    """Return when each outcome reached its session's stream, in milliseconds since 1970."""
    url, heard_at, opening = target.urls[0], {}, asyncio.Semaphore(200)

    async def open_stream(session):
        """The session has had one call, and its stream is read up to the present."""
        async with opening:
            call = {"tool": "add", "arguments": {"a": 2, "b": 3}}
            if int(session) < TALKERS:
                await turn(client, url, session, 0)
            else:
                await (await client.post(f"{url}/v1/sessions/{session}/invoke", json=call)).read()
            response = await client.get(f"{url}/v1/sessions/{session}/stream")
            await response.content.readuntil(b": ready\n\n")
            return response

    async def listen(response):
        async for line in response.content:
            if line.startswith(b'data: {"type":"effect"'):
                effect = orjson.loads(line[6:])["effect"]
                if effect["state"] == "succeeded":
                    heard_at[effect["id"]] = time.time() * 1000

    async def talk(session):
        chance = random.Random(session)
        for number in range(1, TURNS_IN_A_SESSION):
            await asyncio.sleep(chance.uniform(0, PAUSE))
            await turn(client, url, session, number)

    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"x-api-key": target.key, "accept": "text/event-stream"},
        timeout=aiohttp.ClientTimeout(),
    ) as client:
        responses = await asyncio.gather(*(open_stream(str(n)) for n in range(STREAMS)))
        listeners = [asyncio.create_task(listen(each)) for each in responses]
        await asyncio.sleep(15)  # The new sessions are indexed for search meanwhile.
        before = cpu_seconds(*target.pids)
        await asyncio.sleep(15)
        print(
            f"{STREAMS:,} idle streams: {(cpu_seconds(*target.pids) - before) / 15:.0%} of a core"
        )
        await asyncio.gather(*(talk(str(n)) for n in range(TALKERS)))
        await asyncio.sleep(2)
        assert not any(each.done() for each in listeners), "a stream was dropped"
        for each in listeners:
            each.cancel()
    return heard_at


def queue(folder):
    with model_server() as model, on_sqlite(folder, model) as target, Api(target.urls[0]) as api:
        for length in 20, 100, 1000:  # The first only warms the server up.
            before = cpu_seconds(*target.pids)
            run = execution(f"line-{length}", f"chunks {CHUNKS} 0", isAsync=True)
            ids = asyncio.run(_submit(target, run, length))
            status = f"/runs/{ids[-1]}/status"
            while api.ok("POST", status, {})["run"]["status"] in ("pending", "running"):
                time.sleep(0.25)
            each = (cpu_seconds(*target.pids) - before) / length * 1000
            ends = {api.ok("POST", f"/runs/{id}/status", {})["run"]["status"] for id in ids}
            assert ends == {"success"}, ends
            print(f"{length:,} runs queued in one session: {each:.1f} ms of CPU each", flush=True)


async def _submit(target, run, times):
    """Queue the runs fifty at a time, which is faster than one session can work them off."""

    async def submit():
        async with client.post(f"{target.urls[0]}/runs/execute", json=run) as response:
            return (await response.json())["runId"]

    connector, headers = aiohttp.TCPConnector(limit=50), {"x-api-key": target.key}
    async with aiohttp.ClientSession(connector=connector, headers=headers) as client:
        return [*await asyncio.gather(*(submit() for _ in range(times - 1))), await submit()]
