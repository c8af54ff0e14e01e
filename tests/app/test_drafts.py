"""How a worker's words stream under a custom orchestrator."""

import asyncio

import pytest

from onceward import AbstractOrchestrator, Agent, App, Guardrail, ToolCall
from tests.support.apps import RENT, until
from tests.support.model_server import call, says

POEM = "The rain falls softly on the quiet town tonight."


def orchestrator(answer=str, tasks=1, **declared):
    """Gives the worker `tasks` tasks, and then says what `answer` makes of its last reply."""

    async def handle(self, conversation):
        if [item.role for item in conversation[-tasks:]] != ["tool"] * tasks:
            return ToolCall("Poet", message="Write.")
        return ToolCall("route_to_user", message=answer(conversation[-1].text))

    return type("Editor", (AbstractOrchestrator,), {"_handle_message": handle, **declared})


@pytest.fixture
def opened(start, server, bank):
    async def opened(orchestrator_cls, **fields):
        server.otherwise = says(POEM)
        poet = Agent(name="Poet", model="openai:m", tools=bank.tools)
        app = App(name="Press", agents=[poet], **fields)
        env = {"OPENAI_BASE_URL": server.url}
        return await start(app, orchestrator_cls=orchestrator_cls, model=None, env=env)

    return opened


async def words(runtime):
    """Return a turn's events of text, with each run of one type joined as (type, count, text)."""
    runs = []
    async for event in runtime.stream.chat(session_id="s", message="A poem"):
        if event.type in ("text", "draft", "retracted"):
            kind, count, text = (
                runs.pop() if runs and runs[-1][0] == event.type else (event.type, 0, "")
            )
            runs.append((kind, count + 1, text + (event.text or "")))
    return runs


TAKEN_BACK = ("retracted", 1, "")


@pytest.mark.parametrize(
    ("editor", "expected"),
    [
        (orchestrator(), [("draft", 8, POEM), TAKEN_BACK, ("text", 1, POEM)]),
        (orchestrator(str.upper), [("draft", 8, POEM), TAKEN_BACK, ("text", 1, POEM.upper())]),
        (orchestrator(shows_drafts=False), [("text", 1, POEM)]),
        (orchestrator(passes_replies_on=True), [("text", 8, POEM)]),
        (orchestrator("{} Ed.".format, passes_replies_on=True), [("text", 9, f"{POEM} Ed.")]),
        (
            orchestrator(str.upper, passes_replies_on=True),
            [("text", 8, POEM), TAKEN_BACK, ("text", 1, POEM.upper())],
        ),
        (
            orchestrator(tasks=2, passes_replies_on=True),
            [("text", 8, POEM), TAKEN_BACK, ("text", 8, POEM)],
        ),
    ],
)
async def test_what_is_left_on_screen_is_the_orchestrators_answer(opened, editor, expected):
    assert await words(await opened(editor)) == expected


async def test_drafts_are_taken_back_when_the_turn_fails_or_asks(opened, server):
    runtime = await opened(orchestrator(lambda _: 1 / 0))
    assert await words(runtime) == [("draft", 8, POEM), TAKEN_BACK]
    server.reply(says("I will pay.", call("transfer", RENT)))
    assert await words(runtime) == [("draft", 3, "I will pay."), TAKEN_BACK]


async def test_nothing_streams_past_a_guardrail_on_answers(opened):
    guardrail = Guardrail(on_answer=lambda text: text.replace("rain", "snow"))
    runtime = await opened(orchestrator(passes_replies_on=True), guardrails=[guardrail])
    assert "rain" not in str(await words(runtime))


async def test_words_before_a_tool_call_are_taken_back(opened, server):
    runtime = await opened(orchestrator())
    server.reply(says("Let me look.", call("balance", {})))
    assert (await words(runtime))[:3] == [
        ("draft", 3, "Let me look."),
        TAKEN_BACK,
        ("draft", 8, POEM),
    ]


async def test_a_reader_of_the_session_gets_drafts_as_provisional_text(opened):
    runtime, updates = await opened(orchestrator(str.upper)), []

    async def read():
        async for update in runtime.session("s").watch():
            updates.append(update)

    def count(kind):
        return sum(update.type == kind for update in updates)

    await runtime.session("s").chat("A poem")
    reading = asyncio.create_task(read())
    await until(lambda: count("message") == 2)
    await words(runtime)
    await until(lambda: count("message") == 4)
    reading.cancel()
    shown = [each.text or "|" for each in updates if each.type in ("text", "retracted")]
    assert "".join(shown) == f"{POEM}|{POEM.upper()}"
