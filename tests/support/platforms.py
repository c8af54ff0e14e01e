"""A platform in a process of its own, and workspaces to deploy to it."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from onceward.workspace.folder import create
from tests.support.model_server import unused_port
from tests.support.programs import ROOT, listening, program, unavailable
from tests.support.serving import Api, script

ADMIN = "the-admin-key-of-the-test"


class Platform:
    def __init__(self, folder, flags, env, bin):
        self.data, self.port = folder / "platform", unused_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._command = [
            bin("onceward-platform"),
            "serve",
            "--port",
            self.port,
            "--data",
            self.data,
            *flags,
        ]
        self._env = os.environ | {"ONCEWARD_ADMIN_KEY": ADMIN, **env}
        self.stack = ExitStack()
        self.api = self.client("")

    def start(self):
        self.process = self.stack.enter_context(listening(self._command, self.port, env=self._env))
        self.api.ok("GET", "/readyz")

    def client(self, path, key=ADMIN):
        return self.stack.enter_context(Api(self.url + path, key))

    def environment(self, app, name="draft", key=ADMIN):
        return self.client(f"/api/v2/apps/{app}/environments/{name}", key)

    def descendants(self):
        table = subprocess.check_output(["ps", "-eo", "pid=,ppid="], text=True).split("\n")
        pairs, found = [tuple(map(int, line.split())) for line in table if line], [self.process.pid]
        for parent in found:
            found += [pid for pid, above in pairs if above == parent]
        return found[1:]


@contextmanager
def running_platform(folder, *flags, bin=script, **env):
    if "gvisor" in flags and (not program("runsc") or os.geteuid()):
        unavailable("gVisor needs root")
    platform = Platform(folder, flags, env, bin)
    with platform.stack:
        platform.start()
        yield platform


class Project:
    """A workspace, used through its `run.py`."""

    def __init__(self, folder, platform=None, python=sys.executable):
        self.folder, self._python = Path(folder), python
        self.env = {"ONCEWARD_HOST": platform.url, "APP_API_KEY": ADMIN} if platform else {}
        if not self.folder.exists():
            create(self.folder)

    def write(self, name, text):
        (self.folder / name).write_text(text, encoding="utf-8", newline="")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def run(self, line, typed=""):
        options = {"cwd": self.folder, "env": os.environ | self.env, "capture_output": True}
        command = [self._python, "run.py", *line.split()]
        return subprocess.run(command, input=typed, text=True, timeout=100, check=False, **options)

    def ok(self, line):
        done = self.run(line)
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads(done.stdout) if "--json" in line else done.stdout

    def refused(self, line):
        done = self.run(line)
        assert (done.returncode, "Error: " in done.stderr) == (1, True), done.stdout + done.stderr
        assert "site-packages" not in done.stderr
        return done.stderr

    def archive(self):
        return (self.folder / self.ok("package -o app --json")["archive"]).read_bytes()

    def deploy(self, options=""):
        self.archive()
        return self.ok(f"deploy -f bin/app/application.kar --json {options}")


def probe(name, platform):
    project = Project(name, platform)
    project.write("src/app.py", (ROOT / "tests/platform/probe_app.py").read_text())
    project.write(".env/local", "HUSH=hush-hush-hush")
    return project


def invoke(api, tool, session="s", **arguments):
    """Through any confirmation."""
    result = api.call(session, "invoke", tool=tool, arguments=arguments)
    asked = result["confirmation"]
    return api.call(session, "confirm", confirmationId=asked["id"]) if asked else result
