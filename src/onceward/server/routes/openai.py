"""Serves an app to OpenAI clients as a Chat Completions endpoint.

A question for the user is sent as a tool call, and the client answers it with a tool message.
"""

import time
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, HTTPException, Response
from pydantic import BaseModel, Field

from onceward._base.json_values import Json, dumps
from onceward.llm.calls import tool_call
from onceward.result_text import words_of
from onceward.results import Result, StreamEvent
from onceward.runtime.runtime import Runtime
from onceward.server import session_ids, wire
from onceward.server.access.customers import restricted
from onceward.server.access.principals import CUSTOMERS, STAFF, admits
from onceward.server.choices import is_id_list
from onceward.server.parts import ClientMessage
from onceward.server.streaming import STREAMS, EventStream, Later, frame
from onceward.server.wire import IdempotencyKey, Name, UserInHeader, Who
from onceward.turn.request import MAX_CHOICES

_CONVERSATIONAL_ERRORS = (
    "TOOL_",
    "DEPENDENCY_",
    "CONFIRMATION_",
    "INPUT_SELECTION_",
    "MODEL_ANSWER_",
)
"""Prefixes of the error codes that are sent as assistant messages.

The user needs to read these errors, and a client would retry an HTTP error or hide it.
"""


class StreamOptions(BaseModel):
    include_usage: bool = False


class Completion(BaseModel):
    """A chat completion request.

    Other fields are ignored, because the app has its own model, prompt and tools.
    """

    model: str = ""
    messages: list[ClientMessage] = Field(min_length=1, max_length=2000)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    user: Name | None = None


def openai_routes(runtime: Runtime) -> APIRouter:
    """Return the routes `/v1/models` and `/v1/chat/completions`."""
    routes = wire.routes(prefix="/v1", tags=["OpenAI"], is_foreign=True)
    app_id = runtime.internal.definition.app_id

    @routes.get("/models", **admits(*CUSTOMERS, *STAFF))
    async def models() -> Json:
        """List the app as the only model."""
        model = {"id": app_id, "object": "model", "created": 0, "owned_by": "onceward"}
        return {"object": "list", "data": [model]}

    @routes.post("/chat/completions", response_model=Json, responses=STREAMS, **admits(*CUSTOMERS))
    async def complete(
        body: Completion,
        who: Who,
        session_id: Annotated[
            str | None, Header(alias="x-session-id", pattern=wire.SESSION_PATTERN)
        ] = None,
        user_id: UserInHeader = None,
        key: IdempotencyKey = None,
    ) -> Response:
        """Send a message, or answer a question with a tool message.

        Without `x-session-id`, a message starts a new session from the earlier messages.
        """
        *past, last = body.messages
        user_id = who.user(user_id or body.user)
        name, given = _answer(last) if last.role == "tool" else _chat(last)
        if not (session_id := given.pop("session_id", None) or session_id):
            session_id = session_ids.new_id("oai", user_id, key)
            if name == "chat":  # The new session also needs the files of earlier messages.
                earlier = [file for m in past if m.role == "user" for file in m.files]
                given["attachments"] = [*earlier, *given["attachments"]]
            # Staff read the session, so a customer must not put words in the assistant's mouth.
            roles = ("user",) if who.is_customer else ("user", "assistant")
            if said := [(m.role, m.text) for m in past if m.role in roles and m.text]:
                await runtime.internal.ensure_session(session_id, user_id, said)
        given |= {"session_id": session_id, "user_id": user_id, "request_id": key}
        given = restricted(runtime, who, given)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": app_id}
        if body.stream:
            events = getattr(runtime.stream, name)(**given)
            chunks = _chunks(events, head, body.stream_options or StreamOptions())
            return EventStream(chunks, **{"x-session-id": session_id})
        return Later(whole(name, given, head))

    async def whole(name: str, given: Json, head: Json) -> Response:
        result: Result = await getattr(runtime, name)(**given)
        if result.error and not _is_reply(result):
            return wire.refusal_of(result.error, x_should_retry="false")
        message = {"role": "assistant", "content": words_of(result), **_tool_calls(result)}
        choice = {"index": 0, "message": message, "finish_reason": _finish(result)}
        ours = {"usage": _usage(result), "onceward": result.to_dict()}
        reply = head | ours | {"object": "chat.completion", "choices": [choice]}
        return wire.json(reply, x_session_id=result.session_id)

    return routes


