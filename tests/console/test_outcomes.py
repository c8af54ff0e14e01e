"""The chat shows each action once, as it stands now, whatever happens to the page or the server."""

import asyncio
import re
import signal
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.console.steps import DESK, OUTAGE, effects, sent
from tests.support.model_server import unused_port
from tests.support.serving import served

pytestmark = pytest.mark.slow


async def approve(console, to, amount=5):
    await console.say(f"pay to: {to}, amount: {amount}")
    await console.button("Confirm").click()


async def card_says(card, *texts):
    for text in texts:
        await expect(card).to_contain_text(text, timeout=20_000)


@pytest.mark.parametrize(
    ("ending", "outcome"), [(signal.SIGKILL, "Outcome unknown"), (signal.SIGTERM, "Done")]
)
async def test_a_server_ends_during_an_action_and_starts_again(console, tmp_path, ending, outcome):
    port = unused_port()
    console.expects(*OUTAGE)
    with served(tmp_path, DESK, None, port=port) as api:
        await console.open(api.url)
        await approve(console, "Slow")
        await card_says(console.cards, "Running")
        await asyncio.sleep(0.5)
        api.process.send_signal(ending)
        await console.shows("The connection is lost")
        await expect(console.button("Confirm")).to_have_count(0)
        await asyncio.to_thread(api.process.wait, 30)
    async with console.beside(served(tmp_path, DESK, None, port=port)) as api:
        await card_says(console.cards, outcome)
        await expect(console.page.locator("main")).not_to_contain_text("The connection is lost")
        await console.say("hello")
        await expect(console.cards).to_have_count(1)
        await expect(console.page.locator(".messages .problem")).to_have_count(0)
        await expect(console.page.locator(".messages")).not_to_contain_text("earlier action")
        await expect(console.page.locator(".step.tool")).to_have_count(1)
        if ending == signal.SIGKILL:
            await console.inspect("chat-unknown")
            api.ok("POST", f"/v1/effects/{effects(api)[0]['id']}/resolve", {"outcome": "succeeded"})
            await card_says(console.cards, "Done")
            await console.button("New conversation").click()
            await console.say("hello")
            await card_says(console.cards, "From an earlier conversation", "Slow", "Done")
    assert sent() == ["Slow"]


async def test_a_question_cannot_be_answered_while_the_server_is_away(console, tmp_path):
    port = unused_port()
    console.expects(*OUTAGE)
    with served(tmp_path, DESK, None, port=port) as api:
        await console.open(api.url)
        await console.say("pay to: Gym, amount: 5")
        await console.settled("Confirm")
        api.process.kill()
        await expect(console.button("Confirm")).to_be_disabled()
        await console.box.fill("Is anybody there?")
        await console.button("Send").click()
        await console.shows("cannot be reached", ".composer")
        await expect(console.box).to_have_value("Is anybody there?")
    async with console.beside(served(tmp_path, DESK, None, port=port)):
        await console.button("Confirm").click()
        await card_says(console.cards, "Done")
    assert sent() == ["Gym"]


async def test_a_reload_during_a_slow_action(console, desk):
    await console.open(desk.url)
    await approve(console, "Slow")
    await card_says(console.cards, "Running")
    await console.page.reload()
    await card_says(console.cards, "Running")
    await card_says(console.cards, "Done")
    await console.shows("R-Slow", ".messages")
    await console.say("hello")
    await expect(console.cards).to_have_count(1)
    await expect(console.page.locator("main .problem")).to_have_count(0)
    assert sent() == ["Slow"]


async def test_another_tab_follows_and_a_late_decline_is_told_so(console, desk):
    await console.open(desk.url)
    await console.say("pay to: Gym, amount: 5")
    other = await console.tab()
    await other.open(desk.url)
    is_confirmed = asyncio.Event()

    async def delayed(route):
        await is_confirmed.wait()
        await route.continue_()

    await other.page.route("**/confirm", delayed)
    await other.button("Decline").click()
    await console.button("Confirm").click()
    await card_says(other.cards, "Done")
    is_confirmed.set()
    await other.shows("That came too late", ".messages")
    await expect(other.cards).not_to_contain_text("Declined")
    await expect(other.button("Decline")).to_have_count(0)
    assert sent() == ["Gym"]


