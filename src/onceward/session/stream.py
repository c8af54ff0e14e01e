"""A session's stream, which gives every reader the same updates in the same order.

It merges two stored lists: the journal, and the `updates` that have been placed between its events.
An update's id is its position, so a reader can go on from it in any process.
"""

import re
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from functools import partial

from onceward._base.json_values import Json, type_adapter
from onceward.definition.specs import ToolSpec
from onceward.errors import input_error
from onceward.ledger.resources import LedgerResources
from onceward.results import Question, SessionUpdate
from onceward.session import events as e
from onceward.session import questions, updates
from onceward.session.journal import read
from onceward.session.model_wording import AWAITING_REVIEW
from onceward.session.readers import Reader, Readers
from onceward.session.sessions import check_owner
from onceward.session.transcript import Transcriber, declined_text
from onceward.session.updates import Position, Version
from onceward.store import journal
from onceward.store.database import Sql

PAGE = 50
ID_PATTERN = r"^([0-9a-f]{24})-([0-9]{1,15})-([0-9]{1,9})$"


class SessionStreams:
    """The streams of one app's sessions."""

    def __init__(self, ledger: LedgerResources) -> None:
        self.readers = Readers(ledger.database, ledger.now)
        self._ledger = ledger

    async def watch(
        self, session_id: str, user_id: str | None, after: str | None
    ) -> AsyncGenerator[SessionUpdate, None]:
        """Yield the updates that follow the one with the id `after`, and then each new one.

        It ends when the session does. `user_id` is what the methods of `SessionStore` take.
        """
        async with aclosing(self.follow(session_id, user_id, after)) as every:
            async for update in every:
                if update:
                    yield update

    async def follow(
        self, session_id: str, user_id: str | None, after: str | None
    ) -> AsyncGenerator[SessionUpdate | None, None]:
        """Yield what `watch` does, and None once, when the reader has caught up."""
        uid, position = _parsed(after)
        cursor, has_caught_up = None, False
        with self.readers.added(session_id, user_id) as reader:
            while not self.readers.is_closed:
                version = reader.version = await self._version(session_id, user_id)
                if uid and uid != (version and version.uid):
                    if cursor:
                        return
                    uid, position = None, Position()
                    yield SessionUpdate(type="cleared")
                if version:
                    uid = version.uid
                    cursor = cursor or await self._cursor_at(position, uid, session_id)
                    async for update in cursor.read_to(version.seq, reader):
                        yield update
                if not has_caught_up:
                    has_caught_up = True
                    yield None
                for update in reader.take_provisional():
                    yield update
                await reader.wait()
                while not reader.may_be_behind and not self.readers.is_closed:
                    for update in reader.take_provisional():
                        yield update
                    await reader.wait()
                reader.may_be_behind = False

    async def _version(self, session_id: str, user_id: str | None) -> Version | None:
        """Return a session's version, once its effects' moves have their places."""
        ledger = self._ledger

        def find(sql: Sql) -> Version | None:
            return updates.versions(sql, [session_id], ledger.now()).get(session_id)

        if not (found := await ledger.database.read(find, brief=True)):
            return None
        if user_id is not None:
            check_owner(found.user_id, user_id)
        if found.unplaced <= 0:
            return found

        def place(sql: Sql) -> Version | None:
            updates.place_moves(sql, found.uid, ledger)
            return version if (version := find(sql)) and version.uid == found.uid else None

        return await ledger.write(place)

    async def _cursor_at(self, position: Position, uid: str, session_id: str) -> "_Cursor":
        """Start far enough back to know the turn and the question that were open at `position`."""

        def start(sql: Sql) -> int:
            turn = journal.latest(sql, uid, "TurnStarted", position.seq)
            found = turn, journal.latest(sql, uid, "Asked", position.seq - 1)
            return min(filter(None, found), default=1) - 1

        seq = await self._ledger.database.read(start) if position.seq else 0
        return _Cursor(self._ledger, uid, session_id, seq, position)


