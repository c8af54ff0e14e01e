import asyncio
import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.console.steps import DESK
from tests.support.programs import CACHE, program, unavailable
from tests.support.serving import served

AXE = CACHE / "axe/node_modules/axe-core/axe.min.js"
LOOKS = {"desktop": {"width": 1280, "height": 760}, "phone": {"width": 390, "height": 780}}
FITS = "boxes => boxes.every(box => box.scrollWidth <= box.clientWidth)"
SCROLLING = "html, main, .messages, .timeline, .scrolls, .rows, .widget"
# No name resolves, so Chromium's own services cannot be reached either.
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


class Console:
    """One tab. `errors` and `requests` are shared with the tabs that are opened from it."""

    def __init__(self, page, errors, requests):
        self.page, self.errors, self.requests = page, errors, requests
        self.expected = []
        page.on("console", lambda said: said.type == "error" and self._hear(said.text))
        page.on("pageerror", lambda error: errors.append(error.stack or str(error)))
        page.on("dialog", lambda dialog: errors.append(dialog.message))
        page.on("request", lambda request: requests.append(request.url))

    def _hear(self, text):
        if not any(each in text for each in self.expected):
            self.errors.append(text)

    def expects(self, *failures):
        """Allow the browser's own reports of requests that fail in these ways."""
        self.expected += failures

    async def tab(self):
        return Console(await self.page.context.new_page(), self.errors, self.requests)

    async def colleague(self):
        """Open a browser that shares no cookie or storage with this one."""
        context = await self.page.context.browser.new_context(viewport=LOOKS["desktop"])
        return Console(await context.new_page(), self.errors, self.requests)

    @asynccontextmanager
    async def beside(self, server):
        """Run a server, and close the pages before it stops, because they would connect again."""
        with server as running:
            try:
                yield running
            finally:
                await self.close()

    async def close(self):
        for context in self.page.context.browser.contexts:
            await context.close()

    async def open(self, url, key=None):
        await self.page.goto(url)
        if key:
            await self.page.get_by_label("Key").fill(key)
            await self.button("Sign in").click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=name == "Send")

    @property
    def box(self):
        return self.page.get_by_label("Message", exact=True)

    @property
    def cards(self):
        return self.page.locator(".action")

    async def go(self, name):
        await self.page.get_by_role("link", name=name).first.click()

    async def say(self, text):
        await self.idle()
        await self.box.fill(text)
        await self.page.keyboard.press("Enter")
        await self.shows(text, ".messages")
        await self.idle()

    async def idle(self):
        await expect(self.page.locator("[aria-busy=true]")).to_have_count(0, timeout=20_000)

    async def shows(self, text, within="main"):
        await expect(self.page.locator(within)).to_contain_text(text, timeout=20_000)

    async def settled(self, name):
        """Return the place of a button once it takes clicks."""
        await expect(button := self.button(name).last).to_be_enabled(timeout=20_000)
        await button.scroll_into_view_if_needed()
        box = await button.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    async def double_click(self, name, gap=0.25):
        """Click twice on one spot, as a person does, whatever is there by the second click."""
        await self.page.mouse.move(*await self.settled(name))
        for count in (1, 2):
            await self.page.mouse.down(click_count=count)
            await self.page.mouse.up(click_count=count)
            await asyncio.sleep(gap)

    async def inspect(self, name):
        """Check each size and colour scheme for overflow and for serious axe violations."""
        if not AXE.exists():
            unavailable("axe-core is not installed")
        await self.page.evaluate(AXE.read_text())
        for look, size in reversed(LOOKS.items()):
            for scheme in ("dark", "light"):
                await self.page.set_viewport_size(size)
                await self.page.emulate_media(color_scheme=scheme)
                found = (await self.page.evaluate("axe.run({preload: false})"))["violations"]
                serious = [v for v in found if v["impact"] in ("serious", "critical")]
                assert [(v["id"], v["nodes"][0]["html"]) for v in serious] == []
                assert await self.page.locator(SCROLLING).evaluate_all(FITS)
                if folder := os.environ.get("ONCEWARD_TEST_SCREENSHOTS"):
                    await self.page.screenshot(path=Path(folder, f"{name}-{look}-{scheme}.png"))


@pytest.fixture
async def console():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)
        context = await browser.new_context(viewport=LOOKS["desktop"], timezone_id="Europe/Berlin")
        context.set_default_timeout(20_000)
        opened = Console(await context.new_page(), [], [])
        yield opened
        await browser.close()
    assert opened.errors == []
    assert all(url.startswith("http://127.0.0.1:") for url in opened.requests)


@pytest.fixture
async def desk(console, tmp_path):
    """The app in `desk_app.py`, with no key."""
    async with console.beside(served(tmp_path, DESK, None)) as api:
        yield api
