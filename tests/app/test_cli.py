import json
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.model_server import call, says
from tests.support.programs import ROOT, onceward, state_of
from tests.support.serving import eventually

pytestmark = pytest.mark.heavy


def test_the_demo_asks_confirms_and_remembers_across_restarts():
    first = onceward("demo", typed="What is my balance?\nSend money\n50\n2\n")
    assert first.stdout.count("No language model is in use") == 1
    assert "checking: $2,500.00" in first.stdout
    assert "Please enter amount" in first.stdout
    second = onceward("demo", typed="y\n")
    assert "  amount: 50\n  payee: City Power\nApprove? [y/n] y" in second.stdout
    third = onceward("demo", typed="pay\n5\nlandlord\nn\nbalance\n/quit\nbalance\n")
    assert third.stdout.count("checking: $2,450.00") == 1
    assert {(done.returncode, done.stderr) for done in (first, second, third)} == {(0, "")}


def test_the_demo_schedules_and_cancels_a_transfer():
    just_now = f"{datetime.now(UTC):%Y-%m-%d %H:%M}"
    next_year = f"{datetime.now(UTC).year + 1}-06-01 09:00"
    typed = "".join(f"schedule a transfer\n40\n{when}\n1\ny\n" for when in (next_year, just_now))
    shown = onceward("demo", typed=f"{typed}what is upcoming\ncancel\ny\nbalance\n").stdout
    assert f"is scheduled for {next_year} UTC, and has not run yet." in shown
    assert "was cancelled, and did not run." in shown
    assert "checking: $2,460.00" in shown


def test_the_demo_streams_a_real_provider_and_keeps_its_text_as_text(server):
    server.reply(says(None, call("show_balances", {})), says("Plenty.\x1b[2J\rGone"))
    done = onceward("demo", typed="Balance?\n", OPENAI_BASE_URL=server.url, ONCEWARD_MODEL="m")
    assert "No language model" not in done.stdout
    assert done.stdout.count("Plenty.\\x1b[2J\\rGone\n") == 1
    assert (server.last.body["model"], server.last.body["stream"]) == ("m", True)


def test_ctrl_c_ends_the_demo_cleanly():
    command = [Path(sys.executable).with_name("onceward"), "demo"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command, **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as demo:
        while demo.stdout.read(1) not in (b">", b""):
            pass
        # Python's `input` sleeps through a signal that comes between its prompt and its read.
        eventually(lambda: state_of(demo.pid) == "S")
        demo.send_signal(signal.SIGINT)
        assert (demo.wait(), demo.stderr.read()) == (0, b"")


def test_check_passes_or_says_why_not():
    assert "2 ask for approval" in onceward("check", ROOT / "examples/booking/config.yml").stdout
    Path("config.yml").write_text("tols: []\n")
    done = onceward("check")
    assert done.returncode == 1
    assert done.stderr == "Error: config.yml:1: tols: Unknown key 'tols'. Did you mean 'tools'?\n"


def test_check_looks_at_budgets():
    config = "models: {routing: {provider: openai, model: m}}\ntools: []\nbudgets: "
    Path("config.yml").write_text(config + "{turn: {tokens: 500}}")
    assert "turn.tokens may fit no call" in onceward("check").stdout
    Path("config.yml").write_text(config + "{turn: {cost: 5}}")
    assert "needs a price" in onceward("check").stderr


def test_schema_prints_json():
    assert json.loads(onceward("schema").stdout)["required"] == ["tools"]


def test_a_second_user_gets_a_conversation_of_their_own():
    app = ROOT / "examples/customer_service"
    assert onceward("chat", app, "--user", "u1", typed="hello\n").returncode == 0
    second = onceward("chat", app, "--user", "u2", typed="hello\n")
    assert (second.returncode, second.stderr) == (0, "")
    assert "is another user's, so yours is terminal-" in second.stdout
    assert "AUTH_REJECTED" not in second.stdout
