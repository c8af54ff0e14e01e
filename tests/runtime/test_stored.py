"""A database of format 1 opens whole, and its conversations go on."""

from decimal import Decimal

import pytest

from agent_runtime.testing import call
from agenticai_core.designtime.models import Tool
from onceward import OncewardError
from onceward.server.app import Service
from tests.support.apps import RENT, Bank, User, code, labels, states, until
from tests.support.programs import ROOT
from tests.support.released_app import shop
from tests.support.stores import everything_in, query, restore

STORED = ROOT / "tests/stored/state-v1.db"
KEY = {"encryption_key": "the key of the stored database"}


def tools():
    """As they were when the database was made. Its confirmations are bound to them."""
    bank = Bank(input_schema={"properties": {"to": {}, "amount": {}}, "required": ["to", "amount"]})
    Tool.register("cards", effect="read-only")(lambda: [{"id": "Debit"}, {"id": "Credit"}])
    pick = {
        "tool": "cards",
        "select": {"id_path": "$.id", "label_path": "$.id"},
        "map": {"card": "$.id"},
    }
    declared = {"input_schema": {"properties": {"card": {}}}, "depends_on": [pick]}
    return bank, [*bank.tools, Tool.register("freeze", **declared)(lambda card: card)]


async def test_every_stored_conversation_goes_on(start, store, model):
    restore(STORED, store)
    bank, listed = tools()
    runtime = await start(*listed, authentication=KEY)
    assert sorted(effect.state for effect in await runtime.effects()) == [
        "declined",
        "proposed",
        "succeeded",
        "unknown",
    ]

    model.add("Sent.")
    asked = await runtime.pending("confirming")
    assert (await User(runtime, "confirming").confirm(asked)).message == "Sent."
    assert "Reply 39" in str(model.requests[0].messages)
    assert len(await runtime.history("confirming")) == 40 * 3 + 5

    assert (await User(runtime, "done", "u2").invoke("transfer", RENT, request_id="r1")).replayed
    assert (
        code(await User(runtime, "new", "u3").invoke("transfer", RENT))
        == "TOOL_EXECUTION_UNCERTAIN"
    )

    options = await runtime.pending("choosing")
    assert labels(options) == ["Debit", "Credit"]
    assert states(await User(runtime, "choosing").select(options, "Credit")) == [
        ("freeze", "succeeded")
    ]

    model.add(call("transfer", amount=50))
    assert (await User(runtime, "asking").chat("Fifty")).confirmation.preview == RENT
    assert bank.received == [("Landlord", 50)]


@pytest.fixture
def upgraded(start, store):
    """Opens `actions-v1.db`. Each of its sessions has a user of the same name."""
    restore(ROOT / "tests/stored/actions-v1.db", store)

    async def upgraded(**changes):
        runtime = await start(shop(ran := [], **changes))
        return runtime, ran, lambda name, session=None: User(runtime, session or name, name)

    return upgraded


async def test_stored_approvals_and_reviews_run_with_their_own_context(upgraded):
    runtime, ran, user = await upgraded()
    asked = await runtime.pending("asked")
    assert asked.confirmation.arguments == {"to": "Gym", "amount": "40.00"}
    assert (await user("asked").confirm(asked)).data == {"paid": "Gym"}
    [waiting] = await runtime.effects("awaiting_review")
    assert (await runtime.review(waiting.id, "staff", True)).state == "succeeded"
    assert ran == [
        ("pay", "Gym", Decimal(40), "branch-of-asked"),
        ("refund", "A7", "branch-of-waiting"),
    ]


@pytest.mark.parametrize("changes", [{}, {"version": 2}, {"description": "Reworded."}])
async def test_stored_open_effects_block_their_twins_however_spelt(upgraded, changes):
    _, ran, user = await upgraded(**changes)
    for amount in ("50.00", 50):
        twin = await user("unknown", "new").invoke("pay", {"to": "Lost", "amount": amount})
        assert code(twin) == "TOOL_EXECUTION_UNCERTAIN"
    twin = await user("waiting", "newer").invoke("refund", {"order": "A7"})
    assert (code(twin), ran) == ("TOOL_EXECUTION_UNCERTAIN", [])


async def test_a_version_voids_stored_approvals(upgraded):
    runtime, ran, user = await upgraded(version=2)
    asked = await runtime.pending("asked")
    assert (code(await user("asked").confirm(asked)), ran) == ("CONFIRMATION_STALE", [])


async def test_stored_successes_are_warned_of_and_replayed(upgraded):
    _, ran, user = await upgraded()
    again = await user("paid").invoke("pay", {"to": "Gym", "amount": 40})
    assert "already succeeded" in again.confirmation.warnings[0]
    assert (await user("cleared").invoke("tip", {"amount": 5}, request_id="tip")).replayed
    other = await user("cleared").invoke("tip", {"amount": 6}, request_id="tip")
    assert (code(other), ran) == ("INPUT_INVALID", [])


@pytest.mark.parametrize("without", [(), ("refund",)])
async def test_a_stored_outcome_is_told_without_its_private_fields(upgraded, model, without):
    _, _, user = await upgraded(without=without)
    model.add("Hello.")
    result = await user("reviewed").chat("Hi")
    assert "An earlier action, refund (order: B2), has succeeded." in result.message
    assert "PRIVATE" not in f"{result} {model.requests}"


async def test_the_upgrade_drops_settled_contexts_and_seals_callback_tokens(upgraded, store):
    runtime, _, _ = await upgraded()
    effects = str(query(store, "SELECT * FROM onceward_ledger"))
    assert ("branch-of-paid" in effects, "branch-of-unknown" in effects) == (False, True)
    assert b"callback-token-in-clear" in everything_in(store)
    service = Service(runtime, api_key="the key")
    async with service.running():
        runtime.internal.worker.start()
        await until(lambda: "in-clear" not in str(query(store, "SELECT * FROM onceward_runs")))


async def test_stored_effects_get_an_audit_trail_and_can_still_be_resolved(upgraded):
    runtime, _, _ = await upgraded()
    [lost] = await runtime.effects("unknown")
    await runtime.ledger.resolve(lost.id, "succeeded", by="rita")
    trail = [(e.from_state, e.to_state, e.by) for e in await runtime.ledger.audit(lost.id)]
    assert trail == [(None, "unknown", None), ("unknown", "succeeded", "rita")]


@pytest.mark.parametrize(
    "lease",
    [
        "onceward_sessions SET lease_until",
        "onceward_effects SET running_until",
        "onceward_runs SET lease_until",
    ],
)
async def test_the_upgrade_waits_for_the_earlier_release_and_then_locks_it_out(
    upgraded, store, lease
):
    query(store, f"UPDATE {lease} = {2**60}")
    before = query(store, "SELECT * FROM onceward_effects ORDER BY id")
    with pytest.raises(OncewardError, match="earlier release is still using it"):
        await upgraded()
    assert query(store, "SELECT * FROM onceward_effects ORDER BY id") == before
    query(store, f"UPDATE {lease} = 0")
    await upgraded()
    with pytest.raises(Exception, match=r"no such table|does not exist"):
        query(store, "SELECT * FROM onceward_effects")
