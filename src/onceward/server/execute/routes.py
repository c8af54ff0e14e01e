"""The routes of the Execute API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Form, HTTPException, Response, UploadFile

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.definition.specs import Definition
from onceward.documents.parsing import extension
from onceward.runtime.runtime import Runtime
from onceward.server import session_ids, uploads, wire
from onceward.server.access.customers import check_can_delete, restricted
from onceward.server.access.principals import CUSTOMERS, STAFF, Principal, admits
from onceward.server.execute.async_runs import AsyncRuns
from onceward.server.execute.bodies import Execution, Identified, Task
from onceward.server.execute.runs import Run, new_run_id, status_of, stored_session
from onceward.server.streaming import STREAMS, EventStream, Later, frame
from onceward.server.wire import IdempotencyKey, Name, NameInPath, Who
from onceward.session.sessions import SessionRow


def execute_routes(runtime: Runtime, async_runs: AsyncRuns) -> APIRouter:
    """Return the Execute API's routes. Async runs are queued in `async_runs`."""
    routes, internal = wire.routes(tags=["Execute"]), runtime.internal

    async def identify(
        body: Identified, who: Principal, key: str | None = None
    ) -> tuple[Json, SessionRow | None]:
        """Return the `sessionInfo` that a request names, and the session if it exists."""
        named = {each.type: each.value for each in body.session_identity}
        user, reference = who.user(named.get("userReference")), named.get("sessionReference")
        id = named.get("sessionId") or (session_ids.hashed(reference) if reference else None)
        id = id or session_ids.new_id("run", user, key)
        found = await internal.find_session(id, user)
        if not found and "sessionId" in named:
            raise HTTPException(404, f"There is no session {id!r}.")
        user = found.user_id or None if found else user or reference
        return {
            "sessionId": id,
            "userId": user,
            "sessionReference": reference,
            "userReference": user,
        }, found

    async def ensure_stored(info: Json, found: SessionRow | None) -> str:
        return await stored_session(runtime, info["sessionId"], info["userId"], found)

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
        given |= {"request_id": key or run_id, "session_metadata": body.metadata}
        if body.attachments:
            given["files"] = body.attachments.switches
        if body.invoke:
            _check_agent(body.invoke.tasks[0], internal.definition)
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

    limits = internal.definition.attachments

    @routes.post(
        "/attachments/upload", max_body_size=uploads.max_body(limits, 1), **admits(*CUSTOMERS)
    )
    async def upload(
        file: UploadFile,
        who: Who,
        user: Annotated[Name | None, Form(alias="userReference")] = None,
        upload_type: Annotated[Name | None, Form(alias="uploadType")] = None,
    ) -> Json:
        """Store a file for an hour, in which any of the user's sessions can include it.

        The file has been read by the time of the reply, whatever the `uploadType`.
        """
        if not (owner := who.user(user)):
            raise HTTPException(400, "An upload needs userReference, the user whose file it is.")
        read = await uploads.read(file, limits)
        [kept] = await runtime.upload(session_id=None, user_id=owner, attachments=[read])
        return {
            "fileId": kept["id"],
            "fileName": read.name,
            "fileSize": len(read.data),
            "extension": extension(read.name),
            "uploadType": upload_type,
        }

    @routes.post("/runs/{run_id}/status", **admits(*CUSTOMERS, *STAFF))
    async def status(run_id: NameInPath, who: Who) -> Json:
        """Get the status of a run, and its reply once it has finished."""
        if not (row := await internal.runs.find(run_id, who.user(None))):
            raise HTTPException(404, f"There is no run {run_id!r}.")
        return await status_of(runtime, row)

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


def _check_agent(task: Task, definition: Definition) -> None:
    """Raise a 400 if a task names an agent that does not have its tool."""
    agents = {agent.name: agent for agent in definition.agents.values()}
    if task.agent_name and task.agent_name not in agents:
        raise HTTPException(400, unknown_name("agent", task.agent_name, agents))
    if task.agent_name and task.name not in (tools := agents[task.agent_name].tools):
        raise HTTPException(400, f"{task.agent_name}: {unknown_name('tool', task.name, tools)}")


async def _frames(replies: AsyncGenerator[Json, None]) -> AsyncGenerator[bytes, None]:
    """Encode replies as numbered server-sent events."""
    index = 0
    async with aclosing(replies):
        async for reply in replies:
            yield frame(reply | {"eventIndex": index, "isLastEvent": "result" in reply})
            index += 1
