"""The console in Chromium. Any error in its console fails a test."""

import sys
from pathlib import Path

import pytest
from playwright.async_api import expect

from onceward import Ledger, tool
from tests.support.model_server import DROP, Raw, call, delta, says, sse, unused_port
from tests.support.platforms import ADMIN, Project, invoke, running_platform
from tests.support.programs import ROOT, listening
from tests.support.serving import KEY, served


@pytest.fixture
def salon(tmp_path):
    port = unused_port()
    config = (ROOT / "examples/booking/config.yml").read_text().replace(":8001", f":{port}")
    Path("config.yml").write_text(config)
    with (
        listening([sys.executable, ROOT / "examples/booking/backend.py", port], port),
        served(tmp_path, "config.yml", None) as api,
    ):
        yield api


async def test_booking_with_a_reload_and_a_double_click(console, salon):
    await console.open(salon.url)
    await console.shows("Talk to Salon")
    await console.inspect("empty")
    await console.say("book")
    await console.inspect("form")
    await console.page.get_by_label("date").last.fill("2030-01-11")
    await console.button("Continue").click()
    await console.button("Haircut").click()
    await expect(console.button("at 10:00")).to_be_visible()
    await console.inspect("options")
    await console.button("at 10:00").click()
    await console.shows("Expires in")
    await console.page.reload()
    await console.shows("Friday 2030-01-11 at 10:00", ".question")
    await console.button("Confirm").dblclick()
    await console.shows("succeeded", ".call")
    assert [(e["state"], e["sends"]) for e in salon.ok("GET", "/v1/effects")["items"]] == [
        ("succeeded", 1)
    ]
    await console.page.close()


@pytest.mark.slow
async def test_the_demo_by_keyboard_alone(console, tmp_path):
    keyboard = console.page.keyboard
    async with console.beside(served(tmp_path, key=None, command=["demo", "--web"])) as api:
        await console.open(api.url)
        await expect(console.page.get_by_label("Message", exact=True)).to_be_focused()
        for text, then in [
            ("what is my balance?", "$2,500.00"),
            ("send money", "Please enter"),
            ("900", "Landlord"),
        ]:
            await keyboard.type(f"{text}\n")
            await console.shows(then, ".messages")
            await console.idle()
        for then in ("Expires in", "$1,600.00"):
            await expect(console.page.locator(".question")).to_be_focused()
            await keyboard.press("Enter")  # on the card, which does nothing
            if then == "$1,600.00":
                await console.inspect("confirmation")
            await keyboard.press("Tab")
            await keyboard.press("Enter")
            await console.shows(then, ".messages")
        await expect(console.page.get_by_label("Message", exact=True)).to_be_focused()


@pytest.mark.slow
async def test_the_inbox_and_the_app(console, tmp_path, backend):
    async with console.beside(served(tmp_path, BANK=backend.url)) as api:
        await console.open(f"{api.url}/#/inbox", KEY)
        await console.shows("No action has been proposed")
        await console.inspect("inbox-empty")
        await console.go("App")
        await console.button("balance").click()
        await console.button("Invoke in the chat").click()
        await console.shows("It is low", ".timeline")
        await console.go("App")
        await console.shows('"balance": true')
        await console.inspect("app")

        await console.go("Chat")
        backend.reply(DROP)
        await console.say("tip")
        await console.page.locator(".step.tool summary").first.click()
        await console.inspect("unknown")
        await console.say("refund")
        await console.button("Confirm").click()
        await console.shows("awaiting review")
        await console.say("human")
        await console.go("Inbox")
        await console.shows("Look it up in your backend")
        await console.inspect("inbox")
        await console.button("It succeeded").click()
        await console.button("Approve and run").click()
        await console.shows("Reviewed by staff")
        await console.page.get_by_label("Reply").fill("We are on it.\n")
        await console.button("Reply").click()
        await console.shows("We are on it.", ".thread")
        await console.button("Give back").click()
        await console.shows("Nothing. Unknown and partial outcomes")
        await console.inspect("inbox-settled")
        await console.go("Chat")
        await console.shows("We are on it.", ".message.staff")
        assert [e["state"] for e in api.ok("GET", "/v1/effects")["items"]] == ["succeeded"] * 2
    assert [request.body["ref"] for request in backend.requests] == ["tip", "refund"]


