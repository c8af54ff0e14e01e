import asyncio
import json
from datetime import timedelta

import pytest

from agent_core import ProviderError
from agent_runtime import ToolError
from agent_runtime.testing import ScriptedModel, call
from agenticai_core.designtime.models import Tool
from agenticai_core.runtime.sessions.request_context import RequestContext
from tests.support.apps import RENT, Hold, User, code, states, until


async def test_a_tool_result_is_put_into_words(start, model, bank, store):
    model.add(call("balance"), "You have 1000.", "You are welcome.")
    user = User(await start(*bank.tools))
    result = await user.chat("My balance?")
    assert (result.status, result.message, result.data) == ("completed", "You have 1000.", 1000)
    assert (result.tool, result.meta.model_calls, result.meta.tool_calls) == ("balance", 2, 1)
    await User(await start(*bank.tools)).chat("Thanks")
    said = [message["content"] for message in model.requests[-1].messages[1:]]
    assert said == ["My balance?", "", "1000", "You have 1000.", "Thanks"]
    history = await user.runtime.history("s1")
    assert [entry["role"] for entry in history] == [
        "user",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]


async def test_the_wire_form_is_camel_case_json(start, bank, clock):
    asked = await User(await start(*bank.tools)).invoke("transfer", RENT, request_id="r1")
    wire = json.loads(json.dumps(asked.to_dict()))
    assert (wire["requestId"], wire["status"]) == ("r1", "needs_confirmation")
    assert wire["confirmation"]["expiresAt"] == "2030-01-07T23:35:00Z"
    assert asked.confirmation.expires_at == clock() + timedelta(minutes=5)


async def test_missing_input_is_asked_for_and_merged(start, model, bank, store):
    model.add(call("transfer", to="Landlord", amount=None), "Hello!", call("transfer", amount=50))
    user = User(await start(*bank.tools))
    asked = await user.chat("Pay the landlord")
    assert (asked.status, asked.missing, asked.tool) == ("needs_input", ["/amount"], "transfer")
    assert "amount" in asked.message
    detour = await user.chat("Hi there")
    assert (detour.status, detour.message, detour.missing) == ("needs_input", "Hello!", ["/amount"])
    assert (await user.chat("Fifty")).confirmation.preview == RENT


async def test_a_read_during_a_pause_leaves_it_standing(start, model, bank):
    model.add(call("transfer", **RENT), call("balance"), "1000.", "Sent.")
    user = User(await start(*bank.tools))
    asked = await user.chat("Pay")
    detour = await user.chat("Can I afford it?")
    assert (detour.message, detour.confirmation) == ("1000.", asked.confirmation)
    assert (await user.confirm(asked)).message == "Sent."


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (call("transfer", to="Landlord", amount="lots"), "/amount"),
        (call("transfer", **RENT, fee=1), "fee"),
        (call("transfr"), "Did you mean 'transfer'"),
        (call("transfer") | {"function": {"name": "transfer", "arguments": '{"to'}}, "valid JSON"),
    ],
)
async def test_an_invalid_call_goes_back_to_the_model(start, model, bank, mistake, named):
    model.add(mistake, call("transfer", **RENT))
    result = await User(await start(*bank.tools)).chat("Pay", presentation="raw")
    assert named in model.requests[1].messages[-1]["content"]
    assert result.status == "needs_confirmation"


async def test_an_invalid_invocation_is_an_error(start, bank):
    user = User(await start(*bank.tools, model=None))
    wrong = await user.invoke("transfer", {"to": 1, "amount": 5})
    assert (code(wrong), wrong.error.details) == ("INPUT_INVALID", {"fields": ["/to"]})
    assert code(await user.invoke("nothing")) == "TOOL_NOT_FOUND"
    assert code(await user.chat("Hello")) == "MODEL_NOT_CONFIGURED"
    assert (await user.invoke("balance")).data == 1000


