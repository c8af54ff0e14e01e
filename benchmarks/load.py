"""Many streamed conversations at once, through servers in processes of their own, on loopback.

A turn is two model calls with a tool between them, and its answer comes in 20 chunks. Each
conversation sends its next message as soon as it has an answer. Any error ends the run.
"""

import argparse
import asyncio
import itertools
import re
import resource
import statistics
import tempfile
import time
import uuid
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp
import orjson

from benchmarks.peers.run import model_server
from tests.support.platforms import ADMIN, Project, running_platform
from tests.support.serving import KEY, served
from tests.support.stores import running_postgres

APP = Path(__file__).with_name("load_app.py")
CHUNKS, TURNS_IN_A_SESSION = 20, 5


class Target(NamedTuple):
    urls: list[str]
    pids: list[int]
    key: str = KEY


class Refused(Exception):
    """The server is at its capacity, and has said for how many seconds to wait."""


@contextmanager
def on_sqlite(folder, model, **env):
    with served(folder, APP, OPENAI_BASE_URL=model, **env) as api:
        yield Target([api.url], [api.process.pid])


@contextmanager
def on_postgres(folder, model):
    with running_postgres() as postgres, ExitStack() as stack:
        env = {"OPENAI_BASE_URL": model, "ONCEWARD_DATABASE_URL": postgres.new_store()}
        apis = [stack.enter_context(served(folder, APP, **env)) for _ in range(2)]
        yield Target([api.url for api in apis], [api.process.pid for api in apis])


@contextmanager
def on_the_platform(folder, model):
    with running_platform(folder, "--allow-network", "127.0.0.1/32") as platform:
        project = Project(folder / "app", platform)
        project.write("src/app.py", APP.read_text())
        project.write(".env/local", f"OPENAI_BASE_URL={model}")
        url = platform.environment(project.deploy()["appId"]).url
        yield Target([url], [platform.process.pid, *platform.descendants()], ADMIN)


async def turn(client, url, session, number):
    """One turn, checked: the tool ran once, and the model saw the whole conversation."""
    body = {"message": f"chunks {CHUNKS} 0"}
    async with client.post(f"{url}/v1/sessions/{session}/chat", json=body) as response:
        if response.status == 503:
            raise Refused(float(response.headers["retry-after"]))
        stream = await response.read()
    result = orjson.loads(stream.rpartition(b"data: ")[2])["result"]
    assert not result["error"], result["error"]
    assert result["message"].startswith(f"sum=5 messages={4 * number + 3} "), result
    assert [effect["state"] for effect in result["effects"]] == ["succeeded"], result
    assert stream.count(b"event: text") == CHUNKS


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
                    await turn(client, next(urls), session, number)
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


def megabytes(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def latency(folder):
    rows = ["| Server | At once | Turns a second | Added, median | Added, 99th | Peak MB |"]
    rows.append("|---|--:|--:|--:|--:|--:|")
    with model_server("1") as model:
        for server in (on_sqlite, on_postgres, on_the_platform):
            (here := folder / server.__name__).mkdir()
            with server(here, model) as target:
                asyncio.run(converse(target, 10, 1))
                for conversations in (100, 1000):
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


def main():
    parts = {part.__name__: part for part in (latency, memory, capacity)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default, all")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
    for name in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
