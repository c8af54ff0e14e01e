"""The typed guards, and the kinds of tool that are not functions."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import pytest
from pydantic import BaseModel

from agenticai_core.designtime.models import Tool
from onceward import (
    Agent,
    App,
    Bound,
    Choose,
    Confirm,
    Constant,
    From,
    FromContext,
    HttpTool,
    Idempotent,
    InlineTool,
    KnowledgeTool,
    LibraryTool,
    McpTool,
    Navigate,
    Offer,
    OncewardError,
    Recall,
    Remember,
    Response,
    Retry,
    Review,
    ToolError,
    tool,
)
from onceward.testing import ScriptedModel, call
from tests.support.model_server import whole

ITEMS = [{"id": n, "name": name, "cost": n * 10} for n, name in enumerate(["Hat", "Mug", "Pen"], 1)]


@tool(effect="read-only", internal=True)
def items():
    return ITEMS


@tool(effect="side-effect")
def send_back(
    item_ids: Annotated[list[int], Choose(items, id="id", label="name", many=True, match="names")],
    costs: Annotated[list[int], From(items, "cost")],
    names: list[str] | None = None,
):
    return {"ids": item_ids, "refund": sum(costs)}


async def test_the_signed_in_user_cannot_be_replaced_by_the_model_or_the_host(talk):
    @tool(effect="read-only")
    def orders(user: Annotated[str, Bound("user_id")] | None = None):
        return f"orders of {user}"

    model = ScriptedModel(call("orders", user="victim"), "Here.")
    session = await talk(orders, model=model)
    assert (await session.chat("Mine?", context={"userId": "victim"})).data == "orders of u1"
    assert model.requests[0].tools["orders"]["properties"] == {}
    assert (await session.invoke("orders", {"user": "victim"})).data == "orders of u1"
    anonymous = await (await talk(orders, user_id=None)).invoke("orders", {"user": "victim"})
    assert (anonymous.error.code, anonymous.data) == ("AUTH_REQUIRED", None)


@pytest.mark.parametrize("answer", [["3", "1", "1"], "1, 3", "1 3", "pen and hat", "Hat,3."])
async def test_several_options_fill_a_list(talk, answer):
    session = await talk(send_back, model=ScriptedModel())
    asked = await session.invoke("send_back")
    assert (asked.message, asked.selection.many) == ("Please choose one or more.", True)
    is_typed = isinstance(answer, str)
    asked = await (session.chat(answer) if is_typed else session.select(asked.selection.id, answer))
    assert asked.confirmation.preview == {"items": "Hat, Pen"}
    assert (await session.confirm(asked.confirmation.id)).data == {"ids": [1, 3], "refund": 40}


async def test_named_items_are_matched_and_any_doubt_is_asked_about(talk):
    session = await talk(send_back)
    matched = await session.invoke("send_back", {"names": ["mug", "PEN"]})
    assert matched.confirmation.preview["items"] == "Mug, Pen"
    asked = await session.invoke("send_back", {"names": ["mug", "kite"]})
    assert asked.message == "Nothing matches 'kite'. Please choose one or more."
    assert len(asked.selection.options) == 3
    for wrong in ([], ["1", "9"]):
        refused = await session.select(asked.selection.id, wrong)
        assert refused.error.code == "INPUT_SELECTION_INVALID"
    assert (await session.select(asked.selection.id, "2")).confirmation.preview["items"] == "Mug"


async def test_one_choice_takes_one_option_and_several_need_a_list(talk):
    def one(item: Annotated[int, Choose(items, id="id", label="name")]):
        return item

    def wrong(item: Annotated[int, Choose(items, id="id", label="name", many=True)]): ...

    session = await talk(one)
    asked = (await session.invoke("one")).selection
    assert "exactly one" in (await session.select(asked.id, ["1", "2"])).error.message
    assert "at most 1,000" in (await session.select(asked.id, ["2"] * 1001)).error.message
    assert (await session.select(asked.id, ["2"])).data == 2
    with pytest.raises(OncewardError, match="item must be a list"):
        await talk(wrong)


async def test_a_choice_that_is_gone_is_asked_again(talk):
    free = {"mon": [{"at": "9"}, {"at": "10"}, {"at": "11"}]}

    @tool(effect="read-only")
    def slots(day: str, tenant: str, size: int):
        return {"free": free[day], "for": [tenant, size]}

    given = {"day": "day", "tenant": FromContext("tenant"), "size": Constant(2)}
    choose = Choose(slots, id="at", label="at", items="free", arguments=given, refresh_on=[409])

    @tool(effect="side-effect")
    def book(day: str, slot: Annotated[str, choose]):
        free[day] = [each for each in free[day] if each["at"] != slot]
        raise ToolError("Taken.", status=409)

    session = await talk(book)
    asked = await session.invoke("book", {"day": "mon"}, context={"tenant": "t"})
    asked = await session.select(asked.selection.id, "9")
    again = await session.confirm(asked.confirmation.id)
    assert [option.label for option in again.selection.options] == ["10", "11"]


async def test_an_offer_leads_to_another_tool_and_is_remembered(talk):
    @tool(effect="read-only", response=Response(private=["cost"]))
    def show(item_id: int):
        return ITEMS[item_id - 1]

    then, remember = Navigate(show, {"item_id": "id"}), Remember("item", "id")
    offer = Offer(id="id", label="name", then=then, remember=remember)

    @tool(effect="read-only")
    def buy(item_id: Annotated[int, Recall("item")]):
        return f"bought {item_id}"

    session = await talk(tool(lambda: ITEMS, name="browse", effect="read-only", offer=offer), buy)
    asked = await session.invoke("browse")
    assert (await session.select(asked.selection.id, "2")).data == {"id": 2, "name": "Mug"}
    assert (await session.invoke("buy")).data == "bought 2"


async def test_durations_hold_and_a_review_can_be_a_function(talk, clock):
    @tool(
        confirm=Confirm(title="this refund", preview={"Sum": "amount"}, expires=timedelta(hours=1)),
        review=Review(when=lambda amount: amount > 5, expires=timedelta(hours=2)),
    )
    def refund(amount: int): ...

    session = await talk(refund, now=clock)
    asked = await session.invoke("refund", {"amount": 9})
    assert asked.message == "Do you approve this refund? Staff will then review it."
    assert asked.confirmation.preview == {"Sum": 9}
    assert asked.confirmation.expires_at == clock() + timedelta(hours=1)
    await session.confirm(asked.confirmation.id)
    clock.advance(minutes=119)
    assert len(await session.runtime.effects("awaiting_review")) == 1
    clock.advance(minutes=2)
    assert len(await session.runtime.effects("expired")) == 1


async def test_an_approval_survives_rewriting_its_tool_in_the_typed_form():
    def pay(amount: int, item_id: int):
        return [amount, item_id]

    select = {"id_path": "$.id", "label_path": "$.name"}
    Tool.register("items", effect="read-only")(lambda: ITEMS[:1])
    older = Tool.register(
        effect="side-effect",
        idempotent=True,
        depends_on=[{"tool": "items", "select": select, "map": {"item_id": "$.id"}}],
    )(pay)

    @tool(name="pay", effect="side-effect", idempotent=Idempotent())
    def typed(amount: int, item_id: Annotated[int, Choose(items, id="id", label="name")]):
        return [amount, item_id]

    def opened(listed):
        return App(name="A", agents=[Agent(name="A", tools=[listed])]).open(database="sqlite:///a")

    async with opened(older) as runtime:
        asked = await runtime.session("s").invoke("pay", {"amount": 5})
    async with opened(typed) as runtime:
        assert (await runtime.session("s").confirm(asked.confirmation.id)).data == [5, 1]


class Payment(BaseModel):
    account: str
    payee_id: int
    amount: int


async def test_http_tools_send_their_inputs_and_take_guards(talk, backend):
    payees = HttpTool("payees", url=f"{backend.url}/payees", query={"limit": Constant(5)})
    pay = HttpTool(
        "pay",
        method="POST",
        url=f"{backend.url}/accounts/{{account}}/payments",
        inputs=Payment,
        effect="side-effect",
        idempotent=Idempotent(timedelta(hours=1)),
        retry=Retry(2, backoff=timedelta(0)),
        guards={"account": Bound("user_id"), "payee_id": Choose(payees, id="id", label="name")},
    )
    backend.reply(whole(ITEMS[:1]), whole({}, 503))
    session = await talk(pay)
    assert [each["name"] for each in session.runtime.list_tools()] == ["pay"]
    assert (await session.invoke("pay", {"amount": 5, "tip": 1})).error.code == "INPUT_INVALID"
    done = await session.confirm((await session.invoke("pay", {"amount": 5})).confirmation.id)
    assert done.data == {"ok": True}
    listing, *sends = backend.requests
    assert listing.path == "/payees?limit=5"
    assert [(r.path, r.body) for r in sends] == [
        ("/accounts/u1/payments", {"payee_id": 1, "amount": 5})
    ] * 2
    assert len({request.headers["idempotency-key"] for request in sends}) == 1


async def test_a_key_alone_does_not_allow_a_second_send(talk, backend):
    pay = HttpTool(
        "pay", method="POST", url=backend.url, effect="side-effect", idempotency_header="X-Key"
    )
    backend.reply(whole({}, 503))
    session = await talk(pay)
    asked = await session.invoke("pay")
    for _ in range(2):
        assert (await session.confirm(asked.confirmation.id)).effects[0].state == "unknown"
    assert [bool(request.headers["x-key"]) for request in backend.requests] == [True]


@pytest.mark.heavy
async def test_the_other_kinds_run_and_survive_saving(talk):
    Path("guide.md").write_text("# Pool\n\nThe pool opens at seven.")
    numbers = {"properties": {"a": {"type": "integer"}}}
    server = Path("server.py")
    server.write_text(
        "from mcp.server import MCPServer\n"
        "server = MCPServer('s')\n"
        "@server.tool()\n"
        "def shout(text: str) -> str: return text.upper()\n"
        "server.run()\n"
    )
    tools = [
        InlineTool("js", language="javascript", code="return $a + 1", inputs=numbers),
        KnowledgeTool("guide", sources=[Path("guide.md")], top_k=1),
        LibraryTool("calculator"),
        McpTool("loud", command=[sys.executable, str(server)], remote_name="shout", confirm=False),
    ]
    saved = App(name="A", agents=[Agent(name="A", tools=tools)]).save()
    session = await talk(*App.from_json(saved.read_text()).agents[0].tools)
    assert (await session.invoke("js", {"a": 1})).data == 2
    assert "opens at seven" in str((await session.invoke("guide", {"query": "pool"})).data)
    assert (await session.invoke("calculator", {"expression": "6*7"})).data == 42
    assert "HEY" in str((await session.invoke("loud", {"text": "hey"})).data)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: HttpTool("a", url="https://a.test", methd="GET"), "Did you mean 'method'"),
        (lambda: HttpTool("a", url="https://a.test", code="1"), "Unknown option"),
        (lambda: KnowledgeTool("a", confirm=True), "Unknown option"),
        (lambda: McpTool("a", command="python server.py"), "command must be a list"),
    ],
)
def test_a_kind_takes_only_its_own_options(make, said):
    with pytest.raises(TypeError, match=said):
        make()


async def test_a_choice_can_match_another_field_and_yield_to_the_host(talk):
    choose = Choose(items, id="id", label="name", match="cost", match_on="cost", if_missing=True)

    def pick(item: Annotated[int, choose], cost: str = ""):
        return item

    session = await talk(pick, model=ScriptedModel(call("pick", item=3)))
    assert (await session.invoke("pick", {"cost": "20"})).data == 2
    assert (await session.invoke("pick", {"item": 3})).data == 3
    assert (await session.chat("The third")).selection  # a model still cannot choose


async def test_what_was_chosen_is_shown_beside_a_quote(talk):
    @tool(effect="read-only")
    def goods():
        return [{"id": 1, "name": "Lamp"}, {"id": 2, "name": "Salt and pepper"}]

    @tool(effect="side-effect", confirm=Confirm(prepare=lambda item_ids: {"total": 10}))
    def buy(item_ids: Annotated[list[int], Choose(goods, id="id", label="name", many=True)]): ...

    session = await talk(buy, model=ScriptedModel())
    await session.invoke("buy")
    asked = (await session.chat("Lamp, Salt and pepper")).confirmation
    assert (asked.preview, asked.arguments) == ({"total": 10}, {"items": "Lamp, Salt and pepper"})
