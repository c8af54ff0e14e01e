"""What happens when a client disconnects or a server stops."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from tests.support.model_server import whole
from tests.support.programs import onceward
from tests.support.serving import BANK, KEY, Api, eventually, fresh, served

pytestmark = pytest.mark.heavy


def holding(backend):
    """Return an event that must be set before the backend answers its next request."""
    release = threading.Event()
    backend.reply(lambda _: release.wait(60) and whole({}))
    return release


def raw_request(api, path, body=None, accept="text/event-stream"):
    client = socket.create_connection(("127.0.0.1", api.base_url.port))
    text = json.dumps(body) if body else ""
    head = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nx-api-key: {KEY}\r\n"
    head += f"accept: {accept}\r\ncontent-type: application/json\r\ncontent-length: {len(text)}"
    client.sendall(f"{head}\r\n\r\n{text}".encode())
    return client


@pytest.mark.parametrize("accept", ["text/event-stream", "application/json"])
def test_a_client_that_left_during_an_effect_finds_its_outcome(api, sent, accept):
    me, release = fresh(), holding(sent)
    given = {
        "userId": me,
        "confirmationId": api.call(me, "invoke", tool="pay")["confirmation"]["id"],
    }
    with raw_request(api, f"/v1/sessions/{me}/confirm", given, accept):
        eventually(lambda: sent.requests)
    api.ok("GET", "/readyz")  # by now the server has seen the client disconnect
    release.set()
    assert [e["state"] for e in api.call(me, "invoke", tool="balance")["effects"]] == ["succeeded"]
    assert (api.call(me, "confirm", **given)["data"], len(sent.requests)) == ("Sent rent.", 1)


def test_async_runs_finish_after_a_kill(tmp_path, backend):
    release = holding(backend)
    with served(tmp_path, BANK=backend.url) as api:
        cut_off = api.execute("a", "tip", isAsync=True)["runId"]
        eventually(lambda: backend.requests)
        waiting = api.execute("a", "balance", isAsync=True)["runId"]
        api.process.kill()
    release.set()
    with served(tmp_path, BANK=backend.url) as api:
        eventually(lambda: api.ok("POST", f"/runs/{waiting}/status")["run"]["status"] == "success")
        run = api.ok("POST", f"/runs/{cut_off}/status")["run"]
    assert (run["status"], run["kwargs"]["result"]["effects"][0]["state"]) == ("failed", "unknown")
    assert len(backend.requests) == 1


def test_two_servers_on_postgres_continue_each_other(tmp_path, postgres, backend):
    env = {"BANK": backend.url, "ONCEWARD_DATABASE_URL": postgres.new_store()}
    with served(tmp_path, **env) as one, served(tmp_path, **env) as two:
        options = one.call("s", "chat", message="freeze")["selection"]
        asked = two.call("s", "select", selectionId=options["id"], choice="debit")["confirmation"]
        with ThreadPoolExecutor() as pool:
            results = pool.map(
                lambda api: api.call("s", "confirm", confirmationId=asked["id"]), [one, two]
            )
            assert sorted(result["replayed"] for result in results) == [False, True]
        run = one.execute("r", "balance", isAsync=True)["runId"]
        eventually(lambda: two.ok("POST", f"/runs/{run}/status")["run"]["status"] == "success")
        assert (
            len(two.ok("GET", "/v1/effects?state=succeeded")["items"]) == len(backend.requests) == 1
        )
        assert len(two.ok("GET", "/v1/sessions")["items"]) == 2
        assert 'state="unknown"} 0.0' in two.get("/metrics").text


def test_a_full_server_says_so_and_a_stopping_one_drains(tmp_path, backend):
    with (
        served(tmp_path, BANK=backend.url, ONCEWARD_MAX_REQUESTS="2") as api,
        ThreadPoolExecutor() as pool,
    ):
        release = holding(backend)
        paying = pool.submit(api.call, "s", "invoke", tool="tip")
        eventually(lambda: backend.requests)
        with raw_request(api, "/notifications/message") as listener:
            listener.recv(1)
            full = api.get("/v1/app")
            assert (full.status_code, full.headers["retry-after"]) == (503, "1")
            api.ok("GET", "/healthz")
        eventually(lambda: api.get("/v1/app").is_success)

        def is_closed():
            try:
                with Api(api.url) as another:
                    return not another.get("/healthz")
            except httpx2.TransportError:
                return True

        with raw_request(api, "/notifications/message") as listener:
            listener.recv(1)
            api.process.terminate()
            eventually(is_closed)
            release.set()
            assert (paying.result()["data"], api.process.wait(20)) == ("Sent tip.", 0)


@pytest.mark.slow
def test_a_client_that_stops_reading_holds_bounded_memory(tmp_path):
    def megabytes():
        return int(Path(f"/proc/{api.process.pid}/statm").read_text().split()[1]) / 256

    with served(tmp_path) as api:
        before, flood = megabytes(), {"tool": "flood", "arguments": {"entries": 20_000}}
        with (
            raw_request(api, "/notifications/message"),
            raw_request(api, "/v1/sessions/s/invoke", flood),
        ):
            eventually(lambda: api.ok("GET", "/v1/sessions/s")["messages"])
            assert megabytes() - before < 60  # of the 200 that each was sent


def test_a_port_in_use_is_named(api):
    done = onceward("start", BANK, "-P", api.base_url.port)
    assert (done.returncode, "Cannot listen on 127.0.0.1" in done.stderr) == (1, True)