async def test_what_staff_decide_reaches_the_right_card(console, desk):
    await console.open(desk.url)
    for to, amount in [("Gym", 2000), ("Club", 3000), ("Shop", 4000), ("Lost", 5)]:
        await approve(console, to, amount)
        await console.idle()
    gym, club, shop, lost = (console.cards.nth(n) for n in range(4))
    await card_says(lost, "Outcome unknown")
    await card_says(gym, "Under review")
    ids = [each["id"] for each in effects(desk)]
    desk.ok("POST", f"/v1/effects/{ids[0]}/review", {"reviewerId": "r", "approve": True})
    await console.shows(re.compile("Send money 2000, Gym|Send money Gym, 2000"), ".news")
    await console.inspect("chat-news")
    refusal = {"reviewerId": "r", "approve": False, "reason": "A private note."}
    desk.ok("POST", f"/v1/effects/{ids[1]}/review", refusal)
    desk.ok("POST", f"/v1/effects/{ids[3]}/resolve", {"outcome": "succeeded"})
    await shop.get_by_role("button", name="Cancel").click()
    for _ in ("as it is pushed", "after a reload"):
        await card_says(gym, "Gym", "Done", "R-Gym")
        await card_says(club, "Club", "Declined by staff")
        await card_says(shop, "Shop", "Cancelled")
        await card_says(lost, "Lost", "Done")
        stale = re.compile("has not run yet|may or may not|private note|send_money|side-effect")
        await expect(console.page.locator(".messages")).not_to_contain_text(stale)
        await console.page.reload()


async def test_the_timeline_gives_each_actions_own_state(console, desk):
    await console.open(desk.url)
    await console.say("pay to: Gym, amount: 5")
    await console.button("Change").click()
    await console.page.get_by_label("Amount").fill("7")
    await console.inspect("chat-change")
    await console.button("Continue").click()
    await card_says(console.cards.first, "Replaced")
    await card_says(console.cards.last, "Gym", "7")
    await console.button("Decline").click()
    await approve(console, "Nobody")
    await card_says(console.cards.last, "Failed", "That account is closed.")
    turns = console.page.locator(".turn")
    await card_says(turns.first, "failed", "Nobody", "That account is closed.")
    await card_says(turns.nth(2), "declined", "Gym", "The user declined it.")
    await card_says(turns.last, "replaced", "Gym", "A later request replaced it")
    await card_says(turns.last, re.compile(r"\w{3} \d+, \d{4}, \d+:\d\d:\d\d"))
    await expect(console.page.locator(".timeline")).not_to_contain_text("completed")
    await console.inspect("chat-timeline")


async def test_an_expired_card_and_a_taken_slot_each_have_a_way_on(console, desk):
    await console.open(desk.url)
    await console.say("reserve a seat")
    await card_says(console.cards, "Expired", "It did not run.")
    await expect(console.button("Confirm")).to_have_count(0)
    await console.button("Ask again").click()
    await console.button("Confirm").press("Enter")
    await console.shows("Seat 4 is yours.", ".messages")

    await console.say("book an appointment, name: Guest")
    await console.button("09:00").click()
    await console.settled("Confirm")
    Path("taken 09:00").touch()
    await console.button("Confirm").click()
    await expect(console.cards.last.get_by_text("09:00 has just been taken.")).to_be_visible()
    await console.button("Ask again").click()
    await console.button("10:00").click()
    await expect(console.button("09:00")).to_have_count(0)
    await console.button("Confirm").click()
    await console.shows("Booked.", ".messages")


async def test_stop_leaves_a_running_action_and_its_result(console, desk):
    await console.open(desk.url)
    await approve(console, "Slow")
    await card_says(console.cards, "Running")
    await console.button("Stop").click()
    await card_says(console.cards, "Done", "R-Slow")
    await console.idle()
    await expect(console.page.locator(".message.assistant, main .problem")).to_have_count(0)


async def test_a_new_conversation_keeps_open_actions_in_sight(console, desk):
    await console.open(desk.url)
    await approve(console, "Gym", 2000)
    await card_says(console.cards, "Under review")
    await console.button("New conversation").click()
    await card_says(console.cards, "From an earlier conversation", "Gym", "Under review")
    await console.button("Cancel").click()
    await card_says(console.cards, "Cancelled")
    await console.say("hello")
    await expect(console.cards).to_have_count(1)


async def test_a_choice_is_made_again_and_a_cancellation_names_no_function(console, desk):
    await console.open(desk.url)
    await console.say("book an appointment, name: Guest")
    await console.button("09:00").click()
    await console.button("Choose again").click()
    await console.button("11:00").click()
    await card_says(console.cards.last, "11:00", "Guest", "Needs your approval")
    await console.say("schedule a standing order, when: 2031-01-01T09:00:00Z, account: 4")
    await console.button("Confirm").click()
    await card_says(console.cards.last, "Scheduled")
    await console.say("cancel it")
    await console.button("Confirm").click()
    await card_says(console.cards.last, "Cancellation", "Done")
    await card_says(console.cards.nth(2), "Cancelled")
    await console.shows("The earlier request to approve Book slot was replaced", ".messages")
    await expect(console.page.locator(".messages")).not_to_contain_text(re.compile("_|not run yet"))
