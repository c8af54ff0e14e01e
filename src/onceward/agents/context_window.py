"""Fits an agent's history into its model's context window, and into the turn's budget.

Compaction is done on a draft of the history. The draft is thrown away if the request is refused in
the end, so that one oversized message does not cost the session its history.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import orjson

from onceward._base.json_values import Json
from onceward._base.logs import log
from onceward.agents import compaction
from onceward.agents.model_call import Rejected, TooLong
from onceward.agents.recap import Recap
from onceward.agents.summary import summarized
from onceward.agents.system_prompt import SystemPrompt
from onceward.context import CallContext
from onceward.definition.specs import Definition, Model
from onceward.documents.attachments import BYTES_PER_TOKEN, is_image
from onceward.errors import ErrorCode, OncewardError
from onceward.policies.attachments import AttachmentService
from onceward.policies.budgets import OverTurnBudget
from onceward.policies.limits import Limits
from onceward.session.events import Compacted, Recapped, ViewChange
from onceward.session.model_history import ModelHistory, notice, with_updates
from onceward.session.sizes import byte_length, size_of
from onceward.session.state import State
from onceward.turn.ports import Record

MAX_REFITS = 6
"""The most times that one request is sent, each time smaller, while it is refused as too large."""
WINDOW_TTL_MS = 3_600_000
"""How long a window that was learned from a refusal is used. The window is only an estimate, and
every session shares it, so a poor estimate must not last."""
LONG_HISTORY = 2000
"""The bytes of history from which size is a plausible cause of an unexplained refusal."""
_MAX_PASSES = 4
_SHARE_IF_UNSTATED = 0.6
_ROOM_FOR_REPLY = 0.85

Send = Callable[[ModelHistory, list[Json]], Awaitable[Json]]
"""Asks the model for a reply, given the history and the messages that follow the system prompt."""


class _Step(NamedTuple):
    """The inputs of one agent step, which stay the same however often the request is refitted."""

    model: Model
    tools: list[Json]
    send: Send
    state: State
    scope: CallContext

    @property
    def model_key(self) -> tuple[int, int]:
        """A key for the model that is answering: the agent's own, or one of its fallbacks."""
        return id(self.model), len(self.scope.request.failed_models)


class _Request(NamedTuple):
    messages: list[Json]
    """The messages that follow the system prompt."""
    size: int
    """The bytes of the whole request, including the system prompt and the tools."""


@dataclass
class _Draft:
    """A private copy of a history, with the events that would make the real history match it."""

    history: ModelHistory
    events: list[ViewChange] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.history = replace(self.history, messages=list(self.history.messages))

    def change(self, event: ViewChange | None) -> None:
        if event:
            self.history.change(event)
            self.events.append(event)


