"""Rules of the ledger, each with the edit that removes it. The simulation must notice every one."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import onceward

FAULTS = 40_000
"""A mutation that survives this many faults has gone unnoticed."""

# Each edit is a file of the ledger, a text that occurs once in it, and what replaces that text.
MUTATIONS = {
    "a move starts only from its own states": [
        ("moves.py", "WHERE {where} AND {state_in(move.origins)}", "WHERE {where}"),
    ],
    "only an idempotent tool is sent again": [
        ("sender.py", "tool and tool.retry.idempotent and", "tool and"),
    ],
    "a resend stays inside the backend's window": [
        ("claim.py", "tool.resend_window_ms - min(journey,", "10**9 - min(journey,"),
    ],
    "a failure counts only after the margin": [
        ("settling.py", "MARGIN_MS = 60_000", "MARGIN_MS = 0"),
    ],
    "a refused resend says nothing of an earlier send": [
        ("sender.py", 'if may_have_arrived and outcome.state == "failed"', "if False and outcome"),
    ],
    "a backend that cannot find a pending action has not failed it": [
        ("reconciling.py", "(not_found and row.was_pending)", "False"),
    ],
    "reports that disagree set conflict": [
        ("transitions.py", 'setting="conflict = 1"', 'setting="conflict = 0"'),
    ],
    "a report that was kept is applied when its effect is found": [
        ("completions.py", "for outcome in early.outcomes:", "for outcome in ():"),
    ],
    "a send needs the version that was approved": [
        ("user_calls.py", 'not tool or not tool.matches(row.frozen["fingerprint"])', "not tool"),
    ],
    "a scheduled action expires after its grace": [
        ("claim.py", "due_at=run_at, deadline=too_late", "due_at=run_at, deadline=None"),
    ],
    "a saga waits while a step is unknown": [
        ("saga_progress.py", "if each.is_open]", 'if each.is_open and each.state != "unknown"]'),
    ],
    "only a step that succeeded is undone": [
        ("saga_progress.py", "(saga, done - undone,", "(saga, (done | {0, 1}) - undone,"),
    ],
    "a worker goes on with a saga whose process died": [
        (
            "sagas.py",
            "due_at=now if has_work and saga.payload else min(expiries, default=None)",
            "due_at=None",
        ),
    ],
    "a check runs again before the first send": [
        (
            "sender.py",
            "(wanted.is_new or would_be_first_send(claimed, tool, ledger.now()))",
            "wanted.is_new",
        ),
        ("claim.py", "raise ChecksAreDue", "pass"),
    ],
    "room is taken in the transaction that finds it": [
        ("claim.py", "refusal = limits.refusal(sql, row, tool, now)", "refusal = None"),
    ],
    "an action that may have happened keeps its room": [
        ("limits.py", "state = 'failed'", "state IN ('failed', 'unknown', 'pending')"),
    ],
    "a claim reaches the disk before its send": [
        (
            "sender.py",
            "commit or ledger.database.write",
            "commit or (lambda work: ledger.database.write(work, durable=False))",
        ),
    ],
    "an outcome reaches the disk before it is told": [
        ("sender.py", "durable=not is_light", "durable=False"),
    ],
    "a partial saga goes to the inbox": [
        ("inbox.py", 'effects.state_conditions("partial")', "[]"),
    ],
}


def remove(rule, package):
    """Edit a copy of the package, so that it lacks the rule."""
    for name, text, replacement in MUTATIONS[rule]:
        path = package / "ledger" / name
        source = path.read_text()
        assert source.count(text) == 1, f"{name} has {source.count(text)} matches of {text!r}"
        path.write_text(source.replace(text, replacement))


def first_violation_without(rule):
    """Run the simulation on a copy of the ledger that lacks a rule, and return what it reports."""
    with tempfile.TemporaryDirectory() as folder:
        remove(rule, shutil.copytree(Path(onceward.__file__).parent, Path(folder, "onceward")))
        output = subprocess.run(
            [sys.executable, "-m", "tests.simulation", f"--faults={FAULTS}"],
            env=os.environ | {"PYTHONPATH": folder},
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        ).stdout
    return output.splitlines()[0] if output.startswith("Seed") else None
