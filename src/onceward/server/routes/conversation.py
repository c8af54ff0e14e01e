"""The routes of a user's conversation, for Onceward's server or a developer's own FastAPI app."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response, UploadFile
from pydantic import Field, StrictBool

from onceward._base.json_values import Json
from onceward.definition.specs import Presentation
from onceward.errors import OncewardError
from onceward.results import EffectView, Result, SessionUpdate, StreamEvent
from onceward.runtime.runtime import Runtime
from onceward.server import uploads, wire
from onceward.server.access.customers import check_can_delete, for_customer, restricted
from onceward.server.access.principals import ADMINS, CUSTOMERS, STAFF, Principal, admits
from onceward.server.choices import Choice
from onceward.server.execute.async_runs import AsyncRuns
from onceward.server.streaming import STREAMS, EventStream, Later, frame
from onceward.server.wire import IdempotencyKey, Name, SessionId, Shape, UserInQuery
from onceward.session.stream import ID_PATTERN
from onceward.turn.request import MAX_MESSAGE


class AuthBody(Shape):
    """The user's token, for tools that call a backend in the user's name."""

    token: Annotated[str, Field(pattern=r"^[ -~]{1,16384}$")] | None = None


class CallBody(Shape):
    """The options that every conversation call takes."""

    user_id: Name | None = None
    request_id: Name | None = None
    auth: AuthBody | None = None
    context: Json | None = None
    metadata: Json | None = None
    presentation: Presentation | None = None
    timeout: Annotated[float, Field(gt=0, le=86_400, description="Seconds")] | None = None


class ChatBody(CallBody):
    """A message from the user."""

    message: Annotated[str, Field(max_length=MAX_MESSAGE, pattern=r"\S")]
    attachments: list[Name] = Field(default=[], description="The ids of uploads.")


class InvokeBody(CallBody):
    """A direct call of a tool."""

    tool: Name
    arguments: Json = Field(default={})


class SelectBody(CallBody):
    """The user's answer to a selection."""

    selection_id: Name
    choice: Choice


class ConfirmBody(CallBody):
    """The user's answer to a confirmation."""

    confirmation_id: Name
    approve: StrictBool = True


class Conversation(Shape):
    """A session's messages, actions and pending question, and whether staff have taken it over."""

    messages: list[Json]
    pending: Result | None
    handed_off: bool
    actions: list[EffectView]


class Accepted(Shape):
    """A call that is stored, and will run whether or not the client stays."""

    run_id: str
    request_id: str


class Uploaded(Shape):
    """A stored file. Pass its `id` in a message's `attachments`."""

    id: str
    name: str


_BODIES = {"chat": ChatBody, "invoke": InvokeBody, "select": SelectBody, "confirm": ConfirmBody}
_ACCEPTED = {202: {"model": Accepted, "description": "With `Prefer: respond-async`"}}


def router(
    runtime: Runtime, *, user: Callable[..., Any], context: Callable[..., Any] = lambda: None
) -> APIRouter:
    """Return conversation routes to include in your FastAPI app, for its signed-in users to call.

    The routes are under `/v1/sessions` and need no API key. A request gets a 403 if it names
    another user, sets the context or the presentation, or invokes a tool that a model could not.

    Args:
        runtime: The open runtime that answers the requests.
        user: A FastAPI dependency that returns the signed-in user's id. If it returns None or an
            empty string, the request gets a 401.
        context: A FastAPI dependency that returns a dict of facts for tools and guards, or None.

    Returns:
        A router to pass to `FastAPI.include_router`.
    """

    async def caller(
        user_id: Annotated[Any, Depends(user)], known: Annotated[Any, Depends(context)]
    ) -> Principal:
        if user_id in (None, ""):
            raise HTTPException(401, "Sign in first.")
        return Principal("user", str(user_id), context=known)

    return conversation_routes(runtime, None, Annotated[Principal, Depends(caller)])


