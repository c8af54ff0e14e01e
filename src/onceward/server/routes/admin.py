"""The routes that list, inspect and erase an app's sessions and memory."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import AwareDatetime, Field

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.definition.specs import Definition
from onceward.ledger.inbox import MAX_OF_A_KIND
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.access.principals import ADMINS, CUSTOMERS, STAFF, SUPPORT, admits
from onceward.server.logs import Logs
from onceward.server.wire import (
    After,
    IdempotencyKey,
    Limit,
    Name,
    NameInPath,
    Page,
    SessionId,
    Shape,
    T,
    UserInQuery,
    Who,
)
from onceward.session import listings
from onceward.store.paging import Cursor
from onceward.turn.request import MAX_MESSAGE
from onceward.validate import check_period


class Post(Shape):
    """A message from a member of staff to the user."""

    author: Name | None = Field(default=None, description="Required, except with a personal key.")
    text: Annotated[str, Field(max_length=MAX_MESSAGE, pattern=r"\S")]


class Sessions(Page[Json]):
    """One page of sessions."""

    is_complete: bool = Field(description="False if some sessions have yet to be indexed for this.")


class Timeline(Page[Json]):
    """One page of a session's steps."""

    logs: list[Json] = Field(description="The session's log entries that this process still holds.")
    session: Json | None = Field(description="The session as a list gives it, if it exists.")
    actions: list[Json] = Field(description="The session's effects now, each with its `lastMove`.")


def operator_routes(runtime: Runtime, logs: Logs) -> APIRouter:
    """Return the routes that inspect and manage an app's sessions and memory."""
    routes, internal = wire.routes(prefix="/v1", tags=["Operator"]), runtime.internal
    definition = internal.definition

    @routes.get("/sessions", **admits(*CUSTOMERS, *STAFF))
    async def list_sessions(
        who: Who,
        user_id: UserInQuery = None,
        handed_off: Annotated[bool, Query(alias="handedOff")] = False,
        q: Annotated[str | None, Query(max_length=500, description="Words that were said.")] = None,
        bound: Annotated[tuple[Name, ...], Query(description="VALUE, or NAME=VALUE.")] = (),
        since: AwareDatetime | None = None,
        until: AwareDatetime | None = None,
        cursor: After = None,
        limit: Limit = 50,
    ) -> Sessions:
        """List or search sessions, the most recently used first."""
        if who.is_customer and (q or bound):
            raise HTTPException(403, "Only staff can search sessions.")
        terms = internal.search.terms(q, bound)
        is_complete = await internal.search.catch_up() if terms else True
        only = listings.Filter(who.user(user_id), handed_off, *check_period(since, until), terms)
        rows = await internal.list_sessions(only, Cursor.parse(cursor), limit + 1)
        page = _page(
            rows, limit, lambda s: _session_summary(s, definition), lambda s: (s.expires_at, s.id)
        )
        return Sessions(**dict(page), is_complete=is_complete)

    @routes.get("/sessions/{session_id}/events", **admits(*STAFF))
    async def events(
        session_id: SessionId,
        user_id: UserInQuery = None,
        cursor: After = None,
        limit: Limit = 1000,
    ) -> Timeline:
        """List the steps of a session's turns, oldest first. Any `userId` must be its owner."""
        steps, after = [], Cursor.parse(cursor or "0:").time
        async with aclosing(internal.timeline(session_id, user_id)) as every:
            async for step in every:
                steps += [step] * (step["seq"] > after)
                if len(steps) > limit:
                    break
        page = _page(steps, limit, dict, lambda step: (step["seq"], ""))
        found = await internal.summary(session_id, user_id)
        return Timeline(
            **dict(page),
            logs=logs.of_session(session_id) if found else [],
            session=found and _session_summary(found, definition),
            actions=await internal.action_records(session_id),
        )

    @routes.post("/sessions/{session_id}/post", status_code=204, **admits(*SUPPORT))
    async def post(session_id: SessionId, body: Post, who: Who, key: IdempotencyKey = None) -> None:
        """Add a reply from staff to a conversation. A repeat with the same key adds nothing."""
        await runtime.post(session_id, who.named(body.author, "author"), body.text, request_id=key)

    @routes.post("/sessions/{session_id}/release", status_code=204, **admits(*SUPPORT))
    async def release(session_id: SessionId, who: Who) -> None:
        """Give a conversation that was handed off back to the agent."""
        await runtime.release(session_id, by=who.name)

    @routes.get("/memory/{store}", **admits(*STAFF))
    async def memory(
        store: NameInPath,
        user_id: UserInQuery = None,
        session_id: Annotated[
            str | None, Query(alias="sessionId", pattern=wire.SESSION_PATTERN)
        ] = None,
    ) -> Json:
        """Get the record that a user, or a session with its context, sees in a memory store."""
        if store not in definition.stores:
            raise HTTPException(404, unknown_name("memory store", store, definition.stores))
        return {"data": await internal.memory_record(store, session_id, user_id)}

    @routes.delete("/users/{user_id:path}", status_code=204, **admits(*ADMINS))
    async def erase_user(user_id: NameInPath, who: Who) -> None:
        """Delete all of a user's stored data. This is refused while they have an open effect."""
        await runtime.erase_user(user_id, by=who.name)
        logs.forget(lambda entry: entry["userId"] == user_id)

    @routes.post("/sessions/{session_id}/erase", status_code=204, **admits(*ADMINS))
    async def erase_session(session_id: SessionId, who: Who) -> None:
        """Delete all the stored data of a session that has no user.

        This is refused while the session has an open effect.
        """
        await runtime.erase_session(session_id, by=who.name)
        logs.forget(lambda entry: (entry["sessionId"], entry["userId"]) == (session_id, None))

    return routes


async def hand_offs(runtime: Runtime) -> tuple[list[Json], int]:
    """Return the oldest hand-offs as items of the inbox, and how many there are in all."""
    rows, total = await runtime.internal.hand_offs(MAX_OF_A_KIND)
    items = [
        {
            "id": row.id,
            "kind": "hand_off",
            "since": as_datetime(row.handed_off_at or row.created_at),
            "session": _session_summary(row, runtime.internal.definition),
        }
        for row in rows
    ]
    return items, total


def _session_summary(session: listings.Listed, definition: Definition) -> Json:
    return {
        "id": session.id,
        "userId": session.user_id or None,
        "handedOff": bool(session.is_handed_off),
        "firstWords": session.first_words,
        "createdAt": as_datetime(session.created_at),
        "usedAt": as_datetime(
            max(session.expires_at - definition.session.ttl_ms, session.created_at)
        ),
    }


def _page(
    rows: Sequence[T],
    limit: int,
    to_item: Callable[[T], Any],
    position_of: Callable[[T], tuple[int, str]],
) -> Page[Any]:
    """Return a page of up to `limit` rows. An extra row in `rows` means that another page follows.

    `to_item` turns a row into an item, and `position_of` gives the time and id for a row's cursor.
    """
    following = str(Cursor(*position_of(rows[limit - 1]))) if len(rows) > limit else None
    return Page(items=list(map(to_item, rows[:limit])), next=following)
