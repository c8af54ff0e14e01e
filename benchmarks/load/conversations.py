"""Many streamed conversations at once, through servers in processes of their own, on loopback.

A turn is two model calls with a tool between them, and its answer comes in 20 chunks. Each
conversation sends its next message as soon as it has an answer. Any error ends the run.
"""

import asyncio
import itertools
import statistics
import time
import uuid
from collections import Counter
from contextlib import ExitStack

import aiohttp
import orjson

from benchmarks.load import servers
from benchmarks.load.servers import cpu_seconds, megabytes, on_sqlite
from benchmarks.peers.run import model_server

CHUNKS, TURNS_IN_A_SESSION = 20, 5


class Refused(Exception):
    """The server is at its capacity, and has said for how many seconds to wait."""


async def turn(client, url, session, number, headers=None):
    """One turn, checked: the tool ran once, and the model saw the whole conversation."""
    body = {"message": f"chunks {CHUNKS} 0"}
    async with client.post(
        f"{url}/v1/sessions/{session}/chat", json=body, headers=headers
    ) as response:
        if response.status == 503:
            raise Refused(float(response.headers["retry-after"]))
        stream = await response.read()
    result = orjson.loads(stream.rpartition(b"data: ")[2])["result"]
    assert not result["error"], result["error"]
    assert result["message"].startswith(f"sum=5 messages={4 * number + 3} "), result
    assert [effect["state"] for effect in result["effects"]] == ["succeeded"], result
    assert stream.count(b"event: text") == CHUNKS


async def agno_turn(client, url, session, number):
    form = {"message": f"chunks {CHUNKS} 0", "session_id": session}
    async with client.post(f"{url}/agents/adder/runs", data=form) as response:
        stream = await response.read()
    answer = orjson.loads(stream.rpartition(b"data: ")[2])["content"]
    assert answer.startswith(f"sum=5 messages={4 * number + 3} "), answer
    assert stream.count(b'"content":" tok"') == CHUNKS - 1


async def converse(target, conversations, turns, refusals=None):
    """The seconds that each turn took. Turns alternate between the target's processes."""
    times = []

    async def conversation(position):
        await asyncio.sleep(position / conversations)  # they all begin within a second
        urls = itertools.islice(itertools.cycle(target.urls), position, None)
        for count in range(turns):
            if not (number := count % TURNS_IN_A_SESSION):
                session = uuid.uuid4().hex
            began = time.perf_counter()
            while True:
                try:
                    await (agno_turn if target.is_agno else turn)(
                        client, next(urls), session, number
                    )
                    break
                except Refused as refusal:
                    assert refusals is not None, "the server answered 503"
                    refusals["503"] += 1
                    await asyncio.sleep(refusal.args[0])
            times.append(time.perf_counter() - began)

    headers = {"x-api-key": target.key, "accept": "text/event-stream"}
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, headers=headers) as client:
        await asyncio.gather(*map(conversation, range(conversations)))
    return times


def latency(folder):
    rows = ["| Server | At once | Turns a second | Added, median | Added, 99th | Peak MB |"]
    rows.append("|---|--:|--:|--:|--:|--:|")
    with model_server("1") as model:
        for server in (on_sqlite, servers.on_postgres, servers.on_the_platform, servers.on_agno):
            (here := folder / server.__name__).mkdir()
            with server(here, model) as target:
                asyncio.run(converse(target, 10, 1))
                for conversations in (100,) if target.is_agno else (100, 1000):
                    times = asyncio.run(converse(target, conversations, 5))
                    added = statistics.quantiles([(each - 2) * 1000 for each in times], n=100)
                    cells = (
                        server.__name__.removeprefix("on_").replace("_", " "),
                        conversations,
                        f"{conversations / statistics.mean(times):.0f}",
                        f"{added[49]:.0f} ms",
                        f"{added[98]:.0f} ms",
                        " + ".join(f"{megabytes(pid, 'VmHWM'):.0f}" for pid in target.pids),
                    )
                    rows.append(f"| {' | '.join(map(str, cells))} |")
    print(*rows, sep="\n", flush=True)


def cpu(folder, rounds=3):
    """Turns for each second of the server's CPU. The servers alternate, so noise hits all alike."""
    kinds = {"Onceward": on_sqlite, servers.FIRST_RELEASE: servers.on_the_first_release}
    with model_server("1") as model, ExitStack() as stack:
        targets = {}
        for name, server in (
            kinds | {"bare": servers.on_a_bare_loop, "Agno": servers.on_agno}
        ).items():
            (folder / name).mkdir()
            targets[name] = stack.enter_context(server(folder / name, model))
            asyncio.run(converse(targets[name], 10, 1))
        for conversations, names in (25, targets), (100, [*kinds, "bare"]), (1000, kinds):
            rates = {name: [] for name in names}
            for _, name in itertools.product(range(rounds), names):
                before = cpu_seconds(*targets[name].pids)
                done = len(asyncio.run(converse(targets[name], conversations, 3)))
                rates[name].append(done / (cpu_seconds(*targets[name].pids) - before))
            ours, *_ = (medians := {k: statistics.median(v) for k, v in rates.items()}).values()
            cells = (f"{name} {rate:.0f} ({ours / rate:.1f})" for name, rate in medians.items())
            print(f"Turns a CPU second, {conversations} at once:", ", ".join(cells), flush=True)


def memory(folder):
    with model_server() as model, on_sqlite(folder, model) as target:
        for done in range(5000, 50_001, 5000):
            asyncio.run(converse(target, 100, 50))
            print(f"After {done:,} turns: {megabytes(target.pids[0], 'VmRSS'):.0f} MB", flush=True)


def capacity(folder):
    with model_server("1") as model, on_sqlite(folder, model) as target:
        asyncio.run(converse(target, 3000, 1, refusals := Counter()))
        assert refusals, "the server was never at its capacity"
        peak = megabytes(target.pids[0], "VmHWM")
        print(f"3,000 at once: {refusals['503']:,} refusals, and all answered. Peak {peak:.0f} MB")
        after = statistics.median(asyncio.run(converse(target, 100, 1))) - 2
        print(f"100 at once after that: no refusal, and a median of {after * 1000:.0f} ms added")
