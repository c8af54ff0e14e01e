"""Deciding what a turn does next, as a pure function of the state with no I/O or clock."""

from dataclasses import dataclass
from itertools import takewhile

from onceward.definition.specs import Definition
from onceward.errors import ErrorCode
from onceward.ledger.action import Action
from onceward.ledger.outcome import Failure, Outcome
from onceward.session.events import Call, CallFinished, Question
from onceward.session.state import Progress, State
from onceward.turn.ports import Guards, Lookup, Verdict


@dataclass(frozen=True, slots=True)
class AskModel:
    """Ask an agent for its next message.

    An orchestrator is asked like any other agent. Its calls are tasks for its workers.
    """

    agent: str

    def __str__(self) -> str:
        return f"ask {self.agent or 'the model'}"


@dataclass(frozen=True, slots=True)
class Approved:
    """An effect that the user has confirmed. It runs as frozen, without asking guards again."""

    effect_id: str


Step = Action | Lookup | Outcome | Approved
"""What to do for a call: run it, look something up first, end it, or run its approved effect."""


@dataclass(frozen=True, slots=True)
class RunTools:
    """Take the next step of the queued calls. Several steps are all read-only, and run at once."""

    steps: list[tuple[Call, Step]]

    def __str__(self) -> str:
        call, step = self.steps[0]
        if isinstance(step, Lookup):
            return f"look up {step.action.tool.name} for {call.tool}"
        if isinstance(step, Outcome):
            return f"end {call.tool}: {step.failure.message if step.failure else step.state}"
        return f"run {', '.join(call.tool for call, _ in self.steps)}"


@dataclass(frozen=True, slots=True)
class AskUser:
    """End the turn with a question to the user."""

    about: Question | Action
    """The question, or an action for the user to approve."""

    def __str__(self) -> str:
        return f"ask for {self.about.kind if isinstance(self.about, Question) else 'confirmation'}"


@dataclass(frozen=True, slots=True)
class Finish:
    """End the turn, with an error if there is a `failure`."""

    failure: Failure | None = None

    def __str__(self) -> str:
        return f"finish with {self.failure.code}" if self.failure else "finish"


Decision = AskModel | RunTools | AskUser | Finish


def decide(state: State, definition: Definition, guards: Guards) -> Decision:
    """Return the turn's next step. Queued calls are dealt with before any model is asked."""
    turn, unseen = state.turn, state.turn.unseen
    for result in unseen:
        if result.outcome.state in ("unknown", "partial", "blocked"):
            # The runtime reports this itself, because a model might misstate it or try again.
            return Finish(result.outcome.failure)
    if state.queue and not state.task:
        return _next_calls(state, guards)
    if turn.has_asked:
        return Finish()
    has_new_task = state.task and state.task.purpose == "task"
    if state.is_handed_off or not (
        has_new_task or turn.owes_reply or _needs_model_reply(turn, unseen, definition)
    ):
        return finish_without_reply(unseen)
    return _step_limit(turn, state.speaker, definition) or AskModel(state.speaker)


def _step_limit(turn: Progress, speaker: str, definition: Definition) -> Finish | None:
    """Return a failure if the agent or the turn has used up its model calls."""
    agent, own_steps = definition.agents.get(speaker), turn.steps.count(speaker)
    if agent and own_steps == agent.max_steps:
        message = f"{agent.name} was asked {own_steps} times in one turn and did not finish."
    elif len(turn.steps) >= definition.session.max_steps:
        message = (
            f"{definition.agent.name} took {len(turn.steps)} steps in one turn and did not finish."
        )
    else:
        return None
    return Finish(Failure(ErrorCode.MODEL_STEP_LIMIT, message))


def finish_without_reply(results: list[CallFinished]) -> Finish:
    """End a turn without a model's reply, with the error of the first failed call, if any."""
    failed = (r.outcome for r in results if r.outcome.state in ("failed", "invalid"))
    return Finish(next((outcome.failure for outcome in failed), None))


def _next_calls(state: State, guards: Guards) -> Decision:
    """Decide on the first queued call. If it only reads, add the reads that directly follow."""
    first, *rest = state.queue
    if state.turn.approved:
        return RunTools([(first, Approved(state.turn.approved))])
    verdict = guards.examine(first, state)
    if isinstance(verdict, Question):
        return AskUser(verdict)
    if isinstance(verdict, Action) and verdict.tool.needs_confirmation:
        return AskUser(verdict)
    steps: list[tuple[Call, Step]] = [(first, verdict)]
    if _can_run_concurrently(verdict):
        calls = takewhile(lambda call: not call.is_task, rest)
        examined = ((call, guards.examine(call, state)) for call in calls)
        reads = takewhile(lambda pair: _can_run_concurrently(pair[1]), examined)
        steps += [(call, action) for call, action in reads if isinstance(action, Action)]
    return RunTools(steps)


def _can_run_concurrently(verdict: Verdict) -> bool:
    return isinstance(verdict, Action) and verdict.tool.is_read_only and not verdict.tool.handoff


def _needs_model_reply(turn: Progress, unseen: list[CallFinished], definition: Definition) -> bool:
    """Return whether these results go to the model, rather than straight to the user."""
    if turn.steps and any(result.outcome.state == "invalid" for result in unseen):
        return True  # The model made the mistake, so let it correct the call.
    tools = [definition.tools.get(r.tool) for r in unseen if r.outcome.state != "declined"]
    is_direct = any(tool and tool.return_direct for tool in tools)
    return bool(unseen) and turn.presentation != "raw" and not is_direct
