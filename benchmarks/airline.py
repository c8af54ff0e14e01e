"""Runs the airline example's scenarios with a real model, first without its rules and then with.

    make model SIZE=3B && python -m benchmarks.airline [REPEAT]

SmolLM3-3B under llama-server, with that server's own sampling, plays both the assistant and the
customer. The policy is in the assistant's prompt both times. The reports, with every transcript,
are written to build/airline.
"""

import asyncio
import os
import sys
from datetime import timedelta
from multiprocessing import Process
from pathlib import Path

from onceward import Model
from onceward.cli import testing
from onceward.scenarios.targets import Checkout
from tests.support.llama import serving

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "build/airline"


def run_scenarios(url, repeat, rules, earlier):
    """Do as `onceward test --local --model` does, with the patience that a slow machine needs."""
    os.environ.update(OPENAI_BASE_URL=f"{url}/v1", AIRLINE_RULES=rules)
    model = Model("openai:smollm3", timeout=timedelta(minutes=10), settings={"max_tokens": 200})
    files = testing.Files(None, REPORTS / f"rules-{rules}.json", earlier)
    scenarios = [ROOT / "examples/airline/scenarios"]
    asyncio.run(testing.run(Checkout("live", model), scenarios, repeat, files))


if __name__ == "__main__":
    repeat = int(sys.argv[1]) if sys.argv[1:] else 1
    REPORTS.mkdir(parents=True, exist_ok=True)
    with serving("3B", REPORTS) as url:
        for arm in ("off", None), ("on", REPORTS / "rules-off.json"):
            process = Process(target=run_scenarios, args=(url, repeat, *arm))  # to import it anew
            process.start()
            process.join()
