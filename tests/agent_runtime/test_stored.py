"""A database of format 1 opens whole, and its conversations go on."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from agent_runtime.testing import call
from agenticai_core.designtime.models import Tool
from tests.support.apps import RENT, Bank, User, code, labels, states
from tests.support.programs import ROOT
from tests.support.stores import connect

STORED = ROOT / "tests/stored/state-v1.db"
KEY = {"encryption_key": "the key of the stored database"}


def tools():
    """As they were when the database was made. Its confirmations are bound to them."""
    bank = Bank(input_schema={"properties": {"to": {}, "amount": {}}, "required": ["to", "amount"]})
    Tool.register("cards", effect="read-only")(lambda: [{"id": "Debit"}, {"id": "Credit"}])
    pick = {
        "tool": "cards",
        "select": {"id_path": "$.id", "label_path": "$.id"},
        "map": {"card": "$.id"},
    }
    declared = {"input_schema": {"properties": {"card": {}}}, "depends_on": [pick]}
    return bank, [*bank.tools, Tool.register("freeze", **declared)(lambda card: card)]


@pytest.fixture
def restored(store):
    if store.startswith("sqlite"):
        shutil.copy(STORED, store.removeprefix("sqlite:///"))
        return
    # The schema is written in the SQL that both accept, so the same file serves.
    old = sqlite3.connect(f"file:{STORED}?immutable=1", uri=True)
    with closing(old), closing(connect(store)) as new:
        for kind, name, sql in old.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE sql <> ''"
        ):
            new.execute(sql)
            for row in old.execute(f"SELECT * FROM {name}") if kind == "table" else ():
                new.execute(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(row))})", row)


@pytest.mark.usefixtures("restored")
async def test_every_stored_conversation_goes_on(start, model):
    bank, listed = tools()
    runtime = await start(*listed, authentication=KEY)
    assert sorted(effect.state for effect in await runtime.effects()) == [
        "declined",
        "proposed",
        "succeeded",
        "unknown",
    ]

    model.add("Sent.")
    asked = await runtime.pending("confirming")
    assert (await User(runtime, "confirming").confirm(asked)).message == "Sent."
    assert "Reply 39" in str(model.requests[0].messages)
    assert len(await runtime.history("confirming")) == 40 * 3 + 5

    assert (await User(runtime, "done", "u2").invoke("transfer", RENT, request_id="r1")).replayed
    assert (
        code(await User(runtime, "new", "u3").invoke("transfer", RENT))
        == "TOOL_EXECUTION_UNCERTAIN"
    )

    options = await runtime.pending("choosing")
    assert labels(options) == ["Debit", "Credit"]
    assert states(await User(runtime, "choosing").select(options, "Credit")) == [
        ("freeze", "succeeded")
    ]

    model.add(call("transfer", amount=50))
    assert (await User(runtime, "asking").chat("Fifty")).confirmation.preview == RENT
    assert bank.received == [("Landlord", 50)]
