"""The audit export, webhooks and `on_change`."""

import base64
import csv
import io
import json
from datetime import timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from onceward import Ledger, OncewardError
from onceward.ledger import export, worker
from tests.access import helpers
from tests.access.helpers import SHOP, staff
from tests.access.shop_app import approve_in, pay, refund, shop
from tests.support.apps import until
from tests.support.model_server import DROP, Raw, whole
from tests.support.programs import onceward
from tests.support.serving import eventually, served
from tests.support.stores import everything_in, query

OLD, NEW = (f"whsec_{base64.b64encode(letter * 32).decode()}" for letter in (b"o", b"n"))


async def rows_of(ledger, since=None, until=None):
    pages = export.exported(ledger.internal.resources, since, until, "jsonl")
    return [json.loads(line) async for page in pages for line in page.splitlines()]


async def test_on_change_and_the_export_have_every_move_and_act(store, clock, monkeypatch):
    monkeypatch.setattr(export, "PAGE", 3)
    heard = []
    async with shop().open(database=store, on_change=heard.append, now=clock) as runtime:
        session = runtime.session("s", user_id="ann@example.com")
        id = await approve_in(session, "refund", order="A")
        clock.advance(days=1)
        await runtime.ledger.review(id, "Sam", True, reason="Ann is known to us")
        await session.invoke("person")
        await runtime.post("s", "Sam", "Hello")
        await runtime.release("s", by="Sam")
        await until(lambda: len(heard) == 7)
        rows = await rows_of(runtime.ledger)
        assert sorted(row["id"] for row in rows) == sorted(each.id for each in heard)
        assert {(row["type"], row["by"]) for row in rows} == {
            *((f"effect.{state}", "ann@example.com") for state in ("proposed", "awaiting_review")),
            *((type, "Sam") for type in ("effect.started", "session.posted", "session.released")),
            *((type, None) for type in ("effect.succeeded", "session.handed_off")),
        }
        assert {(row["userId"], row["sessionId"]) for row in rows} == {("ann@example.com", "s")}
        assert next(c for c in heard if c.type == "effect.succeeded").effect.data == "Refunded A"
        now = round(clock().timestamp() * 1000)
        assert (await rows_of(runtime.ledger, until=now), await rows_of(runtime.ledger, now)) == (
            rows[:2],
            rows[2:],
        )

        await runtime.erase_user("ann@example.com", by="Boss")
        erased = await rows_of(runtime.ledger)
        assert [row["id"] for row in erased if row["type"] != "user.erased"] == [
            row["id"] for row in rows
        ]
        assert [row["by"] for row in erased if row["type"] == "user.erased"] == ["Boss"]
        assert not any(each in everything_in(store) for each in (b"ann@", b"Ann is"))


@pytest.mark.heavy
async def test_a_change_is_given_again_until_it_is_taken_whichever_process_made_it(store):
    tries = []

    async def unreliable(change):
        tries.append(change.id)
        if tries.count(change.id) == 1:
            raise ConnectionError

    await (await Ledger.open(store, on_change=unreliable)).close()
    async with Ledger.open(store, tools=[pay]) as plain:
        effect = await plain.run("pay", {}, user_id="u", key="k")
    async with Ledger.open(store, on_change=unreliable):
        await until(lambda: len(tries) == 6)
    assert sorted(tries) == sorted([f"{effect.id}-{number}" for number in (1, 2, 3)] * 2)
    assert query(store, "SELECT * FROM onceward_outbox") == []


async def test_a_short_program_hears_of_what_it_did():
    heard = []
    async with Ledger.open("sqlite://", tools=[pay], on_change=heard.append) as ledger:
        await ledger.run("pay", {}, user_id="u", key="k")
    assert [each.to_state for each in heard] == ["proposed", "started", "succeeded"]


async def test_an_undelivered_move_outlives_its_session_and_a_dropped_target_is_forgotten(store):
    heard = []
    async with shop().open(database=store, on_change=heard.append, worker=False) as runtime:
        await (session := runtime.session("s", user_id="u")).invoke("note")
        await session.clear()
        await runtime.ledger.run_due()
        assert [each.tool for each in heard] == ["note"] * 3
    async with Ledger.open(
        store, app="Shop", tools=[refund], retention=timedelta(days=1)
    ) as ledger:
        await ledger.propose("refund", {"order": "A"}, user_id="u", key="k")
        query(store, "UPDATE onceward_subscriptions SET expires_at = 0")
        await ledger.run_due()
    assert query(store, "SELECT * FROM onceward_outbox") == []


async def test_a_runtime_that_sweeps_keeps_what_its_own_target_has_not_been_sent(store):
    heard = []
    async with shop().open(database=store, on_change=heard.append, worker=False) as runtime:
        await runtime.session("s", user_id="u").invoke("note")
        query(store, "UPDATE onceward_subscriptions SET expires_at = 0")
        await runtime.sweep()
        await runtime.ledger.run_due()
    assert [each.tool for each in heard] == ["note"] * 3