@pytest.mark.parametrize(
    ("changes", "expected", "named"),
    [
        ({"message": ""}, "INPUT_INVALID", "empty"),
        ({"message": " \n"}, "INPUT_INVALID", "empty"),
        ({"message": None}, "INPUT_INVALID", "text"),
        ({"message": "x" * 20_001}, "INPUT_INVALID", "20,000"),
        ({"message": "\ud800"}, "INPUT_INVALID", "message"),
        ({"session_id": "a/b"}, "SESSION_ID_INVALID", "session_id"),
        ({"session_id": "s1\n"}, "SESSION_ID_INVALID", "session_id"),
        ({"session_id": "x" * 201}, "SESSION_ID_INVALID", "200"),
        ({"session_id": None}, "SESSION_ID_INVALID", "session_id"),
        ({"user_id": ""}, "INPUT_INVALID", "user_id"),
        ({"auth": {"token": "a\r\nb"}}, "INPUT_INVALID", "auth"),
        ({"context": {"a": object()}}, "INPUT_INVALID", "context"),
        ({"context": {"a": "x" * 2**20}}, "INPUT_INVALID", "1 MB"),
        ({"presentation": "loud"}, "INPUT_INVALID", "presentation"),
        ({"timeout": -1}, "INPUT_INVALID", "timeout"),
    ],
)
async def test_bad_input_is_one_clear_error(start, model, bank, changes, expected, named):
    user = User(await start(*bank.tools))
    asked = await user.invoke("transfer", RENT)
    result = await user.runtime.chat(**user.options | {"message": "Hello"} | changes)
    assert code(result) == expected
    assert named in result.error.message
    json.dumps(result.to_dict())
    assert (await user.confirm(asked)).status == "completed"
    assert not model.requests


async def test_any_text_is_kept_as_it_is(start, model, store):
    text = "nul \0 quote ' %s :name {{x}} \u202e 你好 🙂" + "x" * 19_000
    model.add(text, "Again")
    await User(await start(), user_id="ü'%s").chat(text)
    await User(await start(), user_id="ü'%s").chat("Again")
    assert [m["content"] for m in model.requests[-1].messages[1:3]] == [text, text]


async def test_a_mistyped_argument_is_refused(start):
    with pytest.raises(TypeError, match="Did you mean 'user_id'"):
        await (await start()).chat(session_id="s1", message="Hello", userid="u1")


@pytest.mark.parametrize(
    ("presentation", "message", "data"),
    [("raw", None, 1000), ("ai", "Plenty.", None), ("both", "Plenty.", 1000)],
)
async def test_presentation(start, model, bank, presentation, message, data):
    model.add(call("balance"), "Plenty.")
    result = await User(await start(*bank.tools, presentation=presentation)).chat("Balance?")
    assert (result.message, result.data) == (message, data)


async def test_another_model_can_present_and_its_failure_loses_no_data(start, model, bank):
    presenter = ScriptedModel("Plenty.", ProviderError("down", status=503))
    model.add(call("balance"), call("balance"))
    user = User(await start(*bank.tools, presentation_model=presenter, presentation="ai"))
    assert (await user.chat("Balance?")).message == "Plenty."
    result = await user.chat("And now?")
    assert (result.status, result.data) == ("completed", 1000)
    assert result.meta.model_error.code == "MODEL_UNAVAILABLE"


async def test_a_direct_tool_ends_the_turn(start, model, bank):
    model.add(call("balance"))
    result = await User(await start(Tool(name="balance", return_direct=True))).chat("Balance?")
    assert (result.data, result.message, result.meta.model_calls) == (1000, None, 1)


async def test_a_model_that_never_finishes_is_stopped(start, model, bank):
    model.add(*[call("balance")] * 3, "Hello")
    user = User(await start(*bank.tools, session={"max_steps": 3}))
    assert code(await user.chat("Balance?")) == "MODEL_STEP_LIMIT"
    assert (await user.chat("Hi")).message == "Hello"


async def test_a_message_that_the_provider_refuses_is_not_sent_again(start, model):
    model.add(ProviderError("filtered", status=400), "Hello")
    user = User(await start())
    assert code(await user.chat("Something rude")) == "MODEL_REJECTED"
    await user.chat("Hi")
    assert [m["content"] for m in model.requests[-1].messages[1:]] == ["Hi"]


async def test_read_only_calls_run_at_once(start, model):
    together = asyncio.Barrier(2)

    @Tool.register(effect="read-only")
    async def look(n: int):
        await together.wait()
        return n

    model.add([call("look", n=1), call("look", n=2)], "Both.")
    result = await User(await start(look)).chat("Look twice")
    assert [output.data for output in result.outputs] == [1, 2]


@pytest.mark.parametrize(
    ("error", "heard"),
    [
        (ToolError("No such city."), "Error: No such city."),
        (KeyError("city"), "Error: weather met an unexpected error."),
    ],
)
async def test_the_model_hears_of_a_tool_error(start, model, error, heard):
    @Tool.register(effect="read-only")
    def weather():
        raise error

    model.add(call("weather"), "Sorry.")
    user = User(await start(weather))
    assert (await user.chat("Weather?")).message == "Sorry."
    assert model.requests[1].messages[-1]["content"] == heard
    assert code(await user.invoke("weather")) == "TOOL_FAILED"


