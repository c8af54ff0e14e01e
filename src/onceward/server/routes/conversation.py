"""The routes of a user's conversation, for Onceward's server or a developer's own FastAPI app."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Depends, HTTPException, Request, Response, UploadFile
from pydantic import Field, StrictBool

from onceward._base.json_values import Json
from onceward.definition.specs import Presentation
from onceward.results import Result, StreamEvent
from onceward.runtime.runtime import Runtime
from onceward.server import wire
from onceward.server.choices import Choice
from onceward.server.streaming import EventStream, Later, frame
from onceward.server.wire import IdempotencyKey, Name, SessionId, Shape, UserInQuery
from onceward.turn.request import MAX_MESSAGE, Attachment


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
    """A session's messages, its pending question, and whether staff have taken it over."""

    messages: list[Json]
    pending: Result | None
    handed_off: bool


class Uploaded(Shape):
    """A stored file. Pass its `id` in a message's `attachments`."""

    id: str
    name: str


class Caller(NamedTuple):
    """The signed-in user and their context, as the developer's dependencies gave them."""

    user_id: str
    context: Json | None


_BODIES = {"chat": ChatBody, "invoke": InvokeBody, "select": SelectBody, "confirm": ConfirmBody}
STREAMS: Any = {200: {"content": {"text/event-stream": {}}}}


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
    ) -> Caller:
        if user_id in (None, ""):
            raise HTTPException(401, "Sign in first.")
        return Caller(str(user_id), known)

    return conversation_routes(runtime, Annotated[Caller, Depends(caller)])


async def _key_holder() -> None:
    """Return no `Caller`. A request that passed AuthMiddleware is trusted to name its own user."""


_KeyHolder = Annotated[None, Depends(_key_holder)]


def conversation_routes(runtime: Runtime, Who: Any = _KeyHolder) -> APIRouter:
    """Return the conversation routes.

    `Who` annotates the dependency that identifies the caller. The dependency gives a `Caller` for
    an end user, whose requests are restricted, or None for a trusted holder of the API key.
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
            given = _arguments(runtime, body or CallBody(), who, key) | {"session_id": session_id}
            if "text/event-stream" in request.headers.get("accept", ""):
                events = getattr(runtime.stream, name)(**given)
                return EventStream(_frames(for_customer(events, runtime) if who else events))
            return Later(answered(name, given))

        about: Any = {"name": name, "description": getattr(runtime, name).__doc__}
        routes.post(f"/{{session_id}}/{name}", response_model=Result, responses=STREAMS, **about)(
            call
        )

    async def answered(name: str, given: Json) -> Response:
        return wire.json((await getattr(runtime, name)(**given)).to_dict())

    for name, body in {**_BODIES, "cancel": CallBody | None}.items():
        add_call(name, body)

    @routes.get("/{session_id}", response_model=Conversation)
    async def conversation(
        session_id: SessionId, who: Who, user_id: UserInQuery = None
    ) -> Response:
        """Get a session's history, and any question that waits for an answer."""
        whose = session_id, _user(user_id, who)
        messages, pending = await runtime.history(*whose), await runtime.pending(*whose)
        rest = {
            "pending": pending and pending.to_dict(),
            "handedOff": await runtime.is_handed_off(*whose),
        }
        # Skip the response model, because validating a long history would block the event loop.
        return wire.json({"messages": messages, **rest})

    @routes.delete("/{session_id}", status_code=204)
    async def clear(session_id: SessionId, who: Who, user_id: UserInQuery = None) -> None:
        """Delete a session. The records of its declared effects are kept."""
        await runtime.clear_session(session_id, _user(user_id, who))

    max_upload = int(limits.max_file_count * limits.max_file_size * 2**20) * limits.enabled

    @routes.post("/{session_id}/attachments", max_body_size=max_upload + wire.MAX_BODY)
    async def upload(
        session_id: SessionId, files: list[UploadFile], who: Who, user_id: UserInQuery = None
    ) -> list[Uploaded]:
        """Store files for an hour. A message can then attach them by their ids."""
        # One byte past the limit is enough for the runtime to refuse a file that is too large.
        enough = int(limits.max_file_size * 2**20) + 1
        read = [Attachment(file.filename or "", await file.read(enough)) for file in files]
        kept = await runtime.upload(
            session_id=session_id, user_id=_user(user_id, who), attachments=read
        )
        return [Uploaded(**each) for each in kept]

    return routes


def _user(claimed: str | None, who: Caller | None) -> str | None:
    """Return the id of the request's user. An end user who names someone else gets a 403."""
    if who and claimed not in (None, who.user_id):
        raise HTTPException(403, "A request cannot name another user.")
    return who.user_id if who else claimed


def _arguments(runtime: Runtime, body: CallBody, who: Caller | None, key: str | None) -> Json:
    """Return the runtime call's arguments, after applying the restrictions on end users."""
    if key and body.request_id not in (None, key):
        raise HTTPException(400, "Idempotency-Key and requestId differ.")
    given = dict(body) | {
        "auth": body.auth and dict(body.auth),
        "request_id": key or body.request_id,
    }
    if not who:
        return given
    if body.context is not None or body.presentation:
        raise HTTPException(403, "A request cannot set context or presentation. The server does.")
    if isinstance(body, InvokeBody):
        if all(tool["name"] != body.tool for tool in runtime.list_tools()):
            raise HTTPException(403, f"{body.tool} is not a tool that users can invoke.")
        given["arguments"] = runtime.internal.without_hidden_inputs(body.tool, body.arguments)
        if runtime.internal.definition.presentation == "ai":  # `invoke` would default to raw
            given["presentation"] = "ai"
    return given | {"user_id": _user(body.user_id, who), "context": who.context}


async def for_customer(
    events: AsyncGenerator[StreamEvent, None], runtime: Runtime
) -> AsyncGenerator[StreamEvent, None]:
    """Yield the events that an end user may see.

    Log entries are left out, and so are tool results if the app's presentation is `ai`.
    """
    is_withheld = runtime.internal.definition.presentation == "ai"
    async with aclosing(events):
        async for event in events:
            if event.type == "tool_finished" and is_withheld:
                yield replace(event, data=None, text=None)
            elif event.type != "log":
                yield event


async def _frames(events: AsyncGenerator[StreamEvent, None]) -> AsyncGenerator[bytes, None]:
    async with aclosing(events):
        async for event in events:
            yield frame(event.to_dict(), event.type)
