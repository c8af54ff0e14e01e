"""Nothing that a person has typed or attached is lost, or changed on its way."""

import asyncio
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.console.steps import DESK, OUTAGE, effects
from tests.support.model_server import Raw, delta, sse
from tests.support.serving import KEY, served

pytestmark = pytest.mark.slow


async def test_a_draft_is_kept_or_refused_with_the_reason(console, tmp_path):
    console.expects("401")
    Path("note.txt").write_text("A note.")
    async with console.beside(served(tmp_path, DESK)) as api:
        await console.open(api.url, KEY)
        await console.box.fill("x" * 25_000)
        await console.button("Send").click()
        await console.shows("This has 25,000 characters, and the most is 20,000.")
        await expect(console.box).to_have_value("x" * 25_000)

        await console.box.fill("ponder\n")
        await console.button("Send").click()
        await console.shows("Working…")
        await console.page.locator("input[type=file]").set_input_files("note.txt")
        await console.button("Stop").click()
        await console.shows("The reply was stopped.")
        await console.button("Send").click()
        await console.shows("Write a message to go with the file.")

        await console.box.fill("my draft")
        await console.go("Actions")
        await console.go("Chat")
        await console.shows("The reply was stopped.")
        await console.shows("ponder", ".timeline")
        await console.page.context.clear_cookies()
        await console.box.press("Enter")
        await console.shows("You have been signed out.")
        await console.page.get_by_label("Key").fill(KEY)
        await console.button("Sign in").click()
        await expect(console.box).to_have_value("my draft")
        await console.button("Send").click()
        await expect(console.page.locator(".message.user").last).to_contain_text("note.txt")


async def test_another_user_gets_a_clean_conversation_during_a_slow_reply(console, desk):
    await console.open(desk.url)
    await console.box.fill("ponder")
    await console.box.press("Enter")
    await console.shows("Working…")
    await console.box.fill("half a thought")
    user = console.page.get_by_label("User")
    await user.fill("second")
    await user.press("Enter")
    await console.shows("Talk to Desk")
    await expect(console.box).to_have_value("")
    await expect(console.page.locator("main")).not_to_contain_text("ponder")
    await user.fill("console")
    await user.press("Enter")
    await console.shows("ponder", ".messages")
    await expect(console.box).to_have_value("half a thought")
    await console.button("Stop").click()
    await console.shows("The reply was stopped.")


async def test_a_form_keeps_its_values_and_sends_them_exactly(console, desk):
    await console.open(desk.url)
    await console.say("schedule a standing order")
    when, account = (console.page.get_by_label(name, exact=True) for name in ("When", "Account"))
    await account.fill("1.5")
    await console.button("Continue").click()
    await expect(when).to_have_accessible_description("Fill this in.")
    await expect(account).to_have_accessible_description("Enter a whole number.")
    await when.fill("2020-01-31T09:00")
    await account.fill("9007199254740993")
    await console.button("Continue").click()
    await expect(when).to_have_accessible_description("This has passed.")
    await expect(account).to_have_value("9007199254740993")
    await console.inspect("chat-form-error")
    await when.fill("2031-07-31T09:00")
    await console.button("Continue").click()
    await console.shows("9007199254740993", ".action")
    await console.button("Confirm").click()
    await console.shows("Scheduled", ".action")
    await console.shows("It will run on Jul 31, 2031, 9:00", ".action")
    [effect] = effects(desk)
    assert effect["arguments"] == {"when": "2031-07-31T09:00:00+02:00", "account": 2**53 + 1}
    await console.inspect("chat-scheduled")
    await console.button("Cancel").click()
    await console.shows("Cancelled", ".action")


async def test_a_reader_who_scrolls_up_is_left_there(console, tmp_path, server):
    lines = delta(content="line\n\n" * 60), delta(content="more\n\n" * 20 + "The end.")
    first, *rest = sse(*lines, delta("stop"), "[DONE]").pieces
    server.reply(Raw([first, 2, *rest]))
    Path("app.py").write_text(
        "from onceward import Agent, App\n"
        'app = App(name="Talker", model="openai:m", agents=[Agent(name="A")])'
    )
    async with console.beside(served(tmp_path, "app.py", None, OPENAI_BASE_URL=server.url)) as api:
        await console.open(api.url)
        await console.box.fill("talk")
        await console.box.press("Enter")
        await console.shows("line", ".messages")
        log = console.page.get_by_role("log")
        assert await log.evaluate("log => log.scrollTop") > 500
        await log.evaluate("log => log.scrollTop = 100")
        await console.shows("The end.", ".messages")
        await console.idle()
        assert await log.evaluate("log => log.scrollTop") == 100


async def test_signing_in_and_out_while_the_server_is_down(console, tmp_path):
    console.expects(*OUTAGE)
    outsider = await console.colleague()
    outsider.expects(*OUTAGE)
    async with console.beside(served(tmp_path, DESK)) as api:
        await console.open(api.url, KEY)
        await console.shows("Talk to Desk")
        await outsider.open(api.url)
        await outsider.page.get_by_label("Key").fill(KEY)
        api.process.kill()
        await asyncio.to_thread(api.process.wait)
        await outsider.button("Sign in").click()
        await outsider.shows("The server cannot be reached.")
        await console.button("Sign out").click()
        await console.shows("You are still signed in. The server cannot be reached.", ".top")
