"""Whether a turn costs more in an old session, or in a full store. Figures are process CPU."""

import asyncio
import itertools
import sqlite3
import statistics
import tempfile
import time
import uuid
from contextlib import closing
from pathlib import Path

from benchmarks.load.app import app
from benchmarks.peers.run import model_server

ROUNDS, TURNS = 9, 50
MESSAGES_IN_A_TURN = 4


def opened(database, model):
    return app.open(database=f"sqlite:///{database}", env={"OPENAI_BASE_URL": model})


async def talk(runtime, sessions, turns):
    """Take turns in these sessions, and return the mean milliseconds of CPU for a turn."""
    began = time.process_time()
    for session in itertools.islice(sessions, turns):
        result = await runtime.session(session, user_id=session).chat("Add 2 and 3.")
        assert result.message.startswith("sum=5"), result
    return (time.process_time() - began) * 1000 / turns


async def compare(what, small, large):
    """Run two measurements in alternating rounds, and print the median of each."""
    rounds = [(await small(), await large()) for _ in range(ROUNDS)]
    first, second = map(statistics.median, zip(*rounds, strict=True))
    print(f"{what}: {first:.2f} ms and {second:.2f} ms, a ratio of {second / first:.2f}")


async def by_age(folder, model):
    async with opened(folder / "age.db", model) as runtime:
        young = [f"young-{number}" for number in range(ROUNDS)]
        for session, messages in {**dict.fromkeys(young, 1000), "old": 10_000}.items():
            await talk(runtime, itertools.repeat(session), messages // MESSAGES_IN_A_TURN)
        unused = iter(young)
        await compare(
            "A session of 1,000 messages, and one of 10,000",
            lambda: talk(runtime, itertools.repeat(next(unused)), TURNS),
            lambda: talk(runtime, itertools.repeat("old"), TURNS),
        )

    async def cold(session):
        async with opened(folder / "age.db", model) as runtime:
            return await talk(runtime, [session], 1)

    await compare(
        "The same, first turn after a restart", lambda: cold(young[0]), lambda: cold("old")
    )


def multiply(database, copies):
    """Copy every session, with its journal and its effects, under new ids."""
    ids = {"uid", "id", "session", "user_id", "owner", "request_key"}
    with closing(sqlite3.connect(database)) as db, db:
        db.execute("CREATE TEMP TABLE copies (n)")
        db.executemany("INSERT INTO copies VALUES (?)", [[n] for n in range(copies)])
        for table in ("onceward_sessions", "onceward_journal", "onceward_ledger"):
            names = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
            values = ", ".join(f"{name} || n" if name in ids else name for name in names)
            db.execute(f"INSERT INTO {table} SELECT {values} FROM {table}, copies")
        assert db.execute("SELECT COUNT(*) FROM onceward_sessions").fetchone() == (100_000,)


async def by_size(folder, model):
    def sessions(turns):
        return (id for id in iter(lambda: uuid.uuid4().hex, None) for _ in range(turns))

    async with opened(folder / "full.db", model) as runtime:
        await talk(runtime, sessions(1), 1000)
    multiply(folder / "full.db", 99)
    async with (
        opened(folder / "empty.db", model) as empty,
        opened(folder / "full.db", model) as full,
    ):
        await compare(
            "An empty store, and one of 100,000 sessions",
            lambda: talk(empty, sessions(5), 4 * TURNS),
            lambda: talk(full, sessions(5), 4 * TURNS),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, model_server() as model:
        for measure in (by_age, by_size):
            asyncio.run(measure(Path(folder), model))
