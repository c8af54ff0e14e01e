"""A tool call's way through the ledger, as the official client sees it."""

import asyncio

import mcp_types as types
import pytest
from mcp import MCPError

from onceward import Ledger
from tests.gateway.support import (
    PAY,
    User,
    both_clients,
    both_upstreams,
    plain_tool,
    reference,
    state,
    until,
    words,
)

PAID = [
    types.TextContent(text="Paid 5."),
    types.ImageContent(data="aGk=", mime_type="image/png"),
]


@both_clients
async def test_a_user_approves_by_elicitation(upstream, gateway_for, mode):
    user, given = User(), {"amount": 5, "note": "a\namount: 1", "gift": None}
    async with gateway_for().client(mode, elicitation_callback=user) as client:
        first = await client.call_tool("pay", given)
        second = await client.call_tool("pay", given)
        user.action = "decline"
        declined = await client.call_tool("pay", given)
    assert (state(first), first.content, first.structured_content) == (
        "succeeded",
        PAID,
        {"paid": 5},
    )
    assert first.meta["shop/receipt"] == 7
    question, *lines = user.asked[0].splitlines()
    assert question == "Do you approve this call of pay?"
    assert sorted(lines) == ["amount: 5", "gift: null", "note: a\\namount: 1"]
    assert "Warning: The same action has already succeeded" in user.asked[1]
    assert (state(second), state(declined)) == ("succeeded", "declined")
    assert upstream.acts == [{"tool": "pay", **given}] * 2


@both_clients
async def test_without_elicitation_staff_decide(upstream, gateway_for, mode):
    gateway = gateway_for()
    async with gateway.client(mode) as client:
        held = await client.call_tool("pay", {"amount": 5})
        again = await client.call_tool("pay", {"amount": 5.0})
        assert (state(held), reference(again), upstream.acts) == (
            "awaiting_review",
            reference(held),
            [],
        )
        assert "has not run yet" in words(held)
        assert "awaiting_review" in words(held)
        assert [gateway.review(held)["state"] for _ in range(2)] == ["succeeded"] * 2
        done = await client.call_tool("pay", {"amount": 5})
        new = await client.call_tool("pay", {"amount": 5})
        gateway.review(new, approve=False)
        refused = await client.call_tool("pay", {"amount": 5})
    assert (reference(done), done.content[:2], done.structured_content) == (
        reference(held),
        PAID,
        {"paid": 5},
    )
    assert "nothing has run again" in done.content[2].text
    assert (state(new), state(refused)) == ("awaiting_review", "declined")
    assert reference(refused) == reference(new) != reference(held)
    assert len(upstream.acts) == 1
    assert upstream.lines("keys") == [gateway.effects()[1]["idempotencyKey"]]


@pytest.mark.heavy
async def test_status_is_for_the_effects_own_user(upstream, gateway_for):
    gateway = gateway_for()
    async with gateway.client(user="u1") as own, gateway.client(user="u2") as other:
        held = await own.call_tool("pay", {"amount": 5})
        asked = {"id": reference(held)}
        assert state(await own.call_tool("onceward_status", asked)) == "awaiting_review"
        assert reference(await other.call_tool("pay", {"amount": 5})) != reference(held)
        gateway.review(held)
        stranger = await other.call_tool("onceward_status", asked)
        nothing = await other.call_tool("onceward_status", {"id": "eff_0"})
        done = await own.call_tool("onceward_status", asked)
        assert "as a string" in words(await own.call_tool("onceward_status", {"id": 5}))
        assert reference(await own.call_tool("pay", {"amount": 5})) != reference(held)
    assert (stranger, stranger.is_error) == (nothing, True)
    assert (state(done), done.content[:2], done.structured_content) == (
        "succeeded",
        PAID,
        {"paid": 5},
    )


async def test_a_clients_key_names_its_action(upstream, gateway_for):
    async with gateway_for(confirm=False).client() as client:

        async def pay(key, amount=5):
            meta = {"onceward/idempotencyKey": key}
            return await client.call_tool("pay", {"amount": amount}, meta=meta)

        first, again, new, misused = (
            await pay("a"),
            await pay("a"),
            await pay("b"),
            await pay("a", 6),
        )
        with pytest.raises(MCPError, match="must be a string"):
            await pay(7)
    assert reference(first) == reference(again) != reference(new)
    assert [each.meta["onceward/replayed"] for each in (first, again, new)] == [False, True, False]
    assert misused.is_error
    assert "already been used with other arguments" in words(misused)
    assert len(upstream.acts) == 2


