"""<onceward-chat> on a page of another origin, with hostile styles and a strict policy."""

import asyncio
import json
import re
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.async_api import expect

from tests.console.steps import DESK, effects, sent
from tests.support.platforms import Project, running_platform
from tests.support.serving import served

pytestmark = pytest.mark.heavy

HOSTILE = """
html { font-size: 50px }
* { color: #900 !important; font: italic 44px/3 serif !important; letter-spacing: 9px !important;
    text-transform: uppercase !important; white-space: pre !important }
button, textarea, section, p, .card, .primary { display: none !important }
onceward-chat { display: inline; --onceward-accent: #4b0082; --onceward-on-accent: #fff }
body { margin: 8px }
"""


class Site(ThreadingHTTPServer):
    """A shop's own site. `/token` gives a token for `user`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Page)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.user, self.seconds, self.tokens = "u1", 3600, 0

    def embed(self, api, attributes, script='type="module"', path=""):
        self.api = api
        self.html = f"""<!doctype html><html lang="en"><title>Shop</title>
            <meta name="viewport" content="width=device-width"><link rel="stylesheet" href="/style">
            <main><script {script} src="{api.url}{path}/widget.js"></script>
            <onceward-chat {attributes}></onceward-chat></main>"""


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        kind, body = ("text/css", HOSTILE) if self.path == "/style" else ("text/html", site.html)
        if self.path == "/token":
            site.tokens += 1
            asked = {"userId": site.user, "ttlSeconds": site.seconds}
            kind, body = "application/json", json.dumps(site.api.ok("POST", "/v1/tokens", asked))
        policy = (
            f"default-src 'none'; script-src {site.api.url}; connect-src 'self' {site.api.url}; "
            "style-src 'self'; img-src 'self'; require-trusted-types-for 'script'"
        )
        self.send_response(200)
        self.send_header("content-type", f"{kind}; charset=utf-8")
        self.send_header("content-security-policy", policy)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@asynccontextmanager
async def embedded(console, folder, site, attributes, script='type="module"', **env):
    server = served(folder, DESK, ONCEWARD_ALLOWED_ORIGINS=site.url, **env)
    async with console.beside(server) as api:
        site.embed(api, attributes, script)
        yield api


async def test_a_payment_by_keyboard_alone_on_a_hostile_page(console, tmp_path, site):
    page, keyboard, files = console.page, console.page.keyboard, []
    page.on("response", lambda got: re.search(r"\.(js|css)$", got.url) and files.append(got))
    async with embedded(console, tmp_path, site, 'token-url="/token"') as api:
        await page.set_viewport_size({"width": 340, "height": 640})
        await console.open(site.url)
        await console.shows("Hello. How can I help?")
        assert sum(int(each.headers["content-length"]) for each in files) < 60_000
        style = "e => (({font, color, letterSpacing: l}) => [font, color, l])(getComputedStyle(e))"
        assert await page.locator(".message p").evaluate(style) == [
            "15px / 22.5px system-ui, sans-serif",
            "rgb(26, 31, 38)",
            "normal",
        ]
        await expect(console.button("Send")).to_have_css("background-color", "rgb(75, 0, 130)")
        for _ in ("New conversation", "Messages", "Message"):
            await keyboard.press("Tab")
        await keyboard.type("pay to: <b>Gym</b>, amount: 5\n")
        await expect(page.locator(".question")).to_be_focused()
        await console.shows("<b>Gym</b>", ".question")
        await keyboard.press("Enter")  # on the card, which does nothing
        await console.inspect("widget")
        await console.idle()
        await keyboard.press("Tab")
        await keyboard.press("Enter")
        await console.shows("Done", ".action")
        await expect(console.box).to_be_focused()
        await expect(page.locator("onceward-chat")).not_to_contain_text(re.compile("_money|effect"))
        assert [(each["userId"], each["sends"]) for each in effects(api)] == [("u1", 1)]


@pytest.mark.slow
async def test_a_guest_stays_the_same_guest_and_reads_other_words(console, tmp_path, site):
    words = {"confirm": "Bestätigen", "succeeded": "Erledigt", "Send money": "Überweisung"}
    attributes = f"lang=de words='{json.dumps(words | {'Amount': 'Betrag'})}'"
    async with embedded(console, tmp_path, site, attributes, "", ONCEWARD_GUESTS="1") as api:
        await console.open(site.url)
        await console.say("pay to: Gym, amount: 5")
        await console.page.reload()
        await console.button("Bestätigen").click()
        await console.shows(re.compile(r"Überweisung.*Erledigt.*Betrag.*\d\d\.\d\d\.\d{4}"))
        assert effects(api)[0]["userId"].startswith("onceward-guest-")
    assert sent() == ["Gym"]


@pytest.mark.slow
async def test_a_token_is_renewed_and_another_users_starts_afresh(console, tmp_path, site):
    console.expects("401", "403")
    site.seconds = 3
    async with embedded(console, tmp_path, site, 'token-url="/token"') as api:
        await console.open(site.url)
        await console.say("pay to: Gym, amount: 2000")
        await console.button("Confirm").click()
        await console.shows("Under review")
        await asyncio.sleep(4)
        decision = {"reviewerId": "r", "approve": True}
        api.ok("POST", f"/v1/effects/{effects(api)[0]['id']}/review", decision)
        await console.shows("R-Gym")
        assert site.tokens > 1

        await console.box.fill("my secret")
        site.user = "u2"
        await console.shows("Hello. How can I help?")
        await expect(console.cards).to_have_count(0)
        await expect(console.box).to_have_value("")


@pytest.mark.slow
async def test_a_new_token_keeps_a_form_and_a_bad_one_hides_everything(console, tmp_path, site):
    def token(seconds):
        return api.ok("POST", "/v1/tokens", {"userId": "u1", "ttlSeconds": seconds})["token"]

    async def give(token):
        await console.page.locator("onceward-chat").evaluate(
            "(chat, token) => chat.setAttribute('token', token)", token
        )

    console.expects("401")
    async with embedded(console, tmp_path, site, "") as api:
        site.embed(api, f'token="{token(3600)}"')
        await console.open(site.url)
        await console.say("pay somebody")
        await console.page.get_by_label("Amount").fill("77")
        async with console.page.expect_response("**/v1/me"):
            await give(token(3000))
        await expect(console.page.get_by_label("Amount")).to_have_value("77")
        await give("not-a-token")
        await console.shows("You are not signed in.")
        await expect(console.page.locator(".messages")).to_have_count(0)


@pytest.mark.slow
async def test_a_hand_off_and_a_staff_reply_reach_the_widget(console, tmp_path, site):
    async with embedded(console, tmp_path, site, 'token-url="/token" session="help"') as api:
        await console.open(site.url)
        await console.say("I want a human")
        await expect(console.page.get_by_text("A person will answer you here.")).to_have_count(1)
        api.ok("POST", "/v1/sessions/help/post", {"author": "Support", "text": "**How** can I?"})
        await console.shows("**How** can I?", ".message.staff")
        await console.inspect("widget-hand-off")


@pytest.mark.slow
@pytest.mark.timeout(240)
async def test_the_platform_serves_each_apps_widget(console, tmp_path, site):
    async with console.beside(running_platform(tmp_path)) as platform:
        path = f"/api/v2/apps/{Project('cards', platform).deploy()['appId']}/environments/draft"
        variables = {"ONCEWARD_ALLOWED_ORIGINS": site.url}
        platform.api.ok("PUT", path, {"variables": variables})
        token = platform.api.ok("POST", f"{path}/v1/tokens", {"userId": "u1"})["token"]
        site.embed(platform.api, f'token="{token}"', path=path)
        await console.open(site.url)
        await console.say("add a: 1, b: 2")
        await console.shows("1 + 2 = 3")

        key = platform.api.ok("POST", f"{path}/v1/staff", {"name": "reader", "role": "viewer"})
        staff = await console.colleague()
        home = path.replace("/api/v2", "#").replace("/environments", "")
        await staff.open(f"{platform.url}/{home}/conversations", key["key"])
        await staff.shows("add a: 1, b: 2")
        await staff.shows("reader, viewer", ".top")
