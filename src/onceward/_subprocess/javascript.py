"""The worker script that runs inline JavaScript.

Each job gets a new QuickJS context, which can reach nothing except the parent process. While a job
runs, the worker sends log entries and calls (`fetch` and memory), and the parent replies to each
call. The job's last message is its outcome.
"""

import json
import signal
import sys
from pathlib import Path
from typing import Any

import quickjs

PRELUDE = Path(__file__).with_name("prelude.js").read_text()


def send(line: str) -> None:
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def run(job: dict[str, Any]) -> str:
    """Run one job to its end, and return its outcome as JSON."""
    context = quickjs.Context()
    context.set_memory_limit(job["memory"])
    context.add_callable("send", send)
    step = context.eval(PRELUDE)(json.dumps(job))
    reply = None
    while True:
        step(reply)
        while context.execute_pending_job():
            pass
        if outcome := step(None):
            return str(outcome)
        if not (reply := sys.stdin.buffer.readline().decode()):
            sys.exit()


def main() -> None:
    for line in sys.stdin.buffer:
        job = json.loads(line)
        if hasattr(signal, "alarm"):  # ends a stuck job even if the parent has died
            signal.alarm(int(job["seconds"]) + 2)
        try:
            send(run(job))
        except (quickjs.JSException, MemoryError) as error:
            send(json.dumps({"crash": str(error).partition("\n")[0]}))
        if hasattr(signal, "alarm"):
            signal.alarm(0)


if __name__ == "__main__":
    main()