@pytest.mark.heavy
def test_webhooks_verify_and_none_is_lost_to_an_outage_or_a_kill(tmp_path, server):
    store = f"sqlite:///{tmp_path}/state.db"
    env = {"ONCEWARD_WEBHOOK_URL": server.url, "ONCEWARD_WEBHOOK_SECRET": f"{NEW} {OLD}"}
    server.reply(DROP, whole({}, 302, location=server.url))
    server.otherwise = whole({}, 500)
    with served(tmp_path, SHOP, ONCEWARD_DATABASE_URL=store, **env) as api:
        helpers.approve(api, "s", "pay")
        eventually(lambda: len(server.requests) > 3)
        assert 'onceward_undelivered_changes{target="webhook"} 3' in api.get("/metrics").text
        server.otherwise = lambda _: (api.process.kill(), Raw([], 500))[1]
        with pytest.raises(Exception, match=r"(?i)disconnect|refused|reset|errno"):  # noqa: PT012
            while True:
                api.call("s", "invoke", tool="note")
        api.process.wait()
    server.otherwise = whole({}, 200)
    server.requests.clear()
    query(
        store, "UPDATE onceward_outbox SET due_at = 1"
    )  # Skip the wait for the dead one's leases.
    with served(tmp_path, SHOP, ONCEWARD_DATABASE_URL=store, **env) as api:
        eventually(lambda: not query(store, "SELECT * FROM onceward_outbox"))
        stored = {json.loads(line)["id"] for line in api.get("/v1/audit").text.splitlines()}
        eventually(lambda: {each.headers["webhook-id"] for each in server.requests} >= stored)
    for each in server.requests:
        payload = Webhook(NEW).verify(each.raw, each.headers)
        assert Webhook(OLD).verify(each.raw, each.headers) == payload
        assert payload["type"] == f"effect.{payload['data']['toState']}"
    with pytest.raises(WebhookVerificationError):
        Webhook(NEW).verify(each.raw + b" ", each.headers)


@pytest.mark.parametrize(
    ("url", "secret", "named"),
    [
        ("https://a.example", "", "SECRET"),
        ("https://a.example", "short", "SECRET"),
        ("", NEW, "URL"),
    ],
)
async def test_a_webhook_that_could_not_work_is_refused(url, secret, named):
    with pytest.raises(OncewardError, match=f"ONCEWARD_WEBHOOK_{named} must be"):
        await Ledger.open(
            "sqlite://", env={"ONCEWARD_WEBHOOK_URL": url, "ONCEWARD_WEBHOOK_SECRET": secret}
        )


@pytest.mark.heavy
def test_the_route_and_the_command_export_the_same_and_cells_stay_text(api):
    id = helpers.approve(api, "s", "refund", "=1+1", order="A")
    reason = '\t@SUM(1), "quoted"\nand on'
    api.ok(
        "POST",
        f"/v1/effects/{id}/review",
        {"approve": False, "reason": reason},
        headers=staff(api, "reviewer", "+Zoë"),
    )
    text = api.get("/v1/audit", params={"format": "csv"}).text
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert [row["type"] for row in rows] == [
        "effect.proposed",
        "effect.awaiting_review",
        "staff.added",
        "effect.declined",
    ]
    assert [rows[-1][name] for name in ("userId", "by", "reason")] == [
        "'=1+1",
        "'+Zoë",
        f"'{reason}",
    ]
    where = "--app", "Shop", "--database", api.store
    assert onceward("audit", *where, "--format", "csv").stdout == text.replace("\r\n", "\n")
    assert onceward("audit", *where, "--since", "2100-01-01").stdout == ""
    assert (
        json.loads(api.get("/v1/audit", params={"since": rows[-1]["at"]}).text.splitlines()[-1])[
            "by"
        ]
        == "+Zoë"
    )


def test_a_period_that_ends_before_it_begins_is_refused(api):
    period = {"since": "2030-01-02T00:00:00Z", "until": "2030-01-01T00:00:00Z"}
    assert "since is later than until" in api.get("/v1/audit", params=period).text


@pytest.mark.heavy
async def test_delivering_changes_does_not_take_a_sagas_steps_from_its_turn(monkeypatch):
    monkeypatch.setattr(worker, "POLL_SECONDS", 3600)
    async with shop().open(database="sqlite://", on_change=lambda change: None) as runtime:
        for number in range(10):
            session = runtime.session(f"s{number}", user_id=f"u{number}")
            asked = await session.invoke("parcel", {"order": "A"})
            assert (await session.confirm(asked.confirmation.id)).effects[0].state == "partial"
