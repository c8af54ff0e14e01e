"""The start of a request stays the same, and cached tokens are counted and priced."""

from itertools import pairwise

import pytest

from agenticai_core.designtime.models import Agent, App, MemoryStore, Namespace, Prompt, Tool
from agenticai_core.runtime.sessions.request_context import RequestContext
from agenticai_core.testing import call
from benchmarks.prompt_cache import MODELS, repeated_share
from tests.support.apps import User, code
from tests.support.model_server import says, whole
from tests.support.stores import everything_in, query
from tests.support.vendor import refuses
from tests.support.wires import anthropic_message


@pytest.mark.heavy
@pytest.mark.parametrize("provider", MODELS)
async def test_most_of_each_request_repeats_the_one_before(provider):
    assert await repeated_share(provider) >= 0.85


async def test_anthropic_is_asked_to_cache_unless_it_refuses(user_of, vendor):
    long = Tool.register("look", "Look. " * 400)(lambda: None)
    user = await user_of("anthropic", "m", long)
    await user.chat("Hi")
    body = vendor.server.last.body
    assert body["cache_control"] == body["system"][0]["cache_control"] == {"type": "ephemeral"}
    vendor.rules = [refuses("cache_control", "cache_control: Extra inputs are not permitted")]
    assert [(await user.chat("Hi")).message for _ in range(2)] == ["Done."] * 2
    assert len(vendor.refused) == 1


@pytest.fixture
async def user(start, store):
    @Tool.register(effect="read-only")
    async def note(name: str | None = None):
        memory = RequestContext().get_memory()
        await (
            memory.set_content("notes", {"name": name}) if name else memory.delete_content("notes")
        )

    prompt = Prompt(
        system="Be kind.\nTheir name:\n{{memory.notes.name}}\nOn {{memory.sessionMeta.os}}."
    )
    notes = {"scope": "USER_SPECIFIC", "retention_policy": "MONTH", "schema_definition": {}}
    stores = [MemoryStore(name="Notes", technical_name="notes", **notes)]
    agents = [Agent(name="A", prompt=prompt, tools=[note])]
    return User(await start(App(name="T", agents=agents, memory_stores=stores)))


async def test_a_change_of_date_or_memory_is_told_once_after_what_was_sent(user, model, clock):
    model.add(call("note", name="Ann"), "Noted.", "Hello.", "Hello.")
    await user.chat("I am Ann")
    clock.advance(days=1)
    for _ in range(2):
        await user.chat("Hi")
    requests = [request.messages for request in model.requests]
    assert all(b[: len(a)] == a for a, b in pairwise(requests))
    assert requests[1][-1]["content"].endswith("now reads:\nTheir name:\nAnn")
    assert "Today is Tuesday, 2030-01-08" in requests[2][-2]["content"]
    assert str(requests[3]).count("now reads") == 2
    assert "now reads" not in str(await user.runtime.history("s1"))


async def test_a_deleted_value_leaves_the_prompt_and_metadata_is_never_stored(user, model, store):
    model.add("Hello.", "Hello.", "Hello.")
    for name in ("Ann", "Bea", None):
        await User(user.runtime, "other").invoke("note", {"name": name})
        await user.chat("Hi", metadata={"os": "PrivateOS"})
    seen = [
        [name in str(each.messages) for name in ("Ann", "Bea", "PrivateOS")]
        for each in model.requests
    ]
    assert seen == [[True, False, True], [True, True, True], [False, False, True]]
    assert b"PrivateOS" not in everything_in(store)


