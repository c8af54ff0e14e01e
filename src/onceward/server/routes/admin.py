"""The routes for an app's operators and staff, which the console also uses."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import Field, StrictBool

from onceward._base.clock import as_datetime
from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.definition.specs import LEAD, Definition
from onceward.results import EffectRecord, EffectState
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.logs import Logs
from onceward.server.routes.conversation import AuthBody
from onceward.server.wire import Name, NameInPath, Page, SessionId, Shape, T, UserInQuery
from onceward.session import listings
from onceward.store.paging import CURSOR_PATTERN, Cursor
from onceward.turn.request import MAX_MESSAGE

Limit = Annotated[int, Query(ge=1, le=1000)]
After = Annotated[str | None, Query(pattern=CURSOR_PATTERN)]


class ResolveBody(Shape):
    """What really happened to an effect whose outcome was unknown."""

    outcome: Literal["succeeded", "failed"]
    data: Any = None


class ReviewDecision(Shape):
    """A reviewer's decision about an effect."""

    reviewer_id: Name
    approve: StrictBool
    auth: AuthBody | None = None


class Post(Shape):
    """A message from a member of staff to the user."""

    author: Name
    text: Annotated[str, Field(max_length=MAX_MESSAGE, pattern=r"\S")]


class Timeline(Page[Json]):
    """One page of a session's steps."""

    logs: list[Json] = Field(description="The session's log entries that this process still holds.")


def operator_routes(runtime: Runtime, logs: Logs) -> APIRouter:
    """Return the routes that inspect and manage an app's sessions, memory and effects."""
    routes, internal = wire.routes(prefix="/v1", tags=["Operator"]), runtime.internal
    definition = internal.definition

    @routes.get("/app")
    async def app() -> Json:
        """Get the app's agents and memory stores, and its definition without secrets."""
        return _app_summary(definition) | {"config": runtime.get_config()}

    @routes.get("/tools")
    async def tools() -> list[Json]:
        """List the tools that are not internal, with the inputs that a model may give."""
        return internal.catalogue()

    @routes.get("/sessions")
    async def list_sessions(
        user_id: UserInQuery = None,
        handed_off: Annotated[bool, Query(alias="handedOff")] = False,
        cursor: After = None,
        limit: Limit = 50,
    ) -> Page[Json]:
        """List sessions, the most recently used first."""
        rows = await internal.list_sessions(Cursor.parse(cursor), limit + 1, user_id, handed_off)
        return _page(
            rows, limit, lambda s: _session_summary(s, definition), lambda s: (s.expires_at, s.id)
        )

    @routes.get("/sessions/{session_id}/events")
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
        return Timeline(**dict(page), logs=logs.of_session(session_id) if steps else [])

    @routes.post("/sessions/{session_id}/post", status_code=204)
    async def post(session_id: SessionId, body: Post) -> None:
        """Add a reply from staff to a conversation."""
        await runtime.post(session_id, body.author, body.text)

    @routes.post("/sessions/{session_id}/release", status_code=204)
    async def release(session_id: SessionId) -> None:
        """Give a conversation that was handed off back to the agent."""
        await runtime.release(session_id)

    @routes.get("/memory/{store}")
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

    @routes.get("/effects")
    async def effects(
        state: EffectState | None = None,
        user_id: UserInQuery = None,
        cursor: After = None,
        limit: Limit = 50,
    ) -> Page[EffectRecord]:
        """List effects, including those that were proposed and never ran, newest first."""
        page = await runtime.ledger.list(state=state, user_id=user_id, cursor=cursor, limit=limit)
        return Page(items=page, next=page.next)

    @routes.post("/effects/{effect_id}/resolve")
    async def resolve(effect_id: NameInPath, body: ResolveBody) -> EffectRecord:
        """Record the real outcome of an effect whose state is `unknown`."""
        return await runtime.resolve(effect_id, body.outcome, body.data)

    @routes.post("/effects/{effect_id}/review")
    async def review(effect_id: NameInPath, body: ReviewDecision) -> EffectRecord:
        """Approve and run, or decline, an effect that awaits review."""
        auth = dict(body.auth) if body.auth else None
        return await runtime.review(effect_id, body.reviewer_id, body.approve, auth=auth)

    @routes.delete("/users/{user_id:path}", status_code=204)
    async def erase_user(user_id: NameInPath) -> None:
        """Delete all of a user's stored data. This is refused while they have an open effect."""
        await runtime.erase_user(user_id)
        logs.forget(lambda entry: entry["userId"] == user_id)

    @routes.post("/sessions/{session_id}/erase", status_code=204)
    async def erase_session(session_id: SessionId) -> None:
        """Delete all the stored data of a session that has no user.

        This is refused while the session has an open effect.
        """
        await runtime.erase_session(session_id)
        logs.forget(lambda entry: (entry["sessionId"], entry["userId"]) == (session_id, None))

    return routes


def _app_summary(definition: Definition) -> Json:
    agents = [
        {
            "name": agent.name,
            "description": agent.description,
            "isLead": key == LEAD,
            "isCode": bool(agent.respond),
            "tools": agent.tools,
        }
        for key, agent in definition.agents.items()
    ]
    return {
        "id": definition.app_id,
        "name": definition.source.get("name") or definition.agent.name,
        "environment": definition.environment,
        "presentation": definition.presentation,
        "agents": agents,
        "stores": [{"name": name, "scope": each.scope} for name, each in definition.stores.items()],
        "takesAttachments": definition.attachments.enabled,
    }


def _session_summary(session: listings.Listed, definition: Definition) -> Json:
    return {
        "id": session.id,
        "userId": session.user_id or None,
        "handedOff": bool(session.is_handed_off),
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
    following = "{}:{}".format(*position_of(rows[limit - 1])) if len(rows) > limit else None
    return Page(items=list(map(to_item, rows[:limit])), next=following)