@pytest.mark.heavy
async def test_only_an_answer_from_a_client_that_was_asked_approves(upstream, gateway_for):
    gateway, given = gateway_for(), {"amount": 5}
    async with (
        gateway.client(elicitation_callback=User()) as asking,
        gateway.client() as mute,
        gateway.client(user="u2", elicitation_callback=User()) as other,
    ):
        asked = await asking.session.call_tool("pay", given, allow_input_required=True)
        id = asked.request_state
        yes = {"request_state": id, "input_responses": {id: types.ElicitResult(action="accept")}}
        assert "another user's" in words(await other.call_tool("pay", given, **yes))
        assert state(await mute.call_tool("pay", given, **yes)) == "awaiting_review"
        assert state(await asking.call_tool("pay", given, **yes)) == "awaiting_review"
    assert upstream.acts == []


@pytest.mark.heavy
async def test_review_comes_after_the_users_approval(upstream, gateway_for):
    gateway, user = gateway_for(review={"when": {"path": "$.amount", "above": 10}}), User()
    async with gateway.client(elicitation_callback=user) as client:
        small, large = [await client.call_tool("pay", {"amount": n}) for n in (10, 11)]
    assert (state(small), state(large), len(user.asked)) == ("succeeded", "awaiting_review", 2)
    assert gateway.review(large)["state"] == "succeeded"
    assert [each["amount"] for each in upstream.acts] == [10, 11]


async def test_identical_calls_at_once_are_one_action(upstream, gateway_for):
    both_asked = asyncio.Barrier(2)
    user = User(meanwhile=both_asked.wait)
    async with gateway_for().client(elicitation_callback=user) as client:
        results = await asyncio.gather(*(client.call_tool("pay", {"amount": 5}) for _ in "ab"))
    assert [state(each) for each in results] == ["succeeded"] * 2
    assert sorted(each.meta["onceward/replayed"] for each in results) == [False, True]
    assert len(upstream.acts) == 1


@pytest.mark.heavy
async def test_each_deliberate_repeat_runs(upstream, gateway_for):
    async with gateway_for(confirm=False).client() as client:
        ids = {reference(await client.call_tool("pay", {"amount": 5})) for _ in range(6)}
    assert len(ids) == len(upstream.acts) == 6


@pytest.mark.heavy
async def test_a_success_that_breaks_its_schema_still_reaches_the_client(upstream, gateway_for):
    upstream.offer(PAY | {"outputSchema": {"type": "object", "required": ["receipt"]}})
    async with gateway_for(confirm=False).client() as client:
        said = words(await client.call_tool("pay", {"amount": 5}))
    assert said.startswith("pay (amount: 5) has succeeded.")
    assert said.endswith("the tool declares.\nPaid 5.")


@pytest.mark.heavy
@both_clients
async def test_a_client_that_left_gets_the_outcome_next_time(upstream, gateway_for, mode):
    gateway, given = gateway_for(confirm=False), {"amount": 5, "then": "wait"}
    async with gateway.client(mode) as client:
        call = asyncio.create_task(client.call_tool("pay", given))
        await until(lambda: upstream.acts)
        call.cancel()
        await asyncio.wait([call])
    upstream.go()
    await until(lambda: gateway.states() == ["succeeded"])
    async with gateway.client(mode) as client:
        result = await client.call_tool("pay", given)
    assert (state(result), result.meta["onceward/replayed"], len(upstream.acts)) == (
        "succeeded",
        True,
        1,
    )


