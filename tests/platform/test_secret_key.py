"""Replacing the key with which the platform encrypts what it stores."""

import os
import subprocess

import pytest

from tests.support.model_server import says, unused_port
from tests.support.platforms import Project, invoke, running_platform
from tests.support.serving import eventually, script

pytestmark = [pytest.mark.heavy, pytest.mark.slow]

OLD, NEW, OTHER = "the old secret key", "the new secret key", "some other secret key"


def refusal(store, **env):
    command = [script("onceward-platform"), "serve", "--database", store]
    command += ["--port", str(unused_port())]
    done = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=60, check=False
    )
    assert done.returncode == 1
    return done.stderr


def test_variables_connections_and_approvals_outlast_the_secret_key(tmp_path, store, server):
    flags = "--database", store, "--allow-network", "127.0.0.1/32"
    with running_platform(tmp_path, *flags, ONCEWARD_SECRET_KEY=OLD) as platform:
        project = Project("rotated", platform)
        project.write(".env/local", "ONCEWARD_PROVIDER=openai\nONCEWARD_MODEL=m\nGREETING=Ahoy\n")
        project.edit("src/app.py", "Model(name)", 'Model(name, connection="Own")')
        app = project.deploy()["appId"]
        project.ok(f"connections set Own --api-key sk-of-the-operator --base-url {server.url}")
        project.ok("connections grant Own")
        project.write(".env/live", "ONCEWARD_PROVIDER=offline\nGREETING=Salut\n")
        project.ok("publish -n live -e .env/live")
        api = platform.environment(app)
        asked = api.call("s", "invoke", tool="greet", arguments={"name": "Ada"})["confirmation"]

    assert "give it as ONCEWARD_PREVIOUS_SECRET_KEY" in refusal(store, ONCEWARD_SECRET_KEY=NEW)
    assert "needs the new key" in refusal(store, ONCEWARD_PREVIOUS_SECRET_KEY=OLD)
    wrong = {"ONCEWARD_SECRET_KEY": NEW, "ONCEWARD_PREVIOUS_SECRET_KEY": OTHER}
    assert "encrypted with a different key" in refusal(store, **wrong)
    both = {"ONCEWARD_SECRET_KEY": NEW, "ONCEWARD_PREVIOUS_SECRET_KEY": OLD}
    for _ in range(2):
        with running_platform(tmp_path, *flags, **both):
            pass
    assert "encrypted with a different key" in refusal(store, ONCEWARD_SECRET_KEY=OLD)

    with running_platform(tmp_path, *flags, ONCEWARD_SECRET_KEY=NEW) as platform:
        api, live = platform.environment(app), platform.environment(app, "live")
        eventually(lambda: api.get("/v1/app").is_success and live.get("/v1/app").is_success)
        assert "Ahoy, Ada" in api.call("s", "confirm", confirmationId=asked["id"])["data"]
        assert "Salut, Bo" in invoke(live, "greet", name="Bo")["data"]
        server.reply(says("Hello."))
        assert api.call("t", "chat", message="Hi")["message"] == "Hello."
        assert server.last.headers["authorization"] == "Bearer sk-of-the-operator"
