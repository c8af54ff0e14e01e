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

pytestmark = pytest.mark.heavy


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
    await console.page.get_by_label("Date").last.fill("2030-01-11")
    await console.button("Continue").click()
    await console.button("Haircut").click()
    await expect(console.button("at 10:00")).to_be_visible()
    await console.inspect("options")
    await console.button("at 10:00").click()
    await console.shows("Answer by")
    await console.page.reload()
    await console.shows("Friday 2030-01-11 at 10:00", ".question")
    await console.button("Confirm").dblclick()
    await console.shows("Done", ".action")
    assert [(e["state"], e["sends"]) for e in salon.ok("GET", "/v1/effects")["items"]] == [
        ("succeeded", 1)
    ]
    await console.close()


@pytest.mark.slow
async def test_the_demo_shows_an_approval_a_review_and_a_pushed_outcome(console, tmp_path):
    page = console.page
    async with console.beside(served(tmp_path, key=None, command=["demo", "--web"])) as api:
        await console.open(f"{api.url}/demo/")
        await console.shows("Hello. How can I help?")
        await console.button("Send $80 to City Power").click()
        await console.button("Confirm").click()
        await console.shows("$2,420.00", ".accounts")
        await console.button("Send $1,200 to Landlord").click()
        await console.button("Confirm").click()
        await expect(console.cards.last).to_contain_text("Under review")
        staff = page.frame_locator("iframe")
        await staff.get_by_role("link", name="Landlord").click()
        await console.settled("Cancel")
        await console.inspect("demo")
        await staff.get_by_role("button", name="Approve and run").click()
        await expect(console.cards.last).to_contain_text("Done")
        await console.shows("$1,220.00", ".accounts")


@pytest.mark.slow
async def test_the_app_view_invokes_a_tool_and_shows_memory(console, tmp_path, backend):
    async with console.beside(served(tmp_path, BANK=backend.url)) as api:
        await console.open(f"{api.url}/#/inbox", KEY)
        await console.shows("Nothing is waiting.")
        await console.inspect("inbox-empty")
        await console.go("App")
        await console.button("balance").click()
        await console.button("Invoke in the chat").click()
        await console.shows("It is low", ".timeline")
        await console.shows("Balance", ".result")
        await console.go("App")
        await console.shows('"balance": true')
        await console.inspect("app")

        await console.go("Chat")
        backend.reply(DROP)
        await console.say("tip")
        await console.shows("Outcome unknown", ".action")
        await console.go("Inbox")
        await console.go("Unknown outcome")
        await console.button("It succeeded").click()
        await console.shows("Done", ".action")
    assert [request.body["ref"] for request in backend.requests] == ["tip"]


NAMESPACED = """
from agenticai_core.designtime.models import *

tenant = Namespace(name="tenant", type="DYNAMIC", value="{tenant}")
notes = MemoryStore(name="Notes", technical_name="notes", scope="USER_SPECIFIC",
    retention_policy="DAY", schema_definition={}, namespaces=[tenant])
app = App(name="Tenants", model="offline", agents=[Agent(name="A")], memory_stores=[notes])
"""


@pytest.mark.slow
async def test_a_store_with_a_namespace_says_what_it_needs(console, tmp_path):
    console.expects("400")
    Path("app.py").write_text(NAMESPACED)
    async with console.beside(served(tmp_path, "app.py", None)) as api:
        await console.open(f"{api.url}/#/app")
        await console.shows("needs tenant in the context, and this conversation has none")
        await expect(console.page.locator(".problem")).to_have_count(0)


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
        for view, words in [
            ("Chat", "The end."),
            ("App", "Agents and tools"),
            ("Actions", MARKUP),
            ("Conversations", MARKUP),
        ]:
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
        app = project.deploy("-d Sums")["appId"]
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
        await expect(draft.locator("p").first).to_have_text("Version 1: Sums", timeout=30_000)
        await console.go("Open")
        for text in ("add", "1", "2"):
            await console.say(text)
        await console.shows("1 + 2 = 3")
        await console.go("Logs")
        await console.shows("A release has started, with version 2.")
        await console.shows("New entries appear")
        invoke(platform.environment(app), "greet", name="Ada")
        await console.shows("Card 1 is sent")
        await console.inspect("logs")
        await console.page.get_by_label("Containing").fill("version 2")
        await expect(console.page.locator(".log")).to_have_count(1)
        await console.page.get_by_label("Lowest level").select_option("ERROR")
        await console.shows("No entry matches.")
        await console.page.get_by_label("Containing").fill("")
        await console.page.get_by_label("Lowest level").select_option("WARNING")
        console.expects("404")
        platform.api.ok("DELETE", f"/api/v2/apps/{app}/environments/draft")
        await console.shows("The environment has been stopped.")
        await console.page.reload()
        await console.shows("The log has stopped.")
        await console.shows("with version 2")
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
        await console.go("Refund")
        await console.shows(MARKUP, "article")
        await console.inspect("ledger-inbox")
        await console.button("Approve and run").click()
        await console.shows("Decided by staff.")
        await console.go("Actions")
        await console.shows("succeeded", within="table")
        assert (await ledger.get(held.id)).data == f"Refunded {MARKUP}"
