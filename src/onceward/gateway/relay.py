"""Carries an upstream's questions, progress and logs to the client whose request it is serving.

The work for a client's request runs as a task of its own. If the upstream asks a question, and the
client uses the stateless protocol, the client's request must end with that question. The task then
stays parked in this process until the client calls again with the answer.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

import mcp_types as types
from mcp import MCPError
from mcp.shared.message import ServerMessageMetadata

from onceward.mcp.elicitation import can_elicit, is_stateless
from onceward.mcp.requests import identity
from onceward.mcp.transports import Context

T = TypeVar("T")
SendLog = Callable[[Context, types.LoggingLevel, Any, str | None], Awaitable[None]]

DEFAULT_USER = "mcp-client"
TIME_TO_COLLECT = 300.0
"""The seconds for which a parked task's result is kept after the task has ended."""
_PARKED = "relay_"
_ANSWER = "answer"
_ANSWER_TYPES: dict[str, type[Any]] = {
    "elicitation/create": types.ElicitResult,
    "sampling/createMessage": types.CreateMessageResult,
    "roots/list": types.ListRootsResult,
}


class _Question(NamedTuple):
    request: types.InputRequest
    answer: "asyncio.Future[types.InputResponse]"


class Caller:
    """The client for which an upstream is working."""

    def __init__(self, context: Context, user: str, send_log: SendLog) -> None:
        self.context = context
        """The client's latest request. A parked task's changes each time that it is resumed."""
        self.user = user
        self.questions: asyncio.Queue[_Question] = asyncio.Queue()
        """The questions that wait to be put to a client of the stateless protocol."""
        self._send_log = send_log

    async def ask(self, request: types.InputRequest) -> types.InputResponse:
        """Return the client's answer to an upstream's request, or raise an MCPError."""
        if not _supports(self.context, request):
            raise unanswerable(request, "by this client")
        if is_stateless(self.context):
            question = _Question(request, asyncio.get_running_loop().create_future())
            self.questions.put_nowait(question)
            return await question.answer
        related = ServerMessageMetadata(related_request_id=self.context.request_id)
        answer: types.InputResponse = await self.context.session.send_request(
            request, _ANSWER_TYPES[request.method], metadata=related
        )
        return answer

    async def report_progress(
        self, progress: float, total: float | None, message: str | None
    ) -> None:
        await self.context.session.report_progress(progress, total, message)

    async def log(self, entry: types.LoggingMessageNotificationParams) -> None:
        await self._send_log(self.context, entry.level, entry.data, entry.logger)


class _Parked(NamedTuple):
    caller: Caller
    task: "asyncio.Task[Any]"
    question: _Question


class Relay:
    """Runs the work for clients' requests, and keeps the tasks that wait for an answer."""

    def __init__(self, app: str, send_log: SendLog) -> None:
        self._app = app
        self._send_log = send_log
        self._parked: dict[str, _Parked] = {}

    def caller(self, context: Context) -> Caller:
        return Caller(context, self.user_of(context), self._send_log)

    def user_of(self, context: Context) -> str:
        """Return the user that a request names in `x-request-context`, or else `DEFAULT_USER`."""
        return str(identity(context, self._app)["user_id"] or DEFAULT_USER)

    @staticmethod
    def is_resuming(params: types.InputResponseRequestParams) -> bool:
        """Return whether a request brings the answer to an upstream's question."""
        return (params.request_state or "").startswith(_PARKED)

    async def run(
        self, context: Context, work: Callable[[Caller], Coroutine[Any, Any, T]]
    ) -> T | types.InputRequiredResult:
        """Return the result of `work`, or a question that the client must answer first."""
        caller = self.caller(context)
        result: T | types.InputRequiredResult = await self._result_or_question(
            caller, asyncio.create_task(work(caller))
        )
        return result

    async def resume(self, context: Context, params: types.InputResponseRequestParams) -> Any:
        """Give a parked task its answer, and return as `run` does. Raise if no task waits."""
        state = params.request_state or ""
        parked, user = self._parked.get(state), self.user_of(context)
        if not parked or (parked.caller.user, parked.caller.context.method) != (
            user,
            context.method,
        ):
            message = (
                "Nothing waits for this answer. Repeat the request to learn what became of it."
            )
            raise MCPError(types.INVALID_PARAMS, message)
        caller, task, (request, waiting) = parked
        answer = (params.input_responses or {}).get(_ANSWER)
        if not isinstance(answer, _ANSWER_TYPES[request.method]):
            raise MCPError(types.INVALID_PARAMS, f"The answer to {request.method} is missing.")
        del self._parked[state]
        caller.context = context
        if not waiting.done():
            waiting.set_result(answer)
        return await self._result_or_question(caller, task)

    async def close(self) -> None:
        """Cancel the tasks that still wait for an answer."""
        tasks = [parked.task for parked in self._parked.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _result_or_question(self, caller: Caller, task: "asyncio.Task[Any]") -> Any:
        asked = asyncio.create_task(caller.questions.get())
        try:
            await asyncio.wait([task, asked], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            asked.cancel()
        if task.done():
            return task.result()
        state, question = _PARKED + secrets.token_urlsafe(24), asked.result()
        self._parked[state] = _Parked(caller, task, question)
        task.add_done_callback(lambda _: self._forget_later(state, task))
        return types.InputRequiredResult(
            input_requests={_ANSWER: question.request}, request_state=state
        )

    def _forget_later(self, state: str, task: "asyncio.Task[Any]") -> None:
        if not task.cancelled():
            task.exception()  # The client may never come back, and that is no error to log.
        if state in self._parked:
            task.get_loop().call_later(TIME_TO_COLLECT, self._parked.pop, state, None)


def unanswerable(request: types.InputRequest, where: str) -> MCPError:
    """Return the error for an upstream's request that no client can be asked."""
    return MCPError(types.INVALID_REQUEST, f"{request.method} is not supported {where}.")


def _supports(context: Context, request: types.InputRequest) -> bool:
    declared = context.session.client_capabilities or types.ClientCapabilities()
    match request:
        case types.ElicitRequest(params=types.ElicitRequestURLParams()):
            return bool(declared.elicitation and declared.elicitation.url is not None)
        case types.ElicitRequest():
            return can_elicit(context)
        case types.CreateMessageRequest():
            return declared.sampling is not None
        case types.ListRootsRequest():
            return declared.roots is not None
