"""A session as its user saw it: a view of the journal, without what the presentation withheld."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward.definition.specs import LEAD
from onceward.errors import input_error
from onceward.ledger.outcome import Failure, Outcome
from onceward.results import SessionUpdate
from onceward.session import events as e
from onceward.session.model_history import describe
from onceward.session.store import SessionStore
from onceward.store.journal import Entry

POLL_SECONDS = 0.25


class _Transcriber:
    """Turns events, in their order, into entries of the user's history."""

    def __init__(self) -> None:
        self._is_ai = False
        self._withheld: list[tuple[Json, str]] = []
        """Under the presentation `ai`, the turn's tool entries with the content that each lacks."""

    def entry_for(self, entry: Entry, event: e.Event) -> Json | None:
        if isinstance(event, e.TurnStarted):
            self._is_ai, self._withheld = event.presentation == "ai", []
        elif isinstance(event, e.TurnEnded) and event.message is None:
            for earlier, content in self._withheld:  # no model spoke, so the user got the data
                earlier["content"] = content
        if not (message := _message(event)):
            return None
        message["at"] = as_datetime(entry.at).isoformat()
        if self._is_ai and isinstance(event, e.CallFinished):
            if event.outcome.state == "succeeded":
                self._withheld.append((message, message["content"]))
            message["content"] = ""
        return message


async def history(journal: AsyncIterable[tuple[Entry, e.Event]]) -> list[Json]:
    transcriber = _Transcriber()
    return [message async for pair in journal if (message := transcriber.entry_for(*pair))]


async def watch(
    store: SessionStore, session_id: str, user_id: str, after: str | None
) -> AsyncGenerator[SessionUpdate, None]:
    """Yield a session's updates after the one with this id, and then poll for more."""
    seen_uid, _, seen = ("", "", "0") if after is None else str(after).partition("-")
    if not seen.isdecimal():
        raise input_error(f"after must be the id of an update, not {after!r}.")
    transcriber, uid, position = _Transcriber(), None, 0
    while True:
        session = await store.find(session_id, user_id)
        if uid and (not session or session.uid != uid):
            return
        if session and session.seq:
            uid = session.uid
            async for entry, event in store.events_of(session, session_id, position):
                position, id = entry.seq, f"{uid}-{entry.seq}"
                message = transcriber.entry_for(entry, event)
                if uid == seen_uid and position <= int(seen):
                    continue
                if message:
                    yield SessionUpdate(id, "message", dict(message))
                elif isinstance(event, e.HandedOff | e.Released):
                    is_off = isinstance(event, e.HandedOff)
                    yield SessionUpdate(id, "handed_off" if is_off else "released")
        await asyncio.sleep(POLL_SECONDS)


def _message(event: e.Event) -> Json | None:
    match event:
        case e.UserSaid(text, attachments) if attachments:
            return {"role": "user", "content": text, "attachments": attachments}
        case e.UserSaid(text) | e.Answered(_, text):
            return {"role": "user", "content": text}
        case e.ModelReplied(message, calls) if message["content"] and any(
            c.agent == LEAD for c in calls
        ):
            return {"role": "assistant", "content": message["content"]}
        case e.CallFinished(_, tool, outcome):
            content = describe(outcome) if outcome.failure is None else outcome.failure.message
            is_for_model = outcome.state == "invalid"  # a host's own is the turn's error
            return _tool_entry(tool, outcome, "" if is_for_model else content)
        case e.OutcomeLearned(_, tool, outcome, notice=notice):
            state = outcome.state.replace("_", " ")
            content = notice or f"An earlier {tool} is now {state}."
            return _tool_entry(tool, outcome, content) | {"isEarlier": True}
        case e.StaffSaid(author, text):
            return {"role": "staff", "content": text, "author": author}
        case e.TurnEnded(failure=Failure(code, reason)):
            return {"role": "assistant", "content": reason, "status": "error", "code": code.value}
        case e.TurnEnded(status, str(text)):
            return {"role": "assistant", "content": text, "status": status}
    return None


def _tool_entry(tool: str, outcome: Outcome, content: str) -> Json:
    return {"role": "tool", "content": content, "tool": tool, "state": outcome.state}
