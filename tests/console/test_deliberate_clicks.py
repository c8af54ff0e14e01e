"""A click decides only what the person has had time to read."""

from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.support.model_server import DROP, call, says
from tests.support.platforms import ADMIN, Project, running_platform
from tests.support.serving import BASKET, KEY, served

pytestmark = pytest.mark.heavy

BANK = """
from agenticai_core.designtime.models import *

@Tool.register(effect="side-effect", prepare=lambda to: {"payee": to})
async def transfer(to: str, fee: int = 30):
    return "Sent."

app = App(name="Bank", ai_model=LlmModel(provider="openai", model="m"),
    agents=[Agent(name="A", tools=[transfer])])
"""


def states_by_user(api):
    return {each["userId"]: each["state"] for each in api.ok("GET", "/v1/effects")["items"]}


@pytest.mark.parametrize("gap", [0.1, pytest.param(0.3, marks=pytest.mark.slow)])
async def test_a_double_click_approves_one_of_two_transfers(console, tmp_path, server, gap):
    Path("app.py").write_text(BANK)
    server.reply(says(None, *(call("transfer", {"to": to}, to) for to in ("Gym", "Landlord"))))
    async with console.beside(served(tmp_path, "app.py", None, OPENAI_BASE_URL=server.url)) as api:
        await console.open(api.url)
        await console.say("Pay both")
        await console.shows("Fee", ".question")
        await console.double_click("Confirm", gap)
        await console.shows("Landlord", ".question")
        await expect(console.cards.first).to_contain_text("Done")
        await expect(console.button("Confirm")).to_be_enabled()
        effects = api.ok("GET", "/v1/effects")["items"]
        assert [each["state"] for each in effects] == ["proposed", "succeeded"]


@pytest.mark.slow
async def test_a_double_click_on_continue_picks_no_option(console, desk):
    await console.open(desk.url)
    await console.say("book an appointment")
    await console.page.get_by_label("Name", exact=True).fill("Guest")
    await console.double_click("Continue")
    await console.settled("09:00")
    assert desk.ok("GET", "/v1/effects")["items"] == []


@pytest.mark.slow
async def test_several_options_are_ticked_and_sent_with_one_button(console, tmp_path):
    def box(name):
        return console.page.get_by_role("checkbox", name=name)

    async with console.beside(served(tmp_path, BASKET, None)) as api:
        await console.open(api.url)
        await console.say("refund")
        await expect(console.button("Continue")).to_be_disabled()
        await box("Lamp").dblclick()
        await expect(box("Lamp")).to_be_checked()
        await console.page.get_by_text("Rug, red").click()
        await expect(box("Rug")).to_be_checked()
        await box("Rug").uncheck()
        await box("Vase").press("Space")
        await console.inspect("several")
        await console.double_click("Continue")
        await expect(console.button("Confirm")).to_be_enabled()
        [effect] = api.ok("GET", "/v1/effects")["items"]
        assert (effect["state"], effect["arguments"]) == ("proposed", {"items": ["7", "9"]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "words"), [("refund", "Approve and run"), ("pay", "It succeeded")]
)
async def test_staff_decide_only_the_card_that_they_are_reading(
    console, tmp_path, backend, tool, words
):
    def arrive(user):
        backend.reply(*[DROP] * (tool == "pay"))
        asked = api.call(user, "invoke", tool=tool)["confirmation"]
        api.call(user, "confirm", confirmationId=asked["id"])

    def decided():
        return [user for user, state in sorted(states_by_user(api).items()) if state == "succeeded"]

    page = console.page
    async with console.beside(served(tmp_path, BANK=backend.url)) as api:
        arrive("first")
        arrive("second")
        await console.open(f"{api.url}/#/inbox", KEY)
        rows = page.locator(".rows a")
        await expect(rows).to_have_count(2)
        await rows.filter(has_text="first").click()
        await console.double_click(words)
        await console.shows("Now succeeded")
        assert decided() == ["first"]

        places = [await row.bounding_box() for row in await rows.all()]
        await rows.filter(has_text="second").click()
        await page.mouse.move(*(resting := await console.settled(words)))
        arrive("third")
        await expect(rows).to_have_count(3, timeout=20_000)
        assert [await row.bounding_box() for row in await rows.all()][:2] == places
        await page.mouse.click(*resting)
        await console.shows("Now succeeded")
        assert decided() == ["first", "second"]


@pytest.mark.slow
@pytest.mark.timeout(240)
async def test_a_rollback_is_confirmed_and_goes_to_the_version_shown(console, tmp_path):
    async with console.beside(running_platform(tmp_path)) as platform:
        project = Project("cards", platform)
        app = project.deploy()["appId"]
        project.edit("src/tools/add.py", " = {", " is {")
        project.deploy()
        await console.open(platform.url, ADMIN)
        await console.go("cards")
        await console.double_click("Roll back")
        await expect(console.button("Roll back to version 1")).to_be_enabled()

        path = f"/api/v2/apps/{app}/environments/draft/rollback"
        async with console.page.expect_request(f"**{path}") as sent:
            await console.button("Roll back to version 1").click()
        await console.shows("Version 1", "article > p")
        # A colleague's page still offers the same button.
        assert platform.api.ok("POST", path, (await sent.value).post_data_json)["version"] == 1