def conversation_routes(
    runtime: Runtime, async_runs: AsyncRuns | None, Who: Any = wire.Who
) -> APIRouter:
    """Return the conversation routes.

    `Who` annotates the dependency that gives the request's principal. Without `async_runs`, a
    request for `respond-async` is answered like any other.
    """
    routes = wire.routes(prefix="/v1/sessions", tags=["Conversation"])
    limits = runtime.internal.definition.attachments

    def add_call(name: str, Body: Any) -> None:
        """Add the route for the runtime method `name`, whose request body is a `Body`."""

        async def call(
            request: Request,
            session_id: SessionId,
            who: Who,
            key: IdempotencyKey = None,
            body: Body = None if name == "cancel" else ...,
        ) -> Response:
            given = restricted(runtime, who, _arguments(body or CallBody(), key))
            given["session_id"] = session_id
            if async_runs and name == "cancel":
                await runtime.internal.runs.stop(session_id, given["user_id"])
            elif async_runs and _prefers_async(request):
                await async_runs.check_room(who)
                accepted = await async_runs.add_call(name, given)
                return wire.json(accepted, 202, preference_applied="respond-async")
            if "text/event-stream" in request.headers.get("accept", ""):
                events = getattr(runtime.stream, name)(**given)
                return EventStream(
                    _frames(for_customer(events, runtime) if who.is_customer else events)
                )
            return Later(answered(name, given))

        summary = (getattr(runtime, name).__doc__ or "").partition("\n")[0]
        about: Any = {"name": name, "description": summary}
        about |= {"responses": STREAMS | _ACCEPTED if async_runs and name != "cancel" else STREAMS}
        routes.post(
            f"/{{session_id}}/{name}", response_model=Result, **about, **admits(*CUSTOMERS)
        )(call)

    async def answered(name: str, given: Json) -> Response:
        return wire.json((await getattr(runtime, name)(**given)).to_dict())

    for name, body in {**_BODIES, "cancel": CallBody | None}.items():
        add_call(name, body)

    @routes.get("/{session_id}", response_model=Conversation, **admits(*CUSTOMERS, *STAFF))
    async def conversation(
        session_id: SessionId, who: Who, user_id: UserInQuery = None
    ) -> Response:
        """Get a session's history, its actions, and any question that waits for an answer."""
        whose = session_id, who.user(user_id)
        messages, pending = await runtime.history(*whose), await runtime.pending(*whose)
        rest = {
            "pending": pending and pending.to_dict(),
            "handedOff": await runtime.is_handed_off(*whose),
            "actions": [each.to_dict() for each in await runtime.internal.actions(*whose)],
        }
        # Skip the response model, because validating a long history would block the event loop.
        return wire.json({"messages": messages, **rest})

    @routes.get(
        "/{session_id}/stream",
        response_class=Response,
        responses=STREAMS,
        **admits(*CUSTOMERS, *STAFF),
    )
    async def stream(
        session_id: SessionId,
        who: Who,
        user_id: UserInQuery = None,
        after: Annotated[str | None, Query(pattern=ID_PATTERN)] = None,
        last_event_id: Annotated[str | None, Header(pattern=f"^$|{ID_PATTERN}")] = None,
    ) -> Response:
        """Follow a session, from its beginning or from after the event with a given id."""
        whose = session_id, who.user(user_id)
        await runtime.internal.find_session(*whose)
        return EventStream(
            _updates(runtime.internal.streams.follow(*whose, last_event_id or after))
        )

    @routes.delete("/{session_id}", status_code=204, **admits(*CUSTOMERS, *ADMINS))
    async def clear(session_id: SessionId, who: Who, user_id: UserInQuery = None) -> None:
        """Delete a session. The records of its declared effects are kept."""
        check_can_delete(runtime, who)
        await runtime.clear_session(session_id, who.user(user_id), by=who.name)

    max_upload = uploads.max_body(limits, limits.max_file_count)

    @routes.post("/{session_id}/attachments", max_body_size=max_upload, **admits(*CUSTOMERS))
    async def upload(
        session_id: SessionId, files: list[UploadFile], who: Who, user_id: UserInQuery = None
    ) -> list[Uploaded]:
        """Store files for an hour. A message can then attach them by their ids."""
        read = [await uploads.read(file, limits) for file in files]
        kept = await runtime.upload(
            session_id=session_id, user_id=who.user(user_id), attachments=read
        )
        return [Uploaded(**each) for each in kept]

    return routes


def _arguments(body: CallBody, key: str | None) -> Json:
    """Return the arguments of the runtime call that a body asks for."""
    if key and body.request_id not in (None, key):
        raise HTTPException(400, "Idempotency-Key and requestId differ.")
    return dict(body) | {
        "auth": body.auth and dict(body.auth),
        "request_id": key or body.request_id,
    }


def _prefers_async(request: Request) -> bool:
    preferences = ",".join(request.headers.getlist("prefer")).lower().split(",")
    return any(each.partition(";")[0].strip() == "respond-async" for each in preferences)


async def _frames(events: AsyncGenerator[StreamEvent, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(events):
        async for event in events:
            yield frame(event.to_dict(), event.type)


async def _updates(
    updates: AsyncGenerator[SessionUpdate | None, None],
) -> AsyncGenerator[bytes, None]:
    """Encode a session's updates. After an `error` event, the client should connect again."""
    yield b"retry: 1000\n\n"
    try:
        async with aclosing(updates):
            async for update in updates:
                yield frame(update.to_dict(), update.type, update.id) if update else b": ready\n\n"
    except OncewardError as error:
        yield frame(
            {"type": "error", "error": {"code": error.code, "message": error.message}}, "error"
        )
