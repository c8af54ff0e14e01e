"""Runs one scenario against an app, whether the app is local or deployed."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import timedelta
from typing import Any, NamedTuple, Protocol

from onceward._base.json_values import Json
from onceward.results import EffectRecord, Result, Selection, StreamEvent
from onceward.runtime.conversation import Calls
from onceward.scenarios.judging import differences, differing_values
from onceward.scenarios.shape import Completion, Scenario, Step

Stream = Calls[AsyncGenerator[StreamEvent, None]]


class Target(Protocol):
    """An app that a scenario can be run against."""

    stream: Stream
    allows_effects: bool
    """Whether a step may approve an action. If not, the scenario is skipped at that step."""
    longest_wait: timedelta
    """The scenario is skipped at a `wait` that is longer than this."""
    patience: float
    """The seconds that the app's own worker is given to bring about what a step expects."""

    async def memory(self, store: str, session_id: str) -> Json | None:
        """Return the record that a session sees in a memory store, or None if there is none."""

    async def effects(self, user_id: str) -> list[EffectRecord]:
        """Return a user's latest effects, newest first."""

    async def wait(self, length: timedelta) -> None:
        """Let time pass."""

    async def complete(self, ref: str, completion: Completion) -> None:
        """Report how a pending action ended."""

    async def remove(self, session_id: str) -> None:
        """Delete a session. The records of its actions are kept."""


class ScenarioResult(NamedTuple):
    """Why a scenario failed or was skipped. Both fields are None if it passed."""

    failure: str | None = None
    skipped: str | None = None


async def play(scenario: Scenario, target: Target) -> ScenarioResult:
    """Run a scenario's steps in a new session until one fails, and then delete the session."""
    session_id = f"scenario-{uuid.uuid4().hex[:12]}"
    try:
        return await _play(scenario, target, session_id)
    finally:
        await target.remove(session_id)


async def _play(scenario: Scenario, target: Target, session_id: str) -> ScenarioResult:
    ids: Any = {
        "session_id": session_id,
        "user_id": scenario.user or session_id,
        "context": scenario.context,
    }
    result = None
    for number, step in enumerate(scenario.steps, 1):
        where = f"Step {number} ({step})"
        if (step.confirm or step.complete) and not target.allows_effects:
            return ScenarioResult(
                skipped=f"{where} would run an action, which needs --allow-effects."
            )
        if step.wait and step.wait.length > target.longest_wait:
            return ScenarioResult(skipped=f"{where} is too long to sit out. Use --local.")
        try:
            if step.is_silent:
                found = await _let_happen(step, target, ids)
            else:
                result, found = await _converse(step, result, target, ids)
        except _CannotPlay as error:
            return ScenarioResult(f"{where}: {error}")
        if found:
            return ScenarioResult("\n".join([f"{where}:", *found]))
    return ScenarioResult()


class _CannotPlay(Exception):
    """A step answers a question that was not asked, or completes an action that is not pending."""


async def _converse(
    step: Step, last: Result | None, target: Target, ids: Any
) -> tuple[Result, list[str]]:
    """Make a step's call. Return its result, and how that differs from what was expected."""
    async with aclosing(_call(step, last, target.stream, ids)) as events:
        seen = [event async for event in events]
    result = seen[-1].result
    assert result
    calls = [{e.tool or "": e.arguments} for e in seen if e.type == "tool_started"]
    steps: Json = {}
    if {*(step.expect.effects or ())} - {effect.tool for effect in result.effects}:
        named = {effect.id for effect in result.effects}
        steps = _states([e for e in await _own_effects(target, ids) if e.saga_id in named])
    memory = await _memory(step, target, ids)
    return result, list(differences(step.expect, result, calls, memory, steps))


async def _let_happen(step: Step, target: Target, ids: Any) -> list[str]:
    """Play a `wait` or a `complete`. Return how the session then differs from what was expected."""
    if step.wait:
        await target.wait(step.wait.length)
    elif completion := step.complete:
        for effect in await _own_effects(target, ids):
            if effect.tool == completion.tool and effect.state == "pending" and not effect.steps:
                await target.complete(effect.ref or effect.idempotency_key or "", completion)
                break
        else:
            raise _CannotPlay(f"No action of {completion.tool} is pending.")
    until = time.monotonic() + target.patience
    while True:
        actual = {
            "effects": _states(await _own_effects(target, ids)),
            "memory": await _memory(step, target, ids),
        }
        if not (found := list(differing_values(step.expect, actual))) or time.monotonic() >= until:
            return found
        await asyncio.sleep(0.2)


async def _own_effects(target: Target, ids: Any) -> list[EffectRecord]:
    return [e for e in await target.effects(ids["user_id"]) if e.session_id == ids["session_id"]]


def _states(newest_first: list[EffectRecord]) -> Json:
    """Return the state of each tool's latest effect."""
    return {effect.tool: effect.state for effect in reversed(newest_first)}


async def _memory(step: Step, target: Target, ids: Any) -> Json:
    return {store: await target.memory(store, ids["session_id"]) for store in step.expect.memory}


def _call(
    step: Step, last: Result | None, stream: Stream, ids: Any
) -> AsyncGenerator[StreamEvent, None]:
    """Start a step's call, or raise `_CannotPlay` if `last` offers nothing that it can answer."""
    if step.say is not None:
        return stream.chat(message=step.say, **ids)
    if step.invoke:
        return stream.invoke(tool=step.invoke, arguments=step.arguments, **ids)
    if step.cancel:
        return stream.cancel(**ids)
    if step.confirm is not None and last and last.confirmation:
        return stream.confirm(confirmation_id=last.confirmation.id, approve=step.confirm, **ids)
    if step.choose is not None and last and last.selection:
        chosen = [id for name in step.choose for id in _option_ids(name, last.selection)]
        choice = chosen[0] if len(chosen) == 1 else chosen
        return stream.select(selection_id=last.selection.id, choice=choice, **ids)
    raise _CannotPlay(f"The app did not ask for this answer. The status is {last and last.status}.")


def _option_ids(name: str, selection: Selection) -> list[str]:
    """Return the ids that one entry of `choose` names, or raise `_CannotPlay`."""
    for option in selection.options:
        if name in (option.label, option.id):
            return [option.id]
    if selection.many and (ids := _ids_of_joined_labels(name, selection)):
        return ids
    labels = ", ".join(option.label for option in selection.options)
    raise _CannotPlay(f"There is no such option as {name!r}. The options are: {labels}.")


def _ids_of_joined_labels(text: str, selection: Selection) -> list[str] | None:
    """Return the ids of the options whose labels, joined by commas in their order, make `text`.

    A session records a choice of several in this form, so a saved scenario has it too. The text
    cannot simply be split, because a label may contain a comma.
    """
    text += ", "
    ids_up_to: dict[int, list[str]] = {0: []}
    for option in selection.options:
        part = f"{option.label}, "
        for position, ids in list(ids_up_to.items()):
            if text.startswith(part, position):
                ids_up_to.setdefault(position + len(part), [*ids, option.id])
    return ids_up_to.get(len(text))