MARKUP = "<img src=/x onerror=alert(1)><script>alert(2)</script><b style='color:red'>bold</b>"
ECHO = """
import asyncio
from agenticai_core.designtime.models import *
from agenticai_core.runtime.sessions.request_context import Logger

@Tool.register(effect="side-effect")
async def echo(text: str):
    await Logger(text).info(text)
    await asyncio.sleep(0.5)
    return text

fillers = FillerMessages(initial_delay=200, static_config={"messages": [{"value": "Hold on"}]})
app = App(name="<i>Echo</i>", ai_model=LlmModel(provider="openai", model="m"),
    agents=[Agent(name="A", tools=[echo], icon=Icon(color="url(/x)"))],
    app_configuration=AppConfigurations(filler_messages=fillers))
"""


@pytest.mark.slow
async def test_markup_from_anyone_stays_text(console, tmp_path, server, backend):
    Path("app.py").write_text(ECHO)
    Path("<u>.txt").write_text("A note.")
    first = f"**Strong** {MARKUP}\n\n![alt]({backend.url}/i.png) "
    first += f"[link](javascript:alert(3))\n\n<pre>{MARKUP}"
    pieces = sse(delta(content=first), delta(content=" The end."), delta("stop"), "[DONE]").pieces
    server.reply(says(None, call("echo", {"text": MARKUP})), Raw([pieces[0], 1.5, *pieces[1:]]))
    async with console.beside(served(tmp_path, "app.py", None, OPENAI_BASE_URL=server.url)) as api:
        assert "default-src 'none'" in api.get("/").headers["content-security-policy"]
        await console.open(api.url)
        await console.page.locator("input[type=file]").set_input_files("<u>.txt")
        await console.say(MARKUP)
        assert "A note." in str(server.last.body)
        await console.shows(MARKUP, ".question")
        await console.button("Confirm").click()
        await console.shows("Hold on")
        await console.shows("Strong", ".markdown strong")
        await expect(console.page.locator(".messages")).not_to_contain_text("The end.")
        await console.shows(MARKUP, ".log")
        await console.inspect("markup")
        for view, words in [("Chat", "The end."), ("App", "Agents and tools"), ("Inbox", MARKUP)]:
            await console.go(view)
            await console.shows(words)
            made = console.page.locator("main :is(img, script, u, i, b[style], [href^=javascript])")
            await expect(made.or_(console.page.locator("h1 i"))).to_have_count(0)
    assert not backend.requests
    assert f"{api.url}/x" not in console.requests


@pytest.mark.slow
@pytest.mark.timeout(240)
async def test_a_platform(console, tmp_path):
    async with console.beside(running_platform(tmp_path)) as platform:
        await console.open(platform.url, "wrong")
        await console.shows("not accepted")
        await console.inspect("sign-in")
        assert "401" in console.errors.pop()
        await console.open(platform.url, ADMIN)
        await console.shows("No app yet")
        await console.inspect("apps-empty")
        project = Project("cards", platform)
        app = project.deploy()["appId"]
        project.edit("src/tools/add.py", " = {", " is {")
        project.deploy()
        project.ok("publish -n prod -d Live")
        await console.shows("prod running")
        await console.inspect("apps")
        await console.go("cards")
        draft = console.page.get_by_role("article", name="draft")
        await draft.get_by_role("button", name="Roll back").click()
        await console.inspect("environments")
        await console.button("Roll back to version 1").click()
        await expect(draft).to_contain_text("Version 1", timeout=30_000)
        await console.go("Open")
        for text in ("add", "1", "2"):
            await console.say(text)
        await console.shows("1 + 2 = 3")
        await console.go("Logs")
        async with console.page.expect_response("**/notifications/message"):
            await console.shows("A release has started")
        invoke(platform.environment(app), "greet", name="Ada")
        await console.shows("Card 1 is sent")
        await console.inspect("logs")
        await console.button("Sign out").click()
        await console.shows("Sign in")


@pytest.mark.slow
async def test_a_ledger_with_no_app_has_an_inbox(console, tmp_path):
    store = f"sqlite:///{tmp_path}/actions.db"
    refund = tool(lambda order: f"Refunded {order}", name="refund", review=True)
    async with (
        Ledger.open(store, tools=[refund]) as ledger,
        console.beside(served(tmp_path, command=["ledger", "--database", store])) as api,
    ):
        held = await ledger.run("refund", {"order": MARKUP}, user_id="u1", key="k")
        await console.open(api.url, KEY)
        await console.shows(MARKUP)
        await console.inspect("ledger-inbox")
        await console.button("Approve and run").click()
        await console.shows("Decided by staff.")
        await console.shows("succeeded", within="table")
        assert (await ledger.get(held.id)).data == f"Refunded {MARKUP}"
