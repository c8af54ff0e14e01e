"""The five calls of a conversation, with the session's ids as arguments, and their streams."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar, Unpack

from onceward.results import Result, StreamEvent
from onceward.turn.request import (
    AnyAttachment,
    CallOptions,
    Cancel,
    CancelSelection,
    Chat,
    Confirm,
    Input,
    Invoke,
    Select,
)
from onceward.turn.turn import Turn

R = TypeVar("R")
MAX_UNREAD = 8 * 1024 * 1024

Listener = Callable[[StreamEvent], object]
Begin = Callable[[Input, CallOptions, Listener | None], Turn | Result]
"""Starts a turn, or returns the error result of a call that cannot start."""


class Calls(ABC, Generic[R]):
    """Each call takes `session_id`, and optionally `user_id` and the keys of `TurnOptions`.

    A call does not raise for bad input or for a failure. It gives a result whose `error` says why.
    `Runtime.session` offers the same calls without the ids.
    """

    @abstractmethod
    def _call(self, asked: Input, options: CallOptions) -> R: ...

    def chat(
        self,
        *,
        message: str,
        attachments: Sequence[AnyAttachment] | None = None,
        **options: Unpack[CallOptions],
    ) -> R:
        """Send the user's message, with any attached files, to the agent."""
        return self._call(Chat(message, attachments or ()), options)

    def invoke(
        self,
        *,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        **options: Unpack[CallOptions],
    ) -> R:
        """Start a tool that your application has chosen. Its guards apply. It needs no model."""
        return self._call(Invoke(tool, {} if arguments is None else arguments), options)

    def select(
        self, *, selection_id: str, choice: str | Sequence[str], **options: Unpack[CallOptions]
    ) -> R:
        """Answer a selection with the id of an option, or with a list of ids if it has `many`."""
        return self._call(Select(selection_id, choice), options)

    def confirm(
        self, *, confirmation_id: str, approve: bool = True, **options: Unpack[CallOptions]
    ) -> R:
        """Approve or decline a proposed action. A repeat gives the first outcome again."""
        return self._call(Confirm(confirmation_id, approve), options)

    def cancel(self, *, selection_id: str | None = None, **options: Unpack[CallOptions]) -> R:
        """Drop the pending question, and forget the choices that the user has made for it.

        With `selection_id`, only that selection is dropped. If it is no longer the pending
        question, nothing changes and the result has the error INPUT_SELECTION_STALE.
        """
        asked = Cancel() if selection_id is None else CancelSelection(selection_id)
        return self._call(asked, options)


class _Unread:
    """Buffers a turn's events. A reader that falls too far behind gets only the result."""

    def __init__(self) -> None:
        self._events: deque[StreamEvent | None] = deque()
        self._size = 0
        self._has_overflowed = False
        self._arrival: asyncio.Future[None] | None = None

    def put(self, event: StreamEvent | None) -> None:
        self._has_overflowed |= self._size > MAX_UNREAD
        if not (event and self._has_overflowed):
            self._size += _size(event)
            self._events.append(event)
            if self._arrival and not self._arrival.done():
                self._arrival.set_result(None)

    async def get(self) -> StreamEvent | None:
        if not self._events:
            self._arrival = asyncio.get_running_loop().create_future()
            await self._arrival
        self._size -= _size(event := self._events.popleft())
        return event


def _size(event: StreamEvent | None) -> int:
    return 300 + len(event.text or "") if event else 0


class Streams(Calls[AsyncGenerator[StreamEvent, None]]):
    """The same calls as async generators of events. The last event has the type `result`."""

    def __init__(self, begin: Begin) -> None:
        self._begin = begin

    def _call(self, asked: Input, options: CallOptions) -> AsyncGenerator[StreamEvent, None]:
        return stream_call(self._begin, asked, options)


async def await_call(begin: Begin, asked: Input, options: CallOptions) -> Result:
    turn = begin(asked, options, None)
    return await turn.result() if isinstance(turn, Turn) else turn


async def stream_call(
    begin: Begin, asked: Input, options: CallOptions
) -> AsyncGenerator[StreamEvent, None]:
    events = _Unread()
    result = turn = begin(asked, options, events.put)
    if isinstance(turn, Turn):
        waiter = asyncio.create_task(turn.result()) if options.get("timeout") else turn.task
        waiter.add_done_callback(lambda _: events.put(None))
        try:
            while event := await events.get():
                if event.type != "result":  # after a timeout, the caller's result is another
                    yield event
        except BaseException:
            if waiter is not turn.task:
                waiter.cancel()
            turn.abandon()
            raise
        result = waiter.result()
    assert isinstance(result, Result)
    yield StreamEvent("result", result.session_id, result.request_id, result=result)
