"""Makes one runtime call for the Execute API, and turns its events into that API's replies."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from onceward._base.json_values import Json
from onceward.result_text import words_of
from onceward.results import Result, StreamEvent
from onceward.runtime.runtime import Runtime


@dataclass(frozen=True)
class Run:
    """A call of the runtime's `method`. An async run is stored as JSON under these field names."""

    method: str
    arguments: Json
    info: Json
    """The `sessionInfo` of the run's replies, without its `status`."""
    is_debugged: bool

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
            "output": [{"type": "text", "content": text}] if text else [],
            "sessionInfo": self.info | {"status": status},
        }
        debug = [{"type": "thought", "agent": each.tool, "content": each.text} for each in thoughts]
        return reply | {"debug": debug} if self.is_debugged else reply

    def ending(self, result: Result, thoughts: list[StreamEvent], streamed: str = "") -> Json:
        """Return the final reply, leaving out of its text what has already been `streamed`."""
        status = "error" if result.error else "idle"
        return self.reply(words_of(result, streamed), status, thoughts) | {
            "result": result.to_dict()
        }

    async def stream(self, runtime: Runtime, by_token: bool) -> AsyncGenerator[Json, None]:
        """Yield replies as the call runs. Their outputs together make the text for the user."""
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