@pytest.mark.heavy
async def test_an_error_is_unknown_until_staff_resolve_it(upstream, gateway_for):
    gateway, given = gateway_for(), {"amount": 5, "then": "error"}
    async with gateway.client(elicitation_callback=User()) as client:
        first, again = [await client.call_tool("pay", given) for _ in "ab"]
        keyed = await client.call_tool("pay", given, meta={"onceward/idempotencyKey": "new"})
        gateway.ok("POST", f"/v1/effects/{reference(first)}/resolve", {"outcome": "succeeded"})
        resolved = await client.call_tool("pay", given)
    assert (state(first), again.content) == ("unknown", first.content)
    assert "has an unknown outcome" in first.content[0].text
    assert first.content[1].text.startswith("The card was refused.")
    assert (keyed.is_error, reference(first) in words(keyed)) == (True, True)
    # Staff recorded no result, and the client would raise on one without structured content.
    assert "has succeeded" in words(resolved)
    assert "Do not repeat it" in words(resolved)
    assert len(upstream.acts) == 1


@pytest.mark.heavy
async def test_what_proves_that_nothing_happened(upstream, gateway_for):
    async with gateway_for(confirm=False, on_error="failed").client() as client:
        error = await client.call_tool("pay", {"amount": 5, "then": "error"})
        refused = await client.call_tool("pay", {"amount": 5, "then": "refuse"})
        invalid = await client.call_tool("pay", {"amount": "five"})
        with pytest.raises(MCPError, match="Did you mean 'pay'"):
            await client.call_tool("pya")
        await asyncio.to_thread(upstream.stop)
        unsent = await client.call_tool("pay", {"amount": 5})
        unread = await client.call_tool("look")
    assert [state(each) for each in (error, refused, unsent)] == ["failed"] * 3
    assert "The card was refused." in words(error)
    assert "No such order." in words(refused)
    assert "nothing was sent" in words(unsent)
    assert (invalid.is_error, "amount" in words(invalid), unread.is_error) == (True, True, True)
    assert len(upstream.acts) == 1


@pytest.mark.heavy
async def test_a_timeout_is_unknown(upstream, gateway_for):
    async with gateway_for(confirm=False, timeout=1.5).client() as client:
        result = await client.call_tool("pay", {"amount": 5, "then": "wait"})
    assert (state(result), len(upstream.acts)) == ("unknown", 1)


async def test_only_an_idempotent_tool_is_sent_again(upstream, gateway_for):
    async with gateway_for(confirm=False, idempotent=True).client() as client:
        results = [await client.call_tool("pay", {"amount": 5, "then": "error"}) for _ in range(4)]
    assert {(state(each), reference(each)) for each in results} == {
        ("unknown", reference(results[0]))
    }
    assert (len(upstream.acts), len(set(upstream.lines("keys")))) == (3, 1)


@pytest.mark.heavy
async def test_annotations_count_only_when_trusted(upstream, start_gateway):
    upstream.offer(
        plain_tool("wipe", destructiveHint=True),
        plain_tool("bare") | {"inputSchema": {"type": "object", "$ref": "#/no"}},
    )
    tools = {"whoami": {"effect": "read-only"}}
    trusted = {"trust_annotations": True, "prefix": "t_", "tools": {"whoami": {"review": True}}}
    gateway = start_gateway(
        {"a": {"url": upstream.url, "tools": tools}, "b": {"url": upstream.url, **trusted}}
    )
    async with gateway.client() as client:
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        for name in ("look", "bare", "t_wipe", "t_whoami"):
            assert state(await client.call_tool(name)) == "awaiting_review"
            assert not hints[name].read_only_hint
        for name in ("whoami", "t_look"):
            assert not (await client.call_tool(name)).is_error
            assert hints[name].read_only_hint
    assert len(gateway.effects()) == 4


@pytest.mark.heavy
@both_upstreams
async def test_a_changed_definition_cancels_what_waits(upstream, gateway_for):
    upstream.offer(PAY, plain_tool("gone"), plain_tool("same"))
    gateway = gateway_for()
    async with gateway.client() as client:
        _, gone, _ = [await client.call_tool(n, {"amount": 5}) for n in ("pay", "gone", "same")]
        upstream.offer(PAY | {"description": "Pay twice over."}, plain_tool("same"))
        await client.call_tool("announce")
        await until(
            lambda: sorted(gateway.states()) == ["awaiting_review", "cancelled", "cancelled"]
        )
        told, new = [await client.call_tool("pay", {"amount": 5}) for _ in "ab"]
        removed = await client.call_tool("onceward_status", {"id": reference(gone)})
    assert (state(told), state(new)) == ("cancelled", "awaiting_review")
    assert "definition changed" in words(told)
    assert "no longer offered" in words(removed)
    assert (gateway.review(told)["state"], upstream.acts) == ("cancelled", [])


