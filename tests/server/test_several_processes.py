"""`onceward start --workers`, whose processes share one port and one database."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.model_server import unused_port
from tests.support.programs import onceward
from tests.support.serving import Api, eventually, served

pytestmark = pytest.mark.heavy

APP = """
import os
import time

from onceward import App, tool


@tool(effect="read-only")
async def process():
    time.sleep(0.05)  # so that the other process takes the next connection
    return os.getpid()


@tool(effect="side-effect")
def pay():
    with open("paid", "a") as file:
        file.write("paid\\n")


app = App(name="Several", tools=[process, pay])
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_processes_share_the_work_replace_each_other_and_end_together(tmp_path):
    Path("app.py").write_text(APP)
    with (
        served(tmp_path, command=["start", "--workers", "2"]) as api,
        ThreadPoolExecutor(8) as pool,
    ):

        def call(session, name, **body):
            with Api(api.url) as own_connection:
                return own_connection.call(session, name, **body)

        def both():
            pids = {*pool.map(lambda n: call(f"s{n}", "invoke", tool="process")["data"], range(8))}
            return pids if len(pids) == 2 else None

        first = eventually(both)
        asked = call("s", "invoke", tool="pay")["confirmation"]
        answers = pool.map(lambda _: call("s", "confirm", confirmationId=asked["id"]), range(8))
        assert {each["effects"][0]["state"] for each in answers} == {"succeeded"}
        assert Path("paid").read_text() == "paid\n"

        os.kill(killed := first.pop(), signal.SIGKILL)
        eventually(lambda: not is_running(killed))
        later = eventually(both)
        assert first < later
        api.process.terminate()
        assert api.process.wait(30) == 0
        assert not any(map(is_running, later))


def test_an_app_that_cannot_start_is_not_tried_for_ever():
    Path("app.py").write_text("from onceward import App\napp = App(name='A', tools=['missing'])")
    flags = "--workers", 2, "--port", unused_port()
    done = onceward("start", *flags)
    assert (done.returncode, "Unknown tool 'missing'" in done.stderr) == (1, True), done.stderr
    assert "in memory" in onceward("start", *flags, ONCEWARD_DATABASE_URL="sqlite://").stderr