class _Cursor:
    """How far one reader has read a session: in the journal, and in the stream."""

    def __init__(
        self, ledger: LedgerResources, uid: str, session_id: str, seq: int, position: Position
    ) -> None:
        self._database = ledger.database
        self._uid, self._session_id = uid, session_id
        self._seq, self._position = seq, position
        self._translator = _Translator(ledger.tools)

    async def read_to(self, last_seq: int, reader: Reader) -> AsyncGenerator[SessionUpdate, None]:
        """Yield the updates up to those of the event at `last_seq`."""
        while True:
            end = min(self._seq + PAGE, last_seq)
            entries, stored = await self._database.read(
                partial(self._page, end=end), brief=end == last_seq
            )
            found = [(at, type_adapter(SessionUpdate).validate_json(text)) for at, text in stored]
            for entry in entries:
                given = self._translator.updates(entry, read(entry, self._session_id))
                found += [(Position(entry.seq, n), SessionUpdate(**u)) for n, u in enumerate(given)]
            self._seq = end
            # Text must not follow the stored message that replaces it.
            for update in reader.take_provisional() if end == last_seq else ():
                yield update
            for position, update in sorted(found, key=lambda pair: pair[0]):
                if position > self._position:
                    self._position, id = position, f"{self._uid}-{position.seq}-{position.number}"
                    yield update.model_copy(update={"id": id})
            if end == last_seq:
                return

    def _page(self, sql: Sql, end: int) -> tuple[list[journal.Entry], list[tuple[Position, str]]]:
        entries = journal.entries(sql, self._uid, self._seq, max(end - self._seq, 0))
        return entries, updates.between(sql, self._uid, self._position, end)


class _Translator:
    """Turns a journal's events into the fields of updates."""

    def __init__(self, tools: Mapping[str, ToolSpec]) -> None:
        self._tools = tools
        self._transcriber = Transcriber()
        self._question: Question | None = None
        self._request_id: str | None = None
        self._last_result: Json = {}
        self._is_reply_evident = False

    def updates(self, entry: journal.Entry, event: e.Event) -> Iterator[Json]:
        if isinstance(event, e.TurnStarted):
            self._request_id = event.request_id
        elif isinstance(event, e.StaffSaid | e.Released | e.OutcomeLearned):
            self._request_id = None
        for fields in self._fields(entry, event):
            yield fields | {"request_id": self._request_id}
        if isinstance(event, e.TurnEnded):
            self._request_id = None

    def _fields(self, entry: journal.Entry, event: e.Event) -> Iterator[Json]:
        asked = self._question
        if asked and questions.closes(event, asked):
            yield {"type": "question_closed", "question": asked}
            self._question = None
        self._note(event, message := self._transcriber.entry_for(entry, event))
        if message:
            yield {
                "type": "message",
                "message": dict(message),
                "answers": event.question_id if isinstance(event, e.Answered) else None,
                "restates": self._restates(event) or None,
                "unsent": (isinstance(event, e.TurnEnded) and event.unsent) or None,
            }
        match event:
            case e.Asked() if not self._question:
                self._question = questions.question_of(event, entry.seq, self._tools)
                yield {"type": "question", "question": self._question}
            case e.HandedOff():
                yield {"type": "handed_off"}
            case e.Released():
                yield {"type": "released"}
            case e.TurnEnded(message=None, failure=None) if self._transcriber.withheld:
                # No model put the results into words, so the user was given them as they are.
                last, content = self._transcriber.withheld[-1]
                reply = {"role": "assistant", "content": content, "at": last["at"]}
                yield {"type": "message", "message": reply}

    def _note(self, event: e.Event, message: Json | None) -> None:
        """Keep what `_restates` needs to know of the turn so far."""
        match event:
            case e.TurnStarted():
                self._last_result, self._is_reply_evident = {}, False
            case e.CallFinished():
                self._last_result = message or {}
            case e.Dropped("cancelled"):
                self._is_reply_evident = True
            case e.ModelReplied(reply):
                # The offline provider only repeats a result, which the action has unless withheld.
                result = self._last_result
                is_withheld = result.get("state") == "succeeded" and not result["content"]
                is_shown = "effectId" in result and not is_withheld
                self._is_reply_evident = bool(is_shown and reply["metadata"].get("offline"))

    def _restates(self, event: e.Event) -> bool:
        if isinstance(event, e.TurnEnded) and not event.failure:
            asking = self._question and self._question.message
            declined = declined_text(self._last_result.get("tool", ""))
            return self._is_reply_evident or event.message in (asking, AWAITING_REVIEW, declined)
        return isinstance(event, e.OutcomeLearned) and event.is_from_here


def _parsed(after: str | None) -> tuple[str | None, Position]:
    """Return the uid of the session, and the position, in an update's id."""
    if after is None:
        return None, Position()
    if not (found := re.fullmatch(ID_PATTERN, str(after))):
        raise input_error(f"after must be the id of an update, not {after!r}.")
    return found[1], Position(int(found[2]), int(found[3]))
