"""What waiting costs: many open session streams, and a long line of queued runs."""

import asyncio
import random
import sqlite3
import statistics
import time
from contextlib import closing

import aiohttp
import orjson

from benchmarks.load.conversations import CHUNKS, turn
from benchmarks.load.servers import cpu_seconds, megabytes, on_sqlite
from benchmarks.peers.run import model_server
from tests.support.serving import Api, execution

STREAMS, TALKERS = 10_000, 500
TURNS_AT_A_PACE = 3
PAUSES = 15, 8
"""The mean seconds that a customer takes to read an answer and write again, at each pace."""


def streams(folder):
    with model_server("1") as model, on_sqlite(folder, model) as target:
        paces = asyncio.run(_talk_among_listeners(target))
        print(f"Peak memory: {megabytes(target.pids[0], 'VmHWM'):.0f} MB")
    with closing(sqlite3.connect(folder / ".onceward/state.db")) as db:
        query = "SELECT effect, at FROM onceward_audit WHERE to_state = 'succeeded'"
        stored_at = dict(db.execute(query))
    for pause, (busy, heard_at) in paces.items():
        delays = [at - stored_at[id] for id, at in heard_at.items()]
        assert len(delays) == TALKERS * TURNS_AT_A_PACE, len(delays)
        share = statistics.quantiles(delays, n=100)
        print(f"{TALKERS} talk with pauses of {pause} s: {busy:.0%} of a core.", end=" ")
        print(f"From a stored outcome to its stream: median {share[49]:.0f} ms,", end=" ")
        print(f"99th {share[98]:.0f} ms, worst {max(delays):.0f} ms")


async def _talk_among_listeners(target):
    """For each pace, return the server's load and when each outcome reached its stream."""
    url, tokens, heard_at, opening = target.urls[0], {}, {}, asyncio.Semaphore(200)

    async def open_stream(session):
        """Each customer has a token of their own and has had one call, which the stream gives."""
        async with opening:
            async with client.post(f"{url}/v1/tokens", json={"userId": session}) as response:
                own = tokens[session] = {"x-api-key": (await response.json())["token"]}
            if int(session) < TALKERS:
                await turn(client, url, session, 0, own)
            else:
                call = {"tool": "add", "arguments": {"a": 2, "b": 3}}
                path = f"{url}/v1/sessions/{session}/invoke"
                async with client.post(path, json=call, headers=own) as response:
                    await response.read()
            response = await client.get(f"{url}/v1/sessions/{session}/stream", headers=own)
            await response.content.readuntil(b": ready\n\n")
            return response

    async def listen(response):
        async for line in response.content:
            if b'"type":"effect"' in line:
                effect = orjson.loads(line[6:])["effect"]
                if effect["state"] == "succeeded":
                    heard_at[effect["id"]] = time.time() * 1000

    async def talk(session, pause):
        chance, first = random.Random(f"{session} {pause}"), 1 + len(paces) * TURNS_AT_A_PACE
        for number in range(first, first + TURNS_AT_A_PACE):
            await asyncio.sleep(chance.uniform(0, 2 * pause))
            await turn(client, url, session, number, tokens[session])

    paces = {}
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        headers={"x-api-key": target.key, "accept": "text/event-stream"},
        timeout=aiohttp.ClientTimeout(),
        raise_for_status=True,
    ) as client:
        responses = await asyncio.gather(*(open_stream(str(n)) for n in range(STREAMS)))
        listeners = [asyncio.create_task(listen(each)) for each in responses]
        await asyncio.sleep(15)  # The new sessions are indexed for search meanwhile.
        before = cpu_seconds(*target.pids)
        await asyncio.sleep(15)
        print(
            f"{STREAMS:,} idle streams: {(cpu_seconds(*target.pids) - before) / 15:.0%} of a core"
        )
        for pause in PAUSES:
            before, began = cpu_seconds(*target.pids), time.monotonic()
            await asyncio.gather(*(talk(str(n), pause) for n in range(TALKERS)))
            busy = (cpu_seconds(*target.pids) - before) / (time.monotonic() - began)
            await asyncio.sleep(2)
            paces[pause] = busy, heard_at.copy()
            heard_at.clear()
        assert not any(each.done() for each in listeners), "a stream was dropped"
        for each in listeners:
            each.cancel()
    return paces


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
