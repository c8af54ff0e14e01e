"""Releases, kills and restarts."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from onceward.platform.addresses import permits
from tests.support.platforms import Project, invoke, probe, running_platform
from tests.support.programs import is_running
from tests.support.serving import eventually, fresh

pytestmark = pytest.mark.heavy


def test_releases_under_traffic_fail_no_request(platform):
    project = Project("steady", platform)
    api = platform.environment(project.deploy()["appId"])
    asked = api.call("s", "invoke", tool="greet", arguments={"name": "Ada"})["confirmation"]
    stop = threading.Event()

    def traffic():
        answers = set()
        while not stop.wait(0.02):
            answers.add(invoke(api, "add", fresh(), a=1, b=2)["data"])
        return answers

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(traffic) for _ in range(3)]
        try:
            project.edit("src/tools/add.py", " = {", " is {")
            project.deploy()
            archive = project.archive()
            needy = "import os\nos.environ['ONLY_ON_MY_MACHINE']\ndef add(a: int): ..."
            project.write("src/tools/add.py", needy)
            project.env["ONLY_ON_MY_MACHINE"] = "1"
            assert project.archive() != archive
            shown = project.refused("deploy -f bin/app/application.kar")
        finally:
            stop.set()
    assert set().union(*(client.result() for client in clients)) == {"1 + 2 = 3", "1 + 2 is 3"}
    assert 'File "src/tools/add.py", line 2' in shown
    assert "KeyError: 'ONLY_ON_MY_MACHINE'" in shown
    assert project.ok("status") == "draft is running, with version 2.\n"
    assert api.call("s", "confirm", confirmationId=asked["id"])["status"] == "completed"
    moves = api.get(f"/v1/effects/{asked['id']}/audit").json()
    assert [move["release"] for move in moves] == ["1", "2", "2"]
    eventually(lambda: len(platform.descendants()) == 1)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("sandbox", ["process", pytest.param("gvisor", marks=pytest.mark.slow)])
def test_a_killed_app_and_a_killed_platform_come_back(tmp_path, sandbox):
    with running_platform(tmp_path, "--sandbox", sandbox) as platform, ThreadPoolExecutor() as pool:
        api = platform.environment(probe("probe", platform).deploy()["appId"])
        invoke(api, "note", text="kept")

        def paying(session):
            before = api.get("/logs").text.count("paying hang")
            future = pool.submit(invoke, api, "pay", session, how="hang")
            eventually(lambda: api.get("/logs").text.count("paying hang") > before)
            return future

        cut_off = paying("a")
        for pid in (first := platform.descendants()):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert cut_off.result()["effects"][0]["state"] == "unknown"
        assert eventually(lambda: invoke(api, "look")["data"], 60)["memory"] == {"text": "kept"}

        cut_off, second = paying("b"), platform.descendants()
        platform.process.kill()
        assert isinstance(cut_off.exception(), httpx2.TransportError)
        eventually(lambda: not any(map(is_running, first + second)))
        platform.start()
        assert invoke(api, "look")["data"]["memory"] == {"text": "kept"}
        assert invoke(api, "pay", "b", how="hang")["error"]["code"] == "TOOL_EXECUTION_UNCERTAIN"
        assert [
            (e["state"], e["sends"]) for e in api.ok("GET", "/v1/effects?state=unknown")["items"]
        ] == [("unknown", 1)] * 2
        assert "paying" not in api.get("/logs").text
        last = platform.descendants()
    assert not any(map(is_running, last))


@pytest.mark.slow
def test_a_second_replica_follows(tmp_path, postgres):
    flags, env = (
        ("--database", postgres.new_store()),
        {"ONCEWARD_SECRET_KEY": "shared by both replicas"},
    )
    with (
        running_platform(tmp_path / "a", *flags, **env) as a,
        running_platform(tmp_path / "b", *flags, **env) as b,
    ):
        project = Project("shared", a)
        there = b.environment(project.deploy()["appId"])
        assert invoke(there, "add", a=1, b=2)["data"] == "1 + 2 = 3"
        project.edit("src/tools/add.py", " = {", " is {")
        project.deploy()
        eventually(lambda: invoke(there, "add", a=1, b=2)["data"] == "1 + 2 is 3")
        project.ok("undeploy -f bin/app")
        eventually(lambda: not b.descendants())


def test_only_public_addresses_are_permitted():
    """These are only judged, and never connected to."""
    private = "10.0.0.1 127.0.0.1 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1 :: ::1 fe80::1%1 fd00::1"
    disguised = "::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"
    assert not any(permits([], address) for address in f"{private} {disguised}".split())
    assert all(permits([], address) for address in ("8.8.8.8", "::ffff:8.8.8.8", "2600::1"))
