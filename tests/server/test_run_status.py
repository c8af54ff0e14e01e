"""A run's status names the action that it started, however the run ended."""

import json

import httpx2
import pytest

from tests.support.programs import onceward
from tests.support.serving import SLOW, eventually, execution, holding, served

pytestmark = [pytest.mark.heavy, pytest.mark.slow]

PAY = {"invoke": {"tasks": [{"type": "tool", "name": "pay"}]}}
LATER = {"prefer": "respond-async"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


@pytest.fixture(scope="module")
def api(folder):
    with served(folder, SLOW) as api:
        yield api


def paying(amount):
    return {"type": "tool_input", "content": {"amount": amount}}


def run(api, run_id):
    return api.ok("POST", f"/runs/{run_id}/status")["run"]


def states(found):
    return [each["state"] for each in found["kwargs"].get("result", {}).get("effects", ())]


def test_a_key_that_is_used_again_leaves_the_first_runs_status(api):
    key = {"idempotency-key": "k"}
    run_id = api.execute("reused", paying(1), key, **PAY)["sessionInfo"]["runId"]
    again = api.execute("reused", paying(2), key, **PAY)
    assert again["result"]["error"]["code"] == "INPUT_INVALID"
    assert (run(api, run_id)["status"], states(run(api, run_id))) == ("success", ["succeeded"])


def test_a_run_does_not_name_an_action_of_an_earlier_session(api):
    key = {"idempotency-key": "1"}
    api.execute("again", paying(1), key, **PAY)
    identity = execution("again", "")["sessionIdentity"]
    api.ok("POST", "/sessions/terminate", {"sessionIdentity": identity})
    api.ok("POST", "/sessions", {"sessionIdentity": identity})
    run_id = api.execute("again", paying("many"), key, **PAY)["sessionInfo"]["runId"]
    assert (run(api, run_id)["status"], states(run(api, run_id))) == ("failed", [])


def test_a_call_that_is_cancelled_in_its_action(api, folder):
    body = {"userId": "c", "tool": "pay", "arguments": {"amount": 3}}
    with holding(folder, "pay") as until_held:
        run_id = api.ok("POST", "/v1/sessions/c/invoke", body, headers=LATER)["runId"]
        until_held()
        with pytest.raises(httpx2.ReadTimeout):  # It waits for the action, which is being held up.
            api.post("/v1/sessions/c/cancel", json={"userId": "c"}, timeout=1)
        eventually(lambda: run(api, run_id)["status"] == "failed")
        assert states(run(api, run_id)) == ["started"]
    eventually(lambda: states(run(api, run_id)) == ["succeeded"])
    assert "pay (amount: 3) has succeeded" in run(api, run_id)["kwargs"]["output"][0]["content"]


def test_a_stream_whose_client_leaves_in_its_action(api, folder):
    body = execution("left", paying(4), **PAY, stream={"enable": True, "streamMode": "messages"})
    with holding(folder, "pay") as until_held, api.stream("POST", "/runs/execute", json=body) as it:
        lines = it.iter_lines()
        run_id = json.loads(next(lines).removeprefix("data: "))["sessionInfo"]["runId"]
        until_held()
    eventually(lambda: states(run(api, run_id)) == ["succeeded"], 60)


def test_a_call_whose_token_the_worker_cannot_read_is_not_made(tmp_path):
    with served(tmp_path, key="", command=["start", SLOW, "--no-worker"]) as api:
        body = {"tool": "pay", "arguments": {"amount": 5}, "auth": {"token": "tok-123456"}}
        run_id = api.ok("POST", "/v1/sessions/t/invoke", body, headers=LATER)["runId"]

        def has_ended():
            assert onceward("worker", SLOW, "--once", cwd=tmp_path).returncode == 0
            return run(api, run_id)["kwargs"]

        eventually(has_ended, 90)
        error = run(api, run_id)["kwargs"]["result"]["error"]
        assert (error["code"], "same ONCEWARD_API_KEY" in error["message"]) == (
            "AUTH_REQUIRED",
            True,
        )
        assert api.ok("GET", "/v1/effects")["items"] == []
