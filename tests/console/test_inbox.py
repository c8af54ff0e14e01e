"""What staff do in the inbox, and how they find conversations and actions."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from onceward.ledger.inbox import MAX_OF_A_KIND
from tests.console.steps import DESK, effects, member, pay, sent
from tests.support.platforms import invoke
from tests.support.programs import ROOT
from tests.support.serving import eventually, served

pytestmark = pytest.mark.heavy


async def choose(console, text):
    await console.page.locator(".rows a").filter(has_text=text).first.click()


async def test_a_partial_saga_is_retried_and_resolved_and_a_conflict_dismissed(console, tmp_path):
    async with console.beside(served(tmp_path, ROOT / "tests/support/later_app.py", None)) as api:

        def complete(tool, ref, outcome):
            api.ok("POST", "/v1/effects/complete", {"tool": tool, "ref": ref, "outcome": outcome})

        invoke(api, "payout", to="Gym")
        complete("payout", "po_Gym", "succeeded")
        complete("payout", "po_Gym", "failed")
        invoke(api, "take_back", order="stuck")
        complete("refund", "re_stuck", "succeeded")
        eventually(lambda: len(api.ok("GET", "/v1/effects/inbox")) == 2)

        await console.open(api.url)
        await console.go("Inbox")
        await choose(console, "Conflict")
        await console.button("Dismiss").click()
        await console.shows("Decided by staff. Now succeeded.")
        await choose(console, "Partly done")
        await console.shows("refund was done; restock failed (The shelf is full)", "article")
        await console.shows("Only some of it was done.", ".messages")
        await console.inspect("inbox-partial")
        await console.button("Retry").click()
        await expect(console.page.locator("article .steps li")).to_have_count(3)
        await console.button("It failed").click()
        await console.shows("Now failed.")
        assert api.ok("GET", "/v1/effects/inbox") == []
        assert len(api.ok("GET", "/v1/effects?tool=restock")["items"]) == 2


@pytest.mark.slow
async def test_the_second_reviewer_is_told_who_decided_and_why(console, tmp_path):
    async with console.beside(served(tmp_path, DESK)) as api:
        effect_id = pay(api, "u1", "Nobody", 2000)
        url, loser = f"{api.url}/#/inbox/review/{effect_id}", await console.colleague()
        await console.open(url, member(api, "first", "reviewer"))
        await loser.open(url, member(api, "second", "reviewer"))
        await console.shows("Under review", ".action")
        await console.button("Take").click()
        await loser.shows("first has this.")
        await console.page.get_by_label("Reason").fill("The customer rang.")
        await console.inspect("inbox-review")

        async def late(route):
            await console.button("Approve and run").click()
            await console.shows("Now failed.")
            await route.continue_()

        await loser.page.route("**/review", late)
        await loser.button("Decline").click()
        await loser.shows("Your decision was not recorded. It had been decided by first.")
        for each in (console, loser):
            await each.shows("That account is closed.", "article")
            await each.shows("The customer rang.", ".trail")
        await loser.inspect("inbox-decided")


@pytest.mark.slow
async def test_roles_see_only_what_they_may_do(console, tmp_path):
    console.expects("409", "401")  # A request can be under way at the sign-out.
    async with console.beside(served(tmp_path, DESK)) as api:
        url = f"{api.url}/#/inbox/unknown/{pay(api, 'u1', 'Lost')}"
        await console.open(url, member(api, "watcher", "viewer"))
        await console.shows("Your role cannot decide this.")
        await expect(console.page.locator("main").get_by_role("button")).to_have_count(0)
        await expect(console.page.locator("nav a")).to_have_text(
            [re.compile("Inbox"), "Conversations", "Actions", "Overview"]
        )
        await console.button("Sign out").click()
        await console.open(url, member(api, "decider", "reviewer"))
        await console.button("It failed").click()
        refusal = console.page.get_by_role("alert")
        local_time = r"\w{3} \d+, \d{4}, \d+:\d\d:\d\d\s[AP]M"
        await expect(refusal).to_have_text(re.compile(rf"^This action may .* from {local_time}\.$"))
        await console.inspect("inbox-unknown")


@pytest.mark.slow
async def test_a_late_refusal_does_not_sign_out_the_next_person(console, tmp_path):
    console.expects("401")
    async with console.beside(served(tmp_path, DESK)) as api:
        held = asyncio.Queue()
        await console.page.route("**/v1/me", held.put_nowait, times=1)
        await console.open(api.url, member(api, "first", "viewer"))
        late = await held.get()
        await console.button("Sign out").click()
        await console.open(f"{api.url}/#/actions", member(api, "second", "viewer"))
        await console.shows("second, viewer", ".top")
        async with console.page.expect_event("requestfinished", lambda r: r == late.request):
            await late.fulfill(status=401, json={})
        await console.go("Overview")
        await expect(console.page.locator("[aria-current=page]")).to_have_text("Overview")


@pytest.mark.slow
async def test_a_hand_off_has_one_owner_and_each_reply_is_posted_once(console, tmp_path):
    console.expects("ERR_FAILED")
    async with console.beside(served(tmp_path, DESK)) as api:
        for user in ("longest", "latest"):
            api.call(user, "chat", message="I want a human")
        api.call("longest", "chat", message="Still here")
        other = await console.colleague()
        await console.open(f"{api.url}/#/inbox", member(api, "first", "support"))
        await other.open(f"{api.url}/#/inbox/hand_off/longest", member(api, "second", "support"))
        await expect(console.page.locator(".rows a").first).to_contain_text("longest")
        await choose(console, "longest")
        box = console.page.get_by_label("Reply", exact=True)

        async def lose_the_answer(route):
            await route.fetch()
            await route.abort()

        await console.page.route("**/post", lose_the_answer, times=1)
        await box.fill("We are on it.")
        await box.press("Enter")
        await console.shows("cannot be reached")

        async def type_meanwhile(route):
            await box.press_sequentially(" And more")
            await route.continue_()

        await console.page.route("**/post", type_meanwhile, times=1)
        await box.press("Enter")
        await expect(box).to_have_value(" And more")
        said = api.ok("GET", "/v1/sessions/longest")["messages"]
        assert [m["content"] for m in said if m["role"] == "staff"] == ["We are on it."]

        await other.page.get_by_label("Reply", exact=True).fill("Hello?")
        await other.button("Send").click()
        await other.shows("first has this conversation. Take it over to reply.")
        await console.inspect("inbox-hand-off")
        await console.double_click("Give back")
        await console.shows("The assistant is back.")
        waiting = api.ok("GET", "/v1/sessions?handedOff=true")["items"]
        assert [each["id"] for each in waiting] == ["latest"]


@pytest.mark.slow
async def test_one_conversation_is_found_among_many(console, desk):
    desk.call("u7", "chat", message="My zebra card is stuck")
    desk.ok("POST", "/v1/sessions/anonymous/chat", {"message": "Just looking around"})
    for number in range(55):
        desk.call(f"other{number}", "chat", message=f"Question number {number}")
    await console.open(f"{desk.url}/#/conversations")
    await expect(console.page.locator("tbody tr")).to_have_count(50)
    await console.inspect("conversations")
    desk.call("newcomer", "chat", message="Am I new?")
    await expect(console.button("Show what is new")).to_be_visible(timeout=10_000)
    await expect(console.page.locator("tbody tr").first).to_contain_text("Question number 54")
    await console.button("Older").click()
    await console.go("Just looking around")
    await console.shows("A visitor")
    await console.shows("Just looking around", ".messages")

    await console.go("Conversations")
    await console.page.get_by_label("Words").fill("Zebra")
    await console.button("Search").click()
    await console.page.reload()
    await expect(console.page.locator("tbody tr")).to_have_text([re.compile("My zebra card.*u7")])
    await console.go("My zebra card")
    assert console.page.url.endswith("#/conversations/u7")
    await console.shows("My zebra card", ".timeline")
    await console.inspect("conversation")
    await console.go("Conversations")
    await console.page.get_by_label("To", exact=True).fill("2020-01-01")
    await console.button("Search").click()
    await console.shows("No conversation matches.")


@pytest.mark.slow
async def test_actions_are_filtered_traced_exported_and_charted(console, desk):
    for user, to, amount in [("u1", "Gym", 5), ("u2", "Nobody", 5), ("u3", "Club", 2000)]:
        pay(desk, user, to, amount)
    finding = {"outcome": "succeeded", "by": "auditor", "reason": "It is on the statement."}
    desk.ok("POST", f"/v1/effects/{pay(desk, 'u4', 'Lost')}/resolve", finding)
    await console.open(f"{desk.url}/#/overview")
    await expect(console.page.locator(".totals dd")).to_have_text(["2", "1", "0", "1", "0"])
    await console.shows("Club", "table")
    await console.inspect("overview")
    await console.page.locator(".chart a").last.click()
    await expect(console.page.locator("tbody tr")).to_have_count(4)
    await console.inspect("actions")
    async with console.page.expect_download() as download:
        await console.go("CSV")
    assert "It is on the statement." in (await (await download.value).path()).read_text()
    await console.page.get_by_label("State").select_option("succeeded")
    await console.button("Search").click()
    await expect(console.page.locator("tbody tr")).to_have_count(2)
    await console.go("Send money")
    await console.shows(re.compile("auditor.*It is on the statement."), ".trail")
    await console.shows("Done", ".action")
    await console.inspect("action")
    assert (len(effects(desk)), sent()) == (4, ["Gym", "Lost"])


@pytest.mark.slow
async def test_a_review_beyond_the_oldest_can_be_decided(console, desk):
    ids = [pay(desk, f"u{number}", "Gym", 2000) for number in range(MAX_OF_A_KIND + 1)]
    await console.open(f"{desk.url}/#/actions/{ids[-1]}")
    await console.shows("201", "nav")
    await console.go("Open in the inbox")
    await console.button("Approve and run").click()
    await console.shows("Decided by staff. Now succeeded.")
