"""A conversation of any length fits its model, and what was done stays in view."""

import itertools

import pytest

from agent_core import ProviderError
from agent_runtime import Attachment
from agenticai_core.designtime.models import Tool
from agenticai_core.testing import call
from onceward.llm.refusals import share_that_fits
from onceward.llm.transport import reported_error
from tests.support import vendor as rules
from tests.support.apps import RENT, Bank, User, code
from tests.support.model_server import assert_paired

DONE = "transfer (to: Landlord, amount: 50): succeeded"


def reading(size):
    pages = itertools.count()
    return Tool.register("read", effect="read-only")(
        lambda: f"page {next(pages)} " + "word " * (size // 5)
    )


def is_summary(request):
    return b"Summarise this part" in request.raw


@pytest.mark.parametrize(
    ("body", "status", "share"),
    [
        ({"message": "prompt is too long: 250000 tokens > 200000 maximum"}, 400, 0.8),
        (
            {
                "message": "This model's maximum context length is 8,000 tokens. However, you "
                "requested 16,000 tokens (15000 in the messages, 1000 in the completion)."
            },
            400,
            0.5,
        ),
        (
            {
                "message": "Your input exceeds the context window of this model.",
                "code": "context_length_exceeded",
            },
            None,
            None,
        ),
        (
            {
                "message": "The input token count (2000000) exceeds the maximum "
                "number of tokens allowed (1000000)."
            },
            400,
            0.5,
        ),
        (
            {"message": "request (8192 tokens) exceeds the available context size (4096 tokens)"},
            400,
            0.5,
        ),
        ({"message": "Input is too long for requested model."}, 400, None),
        ({"message": "Please reduce the length of the messages or completion."}, 400, None),
        (
            {"message": "Provider returned error", "metadata": {"raw": "prompt is too long"}},
            400,
            None,
        ),
        ({"message": "Request Entity Too Large"}, 413, None),
        (
            {"message": "input length and `max_tokens` exceed context limit: 8000 + 2000 > 8000"},
            400,
            0.75,
        ),
        (
            {
                "message": "'max_tokens' or 'max_completion_tokens' is too large: 1024. This "
                "model's maximum context length is 4096 tokens and your request has 4096 input "
                "tokens (1024 > 4096 - 4096)."
            },
            400,
            0.75,
        ),
        (
            {
                "message": "`inputs` tokens + `max_new_tokens` must be <= 2100. "
                "Given: 4000 `inputs` tokens and 100 `max_new_tokens`"
            },
            422,
            0.5,
        ),
        ({"message": "max_tokens of 4096 is too much for a context window of 64000"}, 400, None),
        ({"message": "Error code: 400 - the context length is 8192"}, 400, None),
        (
            {"message": "Input length 4000 exceeds the maximum allowed input length of 2000"},
            400,
            0.5,
        ),
        ({"message": "Range of input length should be [1, 2000]"}, 400, None),
        ({"message": "Your request exceeded model token limit: 2000"}, 400, None),
        ({"message": "too many tokens: the prompt cannot exceed 2000 - received 4000"}, 400, 0.5),
    ],
)
def test_each_vendors_words_for_too_long(body, status, share):
    error = reported_error({"error": body}, status)
    assert (error.is_too_long, error.retryable, share_that_fits(error)) == (True, False, share)


def test_throttling_is_not_taken_for_a_full_window():
    body = {"message": "Too many tokens, please wait before trying again."}
    assert not reported_error({"error": body}).is_too_long


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("turns", "summarize"),
    [
        (120, False),
        (120, True),
        *(pytest.param(1000, s, marks=pytest.mark.slow) for s in (False, True)),
    ],
)
@pytest.mark.parametrize(("provider", "name"), [("openai", "m"), ("anthropic", "claude-opus-5-5")])
async def test_a_long_conversation_in_a_small_window(
    user_of, vendor, bank, provider, name, turns, summarize
):
    vendor.rules = [rules.window(6000), *[rules.binds_thinking] * (provider == "anthropic")]
    steps = []
    vendor.otherwise = lambda request: (
        "A summary." if is_summary(request) or not steps else steps.pop()
    )
    user = await user_of(
        provider, name, *bank.tools, reading(30_000), session={"summarize": summarize}
    )
    for turn in range(1, turns + 1):
        if turn % 10 == 2:
            steps += ["Done.", ("transfer", RENT | {"amount": 48 + turn})]
            result = await user.confirm(await user.chat("Pay"))
        else:
            steps += ["Done.", ("read", {})]
            result = await user.chat(f"Turn {turn}: read on")
        assert (result.message, result.meta.model_error) == ("Done.", None), turn
    last = vendor.server.last
    assert DONE.encode() in last.raw
    assert (b"A summary." in last.raw, any(map(is_summary, vendor.accepted))) == (summarize,) * 2
    assert len(vendor.refused) <= 5
    if provider == "openai":
        for request in vendor.accepted:
            assert_paired(request.body["messages"])


async def test_a_refusal_with_no_numbers_is_mended_and_remembered(user_of, vendor):
    vendor.rules = [rules.window(2000, "Input is too long for requested model.")]
    user = await user_of("gemini", "m")
    assert {(await user.chat("word " * 200)).message for _ in range(40)} == {"Done."}
    assert len(vendor.refused) == 1