class ContextWindow:
    """Builds one agent's requests so that they fit, and learns from those that are refused."""

    def __init__(
        self,
        agent: str,
        definition: Definition,
        prompt: SystemPrompt,
        limits: Limits,
        attachments: AttachmentService,
        recap: Recap,
    ) -> None:
        self._summarizes = definition.session.summarize
        self._max_messages = definition.history_limit(agent) if self._summarizes else None
        self._max_bytes = definition.session.max_history_tokens * BYTES_PER_TOKEN
        self._prompt = prompt
        self._limits = limits
        self._attachments = attachments
        self._recap = recap
        self._learned: dict[tuple[int, int], tuple[int, int]] = {}
        """For each model that has refused a request, the bytes that fit and when that expires."""
        self._tools_size: tuple[list[Json], int] = [], 0

    async def fit(
        self,
        model: Model,
        tools: list[Json],
        send: Send,
        state: State,
        scope: CallContext,
        record: Record,
    ) -> Json:
        """Call `send` with a history that fits, record the changes made, and return the reply.

        Raises `TooLong` or `OverTurnBudget` if no amount of compaction makes the request fit.
        """
        draft = _Draft(state.history_of(scope.agent))
        try:
            return await self._send_until_it_fits(draft, _Step(model, tools, send, state, scope))
        except OncewardError as error:
            if error.code in (ErrorCode.MODEL_REJECTED, ErrorCode.RATE_BUDGET_EXCEEDED):
                draft.events.clear()
            raise
        finally:
            for event in draft.events:
                record(event)

    async def _send_until_it_fits(self, draft: _Draft, step: _Step) -> Json:
        now = step.scope.request.services.now()
        limit, expires_at = self._learned.get(step.model_key, (0, 0))
        if expires_at <= now:
            limit = self._max_bytes
        refused_size, refusal, window = 0, None, None
        for _ in range(MAX_REFITS):
            request = await self._fitted(draft, step, limit, summarizes=self._summarizes)
            if refusal and request.size >= refused_size:
                break
            try:
                reply = await step.send(draft.history, request.messages)
            except (TooLong, OverTurnBudget) as error:
                refused_size, refusal = request.size, error
                share = error.share_that_fits or _SHARE_IF_UNSTATED
                limit = round(request.size * share * _ROOM_FOR_REPLY)
                if isinstance(error, TooLong):
                    window = limit
            except Rejected as error:
                return await self._retry_smaller(draft, step, request, error)
            else:
                # The size that is counted for an image says little about its tokens.
                if window and not any(map(_has_image, draft.history.messages)):
                    self._learned[step.model_key] = window, now + WINDOW_TTL_MS
                if draft.history.had_trial:
                    draft.change(Compacted())  # the earlier refusal was not about size
                return reply
        assert refusal
        raise refusal

    async def _retry_smaller(
        self, draft: _Draft, step: _Step, refused: _Request, refusal: Rejected
    ) -> Json:
        """Retry once with half of the history, in case an unexplained refusal was about size.

        One success proves little, since the refusal may have been a passing fault. So the smaller
        history is kept only if the agent's previous request needed the same retry, and the model's
        window is never learned from this.
        """
        history_size = size_of(refused.messages)
        if history_size < LONG_HISTORY or refusal.has_streamed:
            raise refusal
        trial, is_kept = _Draft(draft.history), draft.history.had_trial
        limit = refused.size - history_size // 2
        request = await self._fitted(trial, step, limit, summarizes=self._summarizes and is_kept)
        if request.size >= refused.size:
            raise refusal
        reply = await step.send(trial.history, request.messages)
        for event in trial.events if is_kept else [Compacted(is_trial=True)]:
            draft.change(event)
        return reply

    async def _fitted(self, draft: _Draft, step: _Step, limit: int, summarizes: bool) -> _Request:
        """Compact the draft until the request is within `limit` bytes or cannot shrink further."""
        history, state, scope = draft.history, step.state, step.scope
        # Compaction can lengthen the recap or bring in a reminder, which calls for another pass.
        for passes_left in range(_MAX_PASSES, -1, -1):
            draft.change(await self._prompt.change(history, scope))
            system = await self._prompt.message(history, scope)
            room = limit - self._size_of_tools(step.tools) - size_of([system])
            if history.recap is None or byte_length(history.recap) > max(0, room // 3):
                recap = await self._recap.text(state, scope.request, room // 3)
                draft.change(Recapped(recap) if recap != history.recap else None)
            lead_in = [*_about_the_past(history), *state.reminder(history, room // 4)]
            room -= size_of(lead_in)
            messages = await self._attachments.spelled_out(history.messages)
            excess = (history.size if messages is history.messages else size_of(messages)) - room
            is_too_many = self._max_messages and len(messages) > self._max_messages
            if not passes_left or not (excess > 0 or is_too_many):
                break
            change = compaction.leave_out_files(history, messages, room) if state.task else None
            change = change or compaction.plan(messages, history.starts, room, self._max_messages)
            if not change:
                break
            if change.exchanges and summarizes:
                dropped = messages[: history.starts[-change.exchanges]]
                change = await self._with_summary(change, step, history.summary, dropped, limit)
            draft.change(change)
        return _Request([*lead_in, *with_updates(messages)], limit + excess)

    async def _with_summary(
        self, change: Compacted, step: _Step, earlier: str, dropped: list[Json], limit: int
    ) -> Compacted:
        request = step.scope.request
        try:
            await self._limits.model(request)
            summary, usage = await summarized(step.model, earlier, dropped, limit, request)
        except OncewardError as error:
            log.warning("Old messages are dropped without a summary. %s", error.message)
            return change
        return replace(change, summary=summary, usage=usage)

    def _size_of_tools(self, tools: list[Json]) -> int:
        if tools != self._tools_size[0]:
            self._tools_size = tools, len(orjson.dumps([tool["function"] for tool in tools]))
        return self._tools_size[1]


def _about_the_past(history: ModelHistory) -> list[Json]:
    """Return the notice that holds the summary and the recap, if the history has either."""
    summary = history.summary and f"A summary of it, written by a model:\n{history.summary}"
    if not (known := "\n\n".join(filter(None, (summary, history.recap)))):
        return []
    if not history.has_dropped:
        return [notice(f"Some results in this conversation are no longer shown whole.\n\n{known}")]
    return [notice(f"The start of this conversation is no longer shown.\n\n{known}")]


def _has_image(message: Json) -> bool:
    return any(is_image(each["name"]) for each in message.get("attachments", ()))
