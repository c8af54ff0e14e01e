"""The guards on Python tools. `tests/examples/test_booking.py` has them on HTTP tools."""

import pytest

from agent_runtime import AgentRuntimeError, ToolError
from agent_runtime.testing import call
from agenticai_core.designtime.models import Tool
from tests.support.apps import User, code, labels

ORDERS = [
    {"id": 7, "name": "Lamp", "token": "t-lamp", "cost": {"ours": 4}},
    {"id": 8, "name": "Desk", "token": "t-desk", "cost": {"ours": 90}},
]
PICK = {"id_path": "$.id", "label_path": "$.name"}


def listing(items=ORDERS, **declared):
    calls = []

    @Tool.register(effect="read-only", **declared)
    def orders(shop: str = ""):
        calls.append(shop)
        if isinstance(items, Exception):
            raise items
        return items

    return calls


def refunding(*errors, **declared):
    errors = list(errors)

    @Tool.register(effect="side-effect", **declared)
    def refund(order_id: int | str, shop: str = "", item: str = ""):
        if errors:
            raise errors.pop(0)
        return {"refunded": order_id, "shop": shop}

    return refund


def needs(path="$.id", **changes):
    return [{"tool": "orders", "select": PICK, "map": {"order_id": path}} | changes]


async def test_results_are_cached_until_an_input_changes_or_an_effect_succeeds(start):
    calls = listing()
    user = User(await start(refunding(depends_on=needs(arguments={"shop": "$.shop"}))))
    for shop in ("north", "north", "south"):
        options = await user.invoke("refund", {"shop": shop})
    asked = await user.select(options, "Desk")
    assert asked.confirmation.preview == {"shop": "south", "order": "Desk"}
    assert (await user.confirm(asked)).data == {"refunded": 8, "shop": "south"}
    await user.invoke("refund", {"shop": "south"})
    assert calls == ["north", "south", "south"]


async def test_a_failed_dependency_proposes_nothing(start):
    listing(ToolError("The shop is down."))
    user = User(await start(refunding(depends_on=needs())))
    result = await user.invoke("refund")
    assert (code(result), await user.runtime.effects()) == ("DEPENDENCY_FAILED", [])
    assert "The shop is down" in result.error.message


async def test_when_missing_lets_the_host_name_the_item(start):
    calls = listing()
    user = User(await start(refunding(depends_on=needs(when="missing"))))
    assert (await user.invoke("refund", {"order_id": 3})).confirmation.preview == {"order_id": 3}
    assert calls == []


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("LAMP", "Lamp"),
        ("esk", "Desk"),
        ("amp", ["Lamp", "Lampshade"]),
        ("sofa", ["Lamp", "Desk", "Lampshade"]),
    ],
)
async def test_what_the_user_said_picks_or_narrows(start, said, expected):
    listing({order["id"]: order for order in [*ORDERS, {"id": 9, "name": "Lampshade"}]})
    select = PICK | {"match": {"input_path": "$.item", "item_path": "$.name"}}
    user = User(await start(refunding(depends_on=needs(select=select))))
    result = await user.invoke("refund", {"item": said})
    assert (
        labels(result) if result.selection else result.confirmation.preview["order"]
    ) == expected


async def test_fault_20_private_fields_feed_calls_but_are_never_shown(start, model):
    listing(response={"private_fields": ["token", "$.cost.ours"]})
    select = {"id_path": "$.token", "label_path": "$.name", "id_sensitive": True}
    user = User(await start("orders", refunding(depends_on=needs("$.token", select=select))))
    model.add(call("orders"), call("refund"))
    options = await user.chat("Refund one")
    assert options.data[0] == {"id": 7, "name": "Lamp", "cost": {}}
    asked = await user.select(options, "Desk")
    assert "t-desk" not in f"{options} {asked} {model.requests} {await user.runtime.history('s1')}"
    assert (await user.confirm(asked, presentation="raw")).data["refunded"] == "t-desk"


