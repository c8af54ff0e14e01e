"""The runtime's calls for Onceward's own servers and commands.

They are not public, and may change in any release. They exist so that a protocol adapter only
translates: it never appends to a journal itself.
"""

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from dataclasses import replace

from onceward._base.encryption import Cipher
from onceward._base.json_values import Json, plain
from onceward.context import CallContext, TurnContext
from onceward.errors import input_error
from onceward.ledger import audit, effects
from onceward.ledger.records import effect_record, effect_summary, effect_view
from onceward.ledger.worker import Worker
from onceward.results import AuditEntry, EffectView, Result
from onceward.runtime.run_queue import RunQueue
from onceward.runtime.session_search import SessionSearch
from onceward.session import events, listings
from onceward.session.ids import check_session_id
from onceward.session.sessions import SessionRow
from onceward.session.timeline import timeline
from onceward.store.database import Sql
from onceward.store.paging import Cursor
from onceward.store.tokens import SealedTokens
from onceward.tracing import Tracing
from onceward.turn.engine import Engine
from onceward.turn.notices import add_notices, notice_of
from onceward.turn.open_session import request_key
from onceward.turn.result import Draft
from onceward.turn.start import check_bindings, ids_in_context
from onceward.validate import check_name


class InternalCalls:
    def __init__(
        self, engine: Engine, worker: Worker, tracing: Tracing, offered: Collection[str]
    ) -> None:
        self.tracing = tracing
        self._offered = offered
        self._engine = engine
        self.definition = engine.definition
        self.runs = RunQueue(engine.database, engine.ledger.heartbeat)
        self.streams = engine.streams
        self.search = SessionSearch(engine)
        self.worker = worker

    @property
    def token_cipher(self) -> Cipher | None:
        """The cipher for the `authentication` key, if the runtime was given one."""
        tokens = self._engine.tokens
        return tokens.seal if isinstance(tokens, SealedTokens) else None

    @property
    def url(self) -> str | None:
        """Where the app is served, if it is."""
        return self._engine.services.host

    def set_url(self, url: str) -> None:
        """Tell tools the URL at which the app is served."""
        self._engine.services.host = url

    def set_release(self, release: str) -> None:
        """Name the running version, for the audit trail."""
        self._engine.database.set_release(release)

    def catalogue(self) -> list[Json]:
        """Describe every tool that is not internal, with the inputs that a client may give."""
        return [
            {
                "name": name,
                "title": tool.title,
                "description": tool.description,
                "inputSchema": self._engine.guards.schema(name),
                "effect": tool.effect.value,
                "confirm": tool.needs_confirmation,
                "idempotent": tool.retry.idempotent,
                "review": bool(tool.review),
                "handoff": tool.handoff,
            }
            for name, tool in self.definition.tools.items()
            if not tool.internal
        ]

    def is_offered(self, tool: str) -> bool:
        """Return whether a model may call a tool."""
        return tool in self._offered

    def check_bindings(self, given: Json) -> None:
        """Raise INPUT_INVALID unless a call could give these bindings."""
        check_bindings(given, self.definition)

    def without_hidden_inputs(self, tool: str, arguments: Json) -> Json:
        """Remove the arguments that only guards may fill, for a caller who is not trusted."""
        return self._engine.guards.screen(tool, arguments)

    async def find_session(self, session_id: str, user_id: str | None) -> SessionRow | None:
        """Return a session if it exists. Raises AUTH_REJECTED if `user_id` is not its owner."""
        return await self._engine.sessions.find(session_id, user_id)

    async def actions(self, session_id: str, user_id: str | None) -> list[EffectView]:
        """Return a session's actions as its user may see them, oldest first."""
        if not (session := await self.find_session(session_id, user_id)):
            return []
        ledger = self._engine.ledger
        rows = await ledger.database.read(
            lambda q: effects.in_session(q, session.uid, ledger.now())
        )
        return [effect_view(row, ledger) for row in rows]

    async def with_actions(
        self, result: Result, session_uid: str, user_id: str | None
    ) -> Result | None:
        """Add to a result the actions that its request started. Return None if there are none."""
        ledger, ids = self._engine.ledger, (result.session_id, result.request_id)
        key = request_key(self.definition, effects.owner_of(user_id, session_uid), *ids)
        found = await ledger.database.read(lambda q: effects.of_request(q, key, ledger.now()))
        # An earlier session with the same id may have had a request with the same id.
        if not (rows := [row for row in found if row.session == session_uid]):
            return None
        draft = replace(
            Draft.replay_of(result), effects=list(map(effect_summary, rows)), replayed=False
        )
        add_notices(draft, [notice_of(row, is_earlier=False) for row in rows], after_reply=False)
        return draft.finish(*ids)

    async def action_records(self, session_id: str) -> list[Json]:
        """Return a session's actions as staff see them, each with its `lastMove`."""
        if not (session := await self.find_session(session_id, None)):
            return []
        ledger = self._engine.ledger

        def read(sql: Sql) -> list[tuple[effects.EffectRow, list[AuditEntry]]]:
            rows = effects.in_session(sql, session.uid, ledger.now())
            return [(row, audit.trail(sql, row.id)) for row in rows]

        return [
            effect_record(row, ledger).to_dict()
            | {"lastMove": moves[-1].to_dict() if len(moves) == row.revision else None}
            for row, moves in await ledger.database.read(read)
        ]

    async def ensure_session(
        self, session_id: str, user_id: str | None, past: Sequence[tuple[str, str]] = ()
    ) -> str:
        """Create a session unless it exists, and return its uid.

        `past` lists roles and texts. They become the history of a session that is new.
        """
        check_session_id(session_id)
        user_id = None if user_id is None else check_name("user_id", user_id)
        past = [
            (role, await self.screen_message(session_id, user_id, text) if role == "user" else text)
            for role, text in past
        ]
        async with self._engine.sessions.lease(session_id, user_id) as journal:
            if not journal.folded.seq:
                journal.append(events.ContextReplaced({}))
                for role, text in plain(past, self.definition.secrets):
                    if role == "user":
                        journal.append(events.UserSaid(text))
                    elif journal.state.threads:  # providers want the user to speak first
                        reply = {"role": "assistant", "content": text, "metadata": {}}
                        ended = events.TurnEnded("completed", text)
                        journal.append(events.ModelReplied(reply, []), ended)
            await journal.release()
            return journal.lease.uid

    async def screen_message(self, session_id: str, user_id: str | None, text: str) -> str:
        """Apply the guardrails to a user's text that is to be stored outside a turn."""
        return await self._engine.admission.screen(text, self._context(session_id, user_id))

    async def timeline(self, session_id: str, user_id: str | None) -> AsyncGenerator[Json, None]:
        """Yield each step of each of a session's turns, as its developer reads them."""
        async with (
            aclosing(self._engine.sessions.events(session_id, user_id)) as journal,
            aclosing(timeline(journal, self.definition)) as steps,
        ):
            async for step in steps:
                yield step

    async def memory_record(
        self, store: str, session_id: str | None, user_id: str | None
    ) -> Json | None:
        """Return the record that a user would reach, or a session with its user and context."""
        scope = self._context(session_id or "", user_id)
        scope.session_uid = scope.session_id  # a session that has not begun has no records
        if session_id and (found := await self._engine.sessions.read(session_id, user_id)):
            scope.context |= found.state.context
            scope.session_uid, scope.user_id = found.uid, scope.context["userId"]
        try:
            return await self._engine.services.memory.get(store, CallContext(scope, scope.context))
        except ValueError as error:
            raise input_error(str(error)) from None

    async def list_sessions(
        self, only: listings.Filter, after: Cursor, limit: int
    ) -> list[listings.Listed]:
        """Return a page of sessions, the last used first."""
        asked = only, after, limit, self._engine.now(), self.definition.session.ttl_ms
        return await self._engine.database.read(lambda sql: listings.sessions(sql, *asked))

    async def summary(self, session_id: str, user_id: str | None) -> listings.Listed | None:
        """Return what a listing says of one session, if it exists."""
        if not (session := await self.find_session(session_id, user_id)):
            return None
        return await self._engine.database.read(lambda sql: listings.one(sql, session.uid))

    async def hand_offs(self, limit: int) -> tuple[list[listings.Listed], int]:
        """Return the sessions that have waited longest for staff, and how many wait in all."""
        now = self._engine.now()
        return await self._engine.database.read(lambda sql: listings.handed_off(sql, limit, now))

    def _context(self, session_id: str, user_id: str | None) -> TurnContext:
        return TurnContext(
            services=self._engine.services,
            session_id=session_id,
            request_id="",
            user_id=user_id,
            context=ids_in_context(self.definition, session_id, user_id),
        )
