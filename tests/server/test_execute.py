import pytest

from agenticai_core.designtime.models import Agent, App, AppConfigurations
from agenticai_core.testing import call
from tests.support.apps import User, states
from tests.support.model_server import DROP, whole
from tests.support.serving import KEY, eventually, execution, fresh


def identity(**named):
    return {"sessionIdentity": [{"type": kind, "value": value} for kind, value in named.items()]}


def test_a_conversation(api, sent):
    me = fresh()
    first = api.execute(me, "freeze", debug={"enable": True})
    assert first["output"] == [
        {"type": "text", "content": "Please choose one.\n1. debit\n2. credit"}
    ]
    assert first["debug"][0]["content"] == "For the teller."
    assert (first["sessionInfo"]["status"], first["sessionInfo"]["userId"]) == ("idle", me)
    choice = {"type": "selection", "id": first["result"]["selection"]["id"], "choice": "debit"}
    yes = {"type": "confirmation", "id": api.execute(me, choice)["result"]["confirmation"]["id"]}
    assert api.execute(me, "yes")["result"]["status"] == "needs_confirmation"
    for _ in range(2):
        assert api.execute(me, yes | {"approve": True})["output"][0]["content"] == "Sent debit."
    assert len(sent.requests) == 1


def test_the_three_kinds_of_identity(api):
    me = fresh()
    made = [
        api.ok("POST", "/sessions", identity(userReference=me))["sessionInfo"] for _ in range(2)
    ]
    assert made[0]["sessionId"] != made[1]["sessionId"]
    by_id = identity(sessionId=made[0]["sessionId"])
    assert (
        api.ok("POST", "/runs/execute", execution("", "balance") | by_id)["result"]["data"]["user"]
        == me
    )
    stolen = identity(sessionId=made[0]["sessionId"], userReference="other")
    assert api.post("/runs/execute", json=execution("", "balance") | stolen).status_code == 403
    api.ok("POST", "/sessions/terminate", by_id)
    assert api.post("/sessions", json=by_id).status_code == 404


@pytest.mark.parametrize("is_async", [False, True])
def test_a_repeat_that_names_only_its_user_finds_its_session(api, sent, is_async):
    body = execution("", "tip", isAsync=is_async) | identity(userReference=fresh())
    replies = [
        api.ok("POST", "/runs/execute", body, headers={"idempotency-key": "k"}) for _ in range(2)
    ]
    assert replies[0]["sessionInfo"] == replies[1]["sessionInfo"]
    if is_async:
        eventually(lambda: api.ok("POST", f"/runs/{replies[0]['runId']}/status")["run"]["kwargs"])
    assert len(sent.requests) == 1


@pytest.mark.parametrize("mode", ["tokens", "messages"])
def test_a_stream(api, mode):
    events = api.events(
        "/runs/execute", execution(fresh(), "tip", stream={"enable": True, "streamMode": mode})
    )
    assert [event["eventIndex"] for event in events] == [0, 1]
    assert [event["isLastEvent"] for event in events] == [False, True]
    assert "".join(item["content"] for event in events for item in event["output"]) == "Sent tip."


@pytest.mark.heavy
def test_async_runs_keep_their_order_and_call_back(api, server):
    me = fresh()
    server.reply(whole({}, 500), whole({}))
    for text in ("one", "two", "three"):
        api.execute(me, text, isAsync=True)
    accepted = api.execute(me, "balance", isAsync=True, callbackUrl=server.url, callbackToken="tok")
    assert accepted["status"] == "processing"
    eventually(lambda: len(server.requests) == 2)
    assert server.last.headers["authorization"] == "Bearer tok"
    assert server.last.body == api.ok("POST", f"/runs/{accepted['runId']}/status")
    run = server.last.body["run"]
    assert (run["status"], run["kwargs"]["output"][0]["content"][:10]) == ("success", "balance: 5")
    messages = api.ok("GET", f"/v1/sessions/{accepted['sessionInfo']['sessionId']}")["messages"]
    assert [m["content"] for m in messages if m["role"] == "user"] == [
        "one",
        "two",
        "three",
        "balance",
    ]


async def test_an_external_agents_action_is_approved_by_our_user(api, sent, start, model):
    agent = {"enabled": True, "endpoint": api.url, "timeout": 30, "name": "Bank", "api_key": KEY}
    app = App(
        name="Front",
        agents=[Agent(name="Desk")],
        app_configuration=AppConfigurations(external_agent=agent),
    )
    assert KEY not in app.save().read_text()
    user = User(await start(app), user_id=fresh())

    def relay(request):
        return request.messages[-1]["content"]

    model.add(call("Bank", task="pay"), relay)
    asked = await user.chat("Pay my rent")
    assert (asked.confirmation.preview, sent.requests) == ({"action": "pay"}, [])
    declined = await user.confirm(asked, approve=False)
    assert "user declined" in declined.message, declined.meta.model_error
    assert (
        api.ok("GET", f"/v1/effects?userId={user.options['user_id']}")["items"][0]["state"]
        == "declined"
    )

    model.add(call("Bank", task="pay"), relay)
    assert (await user.confirm(await user.chat("After all"))).message == "Sent rent."

    sent.reply(DROP)
    model.add(call("Bank", task="pay"))
    assert states(await user.confirm(await user.chat("Again"))) == [("Bank_approval", "unknown")]
    assert len(sent.requests) == 2
