"""Searching sessions, for staff."""

from contextlib import closing

import httpx2
import pytest

from onceward.runtime import session_search
from onceward.server.app import Service
from onceward.testing import ScriptedModel
from tests.access.shop_app import shop
from tests.support.stores import connect, query


@pytest.fixture
async def desk(store, clock):
    """A runtime with three conversations, each a day after the last, and a way to search them."""
    model = ScriptedModel("Sorry to hear that.", "It is on its way.", "承知しました。")
    async with shop().open(database=store, now=clock, model=model, worker=False) as runtime:
        said = {
            "a": "My CAFÉ order A-17 broke",
            "b": "Where is my order?",
            "c": "返金をお願いします",
        }
        for name, text in said.items():
            clock.advance(days=1)
            await runtime.session(name, user_id=f"u{name}").chat(
                text, bindings={"customer": f"c-{name}"}
            )
        transport = httpx2.ASGITransport(Service(runtime).app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:

            async def search(**params):
                return (await client.get("/v1/sessions", params=params)).json()

            yield runtime, search


async def test_sessions_are_found_by_words_bindings_user_and_date(desk, store):
    runtime, search = desk

    async def found(**params):
        return "".join(each["id"] for each in (await search(**params))["items"])

    assert [await found(q=q) for q in ("order", "cafe A-17", "sorry", "返金", "order nothing")] == [
        "ba",
        "a",
        "a",
        "c",
        "",
    ]
    assert [await found(bound=each) for each in ("c-b", "customer=c-b", "other=c-b")] == [
        "b",
        "b",
        "",
    ]
    assert await found(q="order", userId="ua") == "a"
    assert await found(q="order", bound="c-b") == "b"
    second = "2030-01-09T23:30:00Z"
    assert (
        await found(since=second),
        await found(until=second),
        await found(q="order", since=second),
    ) == ("cb", "a", "b")
    assert await found(q="order", cursor=(await search(q="order", limit=1))["next"]) == "a"
    assert await found(q="x' OR 1=1 --") == ""
    assert "no letters" in (await search(q="%"))["error"]["message"]

    await runtime.post("c", "Sam", "Your order is refunded")
    assert await found(q="order") == "cba"
    for name in "abc":
        await runtime.erase_user(f"u{name}")
    assert query(store, "SELECT * FROM onceward_terms") == []


async def test_a_search_says_when_the_index_is_behind(desk, monkeypatch):
    monkeypatch.setattr(session_search, "BATCH_EVENTS", 2)
    monkeypatch.setattr(session_search, "CATCH_UP_SECONDS", 0)
    _, search = desk
    assert not (await search(q="order"))["isComplete"]
    while not (page := await search(q="order"))["isComplete"]:
        pass
    assert len(page["items"]) == 2


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
async def test_the_index_never_waits_for_a_session_that_is_locked(desk, store):
    """If it did, it would stall the others in its batch, and deadlock with renewals of leases."""
    _, search = desk
    with closing(connect(store)) as other, other.transaction():
        other.execute("UPDATE onceward_sessions SET lease_until = 0 WHERE id = 'a'")
        page = await search(q="order")
        assert ([each["id"] for each in page["items"]], page["isComplete"]) == (["b"], False)
    page = await search(q="order")
    assert ([each["id"] for each in page["items"]], page["isComplete"]) == (["b", "a"], True)
