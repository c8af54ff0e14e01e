"""The ledger has one table of moves, one claim, and no tie to sessions."""

import re
from collections import defaultdict

from onceward.ledger.moves import FOLLOWING, OPEN, SETTLED, WAITING, Move
from onceward.results import EffectState
from tests.support.programs import ROOT

SOURCE = {
    path.relative_to(ROOT / "src/onceward").as_posix(): path.read_text()
    for path in (ROOT / "src/onceward").rglob("*.py")
    if path.name != "migrations.py"
}


def files_with(pattern):
    return sorted(name for name, text in SOURCE.items() if re.search(pattern, text))


def test_the_docs_draw_the_moves_that_the_code_makes():
    assert diagram() in (ROOT / "docs/ledger.md").read_text()


def test_nothing_that_has_settled_can_be_sent():
    assert {*WAITING, *OPEN, *SETTLED} == {move.target for move in Move} == set(EffectState)
    reopening = [
        move for move in Move if move.target not in SETTLED and {*move.origins} & {*SETTLED}
    ]
    # Only late news reopens an effect. A saga sends nothing, and what was accepted is never resent.
    assert [move for move in reopening if move not in FOLLOWING.values()] == [Move.ACCEPT]


def test_a_state_is_set_in_one_place_and_a_send_is_claimed_in_one():
    assert files_with(r"(SET|previous_state = state,) state = ") == ["ledger/moves.py"]
    assert files_with(r"Move\.(START|RESEND)") == ["ledger/claim.py"]


def test_only_the_ledger_changes_its_table_and_it_reads_no_session():
    assert all(name.startswith("ledger/") for name in files_with("(UPDATE|INTO) onceward_ledger"))
    assert not [name for name in files_with("onceward_sessions") if name.startswith("ledger/")]


def diagram():
    """Return the moves of an effect that is not a saga, as the Mermaid diagram in the docs."""
    labels = defaultdict(list)
    for move in (each for each in Move if not each.name.startswith("SAGA_")):
        for origin in (each for each in move.origins or ("[*]",) if each != "partial"):
            labels[origin, move.target].append(move.name.lower().replace("_", " "))
    arrows = (f"    {a} --> {b}: {', '.join(names)}" for (a, b), names in labels.items() if a != b)
    return "\n".join(["stateDiagram-v2", *arrows])
