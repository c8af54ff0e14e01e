"""Serves the AG-UI protocol.

A question for the user ends the run with an interrupt, and the next run's `resume` answers it.
"""

import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, Literal

from fastapi import APIRouter, HTTPException, Response
from pydantic import ConfigDict, Field

from onceward._base.json_values import Json, as_text, dumps
from onceward.result_text import words_of
from onceward.results import Result, Selection, StreamEvent
from onceward.runtime.runtime import Runtime
from onceward.server import session_ids, wire
from onceward.server.access.customers import for_customer, restricted
from onceward.server.access.principals import CUSTOMERS, admits
from onceward.server.choices import is_id_list, list_schema
from onceward.server.parts import ClientMessage
from onceward.server.streaming import STREAMS, EventStream, frame
from onceward.server.wire import Name, Shape, UserInHeader, Who


class Resume(Shape):
    """The answer to an interrupt. `payload` follows the interrupt's `responseSchema`."""

    model_config = ConfigDict(extra="ignore")

    interrupt_id: Name
    status: Literal["resolved", "cancelled"]
    payload: Any = None


class RunInput(Shape):
    """The input of a run. Only the last message is read, because the session holds the history."""

    model_config = ConfigDict(extra="ignore")

    thread_id: Name
    run_id: Name
    messages: list[ClientMessage] = Field(default=[])
    resume: list[Resume] | None = Field(default=None, max_length=1)


def ag_ui_routes(runtime: Runtime) -> APIRouter:
    """Return the route `/ag-ui`."""
    routes = wire.routes(tags=["AG-UI"], is_foreign=True)

    @routes.post("/ag-ui", response_class=Response, responses=STREAMS, **admits(*CUSTOMERS))
    async def run(body: RunInput, who: Who, user_id: UserInHeader = None) -> Response:
        """Send a message or answer an interrupt, and stream the run's AG-UI events."""
        name, given = _call(body)
        ids = {"session_id": session_ids.id_for(body.thread_id), "request_id": body.run_id}
        events = getattr(runtime.stream, name)(
            **restricted(runtime, who, given | ids | {"user_id": user_id})
        )
        return EventStream(_frames(for_customer(events, runtime), _Translator(body)))

    return routes


def _call(body: RunInput) -> tuple[str, Json]:
    """Return the name and arguments of the runtime method that a run asks for."""
    if not body.resume:
        if not body.messages or body.messages[-1].role != "user":
            raise HTTPException(400, "A run needs a last message from the user, or a resume.")
        return "chat", body.messages[-1].as_chat()
    [answer] = body.resume
    match answer.interrupt_id[:4], answer.status, answer.payload:
        case "eff_", "cancelled", _:
            return "confirm", {"confirmation_id": answer.interrupt_id, "approve": False}
        case "eff_", _, {"approved": bool(approve)}:
            return "confirm", {"confirmation_id": answer.interrupt_id, "approve": approve}
        case "sel_", "cancelled", _:
            return "cancel", {"selection_id": answer.interrupt_id}
        case "sel_", _, {"choice": str(choice)}:
            return "select", {"selection_id": answer.interrupt_id, "choice": choice}
        case "sel_", _, {"choice": list(ids)} if is_id_list(ids):
            return "select", {"selection_id": answer.interrupt_id, "choice": ids}
    raise HTTPException(
        400, "A resume needs an interrupt's id, and a payload that fits its responseSchema."
    )


async def _frames(
    events: AsyncGenerator[StreamEvent, None], translator: "_Translator"
) -> AsyncGenerator[bytes, None]:
    yield frame({"type": "RUN_STARTED", **translator.ids})
    async with aclosing(events):
        async for event in events:
            yield b"".join(map(frame, translator.translate(event)))


class _Translator:
    """Translates a turn's events into AG-UI's, which mark the start and end of each message."""

    def __init__(self, run: RunInput) -> None:
        self.ids = {"threadId": run.thread_id, "runId": run.run_id}
        self._message: Json = {}
        self._streamed = ""

    def translate(self, event: StreamEvent) -> Iterator[Json]:
        call = {"toolCallId": event.call_id}
        if event.type == "text":
            yield from self._text(event.text or "")
        elif event.type == "tool_started":
            yield from self._end_text()
            yield {"type": "TOOL_CALL_START", "toolCallName": event.tool, **call}
            yield {"type": "TOOL_CALL_ARGS", "delta": dumps(event.arguments), **call}
            yield {"type": "TOOL_CALL_END", **call}
        elif event.type == "tool_finished":
            content = event.text or as_text(event.data) or event.state
            yield {
                "type": "TOOL_CALL_RESULT",
                "messageId": uuid.uuid4().hex,
                "content": content,
                **call,
            }
        elif event.result:
            yield from self._ending(event.result)
        else:
            if event.type == "retracted":
                yield from self._end_text()
            yield {"type": "CUSTOM", "name": event.type, "value": event.to_dict()}

    def _text(self, text: str) -> Iterator[Json]:
        if text and not self._message:
            self._message = {"messageId": uuid.uuid4().hex}
            yield {"type": "TEXT_MESSAGE_START", "role": "assistant", **self._message}
        if text:
            self._streamed += text
            yield {"type": "TEXT_MESSAGE_CONTENT", "delta": text, **self._message}

    def _end_text(self) -> Iterator[Json]:
        if self._message:
            yield {"type": "TEXT_MESSAGE_END", **self._message}
        self._message, self._streamed = {}, ""

    def _ending(self, result: Result) -> Iterator[Json]:
        yield from self._text("" if result.error else words_of(result, self._streamed))
        yield from self._end_text()
        if result.error:
            yield {"type": "RUN_ERROR", "message": words_of(result), "code": result.error.code}
        else:
            yield {
                "type": "RUN_FINISHED",
                "result": result.to_dict(),
                "outcome": _outcome(result),
                **self.ids,
            }


def _outcome(result: Result) -> Json:
    """Return a run's outcome: an interrupt if the result has a question, or else success."""
    if not (question := result.confirmation or result.selection):
        return {"type": "success"}
    answer: Json = {"approved": {"type": "boolean"}}
    if result.selection:
        answer = {"choice": _choice_schema(result.selection)}
    interrupt = {
        "id": question.id,
        "reason": "input_required" if result.selection else "confirmation",
        "message": words_of(result) if result.confirmation else result.message,
        "expiresAt": question.expires_at.isoformat(),
        "responseSchema": {"type": "object", "properties": answer, "required": list(answer)},
        "metadata": {"tool": result.tool, **question.to_dict()},
    }
    return {"type": "interrupt", "interrupts": [interrupt]}


def _choice_schema(selection: Selection) -> Json:
    one = {"enum": [option.id for option in selection.options]}
    return list_schema(selection, one) | {"uniqueItems": True} if selection.many else one
