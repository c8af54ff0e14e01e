"""The routes of the Execute API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Literal, Self

from fastapi import APIRouter, HTTPException, Response
from pydantic import Field, HttpUrl, StrictBool, model_validator

from onceward._base.json_values import Json, digest
from onceward.runtime.runtime import Runtime
from onceward.server import session_ids, wire
from onceward.server.access.customers import check_can_delete, restricted
from onceward.server.access.principals import CUSTOMERS, STAFF, Principal, admits
from onceward.server.choices import Choice
from onceward.server.execute.async_runs import AsyncRuns, status_of
from onceward.server.execute.runs import Run, new_run_id
from onceward.server.streaming import STREAMS, EventStream, Later, frame
from onceward.server.wire import IdempotencyKey, Name, NameInPath, Shape, Who
from onceward.session.sessions import SessionRow
from onceward.turn.request import MAX_MESSAGE


class Identity(Shape):
    """One way to name a session or its user."""

    type: Literal["sessionId", "sessionReference", "userReference"]
    value: Name


class Identified(Shape):
    """A request that names a session."""

    session_identity: list[Identity] = Field(min_length=1, max_length=3)


class Text(Shape):
    """A message from the user."""

    type: Literal["text"]
    content: Annotated[str, Field(max_length=MAX_MESSAGE, pattern=r"\S")]


class SelectionAnswer(Shape):
    """The user's answer to the selection that has this `id`."""

    type: Literal["selection"]
    id: Name
    choice: Choice


class Approval(Shape):
    """The user's answer to the confirmation that has this `id`."""

    type: Literal["confirmation"]
    id: Name
    approve: StrictBool


class Switch(Shape):
    """An option that is on or off."""

    enable: bool = False


class Streaming(Switch):
    """Whether to stream the reply, and whether by token or by whole message."""

    stream_mode: Literal["tokens", "messages"] = "tokens"


class Execution(Identified):
    """A request to run one turn."""

    input: list[Annotated[Text | SelectionAnswer | Approval, Field(discriminator="type")]] = Field(
        min_length=1
    )
    metadata: Json | None = None
    stream: Streaming = Streaming()
    debug: Switch = Switch()
    is_async: bool = False
    callback_url: HttpUrl | None = None
    callback_token: Annotated[str, Field(pattern=r"^[ -~]{1,4096}$")] | None = None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if len(self.input) > 1 and not all(isinstance(item, Text) for item in self.input):
            raise ValueError("a selection or a confirmation must be the only input")
        if self.is_async and self.stream.enable:
            raise ValueError("an async run cannot be streamed")
        if (self.callback_url and not self.is_async) or (
            self.callback_token and not self.callback_url
        ):
            raise ValueError("callbackUrl needs isAsync, and callbackToken needs callbackUrl")
        return self

    def call(self) -> tuple[str, Json]:
        """Return the name and arguments of the runtime method that the input asks for."""
        match self.input[0]:
            case SelectionAnswer(id=id, choice=choice):
                return "select", {"selection_id": id, "choice": choice}
            case Approval(id=id, approve=approve):
                return "confirm", {"confirmation_id": id, "approve": approve}
        texts = (item.content for item in self.input if isinstance(item, Text))
        return "chat", {"message": "\n".join(texts)}


