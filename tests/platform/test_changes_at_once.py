"""Changes of one environment that overlap, in one replica and in two."""

from concurrent.futures import ThreadPoolExecutor, wait

import orjson
import pytest

from onceward._base.encryption import Cipher
from tests.support.platforms import Project, invoke, running_platform
from tests.support.serving import SLOW, eventually, holding
from tests.support.stores import query

pytestmark = [pytest.mark.heavy, pytest.mark.slow]

KEY, NEW_KEY = "the first secret key", "the second secret key"


@pytest.fixture
def replica(tmp_path, store):
    def replica(name, **env):
        env = {"ONCEWARD_SECRET_KEY": KEY} | env
        return running_platform(tmp_path / name, "--database", store, **env)

    return replica


@pytest.fixture
def platform(replica):
    with replica("first") as platform:
        yield platform


@pytest.fixture
def app(platform, tmp_path):
    project = Project("slow", platform)
    project.write("src/app.py", SLOW.read_text().replace("Path()", f"Path({str(tmp_path)!r})"))
    return project.deploy()["appId"]


def draft(app):
    return f"/api/v2/apps/{app}/environments/draft"


def during_a_publish(folder, platform, app, other):
    """Make the `other` request while a publish is starting, and return both replies."""
    with ThreadPoolExecutor() as threads, holding(folder, "start") as until_held:
        first = threads.submit(platform.client("").put, draft(app), json={"overrides": {"A": "1"}})
        until_held()
        second = threads.submit(other)
        wait([second], timeout=1)
    return first.result(), second.result()


def test_two_publishes_keep_each_others_variables(platform, app, tmp_path, store):
    def other():
        return platform.api.put(draft(app), json={"overrides": {"B": "2"}})

    assert [each.status_code for each in during_a_publish(tmp_path, platform, app, other)] == [
        200
    ] * 2
    [(stored,)] = query(store, "SELECT variables FROM onceward_environments")
    variables = orjson.loads(Cipher(KEY, "platform").open(stored))
    assert (variables["A"], variables["B"]) == ("1", "2")


@pytest.mark.parametrize("purge", [False, True])
def test_nothing_runs_after_an_undeploy(platform, app, tmp_path, purge):
    def undeploy():
        return platform.api.post("/undeploy/", json={"appId": app, "purge": purge})

    assert during_a_publish(tmp_path, platform, app, undeploy)[1].status_code == 200
    assert platform.environment(app).get("/v1/app").status_code == 404
    eventually(lambda: not platform.descendants())


def test_a_publish_does_not_undo_another_replicas_undeploy(replica, platform, app, tmp_path):
    with replica("second") as second:
        second.environment(app).ok("GET", "/v1/app")
        with ThreadPoolExecutor() as threads, holding(tmp_path, "start") as until_held:
            publishing = threads.submit(platform.client("").put, draft(app), json={})
            until_held()
            second.api.ok("POST", "/undeploy/", {"appId": app})
    assert publishing.result().status_code == 409
    assert platform.api.ok("GET", draft(app))["status"] == "stopped"


def test_a_replica_with_the_old_key_stores_no_secret_and_still_follows(replica, platform, app):
    connection = "/api/v2/connections/own", {"apiKey": "sk-of-the-operator"}
    platform.api.ok("PUT", *connection)
    platform.api.ok("PUT", f"/api/v2/apps/{app}/connections/own")
    with replica("second", ONCEWARD_SECRET_KEY=NEW_KEY, ONCEWARD_PREVIOUS_SECRET_KEY=KEY) as second:
        refused = platform.api.put(connection[0], json=connection[1])
        assert "Restart this replica with the new key" in refused.json()["error"]["message"]
        assert invoke(second.environment(app), "pay", amount=1)["data"] == "paid 1"
        second.api.ok("POST", "/undeploy/", {"appId": app})
        eventually(lambda: platform.environment(app).get("/v1/app").status_code == 404)
