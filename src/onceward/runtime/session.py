"""`Session`: the calls of one user's conversation, without the ids on every call."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Any, Generic, TypeVar, Unpack

from onceward._base.json_values import Json
from onceward.results import Result, SessionUpdate, StreamEvent
from onceward.runtime.admin import Admin
from onceward.runtime.conversation import Begin, await_call, stream_call
from onceward.session.ids import check_session_id
from onceward.session.stream import SessionStreams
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
    TurnOptions,
)
from onceward.validate import check_name

R = TypeVar("R")


class SessionCalls(Generic[R]):
    """The five calls of a conversation. `R` is what a call gives: a result, or a stream of events.

    A call does not raise for bad input or for a failure. Its result then has the status `error`.
    Each call also takes the keys of `TurnOptions`, such as `request_id` and `timeout`.

    Attributes:
        id: The session's id.
        user_id: The user who owns the session, or None for an anonymous one.
    """

    def __init__(
        self, send: Callable[[Input, CallOptions], R], session_id: str, user_id: str | None
    ) -> None:
        self._send = send
        self.id = check_session_id(session_id)
        self.user_id = None if user_id is None else check_name("user_id", user_id)

    def chat(
        self,
        message: str,
        *,
        attachments: Sequence[AnyAttachment] = (),
        **options: Unpack[TurnOptions],
    ) -> R:
        """Send the user's message to the agent.

        Args:
            message: What the user wrote, of 20,000 characters at most.
            attachments: Files that go with it. Each is a `Path`, an `Attachment` or an upload's id.
        """
        return self._call(Chat(message, attachments), options)

    def invoke(
        self, tool: str, arguments: Mapping[str, Any] | None = None, **options: Unpack[TurnOptions]
    ) -> R:
        """Start a tool that your application has chosen, as when the user presses a button.

        No model is needed. The tool's guards apply, so the result may be a question to the user.

        Args:
            tool: The tool's name.
            arguments: Its arguments by name. The user is asked for any that are missing.
        """
        return self._call(Invoke(tool, {} if arguments is None else arguments), options)

    def select(self, id: str, choice: str | Sequence[str], **options: Unpack[TurnOptions]) -> R:
        """Answer a selection.

        Args:
            id: `result.selection.id`.
            choice: The id of one of the options, or a list of ids if `selection.many` is true.
        """
        return self._call(Select(id, choice), options)

    def confirm(self, id: str, approve: bool = True, **options: Unpack[TurnOptions]) -> R:
        """Approve or decline a proposed action.

        An approved action runs at most once. Repeating the call, from any process, gives the
        first outcome again.

        Args:
            id: `result.confirmation.id`.
            approve: False declines the action.
        """
        return self._call(Confirm(id, approve), options)

    def cancel(self, *, selection_id: str | None = None, **options: Unpack[TurnOptions]) -> R:
        """Drop the pending question, and forget the choices that the user has made for it.

        With `selection_id`, only that selection is dropped. If it is no longer the pending
        question, nothing changes and the result has the error INPUT_SELECTION_STALE.
        """
        asked = Cancel() if selection_id is None else CancelSelection(selection_id)
        return self._call(asked, options)

    def _call(self, asked: Input, options: TurnOptions) -> R:
        for name in options.keys() & {"session_id", "user_id"}:
            raise TypeError(f"A session's calls take no {name}. Give it to runtime.session().")
        return self._send(asked, {**options, "session_id": self.id, "user_id": self.user_id})


class Session(SessionCalls[Coroutine[Any, Any, Result]]):
    """One user's conversation. Get one from `Runtime.session`, and await its calls.

    A session object holds no state, so it is cheap to make one for each request. If the session
    belongs to another user, a call's result has the error AUTH_REJECTED, and the methods that
    read it raise an `OncewardError` with that code.

    Attributes:
        stream: The same five calls as async generators of `StreamEvent`. The last event has
            the type `result`.
    """

    def __init__(
        self,
        admin: Admin,
        streams: SessionStreams,
        begin: Begin,
        session_id: str,
        user_id: str | None,
    ) -> None:
        super().__init__(partial(await_call, begin), session_id, user_id)
        self.stream: SessionCalls[AsyncGenerator[StreamEvent, None]] = SessionCalls(
            partial(stream_call, begin), session_id, user_id
        )
        self._admin = admin
        self._streams = streams
        # To the store, None would mean any user's session, and the empty string means nobody's.
        self._ids = session_id, user_id or ""

    async def history(self) -> list[Json]:
        """Return the conversation as the user saw it. An entry has a `role`, `content` and `at`."""
        return await self._admin.history(*self._ids)

    async def pending(self) -> Result | None:
        """Return the question that waits for the user, as the result that asked it, or None."""
        return await self._admin.pending(*self._ids)

    async def clear(self) -> None:
        """Delete the conversation. The record of its actions is kept."""
        await self._admin.clear_session(*self._ids)

    def watch(self, after: str | None = None) -> AsyncGenerator[SessionUpdate, None]:
        """Follow the session's messages, questions and actions, whichever process stores them.

        The generator ends when the session is deleted, or the runtime is closed.

        Args:
            after: The `id` of the last update that you have seen. Without it, the updates start
                at the beginning of the conversation.
        """
        return self._streams.watch(*self._ids, after)
