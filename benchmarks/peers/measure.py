"""Measure one driver inside its own environment: measure.py NAME MODE BASE_URL. Prints JSON."""

import asyncio
import importlib
import json
import re
import sys
import tempfile
import time
from pathlib import Path

from workload import tool_runs

PROMPT = "Add 2 and 3."
CHUNKS = 2000


def check(text, prior=0, chunks=1):
    expected = f"sum=5 messages={prior + 3} tools=5" + " tok" * (chunks - 1)
    assert text == expected, f"got {text[:200]!r}, expected {expected[:200]!r}"
    assert tool_runs == [(2, 3)], f"the tool must run exactly once, got {tool_runs}"
    tool_runs.clear()


async def cpu_ms(step, warm_up, count):
    """Mean process CPU for a step: all threads, garbage collection included."""
    for i in range(warm_up):
        await step(i)
    start = time.process_time()
    for i in range(warm_up, warm_up + count):
        await step(i)
    return (time.process_time() - start) * 1000 / count


def rss_mb():
    return int(re.findall(r"VmRSS:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


async def streaming(driver):
    async def streamed(chunks, gap_ms, warm_up, count):
        async def step(_):
            deltas = [d async for d in driver.stream(f"chunks {chunks} {gap_ms}") if d]
            assert len(deltas) == chunks, f"got {len(deltas)} deltas, expected {chunks}"
            check("".join(deltas), chunks=chunks)

        return await cpu_ms(step, warm_up, count)

    short = await streamed(1, 0, 20, 20)
    return {
        "chunk_burst_us": (await streamed(CHUNKS, 0, 1, 3) - short) * 1000 / (CHUNKS - 1),
        "chunk_paced_us": (await streamed(CHUNKS, 1, 0, 1) - short) * 1000 / (CHUNKS - 1),
    }


async def stored(driver):
    async def short(i):  # sessions of 5 turns, each of which stores 4 messages
        check(await driver.turn(PROMPT, f"short-{i // 5}"), i % 5 * 4)

    async def long(i):  # timed from 180 to 216 stored messages
        check(await driver.turn(PROMPT, "long"), i * 4)

    return {"sqlite_ms": await cpu_ms(short, 10, 50), "sqlite_long_ms": await cpu_ms(long, 45, 10)}


async def approved(driver):
    async def action(i):
        question = await driver.propose(PROMPT, session := f"action-{i // 5}")
        assert not tool_runs, "the tool ran before it was approved"
        check(await driver.approve(question, session), i % 5 * 4)

    return {"approved_ms": await cpu_ms(action, 10, 30)}


async def main(name, mode, base_url):
    with tempfile.TemporaryDirectory() as folder:
        db = str(Path(folder, "sessions.db")) if mode in ("sqlite", "approval") else None
        start = time.process_time()
        module = importlib.import_module(f"drivers.{name}")
        driver = await module.build(base_url, db, approvals=mode == "approval")
        try:
            if mode != "cold":
                measures = {"sqlite": stored, "approval": approved, "stream": streaming}
                return await measures[mode](driver)
            figures = {"cold_ms": (time.process_time() - start) * 1000, "cold_rss_mb": rss_mb()}
            check("".join([d async for d in driver.stream(PROMPT) if d]))  # catches lazy imports
            first_ms = (time.process_time() - start) * 1000
            return {**figures, "first_turn_ms": first_ms, "first_turn_rss_mb": rss_mb()}
        finally:
            await driver.close()


if __name__ == "__main__":
    print(json.dumps(asyncio.run(main(*sys.argv[1:]))))