def execute_routes(runtime: Runtime, async_runs: AsyncRuns) -> APIRouter:
    """Return the Execute API's routes. Async runs are queued in `async_runs`."""
    routes, internal = wire.routes(tags=["Execute"]), runtime.internal

    async def identify(
        body: Identified, who: Principal, key: str | None = None
    ) -> tuple[Json, SessionRow | None]:
        """Return the `sessionInfo` that a request names, and the session if it exists."""
        named = {each.type: each.value for each in body.session_identity}
        user, reference = who.user(named.get("userReference")), named.get("sessionReference")
        id = named.get("sessionId") or (f"ref-{digest(reference)}" if reference else None)
        id = id or session_ids.new_id("run", user, key)
        found = await internal.find_session(id, user)
        if not found and "sessionId" in named:
            raise HTTPException(404, f"There is no session {id!r}.")
        user = found.user_id or None if found else user
        return {
            "sessionId": id,
            "userId": user,
            "sessionReference": reference,
            "userReference": user,
        }, found

    async def ensure_stored(info: Json, found: SessionRow | None) -> str:
        """Create the session unless it already has events, and return its uid."""
        if found and found.seq:
            return found.uid
        return await internal.ensure_session(info["sessionId"], info["userId"])

    @routes.post("/runs/execute", response_model=Json, responses=STREAMS, **admits(*CUSTOMERS))
    async def execute(body: Execution, who: Who, key: IdempotencyKey = None) -> Response:
        """Send a message, or answer a question."""
        if who.is_customer and (body.callback_url or body.debug.enable):
            raise HTTPException(
                403, "A request with a user's token cannot set callbackUrl or debug."
            )
        info, found = await identify(body, who, key)
        run_id = new_run_id(runtime, info["sessionId"], info["userId"], key)
        method, given = body.call()
        given |= {"session_id": info["sessionId"], "user_id": info["userId"]}
        given |= {"request_id": key or run_id, "metadata": body.metadata}
        given = restricted(runtime, who, given)
        if body.is_async and method == "chat":
            # The message is stored before its turn runs, so the guardrails must see it now.
            given["message"] = await internal.screen_message(
                info["sessionId"], info["userId"], given["message"]
            )
        run = Run(method, given, info | {"runId": run_id}, body.debug.enable)
        if body.stream.enable:
            await ensure_stored(info, found)  # Its status is stored in the session.
            return EventStream(_frames(run.stream(runtime, body.stream.stream_mode == "tokens")))
        if not body.is_async:
            return Later(answered(run))
        url = body.callback_url
        callback = {"url": str(url), "token": body.callback_token} if url else None
        await async_runs.check_room(who)
        await async_runs.add(run, await ensure_stored(info, found), callback)
        busy = run.info | {"status": "busy"}
        return wire.json({"status": "processing", "runId": run_id, "sessionInfo": busy})

    async def answered(run: Run) -> Response:
        await run.note(runtime, reply := await run.whole(runtime))
        return wire.json(reply)

    @routes.post("/runs/{run_id}/status", **admits(*CUSTOMERS, *STAFF))
    async def status(run_id: NameInPath, who: Who) -> Json:
        """Get the status of a run, and its reply once it has finished."""
        if not (row := await internal.runs.find(run_id, who.user(None))):
            raise HTTPException(404, f"There is no run {run_id!r}.")
        return status_of(row)

    @routes.post("/sessions", **admits(*CUSTOMERS))
    async def open_session(body: Identified, who: Who, key: IdempotencyKey = None) -> Json:
        """Find a session, or create it."""
        info, found = await identify(body, who, key)
        await ensure_stored(info, found)
        return {"sessionInfo": info | {"status": "busy" if found and found.is_busy else "idle"}}

    @routes.post("/sessions/terminate", **admits(*CUSTOMERS))
    async def terminate(body: Identified, who: Who) -> Json:
        """Delete a session and its runs. The records of its declared effects are kept."""
        check_can_delete(runtime, who)
        info, found = await identify(body, who)
        if not found:
            raise HTTPException(404, "There is no such session.")
        await runtime.clear_session(info["sessionId"], info["userId"])
        return {"status": "terminated", "sessionId": info["sessionId"]}

    return routes


async def _frames(replies: AsyncGenerator[Json, None]) -> AsyncGenerator[bytes, None]:
    """Encode replies as numbered server-sent events."""
    index = 0
    async with aclosing(replies):
        async for reply in replies:
            yield frame(reply | {"eventIndex": index, "isLastEvent": "result" in reply})
            index += 1
