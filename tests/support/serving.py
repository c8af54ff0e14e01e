"""A server in a process of its own, and a client for it."""

import json
import os
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx2

from tests.support.model_server import unused_port
from tests.support.programs import ROOT, listening

KEY = "the-key-of-the-test"
BANK = ROOT / "tests/server/served_app.py"
RELAY = ROOT / "tests/server/relay_app.py"
SLOW = ROOT / "tests/support/slow_app.py"
BASKET = ROOT / "tests/support/basket_app.py"


class Api(httpx2.Client):
    def __init__(self, url, key=KEY, process=None):
        super().__init__(base_url=url, headers={"x-api-key": key} if key else {}, timeout=60)
        self.url, self.process = url, process

    def ok(self, method, path, body=None, **options):
        response = self.request(method, path, json=body, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def call(self, session, name, **body):
        return self.ok("POST", f"/v1/sessions/{session}/{name}", {"userId": session} | body)

    def execute(self, session, said, headers=None, **more):
        return self.ok("POST", "/runs/execute", execution(session, said, **more), headers=headers)

    def events(self, path, body, **headers):
        response = self.post(path, json=body, headers={"accept": "text/event-stream"} | headers)
        assert response.headers["content-type"].startswith("text/event-stream"), response.text
        lines = response.text.split("\n")
        return [json.loads(line[6:]) for line in lines if line.startswith("data: ")]


def execution(session, said, **more):
    identity = [{"type": kind, "value": session} for kind in ("sessionReference", "userReference")]
    item = {"type": "text", "content": said} if isinstance(said, str) else said
    return {"sessionIdentity": identity, "input": [item], **more}


def fresh():
    return uuid.uuid4().hex


def eventually(look, seconds=30):
    give_up = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < give_up, "it never came about"
        time.sleep(0.02)
    return found


def script(name):
    return Path(sys.executable).with_name(name)


@contextmanager
def served(folder, app=BANK, key=KEY, command=None, bin=script, port=None, **env):
    port = port or unused_port()
    kept = {k: v for k, v in os.environ.items() if not k.endswith(("_API_KEY", "_BASE_URL"))}
    env = kept | {"ONCEWARD_API_KEY": key or "", **env}
    command = [bin("onceward"), *(command or ["start", app]), "--port", port]
    with (
        listening(command, port, cwd=folder, env=env) as process,
        Api(f"http://127.0.0.1:{port}", key, process) as api,
    ):
        api.ok("GET", "/readyz")
        yield api


@contextmanager
def holding(folder, name):
    """Hold up a step of `slow_app`. Gives a function that waits until the app has reached it."""
    (hold := folder / f"hold-{name}").touch()
    (held := folder / f"held-{name}").unlink(missing_ok=True)
    try:
        yield lambda: eventually(held.exists)
    finally:
        hold.unlink()
