"""Working out a saga's state, and what it does next, from the effects of its steps.

This is a pure function of stored rows. It needs no tool, so any process can keep a saga's state
true, also one that only takes webhooks or serves staff.
"""

from collections import Counter
from typing import NamedTuple

from onceward.ledger.effects import EffectRow

_WORST_FIRST = ("unknown", "started", "pending")


class NextStep(NamedTuple):
    position: int
    """The step's place in the saga's list, from 0."""
    is_undo: bool = False


class Progress(NamedTuple):
    state: str
    next_step: NextStep | None = None
    """The step or undo that can be sent now."""
    waits_for: EffectRow | None = None
    """The open step or undo that must settle before anything else happens."""


def progress_of(saga: EffectRow, steps: list[EffectRow]) -> Progress:
    """Return where a saga stands. `steps` are the effects of all its steps and undos so far."""
    plan, required = saga.frozen["steps"], [each for each in steps if not is_optional(each)]

    # Nothing more runs and nothing is undone while it is unclear what has happened.
    if still_open := [each for each in required if each.is_open]:
        worst = min(still_open, key=lambda each: _WORST_FIRST.index(each.state))
        return Progress(worst.state, waits_for=worst)

    successes = Counter(_place(each) for each in required if each.state == "succeeded")
    done = {position for position, is_undo in successes if not is_undo}
    undone = {position for position, is_undo in successes if is_undo}
    to_do = [n for n, step in enumerate(plan) if not step["is_optional"] and n not in done]
    # A retry acknowledges the failures and conflicts that staff were shown.
    seen = saga.frozen.get("acknowledged", {})
    fresh = [each for each in required if seen.get(each.id) != each.state]
    failures = {_place(each) for each in fresh if each.state == "failed"}

    # A person must decide once the reports of a step disagree, unless it was all done anyway.
    is_disputed = any(each.conflict for each in fresh) and saga.state != "succeeded"
    if saga.resolved or is_disputed or max(successes.values(), default=0) > 1:
        return Progress("partial")
    if failures or undone:
        return _undoing(saga, done - undone, failures)
    if to_do:
        return Progress("pending", NextStep(to_do[0]))
    return _finishing(saga, steps)


def is_optional(step: EffectRow) -> bool:
    return bool(step.frozen["is_optional"])


def _undoing(saga: EffectRow, standing: set[int], failures: set[NextStep]) -> Progress:
    """Undo the last step that still stands. The saga has failed once none does."""
    if not standing:
        return Progress("failed")
    undo = NextStep(max(standing), is_undo=True)
    if not saga.frozen["steps"][undo.position]["undo"] or undo in failures:
        return Progress("partial")
    return Progress("pending", undo)


def _finishing(saga: EffectRow, steps: list[EffectRow]) -> Progress:
    """The saga has succeeded. Send each optional step once, whatever became of the one before."""
    if running := [each for each in steps if each.state == "started"]:
        return Progress("succeeded", waits_for=running[0])
    sent = {_place(each).position for each in steps}
    left = (NextStep(n) for n in range(len(saga.frozen["steps"])) if n not in sent)
    return Progress("succeeded", next(left, None))


def _place(step: EffectRow) -> NextStep:
    return NextStep(step.frozen["position"], step.frozen["is_undo"])