@pytest.mark.parametrize(
    ("template", "before", "after", "tenant", "prompt"),
    [
        ("Notes: {{memory.m.a}}", ["tea", "ill"], ["tea"], "acme", 'Notes: ["tea"]'),
        ("Notes: {{memory.m.a}}", ["tea", "ill"], ["tea", "jam"], "acme", 'Notes: ["tea","jam"]'),
        ("Notes: {{memory.m.a}}", {"x": 1, "y": 2}, {"z": 3}, "acme", 'Notes: {"z":3}'),
        ("Notes: {{memory.m.a}}", "tea, ill", "tea", "acme", "Notes: tea"),
        ("Notes: {{memory.m.a}}", "tea", "jam", "globex", "Notes: jam"),
        ("City: Ely\nCity: {{memory.m.a}}", "York", "Leeds", "acme", "City: Ely\nCity: Leeds"),
        ("Notes: {{memory.m.a}}", ["tea"], ["tea", "jam"], "acme", None),
    ],
)
async def test_the_prompt_is_rewritten_when_an_update_would_not_do(
    start, model, template, before, after, tenant, prompt
):
    @Tool.register(effect="read-only")
    async def put(fields: dict):
        await RequestContext().get_memory().set_content("m", fields)

    kept = {"scope": "USER_SPECIFIC", "retention_policy": "MONTH", "schema_definition": {}}
    namespaces = [Namespace(name="tenant", value="{tenant}")]
    stores = [MemoryStore(name="M", technical_name="m", namespaces=namespaces, **kept)]
    agents = [Agent(name="A", prompt=Prompt(custom=template), tools=[put])]
    runtime = await start(App(name="T", agents=agents, memory_stores=stores))
    for value, context in ((before, {"tenant": "acme"}), (after, {"tenant": tenant})):
        await User(runtime, "other", context=context).invoke("put", {"fields": {"a": value}})
        model.add("Hello.")
        await User(runtime, context=context).chat("Hi")
    first, second = (request.messages for request in model.requests)
    written = first[0]["content"].partition("\n\n")[0]
    assert second[0]["content"].partition("\n\n")[0] == (prompt or written)
    assert ("now reads" in str(second)) == (prompt is None)


async def test_offered_tools_stay_until_another_is_needed(start, model):
    words = [f"{a}{b}" for a in ("sun", "moon", "star") for b in ("dial", "beam", "rise")]
    tools = [Tool.register(word, f"Show the {word}.")(lambda: None) for word in words]
    user = User(await start(*tools, routing={"candidate_limit": 4}))
    for said in ("starrise", "Thanks", "sundial", "moonbeam", "moonbeam"):
        model.add("Yes.")
        await user.chat(said)
    first, thanks, held, needed, again = (list(request.tools) for request in model.requests)
    assert first == thanks == held != needed == again
    assert ("starrise" in first, "moonbeam" in needed, len(needed)) == (True, True, 4)


def spent(store):
    return query(store, "SELECT used FROM onceward_rates")[0][0]


@pytest.mark.parametrize(
    ("prices", "cost"),
    [
        ({}, 400 + 4000 + 1000 + 200),
        ({"cached_input": 0.5, "cache_write": 8}, 400 + 500 + 1600 + 200),
    ],
)
async def test_cached_tokens_are_reported_and_priced(user_of, vendor, store, prices, cost):
    usage = {"input_tokens": 100, "output_tokens": 10}
    usage |= {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}
    vendor.server.reply(
        whole(anthropic_message({"type": "text", "text": "Hi."}) | {"usage": usage})
    )
    llm = {"price": {"input": 4, "output": 20, **prices}}
    meta = (
        await (await user_of("anthropic", "m", llm=llm, budgets={"session": {"cost": 1}})).chat(
            "Hi"
        )
    ).meta
    assert (meta.input_tokens, meta.cached_tokens, meta.cache_write_tokens) == (1300, 1000, 200)
    assert spent(store) == cost


@pytest.mark.heavy
async def test_each_try_is_counted_and_must_fit_the_budget(user_of, vendor, store):
    user = await user_of("openai", "m", budgets={"session": {"tokens": 3000}})
    vendor.server.reply(says(""), whole({}, 503, retry_after="0"))
    meta = (await user.chat("Hi")).meta
    assert (meta.retries, meta.input_tokens, meta.output_tokens, spent(store)) == (2, 22, 14, 36)
    vendor.server.reply(whole({"choices": [{"finish_reason": "error"}]}))  # its usage is unknown
    assert code(await user.chat("Hi")) == "RATE_BUDGET_EXCEEDED"