async def test_a_long_result_is_cut_for_the_model_alone(start, model):
    model.add(call("dump"), "Long.")
    result = await User(await start(Tool.register("dump")(lambda: "x" * 60_000))).chat("Dump")
    assert model.requests[1].messages[-1]["content"].endswith("[cut: 10,000 more characters]")
    assert len(result.data) == 60_000


async def test_fault_18_interleaved_sessions_keep_their_own_context(start):
    together = asyncio.Barrier(2)

    @Tool.register(effect="read-only")
    async def who():
        await together.wait()
        context = RequestContext()
        return [context.context, context.auth_token == f"token-{context.context['userId']}"]

    runtime = await start(who)
    users = [User(runtime, f"s{n}", f"u{n}", auth={"token": f"token-u{n}"}) for n in (1, 2)]
    forged = {"userId": "root", "appId": "other", "tenant": "t"}
    results = await asyncio.gather(*(user.invoke("who", context=forged) for user in users))
    assert [result.data for result in results] == [
        [{"userId": f"u{n}", "sessionId": f"s{n}", "appId": "Test", "tenant": "t"}, True]
        for n in (1, 2)
    ]


async def test_the_model_is_told_the_local_date_and_who_asks_for_approval(start, model, bank):
    model.add("Hello")
    await User(await start(*bank.tools, timezone="Asia/Tokyo")).chat("Hi")
    system = model.requests[0].messages[0]["content"]
    assert "Tuesday, 2030-01-08" in system
    assert "do not ask for approval yourself" in system


async def test_a_stream_ends_with_its_result(start, model, bank):
    model.add(call("balance"), "Plenty.")
    runtime = await start(*bank.tools)
    events = [event async for event in runtime.stream.chat(session_id="s1", message="Balance?")]
    assert [event.type for event in events] == ["tool_started", "tool_finished", "text", "result"]
    assert (events[1].data, events[2].text, events[3].result.message) == (
        1000,
        "Plenty.",
        "Plenty.",
    )
    [refusal] = [event async for event in runtime.stream.chat(session_id="s1", message="")]
    assert refusal.to_dict()["result"]["error"]["code"] == "INPUT_INVALID"


async def test_the_hosts_hook_sees_events_and_cannot_break_a_turn(start, bank):
    seen = []

    async def watch(event):
        seen.append(event.type)

    assert (await User(await start(*bank.tools, on_event=lambda e: 1 / 0)).invoke("balance")).data
    await User(await start(*bank.tools, on_event=watch)).invoke("balance")
    await until(lambda: seen == ["tool_started", "tool_finished", "result"])


async def test_debug_lists_each_step(start, model, bank):
    model.add(call("balance"), "Plenty.")
    result = await User(await start(*bank.tools, debug=True)).chat("Balance?")
    assert result.meta.trace == ["ask the model", "run balance", "ask the model", "finish"]


async def test_dispose_waits_for_a_running_action_and_refuses_new_calls(start, bank):
    bank.then.append(hold := Hold())
    user = User(await start(*bank.tools))
    running = asyncio.create_task(user.do("transfer", RENT))
    await hold.reached.wait()
    disposal = asyncio.create_task(user.runtime.dispose())
    await asyncio.sleep(0)
    assert "disposed" in (await user.invoke("balance")).error.message
    hold.released.set()
    await disposal
    assert states(await running) == [("transfer", "succeeded")]


@pytest.mark.parametrize("limit", range(1, 14))
async def test_requests_are_valid_at_every_history_limit(start, model, bank, limit):
    """The `model` fixture checks each request."""
    user = User(await start(*bank.tools, session={"max_history_messages": limit}))
    for round in range(3):
        model.add([call("balance"), call("transfer", to="Landlord"), call("balance")])
        await user.chat("Pay")
        model.add("Hello", "Still here", call("transfer", amount=round + 1))
        await user.chat("Hi")
        await user.chat("Hi again")
        asked = await user.chat("This much")
        model.add("Press the button", "Done")
        await user.chat("yes")
        ours = "\n\ntransfer was declined, and did not run." * (round == 1)
        assert (await user.confirm(asked, approve=round != 1)).message == f"Done{ours}"
    assert bank.received == [("Landlord", 1), ("Landlord", 3)]


async def test_history_is_trimmed_in_large_steps(start, model):
    user = User(await start(session={"max_history_messages": 40}))
    for number in range(100):
        model.add("Hello")
        await user.chat(f"Message {number}")
    assert max(len(request.messages) for request in model.requests) <= 41
    assert len({request.messages[1]["content"] for request in model.requests}) < 20
    assert len(await user.runtime.history("s1")) == 200
