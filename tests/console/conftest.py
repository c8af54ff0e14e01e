import os
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.programs import CACHE, program, unavailable

AXE = CACHE / "axe/node_modules/axe-core/axe.min.js"
LOOKS = {"desktop": {"width": 1280, "height": 760}, "phone": {"width": 390, "height": 780}}
FITS = "[...document.querySelectorAll('html, main')].every(e => e.scrollWidth <= e.clientWidth)"
# No name resolves, so Chromium's own services cannot be reached either.
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


class Console:
    def __init__(self, page):
        self.page, self.errors, self.requests = page, [], []
        page.on("console", lambda said: said.type == "error" and self.errors.append(said.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: self.errors.append(dialog.message))
        page.on("request", lambda request: self.requests.append(request.url))

    @asynccontextmanager
    async def beside(self, server):
        """Run a server, and close the page before the server stops, because the page polls."""
        with server as running:
            yield running
            await self.page.close()

    async def open(self, url, key=None):
        await self.page.goto(url)
        if key:
            await self.page.get_by_label("Key").fill(key)
            await self.button("Sign in").click()

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    async def go(self, name):
        await self.page.get_by_role("link", name=name).first.click()

    async def say(self, text):
        await self.idle()
        await self.page.get_by_label("Message", exact=True).fill(text)
        await self.page.keyboard.press("Enter")
        await self.shows(text)
        await self.idle()

    async def idle(self):
        await expect(self.page.locator("[aria-busy=true]")).to_have_count(0, timeout=20_000)

    async def shows(self, text, within="main"):
        await expect(self.page.locator(within)).to_contain_text(text, timeout=20_000)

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
                assert await self.page.evaluate(FITS)
                if folder := os.environ.get("ONCEWARD_TEST_SCREENSHOTS"):
                    await self.page.screenshot(path=Path(folder, f"{name}-{look}-{scheme}.png"))


@pytest.fixture
async def console():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)
        opened = Console(await browser.new_page(viewport=LOOKS["desktop"]))
        yield opened
        await browser.close()
    assert opened.errors == []
    assert all(url.startswith("http://127.0.0.1:") for url in opened.requests)
