"""Requests fit their model, by the table or after one refusal."""

import json

import pytest
from pydantic import BaseModel, Field, ValidationError

from agent_core import ConfigError
from agent_core.plugins import OpenAICompatibleProvider
from agenticai_core.designtime.models import Agent, App, LlmModel, Tool
from onceward.llm.profiles import profile_of
from tests.support import vendor as rules
from tests.support.apps import RENT, User, code
from tests.support.model_server import Raw, call, says, sse, whole
from tests.support.vendor import refusal, refuses, thinking_in
from tests.support.wires import (
    anthropic_events,
    anthropic_message,
    asking,
    config,
    gemini_reply,
    tool,
)

PAY = "transfer", RENT


@pytest.mark.parametrize(
    ("model", "facts"),
    [
        ("gpt-4.1-mini", ""),
        ("gpt-35-turbo", ""),
        ("gpt-5.4-mini", ""),
        ("gpt-5-chat-latest", ""),
        ("gpt-5-mini", "reasons temperature"),
        ("o4-mini", "reasons temperature"),
        ("gpt-5.5-2026-04-23", "reasons temperature"),
        ("gpt-5.6-luna", "reasons temperature responses"),
        ("openai/gpt-6.2-sol", "reasons temperature responses"),
        ("claude-haiku-4-5-20251001", ""),
        ("claude-sonnet-4-20250514", ""),
        ("claude-3-5-sonnet-latest", ""),
        ("claude-opus-4-7", "temperature"),
        ("claude-sonnet-5", "reasons temperature"),
        ("claude-sonnet-5-20260601", "reasons temperature"),
        ("us.anthropic.claude-sonnet-5-5-v1:0", "reasons temperature binds"),
        ("anthropic/claude-fable-5.1", "reasons temperature binds"),
        ("mistral-small-latest", ""),
    ],
)
def test_the_table(model, facts):
    profile = profile_of({"model": model})
    found = {
        "reasons": profile.reasons,
        "temperature": "temperature" in profile.refuses,
        "responses": profile.tools_need_responses,
        "binds": profile.binds_thinking,
    }
    assert [fact for fact, holds in found.items() if holds] == facts.split()


def test_a_wrong_override_is_named(core, server):
    with pytest.raises(ValidationError, match="Did you mean 'wire'"):
        LlmModel(provider="openai", model="m", profile={"wires": "chat"})
    with pytest.raises(ConfigError, match="chat or responses"):
        core.send_request(asking(), config(server, profile={"wire": "rest"}))


@pytest.mark.parametrize(
    ("provider", "model", "profile", "refusals", "path"),
    [
        ("openai", "gpt-5.6-luna", None, 0, "/responses"),
        ("azure", "gpt-6.2-sol", None, 0, "/openai/v1/responses"),
        ("azure", "production", {"like": "gpt-5.6"}, 0, "/openai/v1/responses"),
        ("azure", "production", None, 1, "/openai/v1/responses"),
        ("openai", "next", {"wire": "responses"}, 0, "/responses"),
    ],
)
async def test_tools_go_to_responses(
    user_of, vendor, bank, provider, model, profile, refusals, path
):
    vendor.rules, vendor.plan = [rules.no_tools_on_chat], [PAY]
    user = await user_of(provider, model, *bank.tools, llm={"profile": profile})
    assert (await user.confirm(await user.chat("Pay"))).message == "Done."
    assert ({request.path for request in vendor.accepted}, len(vendor.refused)) == (
        {path},
        refusals,
    )
    assert bank.received == [("Landlord", 50)]


async def test_a_gateway_without_responses_is_used_on_chat(user_of, vendor, bank):
    vendor.rules = [lambda request: "responses" in request.path and refusal("No route", 404)]
    user = await user_of("openai", "gpt-5.6-luna", *bank.tools)
    assert [(await user.chat("Hi")).message for _ in range(2)] == ["Done."] * 2
    assert len(vendor.refused) == 1


def test_a_request_that_was_written_for_chat_stays_on_it(core, vendor, server):
    class Extension:
        name = "extension"

    settings = config(server, model="gpt-5.6-luna", tools=[tool("look")], temperature=0.2)
    core.send_request(asking(), settings | {"extra_body": {"reasoning_effort": "none"}})
    assert server.last.body["temperature"] == 0.2
    core.send_request(asking(), settings | {"profile": {"wire": "chat"}})
    core.register_provider(OpenAICompatibleProvider, [Extension])
    core.send_request(asking(), settings)
    assert {request.path for request in server.requests} == {"/chat/completions"}


TEMPERATURE = "Unsupported value: 'temperature' does not support 0.2 with this model."


