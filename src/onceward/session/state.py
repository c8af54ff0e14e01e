"""A session's state, which is the fold of its events.

There is one queue of calls. A task for a worker is a call too: it stays in the queue while the
worker's own calls go ahead of it, so a pause holds all that is needed to go on inside that worker.
"""

from dataclasses import dataclass, field

from onceward._base.json_values import Json, digest
from onceward.definition.specs import LEAD, Presentation
from onceward.session import events as e
from onceward.session.model_history import ModelHistory, clipped_json, notice, waiting

SNAPSHOT_VERSION = 5
"""Raise it when `State` or the fold changes. Older snapshots are then passed over."""

CALL_NOTES = "call"


def notes_of(tool: str) -> str:
    """The key above the notes that serve a call of this tool."""
    return f"{CALL_NOTES}/{digest(tool)[:12]}"


@dataclass(frozen=True, slots=True)
class Pause:
    """A question to the user about the first of `calls`. Any process can continue from it."""

    question: e.Question
    calls: list[e.Call]
    presentation: Presentation

    @property
    def call(self) -> e.Call:
        return self.calls[0]


@dataclass(slots=True)
class Progress:
    """How far the turn in hand has come."""

    started_at: int = 0
    presentation: Presentation = "raw"
    steps: list[str] = field(default_factory=list)
    """Who has spoken, in order."""
    owes_reply: bool = False
    """Whoever speaks next has been told something that they have not answered."""
    detour: str = LEAD
    """The worker that asked for input, and so hears the user directly."""
    reply: str | None = None
    typed: str | None = None
    """The latest answer that was in its agent's output type."""
    has_asked: bool = False
    approved: str | None = None
    """The effect that the first call in the queue is to start."""
    results: list[e.CallFinished] = field(default_factory=list)
    seen: int = 0

    @property
    def unseen(self) -> list[e.CallFinished]:
        """The results that came after a model last spoke."""
        return self.results[self.seen :]

    @property
    def typed_reply(self) -> str | None:
        """The reply, if it is a typed answer as its agent gave it."""
        return self.reply if self.reply == self.typed else None


@dataclass(slots=True)
class State:
    context: Json = field(default_factory=dict)
    """What the host last supplied, with the user's, the session's and the app's id."""
    threads: dict[str, ModelHistory] = field(default_factory=dict)
    """By agent."""
    queue: list[e.Call] = field(default_factory=list)
    pause: Pause | None = None
    in_flight: str | None = None
    """The effect that the first call in the queue has started."""
    unsettled: list[str] = field(default_factory=list)
    """Effects that the model believes to be unknown, or to await review."""
    notes: dict[str, e.Noted] = field(default_factory=dict)
    bindings: Json = field(default_factory=dict)
    is_handed_off: bool = False
    turn: Progress = field(default_factory=Progress)

    @property
    def proposal(self) -> str | None:
        """The effect that waits for approval."""
        question = self.pause and self.pause.question
        return question.id if question and question.kind == "confirmation" else None

    @property
    def task(self) -> e.Call | None:
        """The task whose worker is to speak next."""
        return self.queue[0] if self.queue and self.queue[0].is_task else None

    @property
    def speaker(self) -> str:
        return task.tool if (task := self.task) else self.turn.detour

    def history_of(self, agent: str) -> ModelHistory:
        return self.threads.get(agent) or self.threads.setdefault(agent, ModelHistory())

    def note(self, key: str, basis: str | None = None) -> e.Noted | None:
        """A note that was fresh when this turn began, and rests on `basis` if one is given."""
        note = self.notes.get(key)
        is_fresh = note and note.expires_at > self.turn.started_at
        return note if note and is_fresh and basis in (None, note.basis) else None

    def reminder(self, history: ModelHistory, room: int = 0) -> list[Json]:
        """Return a notice of the speaker's pending call, if that call is no longer in `history`.

        The call's arguments are cut to about `room` bytes, though short ones are always given.
        """
        pause = self.pause
        if not pause or pause.call.agent != self.speaker or history.holds(pause.call):
            return []
        text, marks = waiting(pause.question)
        call = f"{pause.call.tool}, with {clipped_json(pause.call.arguments, max(room, 400))},"
        return [notice(f"A call of {call} is pending. {text}", tool_name=pause.call.tool, **marks)]