async def test_navigation_offers_a_result_and_starts_the_next_tool(start, model):
    onward = {"tool": "refund", "arguments": {"shop": "$.shop"}, "map": {"order_id": "$.id"}}
    listing(selection=PICK, navigates_to=onward)
    user = User(await start("orders", refunding()))
    model.add(call("refund", order_id=7), call("orders", shop="north"), "Refunded.")
    options = await user.chat("Refund order 7")
    assert "Call that first" in model.requests[1].messages[-1]["content"]
    result = await user.confirm(await user.select(options, "Desk"))
    assert result.data == {"refunded": 8, "shop": "north"}


async def test_a_reference_fills_an_absent_input_until_it_expires(start, clock):
    listing(selection=PICK, references={"publish": {"name": "order", "path": "$.id"}})
    user = User(await start("orders", refunding(references={"consume": {"order_id": "order"}})))
    assert (await user.select(await user.invoke("orders"), "Lamp")).data["name"] == "Lamp"
    assert (await user.do("refund")).data["refunded"] == 7
    assert (await user.do("refund", {"order_id": 99})).data["refunded"] == 99
    clock.advance(minutes=10)
    assert (await user.invoke("refund")).missing == ["/order_id"]


async def test_recovery_asks_again_even_for_a_lone_item(start):
    calls = listing(ORDERS[:1])
    gone = ToolError("Gone.", status=410)
    tool = refunding(gone, depends_on=needs(), recovery={"refresh_dependency": "orders"})
    assert labels(await User(await start(tool)).do("refund")) == ["Lamp"]
    assert len(calls) == 2


async def test_another_action_replaces_a_pause_and_its_choices(start, bank):
    listing()
    user = User(await start(refunding(depends_on=needs()), *bank.tools))
    asked = await user.select(await user.invoke("refund"), "Desk")
    await user.invoke("transfer")
    assert code(await user.confirm(asked)) == "CONFIRMATION_STALE"
    assert labels(await user.invoke("refund")) == ["Lamp", "Desk"]


async def test_the_model_view_is_narrowed_and_marked(start, model):
    view = {"path": "$.all", "max_items": 1, "include": ["name"]}
    listing({"all": ORDERS}, response={"model_view": view, "instructions": "Be brief."})
    model.add(call("orders"), "A lamp and more.")
    assert (await User(await start("orders")).chat("Orders?")).data == {"all": ORDERS}
    assert model.requests[1].messages[-1]["content"] == (
        '[{"name":"Lamp"},"[cut: 1 more of 2 items]"]\n\nHow to present this: Be brief.'
    )


async def test_output_that_breaks_its_schema_is_an_error(start):
    listing(response={"output_schema": {"type": "object"}})
    assert code(await User(await start("orders")).invoke("orders")) == "TOOL_OUTPUT_INVALID"


@pytest.mark.parametrize(
    ("declared", "named"),
    [
        ({"depends_on": needs(tool="ordres")}, "Unknown tool 'ordres'"),
        ({"depends_on": needs(tool="refund")}, "must be read-only"),
        ({"depends_on": needs(tool="refund")}, "cycle: refund -> refund"),
        ({"depends_on": needs(map={"order": "$.id"})}, "Did you mean 'order_id'"),
        ({"depends_on": needs(arguments={"shoop": "$.shop"})}, "Did you mean 'shop'"),
        ({"preview": {"what": "$.itme"}}, "Did you mean 'item'"),
        ({"recovery": {"refresh_dependency": "orders"}}, "Unknown dependency"),
        ({"references": {"consume": {"order_id": "order"}}}, "Unknown reference"),
        ({"navigates_to": {"tool": "orders", "map": {}}}, "needs a selection"),
        ({"retry": {"attempts": 2}}, "idempotent"),
        ({"input_schema": {"type": "objcet"}}, "not a valid JSON Schema"),
        ({"input_schema": {"$ref": "file:///schema.json"}}, "not a valid JSON Schema"),
    ],
)
async def test_a_mistake_in_a_guard_is_found_at_the_start(start, declared, named):
    listing()
    with pytest.raises(AgentRuntimeError, match=named):
        await start(refunding(**declared))
