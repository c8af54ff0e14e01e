"""Typed answers, fallback, budgets and guardrails."""

import json
import subprocess
import sys
import threading

import pytest
from pydantic import BaseModel, RootModel, field_validator

from agent_core import ProviderError
from agent_runtime import AgentRuntimeError, Attachment
from agent_runtime.testing import call
from agenticai_core.designtime.models import Agent, App, Blocked, Guardrail, LlmModel
from agenticai_core.runtime.sessions.request_context import RequestContext
from onceward.definition.built_in_guardrails import mask_identifiers
from onceward.result_text import words_of
from tests.support import model_server as wire
from tests.support.apps import RENT, User, code, states
from tests.support.model_server import Raw, delta, says, sse, whole
from tests.support.stores import everything_in

CARD = "4242 4242 4242 4242"


class Summary(BaseModel):
    total: int
    currency: str = "GBP"

    @field_validator("total")
    @classmethod
    def is_even(cls, total):
        if total % 2:
            raise ValueError("must be even")
        return total


def typed(*tools, **more):
    return App(name="T", agents=[Agent(name="A", tools=tools, output_type=Summary, **more)])


async def test_a_typed_answer_is_repaired_and_validated(start, model, bank):
    user = User(await start(typed(*bank.tools)))
    model.add(call("balance"), "About 1000.", '{"total": 999}', '```json\n{"total": 1000}\n```')
    *events, last = [
        event async for event in user.runtime.stream.chat(message="Sum?", **user.options)
    ]
    result = last.result
    assert (result.data, result.meta.typed) == ({"total": 1000, "currency": "GBP"}, True)
    assert result.outputs[0].data == 1000
    assert "/total: Value error, must be even" in model.requests[-1].messages[-1]["content"]
    assert "About" not in repr([events, await user.runtime.history("s1")])


async def test_repairs_are_bounded_and_an_effect_is_still_told(start, model, bank):
    user = User(await start(typed(*bank.tools, max_repairs=1)))
    model.add(call("transfer", **RENT), "Sent.", "{}")
    result = await user.confirm(await user.chat("Pay"))
    assert (code(result), states(result)) == ("MODEL_OUTPUT_INVALID", [("transfer", "succeeded")])
    assert result.error.message.startswith("transfer has succeeded. Then: The model's answer")
    assert f"[transfer ({result.effects[0].id}) is succeeded]" in words_of(result)
    assert not model.replies


async def test_a_failure_after_an_action_invites_no_second_one(start, model, bank):
    user = User(await start(typed(*bank.tools)))
    down = ProviderError("down", status=503, retryable=True, retry_after=3600)
    model.add(call("transfer", **RENT), down)
    result = await user.confirm(await user.chat("Pay"))
    assert (code(result), result.error.details) == ("MODEL_UNAVAILABLE", {"status": 503})


async def test_built_in_checks_read_inside_a_typed_answer(start, model):
    checks = [{"use": "mask_identifiers"}, {"use": "block_phrases", "phrases": ["top secret"]}]
    agent = Agent(name="A", output_type=RootModel[list[str]])
    user = User(await start(App(name="T", agents=[agent], guardrails=checks)))
    model.add(json.dumps(["a\n078-05-1120"]), json.dumps(["top\nsecret"]))
    assert (await user.chat("One")).data == ["a\n[SSN]"]
    assert code(await user.chat("Two")) == "MODEL_ANSWER_BLOCKED"


def test_a_bare_function_or_list_is_refused_in_plain_words():
    with pytest.raises(ValueError, match=r"(?s)^1 validation.*Write Guardrail\(on_message"):
        App(name="T", guardrails=[print])
    with pytest.raises(ValueError, match=r"(?s)^1 validation.*use RootModel"):
        Agent(name="A", output_type=list[Summary])


async def test_a_schema_that_a_provider_refuses_is_only_described(start, server):
    config = {
        "assistant": {"output_schema": {"type": "array"}},
        "models": {"routing": {"provider": "openai", "model": "m", "base_url": server.url}},
        "tools": [],
    }
    server.reply(whole({"error": {"message": "no arrays"}}, 400), says("[1]"))
    assert (await User(await start(config=config, model=None)).chat("List")).data == [1]
    assert ["response_format" in each.body for each in server.requests] == [True, False]


def claude_says(text):
    content = [{"type": "text", "text": text}]
    return whole(
        {
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": "end_turn",
            "usage": {},
        }
    )


@pytest.fixture
def two_providers(server, backend):
    second = LlmModel(provider="Anthropic", model="b", connection_name="Two")
    first = LlmModel(provider="Open AI", model="a", connection_name="One", fallbacks=[second])
    env = {"CONNECTION_ONE_BASE_URL": server.url, "CONNECTION_TWO_BASE_URL": backend.url}
    return {"ai_model": first, "env": env, "model": None}


