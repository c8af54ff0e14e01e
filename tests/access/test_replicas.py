"""Streams and calls that are answered with 202, across real processes."""

import random
import threading
from contextlib import ExitStack, suppress

import httpx2
import pytest

from tests.access.helpers import SHOP, approve, following, moved_to, of_type, staff, up_to, user
from tests.support.serving import eventually, execution, fresh, served
from tests.support.stores import everything_in

pytestmark = pytest.mark.heavy

ASYNC = {"prefer": "wait=5, respond-async"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory, postgres):
    folder, env = tmp_path_factory.mktemp("pair"), {"ONCEWARD_DATABASE_URL": postgres.new_store()}
    with served(folder, SHOP, **env) as one, served(folder, SHOP, **env) as two:
        one.store = env["ONCEWARD_DATABASE_URL"]
        yield one, two


def test_a_review_on_one_replica_reaches_both_streams_on_the_other(pair):
    (one, two), session = pair, fresh()
    reviewer = staff(one, "reviewer")
    with (
        following(two, f"/v1/sessions/{session}/stream", user(one, session)) as own,
        following(two, "/v1/stream", reviewer) as inbox,
    ):
        up_to(inbox, of_type("ready"))
        id = approve(one, session, "refund", order="A")
        assert next(inbox)["item"]["effect"]["id"] == id
        one.ok("POST", f"/v1/effects/{id}/review", {"approve": True}, headers=reviewer)
        assert up_to(own, moved_to("succeeded"))[-1]["effect"]["data"] == "Refunded A"
        assert next(inbox) == {"type": "removed", "kind": "review", "id": id}
        one.call(session, "invoke", tool="person")
        assert next(inbox)["item"]["kind"] == "hand_off"
        one.ok("POST", f"/v1/sessions/{session}/release", headers=reviewer)
        assert up_to(inbox, of_type("removed"))[-1]["id"] == session
        assert "handed_off" in [event["type"] for event in up_to(own, of_type("released"))]


def test_an_accepted_call_runs_without_its_client_and_once(pair):
    (one, two), session = pair, fresh()
    me, path = user(one, session) | ASYNC, f"/v1/sessions/{session}"
    with following(two, f"{path}/stream", me) as stream:
        body = {"tool": "pay", "requestId": "r1", "auth": {"token": "the-users-own-token"}}
        accepted = one.post(f"{path}/invoke", json=body, headers=me)
        assert (accepted.status_code, accepted.headers["preference-applied"]) == (
            202,
            "respond-async",
        )
        seen = up_to(stream, of_type("finished"))
        assert (seen[0]["type"], seen[0]["requestId"]) == ("accepted", "r1")
        assert (seen[-1]["requestId"], seen[-1]["status"]) == ("r1", "needs_confirmation")
        assert two.post(f"{path}/invoke", json=body, headers=me).json() == accepted.json()
        assert (
            two.post(f"{path}/invoke", json=body | {"tool": "hours"}, headers=me).status_code == 400
        )
        for id in (seen[1]["question"]["id"], "eff_stale"):
            run = one.post(f"{path}/confirm", json={"confirmationId": id}, headers=me).json()[
                "runId"
            ]
            seen += up_to(stream, of_type("finished"))
    assert [each["type"] for each in seen].count("accepted") == 3  # and none for the repeat
    assert seen[-1]["error"]["code"] == "CONFIRMATION_STALE"
    assert two.ok("POST", f"/runs/{run}/status", headers=me)["run"]["status"] == "failed"
    assert [e["effect"]["state"] for e in seen if "effect" in e] == [
        "proposed",
        "started",
        "succeeded",
    ]
    assert b"the-users-own-token" not in everything_in(one.store)
    stranger = user(one, "other") | ASYNC
    assert one.post(f"{path}/chat", json={"message": "Hi"}, headers=stranger).status_code == 403


