"""Each example's scenarios pass, and fail once one of its tools is broken."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from onceward.workspace.folder import create
from tests.support.model_server import unused_port
from tests.support.programs import ROOT, listening, onceward

BREAKAGES = {
    ".": ("at_most_once.py", 'return "sent"', "return None"),
    "airline": ("rules.py", "MAX_BAGS = 3", "MAX_BAGS = 30"),
    "booking": ("config.yml", "url: /slots", "url: /slot"),
    "customer_service": ("app.py", '{"postcode": postcode}', '{"name": postcode}'),
    "hotel": ("app.py", "$nights >= 7", "$nights > 7"),
    "retail": ("app.py", '"refund", 500', '"refund", 5000'),
    "workspace": ("src/tools/add.py", "a + b:g", "a - b:g"),
}


def test_no_example_is_left_out():
    folders = {path.name for path in (ROOT / "examples").iterdir() if path.is_dir()}
    without_an_app = {"frameworks", "workflows"}  # These have tests of their own.
    assert folders - without_an_app - {"scenarios", "__pycache__"} <= BREAKAGES.keys()


@pytest.mark.heavy
@pytest.mark.parametrize("name", BREAKAGES)
def test_scenarios_notice_a_broken_tool(name):
    def edit(file, old, new):
        text = Path("app", file).read_text()
        assert old in text
        Path("app", file).write_text(text.replace(old, new))

    create(Path("app")) if name == "workspace" else shutil.copytree(ROOT / "examples" / name, "app")
    with ExitStack() as stack:
        if name == "booking":
            edit("config.yml", ":8001", f":{(port := unused_port())}")
            stack.enter_context(listening([sys.executable, "app/backend.py", port], port))
        if name == "retail":
            edit("app.py", ":8002", f":{(port := unused_port())}")
            no_webhook = f"http://127.0.0.1:{unused_port()}"
            command = [sys.executable, "app/payments.py", port, no_webhook]
            stack.enter_context(listening(command, port))
        whole = onceward("test", "--local", cwd="app", PYTHONDONTWRITEBYTECODE="1")
        assert (whole.returncode, "smoke" in whole.stdout) == (0, False), (
            whole.stdout + whole.stderr
        )
        edit(*BREAKAGES[name])
        broken = onceward("test", "--local", cwd="app")
        assert (broken.returncode, "Failed: 1." in broken.stdout) == (1, True), broken.stdout
