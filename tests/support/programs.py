"""Finding the programs and data that some tests need."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onceward"


def unavailable(reason):
    """Skip the test, except in CI, which is meant to have everything."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(name, *folders):
    path = os.pathsep.join([os.environ["PATH"], *map(str, folders)])
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed")


def onceward(*arguments, typed="", cwd=None, **env):
    """Run the command as a user would."""
    command = [Path(sys.executable).with_name("onceward"), *map(str, arguments)]
    options = {"capture_output": True, "encoding": "utf-8", "env": os.environ | env}
    return subprocess.run(command, input=typed, cwd=cwd, timeout=100, check=False, **options)


def conformance_data(name):
    folder = os.environ.get("ONCEWARD_CONFORMANCE_DATA")
    if not folder:
        pytest.skip("ONCEWARD_CONFORMANCE_DATA does not name the public test data")
    return Path(folder) / name


@contextmanager
def listening(command, port, **options):
    """A process, from the time that it accepts connections on this loopback port."""
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            give_up = time.monotonic() + 60
            while True:
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                assert process.poll() is None, f"{command} has ended"
                assert time.monotonic() < give_up, f"{command} does not listen"
                time.sleep(0.02)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()


def state_of(pid):
    """Its letter in `ps`, or nothing if it is gone."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.decode().strip()[:1]


def is_running(pid):
    return state_of(pid) not in ("", "Z")