def test_cancel_on_any_replica_stops_accepted_calls(pair):
    (one, two), session = pair, fresh()
    me, path = user(one, session) | ASYNC, f"/v1/sessions/{session}"
    bodies = {"tool": "wait", "arguments": {"seconds": 25}}, {"tool": "note"}
    runs = [one.post(f"{path}/invoke", json=body, headers=me).json()["runId"] for body in bodies]

    def status(run):
        return one.ok("POST", f"/runs/{run}/status")["run"]["status"]

    eventually(lambda: status(runs[0]) == "running")
    two.ok("POST", f"{path}/cancel", headers=user(one, "other"))
    assert status(runs[1]) == "pending"
    assert two.ok("POST", f"{path}/cancel", headers=me)["status"] == "completed"
    eventually(lambda: [status(run) for run in runs] == ["failed"] * 2)
    assert not {"Waited", "Noted"} & {each["content"] for each in one.ok("GET", path)["messages"]}


def test_a_synchronous_run_has_a_status_on_every_replica(pair):
    (one, two), session = pair, fresh()

    def run_of(reply):
        return two.ok("POST", f"/runs/{reply['sessionInfo']['runId']}/status")["run"]

    reply = one.execute(session, "opening hours")
    assert (run_of(reply)["status"], run_of(reply)["kwargs"]) == ("success", reply)
    streamed = one.events(
        "/runs/execute", execution(session, "opening hours", stream={"enable": True})
    )
    assert run_of(streamed[0])["kwargs"]["output"] == reply["output"]


def test_an_accepted_call_survives_a_kill(tmp_path):
    with served(tmp_path, SHOP) as api:
        slow = {"tool": "wait", "arguments": {"seconds": 1}}
        assert api.post("/v1/sessions/s/invoke", json=slow, headers=ASYNC).status_code == 202
        api.process.kill()
    with served(tmp_path, SHOP) as api, following(api, "/v1/sessions/s/stream") as stream:
        assert [e["message"]["content"] for e in up_to(stream, of_type("finished"))[1:-1]] == [
            "Waited"
        ]
        api.process.terminate()
        assert (list(stream), api.process.wait(20)) == ([], 0)


def test_a_client_that_is_cut_off_200_times_sees_every_event_once_and_in_order(pair, tmp_path):
    (one, two), session, chance = pair, fresh(), random.Random(0)
    me, path, ids = user(one, session), f"/v1/sessions/{session}/stream", []
    is_done = threading.Event()

    def work():
        """Keep turns going on one replica, and reviews on another at the same time."""
        while not is_done.is_set():
            ids.append(approve(one, session, "refund", order=fresh()))
            body = {"reviewerId": "Sam", "approve": len(ids) % 3 > 0}
            review = threading.Thread(
                target=two.ok, args=("POST", f"/v1/effects/{ids[-1]}/review", body)
            )
            review.start()
            one.call(session, "invoke", tool="hours")
            review.join()
            is_done.wait(0.3)
        one.ok("POST", f"/v1/sessions/{session}/post", {"author": "Sam", "text": "The end"})

    def is_last(event):
        return event.get("message", {}).get("content") == "The end"

    seen, worker = [], threading.Thread(target=work)
    with ExitStack() as stack:
        third = stack.enter_context(served(tmp_path, SHOP, ONCEWARD_DATABASE_URL=one.store))
        worker.start()
        stack.callback(worker.join)
        stack.callback(is_done.set)
        for cut in range(200):
            replica = third if cut in (100, 101) else chance.choice([one, two, third])
            with following(replica, path, me, seen and seen[-1]["id"]) as stream:
                stored = (event for event in stream if "id" in event)
                seen += [next(stored) for _ in range(chance.choice([0, 1, 1, 2, 3]))]
                if cut == 100:
                    third.process.kill()
                    with suppress(httpx2.TransportError):
                        for event in stored:
                            seen.append(event)
                    third = stack.enter_context(
                        served(tmp_path, SHOP, ONCEWARD_DATABASE_URL=one.store)
                    )
        is_done.set()
        worker.join()
        with following(third, path, me, seen[-1]["id"]) as stream:
            seen += up_to(stream, is_last)
            one.ok("POST", f"/v1/sessions/{session}/post", {"author": "Sam", "text": "The end"})
            seen += up_to(stream, is_last)
    with following(two, path, me) as stream:
        assert [next(stream) for _ in seen] == seen
    assert len({event["id"] for event in seen}) == len(seen) > 250
    for id in ids:
        trail = [move["toState"] for move in one.ok("GET", f"/v1/effects/{id}/audit")]
        assert [e["effect"]["state"] for e in seen if e.get("effect", {}).get("id") == id] == trail
