"""A conversation on SQLite syncs only some commits. These are the ones that it must sync."""

import pytest

from onceward import Agent, App, tool
from onceward.store.sqlite import SqliteConnection
from onceward.testing import ScriptedModel, call


@pytest.fixture
def log(monkeypatch):
    """What happens, in order. Each commit says whether SQLite itself was set to sync it."""
    happened, transact = [], SqliteConnection.transact

    def noting(self, work, *, write, **how):
        result = transact(self, work, write=write, **how)
        if write:
            is_synced = self.execute("PRAGMA synchronous", {}).fetchone() == (2,)
            happened.append("synced" if is_synced else "unsynced")
        return result

    monkeypatch.setattr(SqliteConnection, "transact", noting)
    return happened


@pytest.mark.parametrize(
    ("options", "is_streamed", "outcome"),
    [
        ({}, False, ["unsynced"]),
        ({}, True, ["synced"]),
        ({"effect": "side-effect", "confirm": False}, False, ["synced"]),
    ],
)
async def test_a_claim_and_all_that_is_told_are_on_the_disk(log, options, is_streamed, outcome):
    async def pay():
        log.append("sent")

    app = App(name="Bank", agents=[Agent(name="Teller", tools=[tool(pay, **options)])])
    model = ScriptedModel(call("pay"), "Paid.")
    async with app.open(database="sqlite:///state.db", model=model, worker=False) as runtime:
        session = runtime.session("s", user_id="u1")
        log.clear()
        if is_streamed:
            _ = [each async for each in session.stream.chat("Pay.")]
        else:
            await session.chat("Pay.")
        assert log[:5] == ["unsynced", "synced", "sent", *outcome, "synced"]
