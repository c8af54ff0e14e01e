"""Runs the airline example's scenarios with a real model, first without its rules and then with.

    make model SIZE=3B && python -m benchmarks.airline [REPEAT]

SmolLM3-3B under llama-server, with that server's own sampling, plays both the assistant and the
customer. The policy is in the assistant's prompt both times. The reports, with every transcript,
are written to build/airline.
"""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.llama import serving

ROOT = Path(__file__).parents[1]
REPORTS = ROOT / "build/airline"


def run_scenarios(url, repeat, rules, *flags):
    command = [sys.executable, "-m", "onceward", "test", "--local", "--repeat", repeat]
    command += ["--model", "openai:smollm3", "--report", REPORTS / f"rules-{rules}.json", *flags]
    env = os.environ | {"OPENAI_BASE_URL": f"{url}/v1", "AIRLINE_RULES": rules}
    subprocess.run(command, cwd=ROOT / "examples/airline", env=env, check=False)


if __name__ == "__main__":
    repeat = sys.argv[1] if sys.argv[1:] else "1"
    REPORTS.mkdir(parents=True, exist_ok=True)
    with serving("3B", REPORTS) as url:
        run_scenarios(url, repeat, "off")
        run_scenarios(url, repeat, "on", "--compare", REPORTS / "rules-off.json")
