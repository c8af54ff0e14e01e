"""What the console reads and writes besides decisions: owners, totals, counts and replies."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from onceward.ledger.inbox import MAX_OF_A_KIND
from tests.access.helpers import SHOP, approve, following, of_type, staff, up_to, user
from tests.support.serving import fresh, served

pytestmark = pytest.mark.heavy


@pytest.fixture
def shop(tmp_path, store):
    with served(tmp_path, SHOP, ONCEWARD_DATABASE_URL=store) as api:
        yield api


def inbox_of(api):
    with following(api, "/v1/stream") as stream:
        return up_to(stream, of_type("ready"))[:-1]


def test_of_several_who_take_an_item_at_once_one_gets_it(shop):
    approve(shop, "s", "refund", order="A")
    [item] = (event["item"] for event in inbox_of(shop))
    keys = {name: staff(shop, "reviewer", name) for name in "abcd"}

    def give(headers, owner, shown=None):
        body = {"owner": owner, "shown": shown}
        return shop.post(f"/v1/inbox/{item['key']}/owner", json=body, headers=headers).status_code

    with ThreadPoolExecutor() as pool:
        statuses = list(pool.map(give, keys.values(), keys))
    assert sorted(statuses) == [204, 409, 409, 409]
    winner, loser = "abcd"[statuses.index(204)], "abcd"[statuses.index(409)]
    assert inbox_of(shop)[0]["item"]["owner"] == winner
    assert give(keys[loser], winner) == give(staff(shop, "support", "s"), "s", winner) == 403
    assert give(keys[loser], loser, winner) == 204
    assert give(keys[winner], None, winner) == 409
    assert give(keys[loser], None, loser) == 204
    assert inbox_of(shop)[0]["item"]["owner"] is None


def test_a_second_hand_off_starts_with_no_owner_and_a_reply_is_posted_once(shop):
    shop.call("s", "invoke", tool="person")
    shop.ok("POST", f"/v1/inbox/{inbox_of(shop)[0]['item']['key']}/owner", {"owner": "a"})

    def post(text):
        body, key = {"author": "a", "text": text}, {"idempotency-key": "k"}
        return shop.post("/v1/sessions/s/post", json=body, headers=key).status_code

    assert [post("Hello"), post("Hello"), post("Other words")] == [204, 204, 400]
    messages = shop.ok("GET", "/v1/sessions/s")["messages"]
    assert [each["content"] for each in messages if each["role"] == "staff"] == ["Hello"]
    shop.ok("POST", "/v1/sessions/s/release")
    shop.call("s", "invoke", tool="person")
    assert inbox_of(shop)[0]["item"]["owner"] is None


@pytest.mark.slow
def test_the_inbox_has_the_oldest_of_a_kind_and_counts_them_all(shop):
    sessions = [f"s{number:03}" for number in range(MAX_OF_A_KIND + 3)]
    for session in sessions:
        shop.call(session, "invoke", tool="person")
        approve(shop, f"r{session}", "refund", order="A")
    *items, totals = inbox_of(shop)
    handed_off = [e["item"]["id"] for e in items if e["item"]["kind"] == "hand_off"]
    assert handed_off == sessions[:MAX_OF_A_KIND]
    assert totals["totals"] == {"hand_off": len(sessions), "review": len(sessions)}


def test_actions_are_counted_by_day_and_sessions_have_their_first_words(shop):
    shop.call("talk", "chat", message="Where\n is   my parcel? " + "x" * 500)
    for tool in ("refund", "crash"):
        approve(shop, tool, tool, order="A")
    since = (datetime.now(UTC) - timedelta(hours=36)).isoformat()
    counts = shop.ok("GET", "/v1/effects/counts", params={"since": since, "days": 3})
    assert counts == [{}, {"awaiting_review": 1, "unknown": 1}, {}]
    first = {each["id"]: each["firstWords"] for each in shop.ok("GET", "/v1/sessions")["items"]}
    assert (first["talk"], first["refund"]) == ("Where is my parcel? " + "x" * 100, "refund")


def test_the_stream_marks_answers_and_oncewards_own_sentences(api):
    session = fresh()
    asked = api.call(session, "invoke", tool="pay")["confirmation"]["id"]
    api.call(session, "confirm", confirmationId=asked, approve=False)
    headers = user(api, session) | {"prefer": "respond-async"}
    api.post(f"/v1/sessions/{session}/chat", json={"message": "opening hours"}, headers=headers)
    with following(api, f"/v1/sessions/{session}/stream", headers) as stream:
        events = up_to(stream, of_type("finished"))
    replies = [e for e in events if e.get("message", {}).get("role") == "assistant"]
    assert [each.get("restates") for each in replies] == [True, True, None]
    assert [each["answers"] for each in events if "answers" in each] == [asked]
    assert [each["text"] for each in events if each["type"] == "accepted"] == ["opening hours"]
