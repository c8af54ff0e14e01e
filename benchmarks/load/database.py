"""What one streamed turn costs PostgreSQL: its own CPU, and the round trips to it."""

import asyncio
from pathlib import Path

from benchmarks.load.conversations import converse
from benchmarks.load.servers import cpu_seconds, on_sqlite
from benchmarks.peers.run import model_server
from tests.support.stores import running_postgres

READY_FOR_QUERY = b"Z\0\0\0\5"
"""The message with which PostgreSQL ends each of its answers."""


def postgres(folder):
    with model_server() as model, running_postgres() as server:
        url, main = (
            server.new_store(),
            next(server.folder.rglob("postmaster.pid")).read_text().split()[0],
        )

        def its_cpu():
            children = Path(f"/proc/{main}/task/{main}/children").read_text().split()
            return cpu_seconds(main, *children)

        with on_sqlite(folder, model, ONCEWARD_DATABASE_URL=url) as target:
            asyncio.run(converse(target, 20, 10))
            before = its_cpu(), cpu_seconds(*target.pids)
            done = len(asyncio.run(converse(target, 20, 100)))
            theirs, ours = its_cpu() - before[0], cpu_seconds(*target.pids) - before[1]
        print(f"CPU a turn: PostgreSQL {theirs / done * 1000:.1f} ms,", end=" ")
        print(f"the server {ours / done * 1000:.1f} ms, a ratio of {ours / theirs:.1f}")
        trips = asyncio.run(_round_trips(folder, model, url, server.port))
        print(f"Round trips a turn, with the background work that it causes: {trips:.1f}")


async def _round_trips(folder, model, url, port):
    """Count them in a relay between the server and the database."""
    count = 0

    async def pipe(reader, writer):
        nonlocal count
        while data := await reader.read(2**20):
            count += data.count(READY_FOR_QUERY)
            writer.write(data)
        writer.close()

    async def relay(reader, writer):
        theirs = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, theirs[1]), pipe(theirs[0], writer))

    def measure(own_port):
        relayed = url.replace(f":{port}", f":{own_port}")
        with on_sqlite(folder, model, ONCEWARD_DATABASE_URL=relayed) as target:
            asyncio.run(converse(target, 1, 20))
            before = count
            done = len(asyncio.run(converse(target, 1, 200)))
            return (count - before) / done

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as listening:
        return await asyncio.to_thread(measure, listening.sockets[0].getsockname()[1])
