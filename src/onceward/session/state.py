"""A session's state, which is built by applying its events in order.

There is one queue of calls. A task for a worker is a call too, and stays in the queue while the
worker's own calls go ahead of it. So a pause holds everything needed to resume inside that worker.
"""

from dataclasses import dataclass, field

from onceward._base.json_values import Json, digest, dumps
from onceward.definition.specs import LEAD, Presentation
from onceward.session import events as e
from onceward.session.model_history import ModelHistory, notice, waiting
from onceward.session.sizes import clipped_json

SNAPSHOT_VERSION = 7
"""Raise this number when `State` or the fold changes. Older snapshots are then ignored."""

CALL_NOTES = "call"
_BYTES_OF_A_STATE = 4000
_BYTES_OF_A_MESSAGE = 1500
"""The memory that Python's objects take, beyond the text that they hold."""


def notes_of(tool: str) -> str:
    """Return the key prefix of the notes that the guards keep for a call of this tool."""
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
    """How far the current turn has come."""

    started_at: int = 0
    presentation: Presentation = "raw"
    steps: list[str] = field(default_factory=list)
    """The agent that took each step, in order."""
    owes_reply: bool = False
    """Whether the next speaker has been told something that it has not yet answered."""
    detour: str = LEAD
    """The worker that asked for input and so gets the user's message directly, or else `LEAD`."""
    reply: str | None = None
    typed: str | None = None
    """The latest answer that was in its agent's output type."""
    has_asked: bool = False
    approved: str | None = None
    """The id of the approved effect that the first call in the queue is about to start."""
    results: list[e.CallFinished] = field(default_factory=list)
    seen: int = 0
    """The number of `results` that an agent has already replied to."""
    seen_before: list[int] = field(default_factory=list)
    """What `seen` was after each reply."""

    @property
    def unseen(self) -> list[e.CallFinished]:
        """The results that have arrived since an agent last replied."""
        return self.results[self.seen :]

    @property
    def typed_reply(self) -> str | None:
        """The turn's reply if that is an unchanged typed answer, or else None."""
        return self.reply if self.reply == self.typed else None


@dataclass(slots=True)
class State:
    """Everything that the runtime knows about a session. Snapshots store these fields by name."""

    context: Json = field(default_factory=dict)
    """The context that the host last supplied, plus the ids of the user, session and app."""
    metadata: Json = field(default_factory=dict)
    files: dict[str, Json] = field(default_factory=dict)
    """Each file that has ever been switched on, as in `FilesSwitched`, by its id."""
    threads: dict[str, ModelHistory] = field(default_factory=dict)
    """Each agent's history, by the agent's key."""
    queue: list[e.Call] = field(default_factory=list)
    pause: Pause | None = None
    in_flight: str | None = None
    """The id of the effect that the first call in the queue has started."""
    unsettled: list[str] = field(default_factory=list)
    """The ids of the effects that the model was told have not settled."""
    notes: dict[str, e.Noted] = field(default_factory=dict)
    bindings: Json = field(default_factory=dict)
    is_handed_off: bool = False
    turn: Progress = field(default_factory=Progress)

    @property
    def proposal(self) -> str | None:
        """The id of the effect that waits for the user's approval, if there is one."""
        question = self.pause and self.pause.question
        return question.id if question and question.kind == "confirmation" else None

    @property
    def task(self) -> e.Call | None:
        """The task whose worker is to speak next, if there is one."""
        return self.queue[0] if self.queue and self.queue[0].is_task else None

    @property
    def speaker(self) -> str:
        """The key of the agent that is to produce the next message."""
        return task.tool if (task := self.task) else self.turn.detour

    @property
    def active_files(self) -> list[Json]:
        """A reference to each file that is switched on, as a message holds it."""
        active = (each for each in self.files.values() if each["is_active"])
        return [{key: each[key] for key in each if key != "is_active"} for each in active]

    @property
    def memory_size(self) -> int:
        """A rough count of the bytes that this state takes."""
        histories = (h.size + len(h.messages) * _BYTES_OF_A_MESSAGE for h in self.threads.values())
        others = dumps([self.context, self.metadata, self.notes, self.pause])
        return _BYTES_OF_A_STATE + sum(histories) + 4 * len(others)

    def history_of(self, agent: str) -> ModelHistory:
        """Return an agent's history, creating an empty history if the agent has none yet."""
        return self.threads.get(agent) or self.threads.setdefault(agent, ModelHistory())

    def note(self, key: str, basis: str | None = None) -> e.Noted | None:
        """Return the note under `key` if it had not expired when this turn began.

        If `basis` is given, the note must also have been made from that basis.
        """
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
        marks["tool_name"] = pause.call.tool
        return [notice(f"A call of {call} is pending. {text}", **marks)]