async def test_a_message_that_cannot_fit_costs_no_history(user_of, vendor):
    vendor.rules = [rules.window(2000)]
    user = await user_of("openai", "m")
    await user.chat("My name is Ann")
    refused = await user.chat("word " * 3000)
    assert (code(refused), "too long" in refused.error.message) == ("MODEL_REJECTED", True)
    assert (await user.chat("Who am I?")).message == "Done."
    assert b"My name is Ann" in vendor.server.last.raw


async def test_old_results_are_shortened_before_anything_is_dropped(start, model, store):
    parts = reading(5000), {"session": {"max_history_tokens": 5000}}
    user = User(await start(parts[0], **parts[1]))
    for turn in range(4):
        model.add(call("read"), "Read.")
        await user.chat(f"Turn {turn}")
    before = model.requests[-1].messages
    results = [len(message["content"]) for message in before if message["role"] == "tool"]
    assert (before[1]["content"], [size > 5000 for size in results]) == (
        "Turn 0",
        [False] * 3 + [True],
    )
    history = await user.runtime.history("s1")
    assert [len(entry["content"]) > 5000 for entry in history if entry["role"] == "tool"] == [
        True
    ] * 4

    model.add("Hello.")
    await User(await start(parts[0], **parts[1])).chat("From another process")
    assert model.requests[-1].messages[: len(before)] == before


async def test_actions_bindings_and_the_question_outlast_the_message_limit(start, model, store):
    bank = Bank()
    identify = Tool.register("identify", effect="read-only", binds={"customer": "$.id"})(
        lambda: {"id": 7}
    )
    hidden = {"binds": {"account": "$.iban"}, "response": {"private_fields": ["iban"]}}
    sign_in = Tool.register("sign_in", effect="read-only", **hidden)(lambda: {"iban": "PRIVATE"})
    user = User(await start(*bank.tools, identify, sign_in, session={"max_history_messages": 8}))
    await user.invoke("identify")
    await user.invoke("sign_in")
    await user.do("transfer", RENT)
    bank.then.append(OSError())
    [lost] = (await user.do("transfer", {"to": "Gym", "amount": 5})).effects
    await User(user.runtime, "s2").do("transfer", {"to": "Elsewhere", "amount": 1})
    await user.invoke("transfer", {"to": "Vet", "amount": 9})

    async def view(turns):
        for _ in range(turns):
            model.add("Hello.")
            await user.chat("Hi")
        return str(model.requests[-1].messages)

    seen = await view(10)
    facts = DONE, "(to: Gym, amount: 5): outcome unknown", "customer is 7", "account is established"
    assert all(fact in seen for fact in (*facts, '{"to":"Vet","amount":9}, is pending')), seen
    assert ("PRIVATE" in seen, "Elsewhere" in seen) == (False, False)
    await user.runtime.resolve(lost.id, "succeeded")
    assert "outcome unknown" not in await view(1)


async def test_with_too_many_actions_both_ends_and_a_count_are_kept(start, model):
    bank = Bank(confirm=False)
    limits = {"max_history_tokens": 1500, "max_history_messages": 8}
    user = User(await start(*bank.tools, session=limits))
    for amount in range(50, 250):
        await user.invoke("transfer", RENT | {"amount": amount})
    model.add("Hello.")
    await user.chat("Hi")
    recap = model.requests[-1].messages[1]["content"]
    listed = recap.count("- transfer (")
    assert (DONE in recap, "amount: 249" in recap, len(recap) < 2500) == (True, True, True)
    assert f"- {200 - listed} more calls of transfer: succeeded" in recap


async def test_a_summary_is_stored_once_and_counts_against_budgets(user_of, vendor, store):
    vendor.otherwise = lambda request: "The user is Ann." if is_summary(request) else "Done."
    options = {"session": {"summarize": True, "max_history_messages": 8}}
    user = await user_of("openai", "m", **options, budgets={"session": {"tokens": 10**6}})
    results = [await user.chat(said) for said in ("I am Ann", "Two", "Three", "Four", "Five")]
    assert [(r.meta.model_calls, r.meta.input_tokens) for r in results[3:]] == [(1, 11), (2, 22)]
    assert b"user: I am Ann" in vendor.server.requests[-2].raw
    again = await user_of("openai", "m", **options)
    assert (await again.chat("Six")).meta.model_calls == 1
    assert (b"The user is Ann." in (raw := vendor.server.last.raw), b"I am Ann" in raw) == (
        True,
        False,
    )


async def test_if_summarising_fails_the_history_is_trimmed(start, model, bank):
    user = User(await start(*bank.tools, session={"summarize": True, "max_history_messages": 6}))
    await user.do("transfer", RENT)
    model.add("One.", "Two.", ProviderError("down", status=400), "Three.")
    assert [(await user.chat("Hi")).message for _ in range(3)] == ["One.", "Two.", "Three."]
    assert DONE in model.requests[-1].messages[1]["content"]
    assert len(model.requests[-1].messages) <= 6


async def test_old_attachments_count_towards_the_size(start, model):
    user = User(await start(session={"max_history_tokens": 3000}))
    for name in "abc":
        model.add("Read.")
        await user.chat(
            "Read it", attachments=[Attachment(f"{name}.txt", f"{name}{name} ".encode() * 2000)]
        )
    sent = str(model.requests[-1].messages)
    assert ("aa aa" in sent, "cc cc" in sent, len(sent) < 13_000) == (False, True, True)