def _chat(message: ClientMessage) -> tuple[str, Json]:
    if message.role != "user":
        raise HTTPException(400, "The last message must be the user's, or answer a tool call.")
    return "chat", message.as_chat()


def _answer(message: ClientMessage) -> tuple[str, Json]:
    """Return the runtime call that a tool message asks for.

    The tool call's id is the question's id and the session's id, joined by a dot.
    """
    question, _, session_id = (message.tool_call_id or "").partition(".")
    try:
        answer: Any = orjson.loads(message.text)
    except orjson.JSONDecodeError:
        answer = None
    match question[:4], answer:
        case "eff_", {"approve": bool(approve)} | bool(approve):
            return "confirm", {
                "confirmation_id": question,
                "approve": approve,
                "session_id": session_id,
            }
        case "sel_", {"choice": str(choice) | int(choice)}:
            return "select", {"selection_id": question, "choice": choice, "session_id": session_id}
        case "sel_", {"choice": list(ids)} if is_id_list(ids):
            return "select", {"selection_id": question, "choice": ids, "session_id": session_id}
    shapes = (
        '{"approve": true or false} for onceward_confirm, or {"choice": ID} for onceward_select. '
        f'If the call has "many": true, the choice may be a list of 1 to {MAX_CHOICES:,} ids'
    )
    raise HTTPException(400, f"A tool message needs its call's id, and {shapes}.")


def _is_reply(result: Result) -> bool:
    """Return whether a result is sent as an assistant message, and not as an error response."""
    return (
        not result.error
        or bool(result.effects)
        or result.error.code.startswith(_CONVERSATIONAL_ERRORS)
    )


def _tool_calls(result: Result) -> Json:
    """Return the `tool_calls` field for a result's question, or {} if there is no question."""
    if not (question := result.confirmation or result.selection):
        return {}
    name = "onceward_confirm" if result.confirmation else "onceward_select"
    arguments = dumps({"tool": result.tool, **question.to_dict()})
    return {
        "tool_calls": [
            {"index": 0, **tool_call(f"{question.id}.{result.session_id}", name, arguments)}
        ]
    }


def _finish(result: Result) -> str:
    return "tool_calls" if result.confirmation or result.selection else "stop"


def _usage(result: Result) -> Json:
    used, made = result.meta.input_tokens or 0, result.meta.output_tokens or 0
    return {"prompt_tokens": used, "completion_tokens": made, "total_tokens": used + made}


async def _chunks(
    events: AsyncGenerator[StreamEvent, None], head: Json, options: StreamOptions
) -> AsyncGenerator[bytes, None]:
    """Yield a turn's events as the chunks of a streamed completion."""
    head = head | {"object": "chat.completion.chunk"}

    def chunk(delta: Json, finish: str | None = None, **more: Any) -> bytes:
        return frame(
            head | more | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        )

    yield chunk({"role": "assistant", "content": ""})
    streamed = ""
    async with aclosing(events):
        async for event in events:
            if event.type == "text":
                streamed += event.text or ""
                yield chunk({"content": event.text})
            elif event.type in ("tool_started", "retracted") and streamed:
                streamed = ""
                yield chunk({"content": "\n\n"})
    assert event.result
    if (result := event.result).error and not _is_reply(result):
        yield frame({"error": result.error.to_dict()})
        return
    yield chunk({"content": words_of(result, streamed), **_tool_calls(result)})
    yield chunk({}, _finish(result), onceward=result.to_dict())
    if options.include_usage:
        yield frame(head | {"choices": [], "usage": _usage(result)})
    yield b"data: [DONE]\n\n"
