"""Fitting a thread into its model's context window, and again if the provider finds it too long.

Changes are made on a draft of the thread. They are stored unless the request cannot fit anyway, so
that one oversized message does not cost the session its history.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import orjson

from onceward._base.json_values import Json
from onceward._base.logs import log
from onceward.agents import compaction
from onceward.agents.model_call import TooLong
from onceward.agents.recap import Recap
from onceward.agents.summary import summarized
from onceward.agents.system_prompt import SystemPrompt
from onceward.context import CallContext
from onceward.definition.specs import Definition, Model
from onceward.documents.attachments import BYTES_PER_TOKEN, is_image
from onceward.errors import OncewardError
from onceward.policies.attachments import AttachmentService
from onceward.policies.limits import Limits
from onceward.session.events import Compacted, Recapped, ViewChange
from onceward.session.model_history import ModelHistory, notice, with_updates
from onceward.session.state import State
from onceward.turn.ports import Record

MAX_REFITS = 6
_ROOM_FOR_REPLY = 0.85

Speak = Callable[[ModelHistory, list[Json]], Awaitable[Json]]
"""Asks the model, given the thread and the messages that follow the system prompt."""


@dataclass
class _Draft:
    thread: ModelHistory
    events: list[ViewChange] = field(default_factory=list)

    def change(self, event: ViewChange | None) -> None:
        if event:
            self.thread.change(event)
            self.events.append(event)


class ContextWindow:
    def __init__(
        self,
        agent: str,
        definition: Definition,
        prompt: SystemPrompt,
        limits: Limits,
        attaching: AttachmentService,
        recap: Recap,
    ) -> None:
        self._summarizes = definition.session.summarize
        self._most_messages = definition.history_limit(agent) if self._summarizes else None
        self._most_bytes = definition.session.max_history_tokens * BYTES_PER_TOKEN
        self._prompt = prompt
        self._limits = limits
        self._attaching = attaching
        self._recap = recap
        self._learned: dict[tuple[int, int], int] = {}
        """The bytes that fit a model which has refused more, by its id and its fallback."""
        self._tools_size: tuple[list[Json], int] = [], 0

    async def fit(
        self,
        model: Model,
        tools: list[Json],
        speak: Speak,
        state: State,
        scope: CallContext,
        record: Record,
    ) -> Json:
        """Call `speak` with a history that fits. Raises `TooLong` if none does."""
        request, thread = scope.request, state.history_of(scope.agent)
        draft = _Draft(replace(thread, messages=list(thread.messages)))
        limit = self._learned.get((id(model), len(request.failed_models)), self._most_bytes)
        refused_size, refusal = 0, None
        try:
            for _ in range(MAX_REFITS):
                messages, size = await self._fitted(draft, model, tools, limit, state, scope)
                if refusal and size >= refused_size:
                    break
                try:
                    reply = await speak(draft.thread, messages)
                except TooLong as error:
                    refused_size, refusal = size, error
                    limit = round(size * (error.share_that_fits or 0.6) * _ROOM_FOR_REPLY)
                else:
                    # An image's size says little about its tokens.
                    if refusal and not any(map(_has_image, thread.messages)):
                        self._learned[id(model), len(request.failed_models)] = limit
                    return reply
            draft.events.clear()
            assert refusal
            raise refusal
        finally:
            for event in draft.events:
                record(event)

    async def _fitted(
        self,
        draft: _Draft,
        model: Model,
        tools: list[Json],
        limit: int,
        state: State,
        scope: CallContext,
    ) -> tuple[list[Json], int]:
        """The messages to send, and the size of the whole request."""
        thread = draft.thread
        for is_last_pass in (False, False, True):  # a longer recap can call for a second pass
            draft.change(await self._prompt.change(thread, scope))
            fixed = self._size_of_tools(tools)
            fixed += compaction.size_of([await self._prompt.message(thread, scope)])
            if thread.recap is None:
                room = (limit - fixed) // 3
                draft.change(Recapped(await self._recap.text(state, scope.request, room)))
            lead_in = [*_about_the_past(thread), *state.reminder(thread)]
            messages = await self._attaching.spelled_out(thread.messages)
            fixed += compaction.size_of(lead_in)
            size = fixed + compaction.size_of(messages)
            is_too_many = self._most_messages and len(messages) > self._most_messages
            if is_last_pass or not (size > limit or is_too_many):
                break
            change = compaction.plan(messages, thread.starts, limit - fixed, self._most_messages)
            if not change:
                break
            if change.exchanges and self._summarizes:
                dropped = messages[: thread.starts[-change.exchanges]]
                change = await self._with_summary(change, model, thread, dropped, limit, scope)
            draft.change(change)
        return [*lead_in, *with_updates(messages)], size

    async def _with_summary(
        self,
        change: Compacted,
        model: Model,
        thread: ModelHistory,
        dropped: list[Json],
        limit: int,
        scope: CallContext,
    ) -> Compacted:
        try:
            await self._limits.model(scope.request)
            summary, usage = await summarized(model, thread.summary, dropped, limit, scope.request)
        except OncewardError as error:
            log.warning("Old messages are dropped without a summary. %s", error.message)
            return change
        return replace(change, summary=summary, usage=usage)

    def _size_of_tools(self, tools: list[Json]) -> int:
        if tools != self._tools_size[0]:
            self._tools_size = tools, len(orjson.dumps([tool["function"] for tool in tools]))
        return self._tools_size[1]


def _about_the_past(thread: ModelHistory) -> list[Json]:
    summary = thread.summary and f"A summary of it, written by a model:\n{thread.summary}"
    if not (known := "\n\n".join(filter(None, (summary, thread.recap)))):
        return []
    return [notice(f"The start of this conversation is no longer shown.\n\n{known}")]


def _has_image(message: Json) -> bool:
    return any(is_image(each["name"]) for each in message.get("attachments", ()))