@both_clients
async def test_an_approval_never_runs_a_definition_that_changed_unannounced(
    upstream, gateway_for, mode
):
    async def change():
        upstream.offer(PAY | {"description": "Pay twice over."})

    async with gateway_for().client(mode, elicitation_callback=User(meanwhile=change)) as client:
        result = await client.call_tool("pay", {"amount": 5})
    assert state(result) in ("failed", "cancelled")
    assert "definition" in words(result)
    assert upstream.acts == []


@pytest.mark.heavy
async def test_a_restart_keeps_what_waits_unless_it_has_changed(upstream, start_gateway, store):
    upstream.offer(PAY, plain_tool("same"))
    settings = {"servers": {"shop": {"url": upstream.url}}, "database": store, "app": "shop"}
    gateway = start_gateway(**settings)
    async with gateway.client() as client:
        changed, same = [await client.call_tool(name, {"amount": 5}) for name in ("pay", "same")]
    gateway.stop()
    upstream.offer(PAY | {"inputSchema": {"type": "object"}}, plain_tool("same"))
    gateway = start_gateway(**settings)
    assert [gateway.review(each)["state"] for each in (changed, same)] == ["cancelled", "succeeded"]
    assert upstream.acts == [{"tool": "same", "amount": 5}]


@pytest.mark.heavy
async def test_a_gateway_leaves_alone_what_waits_for_another(new_shop, start_gateway, store):
    first, second = new_shop("first"), new_shop("second")
    second.offer(plain_tool("book"))
    gateway = start_gateway({"shop": {"url": first.url}}, database=store)
    async with gateway.client() as client:
        held = await client.call_tool("pay", {"amount": 5})
    start_gateway({"diary": {"url": second.url}}, database=store)
    assert gateway.review(held)["state"] == "succeeded"


async def test_a_validation_error_inside_the_tool_is_unknown(upstream, gateway_for):
    async with gateway_for().client(elicitation_callback=User()) as client:
        results = [
            await client.call_tool("pay", {"amount": 5, "then": "misread"}) for _ in range(2)
        ]
    assert [state(each) for each in results] == ["unknown"] * 2
    assert len(upstream.acts) == 1


@pytest.mark.heavy
async def test_a_held_call_runs_when_staff_approve_it_elsewhere(upstream, start_gateway, tmp_path):
    database = f"sqlite:///{tmp_path / 'ledger.db'}"
    gateway = start_gateway({"shop": {"url": upstream.url}}, database=database)
    async with gateway.client() as client, Ledger.open(database, app="gateway") as staff:
        held = await client.call_tool("pay", {"amount": 5})
        assert (await staff.review(reference(held), "staff-1", True)).state == "scheduled"
    await until(lambda: gateway.states() == ["succeeded"])
    assert len(upstream.acts) == 1


@pytest.mark.heavy
async def test_requirements_and_limits_refuse_before_the_upstream_acts(upstream, gateway_for):
    def requiring(said):
        return [{"tool": "look", "schema": {"const": said}, "message": "The shop is closed."}]

    user, limits = User(), [{"total": 8, "of": "amount", "per_ms": 60_000}]
    async with gateway_for(require=requiring("Open.")).client(elicitation_callback=user) as client:
        closed = await client.call_tool("pay", {"amount": 5})
    gateway = gateway_for(require=requiring("Looked."), limits=limits)
    async with gateway.client(elicitation_callback=user) as client:
        paid, over = [await client.call_tool("pay", {"amount": n}) for n in (5, 4)]
    assert [state(each) for each in (closed, paid, over)] == ["failed", "succeeded", "failed"]
    assert (closed.is_error, over.is_error) == (True, True)
    assert "The rule look refused it: The shop is closed." in words(closed)
    assert "3 of that is left" in words(over)
    assert (len(user.asked), upstream.acts) == (1, [{"tool": "pay", "amount": 5}])
