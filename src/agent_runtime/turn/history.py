"""A session as people read it: a view of its journal."""

from collections.abc import Iterable, Iterator

from agent_core.types import Json
from agent_runtime.clock import as_datetime
from agent_runtime.definition import LEAD
from agent_runtime.store.journal import Entry
from agent_runtime.turn import events as e
from agent_runtime.turn.journal import read
from agent_runtime.turn.thread import describe


def history(entries: Iterable[Entry], session_id: str) -> Iterator[Json]:
    for entry in entries:
        if message := _message(read(entry, session_id)):
            yield message | {"at": as_datetime(entry.at).isoformat()}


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
        case e.CallFinished(_, tool, outcome) | e.OutcomeLearned(_, tool, outcome):
            content = describe(outcome) if outcome.failure is None else outcome.failure.message
            return {"role": "tool", "content": content, "tool": tool, "state": outcome.state}
        case e.StaffSaid(author, text):
            return {"role": "staff", "content": text, "author": author}
        case e.TurnEnded(failure=e.Failure(code, reason)):
            return {"role": "assistant", "content": reason, "status": "error", "code": code.value}
        case e.TurnEnded(status, str(text)):
            return {"role": "assistant", "content": text, "status": status}
    return None
