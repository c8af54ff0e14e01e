"""Runs one scenario against an app, whether the app is local or deployed."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, Container
from contextlib import aclosing
from datetime import timedelta
from typing import Any, Protocol

from onceward._base.json_values import Json, dumps
from onceward.definition.specs import Model
from onceward.errors import ErrorCode, OncewardError
from onceward.ledger.moves import NOT_DONE
from onceward.result_text import words_of
from onceward.results import EffectRecord, Result, Selection, StreamEvent
from onceward.runtime.conversation import Calls
from onceward.scenarios import judging
from onceward.scenarios.report import Run
from onceward.scenarios.shape import Completion, Expectation, Scenario, Simulation, Step
from onceward.scenarios.simulated_user import SimulatedUser

Stream = Calls[AsyncGenerator[StreamEvent, None]]

_DID_NOT_HAPPEN = ("proposed", *NOT_DONE)
_MODEL_FAILURES = (
    ErrorCode.MODEL_NOT_CONFIGURED,
    ErrorCode.MODEL_UNAVAILABLE,
    ErrorCode.MODEL_REJECTED,
)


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


async def play(scenario: Scenario, target: Target, user_model: Model) -> Run:
    """Run a scenario's steps in a new session until one fails, and then delete the session."""
    session_id = f"scenario-{uuid.uuid4().hex[:12]}"
    try:
        return await _Player(scenario, target, user_model, session_id).play()
    finally:
        await target.remove(session_id)


class _CannotPlay(Exception):
    """A step answers a question that was not asked, or completes an action that is not pending."""


class _Player:
    """One run of a scenario."""

    def __init__(
        self, scenario: Scenario, target: Target, user_model: Model, session_id: str
    ) -> None:
        self._steps = scenario.steps
        self._target = target
        self._user_model = user_model
        self._ids: Any = {
            "session_id": session_id,
            "user_id": scenario.user or session_id,
            "context": scenario.context,
        }
        self._last: Result | None = None
        self._run = Run()

    async def play(self) -> Run:
        run = self._run
        for number, step in enumerate(self._steps, 1):
            where = f"Step {number} ({step})"
            if obstacle := self._obstacle(step):
                return Run(skipped=f"{where} {obstacle}")
            try:
                if found := await self._differences_after(step):
                    run.failure = "\n".join([f"{where}:", *found])
            except _CannotPlay as error:
                run.failure = f"{where}: {error}"
            if run.failure:
                break
        if run.failure and (
            final := [e.expect for e in self._steps if e.expect.actions is not None]
        ):
            await self._judge_state(final[-1])  # to count the wrong actions that have happened
        return run

    def _obstacle(self, step: Step) -> str | None:
        if (step.confirm or step.complete or step.simulate) and not self._target.allows_effects:
            return "would run an action, which needs --allow-effects."
        if step.wait and step.wait.length > self._target.longest_wait:
            return "is too long to sit out. Use --local."
        return None

    async def _differences_after(self, step: Step) -> list[str]:
        """Play a step, and return how the outcome differs from what it expects."""
        expected = step.expect
        if step.is_silent:
            await self._let_happen(step)
            until = time.monotonic() + self._target.patience
            while (found := await self._judge_state(expected)) and time.monotonic() < until:
                await asyncio.sleep(0.2)
            return found
        if step.simulate:
            return await self._simulate(step.simulate, expected)
        reply = await self._converse(step)
        result, found = reply.result, list(judging.reply_differences(expected, reply))
        if result.error and not expected.error and expected.status != "error":
            found.insert(0, f"It failed with {result.error.code}: {result.error.message}")
        return found + await self._judge_state(expected, result)

    async def _converse(self, step: Step, words: str = "") -> judging.Reply:
        """Make a step's call, and add it to the run's transcript and figures."""
        async with aclosing(_call(step, self._last, self._target.stream, self._ids)) as events:
            seen = [event async for event in events]
        result = self._last = seen[-1].result
        assert result
        calls = [{e.tool or "": e.arguments} for e in seen if e.type == "tool_started"]
        text = words_of(result)
        self._run.count(result.meta)
        self._run.transcript += [
            f"User: {f'{words} ({step})'.strip() if step.say is None else step.say}",
            *(f"Tool: {dumps(call)}" for call in calls),
            f"Assistant: {text}",
        ]
        return judging.Reply(result, text, calls)

    async def _simulate(self, simulation: Simulation, expected: Expectation) -> list[str]:
        """Let a model play the user. An error that a real user would see is theirs to deal with."""
        user, replies, found = SimulatedUser(simulation, self._user_model), [], []
        try:
            while step := await user.next_step(self._last):
                replies.append(reply := await self._converse(step, user.last_words))
                if (error := reply.result.error) and error.code in _MODEL_FAILURES:
                    raise OncewardError(error.code, error.message)
        except OncewardError as error:
            found.append(f"It failed with {error.code}: {error.message}")
        if replies:
            text = "\n".join(reply.text for reply in replies)
            calls = [call for reply in replies for call in reply.calls]
            whole = judging.Reply(replies[-1].result, text, calls)
            found += judging.reply_differences(expected, whole)
        elif not found:
            found.append("The simulated user left without saying anything.")
        return found + await self._judge_state(expected)

    async def _let_happen(self, step: Step) -> None:
        """Play a `wait` or a `complete`."""
        self._run.transcript.append(f"({step})")
        if step.wait:
            await self._target.wait(step.wait.length)
        elif completion := step.complete:
            for each in await self._effects():
                if each.tool == completion.tool and each.state == "pending" and not each.steps:
                    await self._target.complete(each.ref or each.idempotency_key or "", completion)
                    return
            raise _CannotPlay(f"No action of {completion.tool} is pending.")

    async def _judge_state(self, expected: Expectation, result: Result | None = None) -> list[str]:
        """Compare the session with `expected`. With a `result`, `effects` means only its own."""
        own = {effect.tool: effect.state for effect in result.effects} if result else {}
        is_enough = result and expected.actions is None and {*(expected.effects or ())} <= {*own}
        effects = [] if is_enough else await self._effects()
        sagas: Container[str | None] = [effect.id for effect in result.effects] if result else ()
        state = judging.EndState(
            {e.tool: e.state for e in reversed(effects) if not result or e.saga_id in sagas} | own,
            [
                {e.tool: (e.arguments or {}) | (e.shown_arguments or {})}
                for e in reversed(effects)
                if e.state not in _DID_NOT_HAPPEN and not e.saga_id
            ],
            {s: await self._target.memory(s, self._ids["session_id"]) for s in expected.memory},
        )
        if expected.actions is not None:
            self._run.wrong_actions = len(judging.unmatched_actions(expected, state.actions)[1])
        return list(judging.state_differences(expected, state))

    async def _effects(self) -> list[EffectRecord]:
        """Return the session's effects, newest first."""
        users = await self._target.effects(self._ids["user_id"])
        return [each for each in users if each.session_id == self._ids["session_id"]]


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
