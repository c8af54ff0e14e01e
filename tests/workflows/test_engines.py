"""The workflow examples, in real processes. docs/workflows.md has the table of these counts."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from onceward import Ledger
from tests.support.programs import ROOT

pytestmark = pytest.mark.heavy

WITHOUT_LEDGER = Path(__file__).with_name("without_ledger.py")
SUCCEEDED = "The workflow ended: succeeded"


class Shop:
    """Runs one engine's example in the test's working folder."""

    def __init__(self, engine, env, stack):
        self._example = ROOT / "examples" / "workflows" / f"{engine}_refund.py"
        self._env = env
        self._stack = stack

    def start(self, workflow_id, has_ledger=True, **env):
        launcher = [] if has_ledger else [WITHOUT_LEDGER]
        process = subprocess.Popen(
            [sys.executable, *launcher, self._example, workflow_id, "A7"],
            env=self._env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def crash(self, workflow_id, has_ledger=True):
        process = self.start(workflow_id, has_ledger, CRASH_AFTER_REFUND="1")
        _, errors = process.communicate()
        assert (process.returncode, refunds()) == (-signal.SIGKILL, 1), errors


@pytest.fixture(params=["temporal", "dbos"])
def shop(request):
    env = {"PATH": os.environ["PATH"]}  # no exporter's or cloud service's settings are inherited
    if request.param == "temporal":
        env["TEMPORAL_ADDRESS"] = request.getfixturevalue("temporal")
    with ExitStack() as stack:
        yield Shop(request.param, env, stack)


def refunds():
    return len(Path("refunds.txt").read_text().splitlines())


def printed(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return output.splitlines()


def open_ledger():
    """The ledger as staff open it, without the tool."""
    return Ledger.open_sync("sqlite:///actions.db", tools=[])


def test_the_example_refunds_an_order(shop):
    told, ended = printed(shop.start("return-1"))
    assert told.startswith("To the customer: refund (order: A7) has succeeded.")
    assert (ended, refunds()) == (SUCCEEDED, 1)
    with open_ledger() as ledger:
        assert [(each.key, each.data) for each in ledger.list()] == [("return-1/1", "refunded A7")]


@pytest.mark.slow
def test_the_engine_alone_refunds_twice_after_a_kill_and_reports_a_success(shop):
    shop.crash("return-1", has_ledger=False)
    told = printed(shop.start("return-1", has_ledger=False))
    assert (told, refunds()) == (["To the customer: refunded A7", SUCCEEDED], 2)


@pytest.mark.slow
def test_the_ledger_refunds_once_after_a_kill_and_the_workflow_waits_for_staff(shop):
    shop.crash("return-1")
    resumed = shop.start("return-1")
    for who in ("the customer", "staff"):
        told = resumed.stdout.readline()
        assert told.startswith(f"To {who}: refund (order: A7) has an unknown outcome")
    assert (resumed.poll(), refunds()) == (None, 1)

    with open_ledger() as ledger:
        ledger.resolve(re.search(r"Reference: (\w+)", told)[1], "succeeded", by="staff-1")
    told, ended = resumed.stdout.read().splitlines()
    assert told.startswith("To the customer: refund (order: A7) has succeeded.")
    assert (ended, refunds()) == (SUCCEEDED, 1)


@pytest.mark.slow
def test_a_new_request_is_refused_while_the_first_is_unknown(shop):
    shop.crash("return-1")
    second = shop.start("return-2")
    _, errors = second.communicate()
    assert "The workflow failed: TOOL_EXECUTION_UNCERTAIN: refund was not run" in errors
    assert (second.returncode, refunds()) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("has_ledger", [False, True])
def test_two_starts_at_once_refund_once_and_a_new_request_refunds_again(shop, has_ledger):
    # DBOS needs an executor id for each live process. Temporal ignores the variable.
    both = [shop.start("return-1", has_ledger, DBOS__VMID=name) for name in "ab"]
    assert [printed(process)[-1] for process in both] == [SUCCEEDED] * 2
    assert refunds() == 1
    assert printed(shop.start("return-2", has_ledger))[-1] == SUCCEEDED
    assert refunds() == 2
