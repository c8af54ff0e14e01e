"""A session's stream and history, in Python."""

import asyncio
import random
from contextlib import aclosing

import pytest

from onceward import Choose, tool
from onceward.session import readers
from onceward.testing import ScriptedModel
from tests.access.shop_app import approve_in, shop
from tests.support.stores import query


async def up_to(updates, is_last):
    seen = []
    async with asyncio.timeout(20):
        while not seen or not is_last(seen[-1]):
            seen.append(await anext(updates))
    return seen


def moved_to(state):
    return lambda update: update.effect and update.effect.state == state


async def everything(runtime, session, after=None):
    """Return a stream as far as a marker, which is posted now."""
    await runtime.post(session.id, "Sam", marker := f"marker {random.random()}")
    async with aclosing(session.watch(after)) as updates:
        return await up_to(updates, lambda u: u.message and u.message["content"] == marker)


@pytest.mark.heavy
async def test_an_outcome_updates_the_action_where_it_was_approved(store):
    async with shop().open(database=store) as one, shop().open(database=store) as two:
        session = one.session("s", user_id="u")
        async with aclosing(session.watch()) as updates:
            id = await approve_in(session, "refund", order="A")
            seen = await up_to(updates, moved_to("awaiting_review"))
            await two.review(id, "manager", True)
            seen += await up_to(updates, moved_to("succeeded"))
        effects = [each.effect for each in seen if each.effect]
        assert [e.state for e in effects] == ["proposed", "awaiting_review", "started", "succeeded"]
        assert [(e.id, e.revision) for e in effects] == [(id, n) for n in (1, 2, 3, 4)]
        assert (effects[-1].data, effects[-1].title) == ("Refunded A", "this refund")
        assert [each.type for each in seen if each.question] == ["question", "question_closed"]

        assert "has not run yet" not in str(await session.history())
        await session.invoke("hours")
        entries = [e for e in await session.history() if e.get("tool") == "refund"]
        assert [(e["effectId"], e["state"], e["content"]) for e in entries] == [
            (id, "succeeded", "Refunded A")
        ]


async def test_an_outcome_whose_session_has_gone_is_earlier_news_in_the_next():
    async with shop().open(database="sqlite://") as runtime:
        old, new = (runtime.session(name, user_id="u") for name in ("old", "new"))
        id = await approve_in(old, "refund", order="A")
        last = (await everything(runtime, old))[-1].id
        await old.clear()
        await runtime.review(id, "manager", True)
        await new.invoke("hours")
        news = (await everything(runtime, new))[0].message
        assert (news["isEarlier"], news["effectId"], news["state"]) == (True, id, "succeeded")
        await old.invoke("hours")
        assert [each.type for each in await everything(runtime, old, last)] == [
            "cleared",
            "message",
            "message",
        ]


async def test_the_presentation_ai_withholds_data_from_the_stream_and_the_history():
    model = ScriptedModel("It is with our staff.")
    async with shop().open(database="sqlite://", model=model) as runtime:
        session = runtime.session("s", user_id="u")
        id = await approve_in(session, "refund", {"presentation": "ai"}, order="A")
        await runtime.review(id, "manager", True)
        seen = await everything(runtime, session)
        async with aclosing(session.watch(seen[-1].id)) as rest:
            seen += await up_to(rest, moved_to("succeeded"))
        assert "Refunded" not in str([seen, await session.history()])
        assert (
            "has succeeded"
            in next(e for e in await session.history() if e["role"] == "tool")["content"]
        )


async def test_what_the_clock_does_reaches_the_stream(store, clock):
    async with shop().open(database=store, now=clock, worker=False) as runtime:
        session = runtime.session("s", user_id="u")
        await approve_in(session, "ship", order="A")
        async with aclosing(session.watch()) as updates:
            await up_to(updates, moved_to("pending"))
            clock.advance(days=20)
            await up_to(updates, moved_to("unknown"))
            clock.advance(days=20)
            assert [each async for each in updates] == []


async def test_an_action_whose_turn_died_is_in_the_history(store):
    async with shop().open(database=store) as runtime:
        session = runtime.session("s", user_id="u")
        await approve_in(session, "pay")
        [(seq,)] = query(store, "SELECT seq FROM onceward_journal WHERE kind = 'CallStarted'")
        query(store, f"DELETE FROM onceward_journal WHERE seq > {seq}")
        query(store, f"UPDATE onceward_sessions SET seq = {seq}")
        query(store, "UPDATE onceward_ledger SET state = 'started', outcome = NULL")
        last = (await session.history())[-1]
        assert (last["tool"], last["state"]) == ("pay", "unknown")


