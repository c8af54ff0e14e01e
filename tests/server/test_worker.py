"""The routes and metrics of actions that finish later, and `onceward worker`."""

import os
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.platforms import invoke
from tests.support.programs import ROOT, onceward
from tests.support.serving import eventually, script, served

pytestmark = pytest.mark.heavy

APP = ROOT / "tests/support/later_app.py"


def metric(api, name):
    [line] = [each for each in api.get("/metrics").text.splitlines() if each.startswith(name)]
    return float(line.split()[-1])


def test_a_server_with_no_worker_leaves_due_work_to_another_process(tmp_path):
    with served(tmp_path, command=["start", APP, "--no-worker"]) as api:

        def state(result):
            return api.ok("GET", f"/v1/effects/{result['effects'][0]['id']}")["state"]

        def complete(order):
            body = {"tool": "refund", "ref": f"re_{order}", "outcome": "succeeded"}
            return api.ok("POST", "/v1/effects/complete", body)["effect"]

        stuck = invoke(api, "take_back", order="stuck")
        assert (complete("stuck")["state"], complete("other")) == ("succeeded", None)
        eventually(lambda: metric(api, "onceward_worker_lag_seconds") > 0.3)
        assert metric(api, 'onceward_oldest_open_effect_seconds{state="pending"}') > 0.3
        assert state(stuck) == "pending"

        once = onceward("worker", APP, "--once", cwd=tmp_path)
        assert (once.returncode, state(stuck)) == (0, "partial"), once.stderr
        assert metric(api, "onceward_worker_lag_seconds") == 0
        [item] = api.ok("GET", "/v1/effects/inbox")
        retry, shown = f"/v1/effects/{item['id']}/retry", {"revision": item["effect"]["revision"]}
        assert [api.post(retry, json=shown).status_code for _ in "ab"] == [200, 400]

        command = [script("onceward"), "worker", APP]
        with subprocess.Popen(command, cwd=tmp_path, env=os.environ) as worker:
            try:
                soon = (datetime.now(UTC) + timedelta(seconds=2)).isoformat()
                reminder = invoke(api, "remind", at=soon)
                eventually(lambda: state(reminder) == "succeeded")
            finally:
                worker.send_signal(signal.SIGTERM)
        assert worker.returncode == 0
