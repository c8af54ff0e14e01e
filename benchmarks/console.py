"""How long the console's views take to appear in Chromium, in a large installation."""

import statistics
import time
from contextlib import closing

from playwright.sync_api import expect, sync_playwright

from tests.access.helpers import approve
from tests.console.conftest import FLAGS
from tests.support.programs import program
from tests.support.serving import KEY
from tests.support.stores import connect

ACTIONS, REVIEWS, HAND_OFFS = 100_000, 4000, 1000
VIEWS = {
    "inbox": ".rows li:nth-child(50)",
    "conversations": "tbody tr:nth-child(50)",
    "conversations?q=parcel": "tbody tr:nth-child(50)",
    "actions": "tbody tr:nth-child(50)",
    "actions?tool=absent": "text=No action matches",
    "overview": ".page:has(.chart):has(tbody tr)",
}


def numbers(count):
    return f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})"


def fill(api, store):
    """Copy one review many times, most of them settled, and hand some of the sessions off."""
    model = approve(api, "s", "refund", order="the model")
    changed = {
        "id": "'eff_' || i",
        "owner": "'user:u' || i",
        "session": "'c' || i",
        "session_id": "'c' || i",
        "exclusion": "'x' || i",
        "state": f"CASE WHEN i <= {REVIEWS} THEN state ELSE 'succeeded' END",
        "created_at": "created_at - i * 10000",
    }
    with closing(connect(store)) as db:
        columns = [each[0] for each in db.execute("SELECT * FROM onceward_ledger").description]
        db.execute(
            f"""{numbers(ACTIONS)} INSERT INTO onceward_ledger
            SELECT {", ".join(changed.get(each, each) for each in columns)}
            FROM n, onceward_ledger WHERE id = '{model}'"""
        )
        db.execute(
            f"""{numbers(HAND_OFFS)} UPDATE onceward_sessions SET is_handed_off = 1
            WHERE uid IN (SELECT 'c' || i FROM n)"""
        )
        db.execute("ANALYZE" if store.startswith("postgres") else "SELECT 1")


def views(api, store):
    """Time a fresh load of each view, and a review from its click until it has left the list."""
    fill(api, store)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)
        page = browser.new_page()
        page.goto(api.url)
        page.get_by_label("Key").fill(KEY)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_selector("nav")

        def load(view):
            page.goto("about:blank")
            began = time.monotonic()
            page.goto(f"{api.url}/#/{view}")
            page.wait_for_selector(VIEWS[view])
            return time.monotonic() - began

        def decide(position):
            page.locator(".rows a").filter(has_text="Review").first.click()
            expect(button := page.get_by_role("button", name="Decline")).to_be_enabled()
            began = time.monotonic()
            button.click()
            page.wait_for_function(f"() => document.querySelectorAll('.gone').length > {position}")
            return time.monotonic() - began

        medians = {view: statistics.median(load(view) for _ in range(5)) for view in VIEWS}
        load("inbox")
        page.get_by_label("Show").select_option("review")
        medians["a decision"] = statistics.median(decide(position) for position in range(5))
    return ", ".join(f"{name} {each * 1000:.0f} ms" for name, each in medians.items())