@pytest.mark.parametrize(
    ("provider", "known", "setting", "rule"),
    [
        ("openai", "gpt-5-mini", "temperature", refuses("temperature", TEMPERATURE)),
        (
            "openai_responses",
            "gpt-6-sol",
            "top_p",
            refuses("top_p", "Unsupported parameter: 'top_p'"),
        ),
        (
            "anthropic",
            "claude-sonnet-5",
            "temperature",
            refuses("temperature", "`temperature` is deprecated for this model."),
        ),
        (
            "gemini",
            "gemini-3.8-flash",
            "frequency_penalty",
            refuses("frequencyPenalty", "Penalty is not enabled for this model"),
        ),
    ],
)
@pytest.mark.parametrize("is_known", [True, False])
async def test_a_refused_setting_is_dropped_with_one_warning(
    user_of, vendor, caplog, provider, known, setting, rule, is_known
):
    vendor.rules, llm = [rule], {"modelConfig": {setting: 0.2}}
    user = await user_of(provider, known if is_known else "next", llm=llm)
    assert [(await user.chat("Hi")).message for _ in range(3)] == ["Done."] * 3
    assert len(vendor.refused) == (not is_known)
    assert caplog.text.count(f"does not accept {setting}") == 1


async def test_several_causes_are_mended_in_one_call(user_of, vendor, bank):
    cap = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens'."
    vendor.rules = [refuses("temperature", TEMPERATURE), refuses("max_tokens", cap)]
    vendor.rules.append(refuses("stream_options", "Unknown parameter: 'stream_options'."))
    llm = {"modelConfig": {"temperature": 0.2, "max_tokens": 99}}
    user = await user_of("openai", "next", llm=llm)
    first, second = await user.chat("Hi"), await user.chat("Hi")
    assert (first.meta.retries, second.meta.retries) == (len(vendor.refused), 0)
    assert vendor.server.last.body["max_completion_tokens"] == 99


@pytest.mark.parametrize("message", ["temperature: must be at most 1", "Unsupported image type"])
async def test_a_refusal_that_names_no_cause_of_ours_is_final(user_of, vendor, message):
    vendor.rules = [lambda _: refusal(message)]
    user = await user_of("anthropic", "next", llm={"modelConfig": {"temperature": 1.5}})
    assert (code(await user.chat("Hi")), len(vendor.refused)) == ("MODEL_REJECTED", 1)


@pytest.mark.parametrize(("model", "refusals"), [("claude-sonnet-5-5", 0), ("next", 1)])
async def test_thinking_goes_back_while_it_is_valid(user_of, vendor, bank, clock, model, refusals):
    vendor.rules, vendor.plan = [rules.binds_thinking], ["Hello.", PAY, "Use the button."]
    user = await user_of("anthropic", model, *bank.tools, session={"max_history_messages": 30})
    await user.chat("Hi")
    clock.advance(days=1)
    asked = await user.chat("Pay")
    await user.chat("yes")
    assert len(thinking_in(vendor.server.last)) == 2
    results = [await user.confirm(asked), *[await user.chat(f"Hi {n}") for n in range(25)]]
    assert {result.message for result in results} == {"Done."}
    assert thinking_in(vendor.server.last)
    assert len(vendor.refused) == refusals


async def test_thinking_that_is_refused_anyway_is_dropped_for_good(user_of, vendor):
    user = await user_of("anthropic", "claude-sonnet-5-5")
    for _ in range(2):
        await user.chat("Hi")
    [first] = thinking_in(vendor.server.last)
    vendor.rules = [refuses(first, "Invalid `signature` in `thinking` block"), rules.binds_thinking]
    assert [(await user.chat("Hi")).message for _ in range(3)] == ["Done."] * 3
    assert (len(vendor.refused), len(thinking_in(vendor.server.last))) == (1, 2)


@pytest.mark.parametrize(("model", "refusals"), [("deepseek-v4-flash", 0), ("next", 1)])
async def test_a_call_of_the_runtimes_has_reasoning_content(user_of, vendor, bank, model, refusals):
    vendor.rules = [rules.needs_reasoning_content]
    user = await user_of("deepseek", model, *bank.tools)
    await user.invoke("balance")
    assert [(await user.chat("Hi")).message for _ in range(2)] == ["Done."] * 2
    assert len(vendor.refused) == refusals


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("anthropic", "claude-haiku-4-5"),
        ("anthropic", "next"),
        ("openrouter", "anthropic/claude-opus-5"),
    ],
)
async def test_refused_input_names_are_mapped_there_and_back(user_of, vendor, provider, model):
    names = ["$filter", "ids[]", "ids__", "größe", "x" * 65]
    schema = {"properties": {name: {"type": "integer"} for name in names}, "required": names}
    find = Tool.register("find", effect="read-only", input_schema=schema)(lambda **given: given)

    def fill(request):
        [declared] = request.body["tools"]
        sent = declared.get("input_schema") or declared["function"]["parameters"]
        fill.sent = {name: position for position, name in enumerate(sent["required"])}
        return "find", fill.sent

    vendor.rules, vendor.plan = [rules.plain_input_names], [fill]
    result = await (await user_of(provider, model, find)).chat("Find")
    assert result.data == {name: position for position, name in enumerate(names)}
    called = json.dumps(vendor.server.last.body["messages"][-2])
    assert all(name in called for name in fill.sent)


class Ticket(BaseModel):
    topic: str = Field(max_length=9)
    parts: list["Ticket"] | None = None