async def test_another_wire_finishes_a_tool_exchange(start, server, backend, bank, two_providers):
    user = User(await start(*bank.tools, **two_providers))
    server.reply(says(None, wire.call("transfer", RENT), reasoning_content="my private thoughts"))
    server.otherwise = whole({"error": {"message": "down"}}, 503)
    backend.reply(claude_says("Sent."))
    result = await user.confirm(await user.chat("Pay my rent"))
    assert (result.message, result.meta.fallbacks, len(bank.received)) == ("Sent.", 1, 1)
    *_, called, answered = backend.last.body["messages"]
    assert called["content"][0]["id"] == answered["content"][0]["tool_use_id"]
    assert b"private thoughts" in server.last.raw
    assert b"private thoughts" not in backend.last.raw


async def test_the_same_wire_on_another_port_is_another_provider(
    start, server, backend, bank, two_providers
):
    two_providers["ai_model"].fallbacks[0].provider = "Open AI"
    server.reply(says(None, wire.call("balance", {}), reasoning_content="private"), wire.DROP)
    backend.reply(says(None, wire.call("balance", {})), says("1000."))
    assert (await User(await start(*bank.tools, **two_providers)).chat("?")).message == "1000."
    assert (len(server.requests), b"private" in backend.last.raw) == (2, False)


async def test_no_fallback_for_a_refusal_and_no_second_stream(
    start, server, backend, two_providers
):
    runtime = await start(**two_providers)
    server.reply(
        whole({"error": {"message": "bad key"}}, 401), Raw(sse(delta(content="Hal")).pieces)
    )
    assert (code(await User(runtime).chat("Hi")), backend.requests) == ("MODEL_NOT_CONFIGURED", [])
    backend.reply(claude_says("Whole."))
    *events, last = [event async for event in runtime.stream.chat(session_id="s2", message="Hi")]
    assert ([event.text for event in events], last.result.message) == (["Hal"], "Whole.")


async def test_a_fallback_that_fails_is_named(start, server, backend, two_providers):
    server.reply(wire.DROP)
    backend.reply(whole({"error": {"message": "bad key"}}, 401))
    assert "the fallback b" in (await User(await start(**two_providers)).chat("Hi")).error.message


def using(input_tokens, output_tokens):
    choice = {"message": {"content": "OK"}, "finish_reason": "stop"}
    return whole(
        {
            "choices": [choice],
            "usage": {"prompt_tokens": input_tokens, "completion_tokens": output_tokens},
        }
    )


def budgeted(url, **budgets):
    model = {
        "provider": "openai",
        "model": "m",
        "base_url": url,
        "price": {"input": 1000, "output": 2000, "cache_write": 1000},
    }
    return {
        "models": {"routing": model},
        "budgets": {"default_max_tokens": 200, **budgets},
        "tools": [],
    }


