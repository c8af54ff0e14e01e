"""The servers that the load test talks to, each in processes of its own, and what they use."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers import run as peers
from tests.support.model_server import unused_port
from tests.support.platforms import ADMIN, Project, running_platform
from tests.support.programs import ROOT, listening
from tests.support.serving import KEY, served
from tests.support.stores import running_postgres

APP = Path(__file__).with_name("app.py")
FIRST_RELEASE = "1d179f3"


class Target(NamedTuple):
    urls: list[str]
    pids: list[int]
    key: str = KEY
    is_agno: bool = False


@contextmanager
def on_sqlite(folder, model, **env):
    with served(folder, APP, OPENAI_BASE_URL=model, **env) as api:
        yield Target([api.url], [api.process.pid])


@contextmanager
def on_postgres(folder, model):
    with running_postgres() as postgres, ExitStack() as stack:
        env = {"OPENAI_BASE_URL": model, "ONCEWARD_DATABASE_URL": postgres.new_store()}
        apis = [stack.enter_context(served(folder, APP, **env)) for _ in range(2)]
        yield Target([api.url for api in apis], [api.process.pid for api in apis])


@contextmanager
def on_the_platform(folder, model):
    with running_platform(folder, "--allow-network", "127.0.0.1/32") as platform:
        project = Project(folder / "app", platform)
        project.write("src/app.py", APP.read_text())
        project.write(".env/local", f"OPENAI_BASE_URL={model}")
        url = platform.environment(project.deploy()["appId"]).url
        yield Target([url], [platform.process.pid, *platform.descendants()], ADMIN)


@contextmanager
def on_the_first_release(folder, model):
    """That commit's server and app, with the libraries that it had locked."""
    if not (home := peers.FOLDER / FIRST_RELEASE).exists():
        home.mkdir(parents=True)
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=home, check=True)
    sync = [peers.UV, "sync", "-q", "--frozen", "--no-dev", "--compile-bytecode"]
    subprocess.run(sync, cwd=home, env=os.environ | {"VIRTUAL_ENV": ""}, check=True)
    app, bin = home / "benchmarks/load_app.py", (home / ".venv/bin").joinpath
    with served(folder, app, bin=bin, OPENAI_BASE_URL=model) as api:
        yield Target([api.url], [api.process.pid])


@contextmanager
def on_agno(folder, model):
    peers.install("agno_server")
    command = [peers.python("agno_server"), peers.HERE / "agno_server.py", port := unused_port()]
    env = peers.QUIET | {"OPENAI_BASE_URL": model}
    with listening(command, port, cwd=folder, env=env) as process:
        yield Target([f"http://127.0.0.1:{port}"], [process.pid], is_agno=True)


@contextmanager
def on_a_bare_loop(folder, model):
    command = [sys.executable, peers.HERE / "floor_server.py", port := unused_port()]
    with listening(command, port, cwd=folder, env={"OPENAI_BASE_URL": model}) as process:
        yield Target([f"http://127.0.0.1:{port}"], [process.pid])


def megabytes(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_seconds(*pids):
    """The CPU that these processes have used, with that of their children which have ended."""
    fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")
