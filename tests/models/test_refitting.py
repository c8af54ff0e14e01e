"""No refusal, budget or oversized item stops a session for good, or harms other sessions."""

import pytest

from agent_runtime import Attachment
from agenticai_core.designtime.models import Agent, App, Tool
from agenticai_core.testing import call
from tests.support import vendor as rules
from tests.support.apps import User, code
from tests.support.model_server import says, sse

PARAGRAPH = "word " * 100


async def test_a_learned_window_leaves_out_the_output_cap_and_expires(user_of, vendor, clock):
    wording = "input length and `max_tokens` exceed context limit: {used} + 1024 > 9024"
    vendor.rules = [rules.window(8000, wording)]
    user = await user_of("anthropic", "m")

    async def largest_request(session_id):
        first = len(vendor.server.requests)
        for _ in range(9):
            assert (await User(user.runtime, session_id).chat(PARAGRAPH * 8)).message == "Done."
        return max(len(request.raw) // 4 for request in vendor.server.requests[first:])

    await largest_request("first")
    assert 6000 < await largest_request("second") <= 8000
    assert len(vendor.refused) == 1
    vendor.rules = []
    clock.advance(hours=1)
    assert await largest_request("third") > 9000


@pytest.mark.parametrize("budget", [{"tokens": 6000}, {"cost": 0.006}])
async def test_history_is_compacted_to_fit_a_turns_budget(user_of, vendor, budget):
    price = {"price": {"input": 1, "output": 1}}
    user = await user_of("openai", "m", llm=price, budgets={"turn": budget})
    for turn in range(20):
        result = await user.chat(f"Turn {turn}. {PARAGRAPH}")
        assert (result.message, result.meta.model_calls) == ("Done.", 1)
    assert code(await user.chat("huge " * 2000)) == "RATE_BUDGET_EXCEEDED"
    assert (await user.chat("Hi")).message == "Done."
    assert (b"Turn 19." in (sent := vendor.server.last.raw), b"huge" in sent) == (True, False)


async def test_a_turn_that_has_spent_most_of_its_budget_costs_no_history(start, model, bank):
    user = User(await start(*bank.tools, budgets={"turn": {"tokens": 9000}}))
    model.add("Hello.", call("balance"), "Hello.")  # with no usage, the reservations stand
    await user.chat(f"I am Ann. {PARAGRAPH * 6}")
    assert (await user.chat("Balance?")).meta.model_error.details == {"budget": "turn.tokens"}
    await user.chat("Hi")
    assert model.requests[-1].messages[1]["content"].startswith("I am Ann.")


async def test_a_full_window_in_unknown_words_does_not_stop_the_session(user_of, vendor):
    vendor.rules = [rules.window(1500, "Invalid request.", 422)]
    for _ in range(16):  # enough to fill the window once, with a new runtime for each turn
        user = await user_of("openai", "m", session_store="sqlite:///sessions.db")
        assert (await user.chat(PARAGRAPH)).message == "Done."
    assert len(vendor.refused) == 2


@pytest.mark.parametrize(("refusals", "error"), [(1, None), (2, "MODEL_REJECTED")])
async def test_a_refusal_that_is_not_about_size_costs_no_history(user_of, vendor, refusals, error):
    user = await user_of("openai", "m")
    for turn in range(6):
        await user.chat(f"Turn {turn}. {PARAGRAPH}")
    for _ in range(2):
        before = len(vendor.server.requests)
        vendor.server.reply(*[rules.refusal("Something went wrong.")] * refusals)
        assert code(await user.chat("Hi")) == error
        assert len(vendor.server.requests) == before + 2
        await user.chat("Again")
        assert b"Turn 0." in vendor.server.last.raw


async def test_a_refusal_after_streamed_text_is_not_retried(user_of, vendor):
    user = await user_of("openai", "m")
    for _ in range(6):
        await user.chat(PARAGRAPH)
    half = {"choices": [{"delta": {"content": "Half"}}]}
    vendor.server.reply(sse(half, {"error": {"message": "Filtered.", "code": 400}}), says("Whole"))
    events = [event async for event in user.runtime.stream.chat(message="Hi", **user.options)]
    assert [event.text for event in events if event.type == "text"] == ["Half"]
    assert code(events[-1].result) == "MODEL_REJECTED"


async def test_a_file_that_a_worker_has_no_room_for_is_left_out(start, vendor):
    def is_worker(request):
        return request.body["model"] == "small"

    vendor.rules = [lambda request: is_worker(request) and rules.window(2000)(request)]
    small, large = ({"provider": "openai", "model": name} for name in ("small", "large"))
    agents = [Agent(name=name, description=name, llm_model=small) for name in ("Teller", "Desk")]
    app = App(name="T", agents=agents, ai_model=large)
    user = User(await start(app, model=None, env=vendor.env))
    files = [Attachment("long.txt", b"word " * 8000), Attachment("short.txt", b"Buy milk.")]
    await user.chat("Read these", attachments=files)
    for _ in range(3):
        vendor.plan[:] = [("Teller", {"task": "Balance?"}), "100", "It is 100."]
        assert (await user.chat("Balance?")).message == "It is 100."
    *_, worker, supervisor = (request.raw for request in vendor.accepted)
    assert (worker.count(b"'long.txt' is left out"), worker.count(b"Buy milk.")) == (1, 1)
    assert (b"word word" in supervisor, len(vendor.refused)) == (True, 1)


@pytest.mark.parametrize(("window", "is_whole"), [(4000, False), (100_000, True)])
async def test_a_pending_calls_arguments_are_cut_to_fit(user_of, vendor, window, is_whole):
    @Tool.register(effect="side-effect")
    def send(text: str, to: str): ...

    vendor.rules = [rules.window(window)]
    vendor.plan = [("send", {"text": PARAGRAPH * 33, "to": "Ann"})]
    user = await user_of("openai", "m", send, session={"max_history_messages": 4})
    asked = await user.chat("Write a long letter")
    assert [code(await user.chat("Hm")) for _ in range(3)] == [None] * 3
    reminder = vendor.server.last.body["messages"][1]["content"]
    assert ('"to":"Ann"' in reminder, PARAGRAPH * 33 in reminder) == (True, is_whole)
    assert (await user.confirm(asked)).effects[0].state == "succeeded"
