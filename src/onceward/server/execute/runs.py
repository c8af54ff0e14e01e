"""A run of the Execute API: one call of the runtime, and the replies that tell of it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from onceward._base.json_values import Json
from onceward.result_text import words_of
from onceward.results import Result, StreamEvent
from onceward.runtime.runtime import Runtime


@dataclass(frozen=True)
class Run:
    method: str
    arguments: Json
    info: Json
    """Its `sessionInfo`, but for the status."""
    is_debugged: bool

    def events(self, runtime: Runtime) -> AsyncGenerator[StreamEvent, None]:
        events: AsyncGenerator[StreamEvent, None] = getattr(runtime.stream, self.method)(
            **self.arguments
        )
        return events

    async def whole(self, runtime: Runtime) -> Json:
        async with aclosing(self.events(runtime)) as events:
            kept = [event async for event in events if event.type in ("thought", "result")]
        assert kept[-1].result
        return self.ending(kept[-1].result, kept[:-1])

    def reply(self, text: str | None, status: str, thoughts: list[StreamEvent]) -> Json:
        reply = {
            "messageId": f"msg-{self.info['runId']}",
            "output": [{"type": "text", "content": text}] if text else [],
            "sessionInfo": self.info | {"status": status},
        }
        debug = [{"type": "thought", "agent": each.tool, "content": each.text} for each in thoughts]
        return reply | {"debug": debug} if self.is_debugged else reply

    def ending(self, result: Result, thoughts: list[StreamEvent], streamed: str = "") -> Json:
        status = "error" if result.error else "idle"
        return self.reply(words_of(result, streamed), status, thoughts) | {
            "result": result.to_dict()
        }

    async def stream(self, runtime: Runtime, by_token: bool) -> AsyncGenerator[Json, None]:
        """The outputs add up to what the user is told."""
        text = ""
        async with aclosing(self.events(runtime)) as events:
            async for event in events:
                if event.result:
                    yield self.ending(event.result, [], text if by_token else "")
                elif event.type == "text":
                    text += event.text or ""
                    if by_token:
                        yield self.reply(event.text, "busy", [])
                elif event.type == "tool_started" and text:
                    yield self.reply("\n\n" if by_token else text, "busy", [])
                    text = ""
                elif event.type == "filler":
                    yield self.reply(None, "busy", []) | {"filler": event.text}
                elif event.type == "thought" and self.is_debugged:
                    yield self.reply(None, "busy", [event])