async def test_provisional_text_has_no_id_and_goes_only_to_the_sessions_user():
    async with shop().open(database="sqlite://", model=ScriptedModel("Good morning.")) as runtime:
        own, other = (runtime.session("s", user_id=name).watch() for name in ("u", "other"))
        mine = asyncio.create_task(up_to(own, lambda u: u.message and "status" in u.message))
        theirs = asyncio.ensure_future(anext(other))
        await asyncio.sleep(0)
        await runtime.session("s", user_id="u").chat("Hello", request_id="r1")
        seen = await mine
        await own.aclose()
        assert (
            "".join(u.text for u in seen if u.id is None)
            == seen[-1].message["content"]
            == "Good morning."
        )
        assert {each.request_id for each in seen} == {"r1"}
        with pytest.raises(Exception, match="not yours"):
            await theirs


@pytest.mark.heavy
async def test_postgres_wakes_a_reader_without_a_poll(postgres, monkeypatch):
    monkeypatch.setattr(readers, "POLL_SECONDS", 3600)
    store = postgres.new_store()
    listeners = "FROM pg_stat_activity WHERE query = 'LISTEN onceward'"
    async with shop().open(database=store) as one, shop().open(database=store) as two:
        session = one.session("s", user_id="u")
        ids = [await approve_in(session, "refund", order=order) for order in "AB"]
        async with aclosing(session.watch()) as updates:
            await up_to(updates, lambda u: moved_to("awaiting_review")(u) and u.effect.id == ids[1])
            gone = []
            for id in ids:  # The second time, the listener has had to connect again.
                while not (
                    pids := [p for p in query(store, f"SELECT pid {listeners}") if p not in gone]
                ):
                    await asyncio.sleep(0.02)
                await two.review(id, "manager", True)
                await up_to(updates, moved_to("succeeded"))
                query(store, f"SELECT pg_terminate_backend(pid) {listeners}")
                gone += pids


@pytest.mark.heavy
async def test_the_poll_covers_a_pooler(pgbouncer):
    async with shop().open(database=pgbouncer) as one, shop().open(database=pgbouncer) as two:
        id = await approve_in(session := one.session("s", user_id="u"), "refund", order="A")
        async with aclosing(session.watch()) as updates:
            await up_to(updates, moved_to("awaiting_review"))
            await two.review(id, "manager", True)
            assert (await up_to(updates, moved_to("succeeded")))[-1].effect.data == "Refunded A"


@tool(effect="read-only", internal=True)
def cards() -> list[dict]:
    """List the cards."""
    return [{"id": "debit"}, {"id": "credit"}]


@tool(effect="side-effect", guards={"card": Choose(cards, id="$.id", label="$.id")})
def freeze(card: str) -> None:
    """Freeze a card."""


@pytest.mark.parametrize("seed", range(3))
async def test_the_open_question_is_the_pending_one_and_any_id_resumes_exactly(seed, clock):
    chance = random.Random(seed)
    async with shop(cards, freeze).open(database="sqlite://", now=clock) as runtime:
        session, seen, question = runtime.session("s", user_id="u"), [], None
        for step in range(40):
            pending = await session.pending()
            if pending and pending.confirmation and chance.random() < 0.5:
                await session.confirm(pending.confirmation.id, chance.random() < 0.7)
            elif pending and pending.selection and chance.random() < 0.5:
                await session.select(pending.selection.id, pending.selection.options[0].id)
            elif step and chance.random() < 0.1:
                await session.cancel()
            else:
                clock.advance(minutes=chance.choice([0, 0, 0, 60]))
                name = chance.choice(
                    ["hours", "pay", "freeze", "refund", "note", "crash", "nothing"]
                )
                has_order = name in ("refund", "crash") and chance.random() < 0.5
                await session.invoke(name if step else "hours", {"order": "A"} if has_order else {})
            seen += (new := await everything(runtime, session, seen[-1].id if seen else None))
            for update in (each for each in new if each.question):
                assert (question is None) == (update.type == "question")
                question = None if question else update.question
            pending = await session.pending()
            shown = question and (
                question.tool,
                question.missing,
                question.selection,
                question.confirmation,
            )
            assert shown == (
                pending and (pending.tool, pending.missing, pending.selection, pending.confirmation)
            )
        whole = await everything(runtime, session)
        assert whole[: len(seen)] == seen
        for at in chance.sample(range(len(whole) - 1), 15):
            async with aclosing(session.watch(whole[at].id)) as updates:
                assert await up_to(updates, lambda u: u.id == whole[-1].id) == whole[at + 1 :]
