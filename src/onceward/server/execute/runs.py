"""Makes one runtime call for the Execute API, and turns its events into that API's replies."""

import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass, replace

import orjson

from onceward._base.json_values import Json, digest, dumps
from onceward.errors import OncewardError
from onceward.result_text import words_of
from onceward.results import Result, StreamEvent
from onceward.runtime.runtime import Runtime
from onceward.session.sessions import SessionRow
from onceward.store.runs import RunRow
from onceward.turn.cancellation import timed_out
from onceward.turn.result import rejected_call


@dataclass(frozen=True)
class Run:
    """A call of the runtime's `method`. An async run is stored as JSON under these field names."""

    method: str
    arguments: Json
    info: Json
    """The `sessionInfo` of the run's replies, without its `status`."""
    is_debugged: bool

    @property
    def id(self) -> str:
        return str(self.info["runId"])

    def events(self, runtime: Runtime) -> AsyncGenerator[StreamEvent, None]:
        """Start the call, and return its events."""
        events: AsyncGenerator[StreamEvent, None] = getattr(runtime.stream, self.method)(
            **self.arguments
        )
        return events

    async def whole(self, runtime: Runtime) -> Json:
        """Run the call to its end, and return a single reply."""
        async with aclosing(self.events(runtime)) as events:
            kept = [event async for event in events if event.type in ("thought", "result")]
        assert kept[-1].result
        return self.ending(kept[-1].result, kept[:-1])

    def reply(self, text: str | None, status: str, thoughts: list[StreamEvent]) -> Json:
        """Return a reply with this text and session status. `thoughts` are for debugging."""
        reply = {
            "messageId": f"msg-{self.info['runId']}",
            "output": _output(text),
            "sessionInfo": self.info | {"status": status},
        }
        return reply | {"debug": list(map(_thought, thoughts))} if self.is_debugged else reply

    def ending(self, result: Result, thoughts: list[StreamEvent], streamed: str = "") -> Json:
        """Return the final reply, leaving out of its text what has already been `streamed`."""
        status = "error" if result.error else "idle"
        reply = self.reply(words_of(result, streamed), status, thoughts)
        reply["sessionInfo"]["output"] = _output(words_of(result))
        if result.meta.files or not result.error:  # a refused call may not have read its session
            reply["sessionInfo"]["attachments"] = [
                {"fileId": file.id, "fileName": file.name, "isActive": file.is_active}
                for file in result.meta.files
            ]
        return reply | {"result": result.to_dict()}

    def refused(self, error: OncewardError) -> Json:
        """Return the final reply of a run that gave no result of its own."""
        return self.ending(rejected_call(self.arguments, error), [])  # type: ignore[arg-type]

    async def note(self, runtime: Runtime, reply: Json | None) -> None:
        """Store the status of a run that is not queued. The run goes on even if this fails."""
        ids = {name: self.arguments[name] for name in ("session_id", "request_id")}
        request = dumps(asdict(replace(self, arguments=ids)))
        status = status_for(reply) if reply else "running"
        whose = self.info["sessionId"], self.info["userId"]
        with suppress(OncewardError):
            await runtime.internal.runs.note_sync(self.id, whose, request, status, reply)

    async def stream(self, runtime: Runtime, by_token: bool) -> AsyncGenerator[Json, None]:
        """Yield replies as the call runs. Their outputs together make the text for the user."""
        await self.note(runtime, None)
        with runtime.internal.runs.renewing(self.id):
            async with aclosing(self._replies(runtime, by_token)) as replies:
                async for reply in replies:
                    yield reply

    async def _replies(self, runtime: Runtime, by_token: bool) -> AsyncGenerator[Json, None]:
        text = ""
        if not by_token:  # it may be long until there is a whole message
            yield self.reply(None, "busy", [])
        async with aclosing(self.events(runtime)) as events:
            async for event in events:
                if event.result:
                    await self.note(runtime, self.ending(event.result, []))
                    yield self.ending(event.result, [], text if by_token else "")
                elif event.type == "text":
                    text += event.text or ""
                    if by_token:
                        yield self.reply(event.text, "busy", [])
                elif event.type == "tool_started" and text:
                    yield self.reply("\n\n" if by_token else text, "busy", [])
                    text = ""
                elif event.type == "retracted" and text:
                    if by_token:
                        yield self.reply("\n\n", "busy", [])
                    text = ""
                elif event.type == "filler":
                    yield self.reply(None, "busy", []) | {"filler": event.text}
                elif event.type == "thought" and self.is_debugged:
                    yield self.reply(None, "busy", [event])


def _output(text: str | None) -> list[Json]:
    return [{"type": "text", "content": text}] if text else []


def _thought(event: StreamEvent) -> Json:
    """Return a thought for `debug`. It is an orchestrator's task for `agent`, or else a plan."""
    source = "Orchestrator" if event.tool else "Agent"
    return {"type": "thought", "source": source, "agent": event.tool, "content": event.text}


def new_run_id(runtime: Runtime, session_id: str, user_id: str | None, key: str | None) -> str:
    """Return a run's id. A request that is repeated with its idempotency key gets the same one."""
    app = runtime.internal.definition.app_id, runtime.internal.definition.environment
    return f"run-{digest(app, session_id, user_id, key or secrets.token_hex())}"


def status_for(reply: Json) -> str:
    return "failed" if reply["result"]["error"] else "success"


async def status_of(runtime: Runtime, row: RunRow) -> Json:
    """Return the body of a status response, which is also the body of a callback."""
    status, reply = row.status, orjson.loads(row.reply or "{}")
    if row.kind == "sync" and not (reply or row.is_leased):  # Its client or its process has gone.
        status, reply = "failed", Run(**orjson.loads(row.request)).refused(timed_out())
    if status == "failed" and not reply["result"]["effects"]:
        # A run that was cut off gave no result of its own, but may have started an action.
        info, result = reply["sessionInfo"], Result.model_validate(reply["result"])
        if told := await runtime.internal.with_actions(result, row.session, info["userId"]):
            reply |= Run("", {}, info, is_debugged=False).ending(told, [])
    return {"runId": row.id, "run": {"id": row.id, "status": status, "kwargs": reply}}


async def stored_session(
    runtime: Runtime, session_id: str, user_id: str | None, found: SessionRow | None
) -> str:
    """Create a run's session unless the one that was `found` has events, and return its uid."""
    if found and found.seq:
        return found.uid
    return await runtime.internal.ensure_session(session_id, user_id)