class Tally(BaseModel):
    counts: dict[str, int]


async def test_an_answers_schema_is_in_anthropics_subset_or_else_described(start, vendor):
    def typed(kind):
        llm = LlmModel(provider="anthropic", model="m")
        app = App(name="T", ai_model=llm, agents=[Agent(name="A", output_type=kind)])
        return start(app, model=None, env=vendor.env)

    vendor.plan = ['{"topic": "card"}', '{"counts": {"a": 1}}']
    assert (await User(await typed(Ticket)).chat("Hi")).data["topic"] == "card"
    sent = vendor.server.last.body["output_config"]["format"]["schema"]["$defs"]["Ticket"]
    assert sent["additionalProperties"] is False
    assert sent["properties"]["topic"] == {
        "title": "Topic",
        "type": "string",
        "description": '{"maxLength":9}',
    }
    assert (await User(await typed(Tally)).chat("Hi")).data == {"counts": {"a": 1}}
    assert "output_config" not in vendor.server.last.body


def claude(*blocks, stop):
    message = anthropic_message(*blocks, stop=stop)
    return lambda request: (
        sse(*anthropic_events(message)) if request.body["stream"] else whole(message)
    )


def gemini(*parts, finish):
    reply = gemini_reply(*parts, finish=finish)
    return lambda request: (sse if "alt=sse" in request.path else whole)(reply)


def uses(n):
    return {"type": "tool_use", "id": f"t{n}", "name": "tip", "input": {}}


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("anthropic", claude(uses(1), uses(2), stop="schema_enforcement_failed")),
        ("anthropic", claude(uses(1), uses(2), stop="refusal")),
        ("anthropic", claude(uses(1), stop="model_context_window_exceeded")),
        ("anthropic", claude(uses(1), uses(2), stop="a_new_reason")),
        ("gemini", gemini(*[{"functionCall": {"name": "tip"}}] * 2, finish="OTHER")),
        ("gemini", gemini(*[{"functionCall": {"name": "tip"}}] * 2, finish="SAFETY")),
        ("openai", says(None, call("tip", {}, "a"), call("tip", {}, "b"), finish="content_filter")),
        ("vllm", says(None, call("tip", {}), finish="abort")),
    ],
)
async def test_a_call_that_its_finish_reason_voids_is_not_run(user_of, vendor, provider, reply):
    tip = Tool.register("tip", effect="side-effect", confirm=False)(lambda: "Tipped.")
    user = await user_of(provider, "m", tip)
    vendor.server.reply(reply)
    await user.chat("Tip")
    assert await user.runtime.effects() == []


@pytest.mark.parametrize(
    "slip",
    [
        says(""),
        says("\n", reasoning_content="Hm."),
        refusal("Tool call validation failed", code="tool_use_failed"),
        Raw(
            [b'{"error": {"code": "tool_use_failed", "status_code": 400}}'], 200, "application/json"
        ),
    ],
)
async def test_the_models_own_slip_is_tried_again(user_of, vendor, slip):
    user = await user_of("groq", "m")
    vendor.server.reply(slip)
    result = await user.chat("Hi")
    assert (result.message, result.meta.model_calls, result.meta.retries) == ("Done.", 1, 1)


async def test_our_default_caps_leave_room_for_reasoning(user_of, vendor):
    def cap(request):
        return request.body.get("max_tokens") or request.body["max_completion_tokens"]

    await (await user_of("anthropic", "claude-sonnet-5")).chat("Hi")
    assert cap(vendor.server.last) == 16_384
    for tokens, expected in ((100_000, 13_312), (5000, 1024)):
        await (await user_of("openai", "gpt-5-mini", budgets={"turn": {"tokens": tokens}})).chat(
            "Hi"
        )
        assert cap(vendor.server.last) == expected

    vendor.server.reply(says("", finish="length"))
    unknown = await user_of("openai", "next", budgets={"turn": {"tokens": 100_000}})
    assert ((await unknown.chat("Hi")).message, cap(vendor.server.last)) == ("Done.", 13_312)

    vendor.server.reply(says("", finish="length"))
    capped = await user_of("openai", "gpt-5-mini", llm={"modelConfig": {"max_tokens": 50}})
    assert "so raise that" in (await capped.chat("Hi")).error.message
    assert cap(vendor.server.last) == 50


@pytest.mark.parametrize(
    ("model", "stated", "seconds"),
    [("gpt-4.1", {}, 30), ("gpt-5.6-luna", {}, 300), ("gpt-5.6-luna", {"timeout_ms": 9000}, 9)],
)
async def test_a_model_that_reasons_has_longer(start, vendor, monkeypatch, model, stated, seconds):
    from onceward.llm import transport

    limits, exchange = [], transport.exchange
    monkeypatch.setattr(transport, "exchange", lambda r: limits.append(r.timeout) or exchange(r))
    written = {"models": {"routing": {"provider": "openai", "model": model, **stated}}, "tools": []}
    await User(await start(config=written, model=None, env=vendor.env)).chat("Hi")
    assert limits == [seconds]
