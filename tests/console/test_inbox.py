"""What staff do about partial sagas and conflicts."""

from playwright.async_api import expect

from tests.support.platforms import invoke
from tests.support.programs import ROOT
from tests.support.serving import eventually, served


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
        await console.shows("refund was done; restock failed (The shelf is full)")
        await console.inspect("inbox-partial")
        await console.button("Dismiss").click()
        await console.shows("Dismissed.")
        await console.button("Retry").click()
        await expect(console.button("Retry")).to_have_count(2)
        await console.button("It failed").last.click()
        await console.shows("Now failed.")
        assert api.ok("GET", "/v1/effects/inbox") == []
        assert len(api.ok("GET", "/v1/effects?tool=restock")["items"]) == 2