SPENDER = """
import asyncio, json, sys
from agent_runtime import AgentRuntime

async def main(config, store, name):
    async with await AgentRuntime.create(config=json.loads(config), session_store=store) as runtime:
        ids = (f"{name}{n}" for n in range(25))
        turns = (runtime.chat(session_id=id, user_id="u1", message="Hi") for id in ids)
        print(json.dumps([r.error and r.error.message for r in await asyncio.gather(*turns)]))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.heavy
def test_fifty_turns_from_two_processes_stay_within_a_budget(store, server):
    server.otherwise = lambda _: threading.Event().wait(0.3) or using(600, 200)
    config = json.dumps(budgeted(server.url, user_day={"tokens": 10_000}))
    running = [
        subprocess.Popen([sys.executable, "-c", SPENDER, config, store, n], stdout=subprocess.PIPE)
        for n in "ab"
    ]
    errors = [error for process in running for error in json.loads(process.communicate()[0])]
    assert 10 <= errors.count(None) == len(server.requests) <= 10_000 // 800
    assert all("budget user_day.tokens of 10,000" in error for error in filter(None, errors))
    assert server.last.body["max_tokens"] == 200


@pytest.mark.parametrize(
    ("period", "fresh"), [("session", [True, False]), ("user_day", [False, True])]
)
async def test_what_is_not_spent_comes_back(start, store, server, clock, period, fresh):
    user = User(await start(config=budgeted(server.url, **{period: {"cost": 2.5}}), model=None))
    server.reply(whole({"error": {"message": "no"}}, 401))
    server.otherwise = using(100, 200)  # 0.5 each, where over 1.1 is reserved
    await user.chat("Hi")
    results = [await user.chat("Hi") for _ in range(4)]
    assert list(map(code, results)) == [None, None, None, "RATE_BUDGET_EXCEEDED"]
    assert results[-1].error.details == {"budget": f"{period}.cost"}
    elsewhere = await User(user.runtime, "s2").chat("Hi")
    clock.advance(hours=1)
    assert [not each.error for each in (elsewhere, await user.chat("Hi"))] == fresh


@pytest.mark.parametrize(("cache_write", "is_refused"), [(None, True), (1000, False)])
async def test_input_is_reserved_as_if_written_to_the_cache(start, server, cache_write, is_refused):
    config = budgeted(server.url, turn={"cost": 25})
    config["models"]["routing"]["price"]["cache_write"] = cache_write
    server.otherwise = using(100, 200)
    result = await User(await start(config=config, model=None)).chat("a" * 20_000)
    assert (code(result) == "RATE_BUDGET_EXCEEDED", not server.requests) == (is_refused,) * 2


async def test_a_turns_budget_and_usage_that_is_not_told(start, model, bank):
    user = User(await start(*bank.tools, budgets={"turn": {"tokens": 3500}}))
    model.add(call("balance"), "Hello.")
    result = await user.chat("Balance?")
    assert (result.data, result.meta.model_error.details) == (1000, {"budget": "turn.tokens"})
    assert (await user.chat("Hi")).message == "Hello."


async def test_a_cost_budget_needs_prices(start):
    llm = LlmModel(provider="Open AI", model="m")
    with pytest.raises(AgentRuntimeError, match="needs a price for each model"):
        await start(ai_model=llm, budgets={"turn": {"cost": 1}}, model=None)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (f"It is {CARD}.", "It is [card ending 4242]."),
        (f"{CARD} 12 28 123", "[card ending 4242] 12 28 123"),
        (
            "12 3782-822463-10005, card:5555555555554444",
            "12 [card ending 0005], card:[card ending 4444]",
        ),
        ("GB82 WEST 1234 5698 7654 32 please", "[IBAN ending 5432] please"),
        ("de89370400440532013000, 078-05-1120", "[IBAN ending 3000], [SSN]"),
        ("Order 4242424242424241 on 2030-01-11 10.30, +44 20 7946 0958, GB00 NOTANIBAN12345", None),
    ],
)
def test_identifiers_are_masked(text, masked):
    assert mask_identifiers(text) == (masked or text)


async def test_a_card_number_is_neither_stored_nor_sent(start, store, model):
    config = {"guardrails": [{"use": "mask_identifiers"}], "tools": []}
    user = User(await start(config=config))
    model.add(f"I guess {CARD}")
    result = await user.chat(f"Use {CARD}", attachments=[Attachment("a.txt", CARD.encode())])
    assert result.message == "I guess [card ending 4242]"
    assert CARD not in repr([model.requests, everything_in(store)])


async def test_a_blocked_answer_is_never_streamed(start, server):
    server.reply(says("The SECRET  plan is this."), says("All is well."))
    app = App(
        name="T",
        ai_model=LlmModel(provider="Open AI", model="m"),
        guardrails=[{"use": "block_phrases", "phrases": ["secret plan"], "message": "Not that."}],
    )
    runtime = await start(app, model=None, env={"OPENAI_BASE_URL": server.url})

    async def events(message):
        return [event async for event in runtime.stream.chat(session_id="s", message=message)]

    [only] = await events("Tell me")
    assert (code(only.result), only.result.error.message) == ("MODEL_ANSWER_BLOCKED", "Not that.")
    assert code((await events("The secret plan?"))[0].result) == "INPUT_BLOCKED"
    assert [event.text for event in await events("How are you?")] == ["All is well.", None]
    assert "plan" not in str(await runtime.history("s")) + str(server.last.body)


async def test_a_tool_call_is_rewritten_or_blocked_before_it_is_proposed(start, model, bank):
    async def limit(tool, arguments):
        if arguments.get("amount", 0) > RequestContext().context["limit"]:
            raise Blocked("Over the limit.")
        return arguments | {"to": arguments["to"].title()}

    user = User(
        await start(*bank.tools, guardrails=[Guardrail(on_tool_call=limit)]), context={"limit": 100}
    )
    model.add(
        call("transfer", to="landlord"), call("transfer", amount=900), call("transfer", amount=50)
    )
    await user.chat("Pay")
    assert (await user.chat("900")).confirmation.preview == RENT
    assert model.requests[-1].messages[-1]["content"] == "Error: It was blocked: Over the limit."
    assert code(await user.invoke("transfer", RENT | {"amount": 101})) == "INPUT_BLOCKED"


@pytest.mark.parametrize("check", [lambda text: 1 / 0, lambda text: False])
async def test_a_guardrail_that_fails_blocks(start, check):
    user = User(await start(guardrails=[Guardrail(on_message=check)]))
    assert (
        await user.chat("Hi")
    ).error.message == "A guardrail failed, so this was not let through."
