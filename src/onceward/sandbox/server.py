"""The sandbox's HTTP server: a health check, file upload, and the MCP tools."""

import asyncio
import importlib
import io
import secrets
import site
import traceback
import zipfile
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

import mcp_types as types
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from onceward._base.json_values import Json
from onceward.context import CallContext, Services, TurnContext, current
from onceward.errors import ToolFault
from onceward.mcp.transports import Context, Transports
from onceward.results import StreamEvent
from onceward.sandbox import protocol
from onceward.sandbox.executor import Executor
from onceward.tracing.relay import SpanReporter

_TOOLS = ("open", "run", "respond", "read", "answer")
Questions = dict[str, "asyncio.Future[Json]"]
"""The questions that are waiting for the platform's answer, by id."""


class SandboxServer:
    """Serves the sandbox's routes as `app`, and unpacks uploaded files under `scratch`."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._questions: Questions = {}
        self.executor = Executor(scratch / "app")
        listed = [types.Tool(name=name, input_schema={"type": "object"}) for name in _TOOLS]
        self._transports = Transports("sandbox", lambda _: listed, self._call)
        self.app = Starlette(
            routes=[
                Route("/state", self._state),
                Route("/files/{name}", self._files, methods=["PUT"]),
            ]
        )

    def running(self) -> AbstractAsyncContextManager[None]:
        """Return a context manager within which `app` also serves MCP."""
        return self._transports.mounted(self.app, protocol.MAX_MESSAGE)

    async def _state(self, _: Request) -> Response:
        return JSONResponse({"isOpen": self.executor.is_open})

    async def _files(self, request: Request) -> Response:
        """Unpack `app` or `site` (the requirements) from a ZIP file that the platform checked."""
        folder = self._scratch / request.path_params["name"]
        zipfile.ZipFile(io.BytesIO(await request.body())).extractall(folder)
        if folder.name == "site":
            site.addsitedir(str(folder))
        importlib.invalidate_caches()
        return Response(status_code=204)

    async def _call(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        """Run a tool, and stream its log entries and questions to the platform meanwhile."""
        arguments = dict(params.arguments or {})
        if params.name == "answer":
            if (waiting := self._questions.get(arguments["id"])) and not waiting.done():
                waiting.set_result(arguments)
            return types.CallToolResult(content=[], structured_content={"result": None})
        channel = _PlatformChannel(self._questions)
        if about := arguments.pop("scope", None):
            current.set(channel.call_context(about, self.executor.deps))
        work = asyncio.create_task(self._ending(params.name, arguments))
        work.add_done_callback(lambda _: channel.outgoing.put_nowait(None))
        try:
            while entry := await channel.outgoing.get():
                await self._transports.log(context, entry)
        finally:
            channel.close()
            work.cancel()
        return types.CallToolResult(content=[], structured_content=work.result())

    async def _ending(self, name: str, arguments: Json) -> Json:
        try:
            return protocol.ending_with(await getattr(self.executor, name)(**arguments))
        except (Exception, SystemExit) as error:
            if not isinstance(error, ToolFault):
                traceback.print_exc()
            return protocol.ending_of(error)


class _PlatformChannel:
    """Carries one call's log entries, spans and questions to the platform, from any thread.

    The channel also stands in for the memory service, by turning each operation into a question.
    """

    def __init__(self, questions: Questions) -> None:
        self.outgoing: asyncio.Queue[Json | None] = asyncio.Queue()
        self._questions = questions
        self._loop = asyncio.get_running_loop()
        self._closed: asyncio.Future[Json] = self._loop.create_future()

    def call_context(self, about: Json, deps: Any) -> CallContext:
        """Build the context that the app's code sees from the platform's description."""
        is_traced = about["request"]["trace_id"]
        services = Services(
            memory=self,
            variables={"": about["variables"]},
            deps=deps,
            host=about["host"],
            environment=about["environment"],
            secrets=tuple(about["secrets"]),
            fetch=self._fetch,
            open_span=SpanReporter(self._forward_span).span if is_traced else None,
        )
        request = TurnContext(
            services=services, listeners=(self._forward_event,), **about["request"]
        )
        return CallContext(request, **about["call"])

    def close(self) -> None:
        """Fail the questions that are still waiting, and any that are asked later."""
        self._closed.set_result(
            {"error": "Memory and fetch cannot be used after the call has ended."}
        )

    async def get(self, store: str, scope: CallContext) -> Any:
        return await self._ask("get", store)

    async def merge(self, store: str, fields: Json, scope: CallContext) -> Any:
        return await self._ask("merge", store, fields)

    async def delete(self, store: str, scope: CallContext) -> None:
        await self._ask("delete", store)

    async def _fetch(self, request: Json) -> Any:
        return await self._ask("fetch", request)

    def _forward_event(self, event: StreamEvent) -> None:
        self._loop.call_soon_threadsafe(self.outgoing.put_nowait, event.data)

    def _forward_span(self, report: Json) -> None:
        entry = {"level": "DEBUG", "logger": protocol.SPANS, **report}
        self._loop.call_soon_threadsafe(self.outgoing.put_nowait, entry)

    async def _ask(self, *question: Any) -> Any:
        asking = asyncio.run_coroutine_threadsafe(self._send_question(question), self._loop)
        if "error" in (answer := await asyncio.wrap_future(asking)):
            raise ValueError(answer["error"])
        return answer["result"]

    async def _send_question(self, question: tuple[Any, ...]) -> Json:
        waiting = self._questions[id := secrets.token_hex(12)] = self._loop.create_future()
        self.outgoing.put_nowait(
            {"level": "DEBUG", "logger": protocol.ASKS, "id": id, "ask": question}
        )
        try:
            await asyncio.wait([waiting, self._closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._questions[id]
        return (waiting if waiting.done() else self._closed).result()
