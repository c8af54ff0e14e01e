"""Keeping a saga's row in step with the effects of its steps.

Each step and each undo is an effect of its own, whose `parent` is the saga. Whatever moves a step
locks the saga's row first, and stores the saga's new state in the same transaction. While a step
is open, the saga's row copies its lease and its expiry, so that both turn `unknown` together.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from onceward._base.json_values import Json, dumps
from onceward.definition.specs import ToolSpec
from onceward.errors import input_error
from onceward.ledger import audit, effects, proposal, wording
from onceward.ledger.action import Action
from onceward.ledger.effects import EffectRow
from onceward.ledger.moves import FOLLOWING, make
from onceward.ledger.saga_progress import NextStep, Progress, is_optional, progress_of
from onceward.ledger.stored_outcome import outcome_of
from onceward.store.database import Sql

_UNDER_WAY = ("started", "pending")


def steps_of(sql: Sql, saga_id: str, now: int) -> list[EffectRow]:
    """Return the effects of a saga's steps and undos, in the order in which they were made."""
    rows = effects.select(sql, "parent = :saga", now, saga=saga_id)
    return sorted(rows, key=lambda row: int(row.id.rpartition("_")[2]))


def frozen_step(
    saga: EffectRow, steps: list[EffectRow], wanted: NextStep, tool: ToolSpec, now: int
) -> EffectRow:
    """Return the new row for a step or an undo, from what was frozen when the saga was proposed.

    Its id is numbered by the steps before it, so two workers cannot both store the next one.
    """
    assert saga.payload
    step = tool.steps[wanted.position]
    own_tool = step.undo if wanted.is_undo and step.undo else step.tool
    planned = saga.payload["steps"][wanted.position]["undo" if wanted.is_undo else "step"]
    results = {each.tool: each.outcome["data"] for each in _done(steps) if each.outcome}
    values = planned["values"] | own_tool.values_from(results)
    row = proposal.freeze(
        Action(own_tool, **planned | {"values": values}),
        effect_id=f"{saga.id}_{len(steps) + 1}",
        owner=saga.owner,
        given=planned["shown"],
        context=saga.payload["context"],
        secrets=(),
        now=now,
        position=wanted.position,
        is_undo=wanted.is_undo,
        is_optional=step.is_optional,
    )
    return row._replace(
        parent=saga.id,
        session=saga.session,
        session_id=saga.session_id,
        payload=(row.payload or {}) | {"results": results},
        tool_exclusion=None,
    )


@contextmanager
def following(sql: Sql, row: EffectRow, now: int) -> Iterator[None]:
    """Wrap the moves of an effect, so that if it is a step, its saga follows them."""
    if row.parent:
        effects.lock(sql, row.parent)
    yield
    if row.parent:
        follow(sql, row.parent, now)


def follow(
    sql: Sql, saga_id: str, now: int, by: str = audit.SYSTEM, reason: str | None = None
) -> None:
    """Store the state that a saga's steps now give it."""
    if not effects.lock(sql, saga_id):  # It has been erased.
        return
    saga, steps = effects.existing(sql, saga_id, now), steps_of(sql, saga_id, now)
    progress, summaries = progress_of(saga, steps), [_summary(each) for each in steps]
    changed = [each for each in summaries if each not in saga.steps]
    if not changed and (saga.resolved or saga.state == saga.stored_state == progress.state):
        return
    conflicts = sum(each.conflict for each in steps if not is_optional(each))
    has_new_conflict = conflicts > sum(e["conflict"] for e in saga.steps if not e["is_optional"])
    is_succeeded = progress.state == "succeeded"
    waits_for = None if is_succeeded else progress.waits_for
    has_work = progress.next_step or (is_succeeded and progress.waits_for)
    # An optional step can be pending after its saga has succeeded, and may then become overdue.
    expiries = (
        each.expires_at or 0 for each in steps if is_optional(each) and each.state == "pending"
    )
    make(
        sql,
        FOLLOWING[progress.state],
        now,
        where="id = :id",
        # A saga that has failed keeps its payload, because a step can still succeed late.
        setting=f"""steps = :steps, outcome = :outcome, due_at = :due_at, expires_at = :expires_at,
            lease_until = COALESCE((SELECT lease_until FROM onceward_ledger WHERE id = :step), 0)
            {", untold = 1" * _is_news(saga, progress, changed, has_new_conflict)}
            {", conflict = 1" * has_new_conflict}
            {", payload = NULL" * (is_succeeded and not has_work)}""",
        by=by,
        reason=reason or (wording.step_change(changed[-1]) if changed else None),
        id=saga.id,
        steps=dumps(summaries),
        outcome=dumps({"state": progress.state, "data": _results(steps) if is_succeeded else None}),
        due_at=now if has_work and saga.payload else min(expiries, default=None),
        expires_at=waits_for and waits_for.expires_at,
        step=waits_for.id if waits_for and waits_for.state == "started" else "",
    )


def sweep(sql: Sql, now: int) -> None:
    """Have each saga that has succeeded follow its overdue optional steps, as a worker would."""
    for saga in effects.select(sql, "due_at <= :now AND state = 'succeeded'", now):
        if saga.is_saga:
            follow(sql, saga.id, now)


def retry(sql: Sql, saga: EffectRow, by: str | None, reason: str | None, now: int) -> None:
    """Acknowledge what halted a partial saga, so that it goes on. Its row must be locked.

    Raises:
        OncewardError: INPUT_INVALID if it would halt again without sending anything.
    """
    steps = steps_of(sql, saga.id, now)
    seen = {each.id: each.state for each in steps if each.state == "failed" or each.conflict}
    frozen = saga.frozen | {"acknowledged": seen}
    progress = progress_of(saga._replace(frozen=frozen, resolved=False), steps)
    if progress.state == "partial" or not saga.payload:
        message = f"{saga.id} has no step left that can be retried. Put it right, and resolve it."
        raise input_error(message, state=saga.state)
    statement = "UPDATE onceward_ledger SET frozen = :frozen, resolved = 0 WHERE id = :id"
    sql.change(statement, id=saga.id, frozen=dumps(frozen))
    follow(sql, saga.id, now, audit.staff(by), reason or "Staff retried it.")


def _is_news(saga: EffectRow, progress: Progress, changed: list[Json], is_conflict: bool) -> bool:
    """Return whether the user must hear of a change. Passing from step to step is not news."""
    if is_conflict or saga.stored_state == progress.state == "succeeded":
        return is_conflict or any(each["state"] in ("failed", "unknown") for each in changed)
    return not (saga.stored_state in _UNDER_WAY and progress.state in _UNDER_WAY)


def _summary(step: EffectRow) -> Json:
    """Return what the saga's row keeps of a step, so that one read can describe the whole saga."""
    failure = (step.outcome or {}).get("failure") if step.state == "failed" else None
    return {
        "id": step.id,
        "tool": step.tool,
        "state": step.state,
        "conflict": step.conflict,
        "reason": failure and failure["message"],
        **{name: step.frozen[name] for name in ("position", "is_undo", "is_optional")},
    }


def _done(steps: list[EffectRow]) -> list[EffectRow]:
    return [each for each in steps if each.state == "succeeded" and not each.frozen["is_undo"]]


def _results(steps: list[EffectRow]) -> Json:
    """Return each step's result by its tool's name, without the private fields."""
    return {each.tool: outcome_of(each, {}).data for each in _done(steps)}
