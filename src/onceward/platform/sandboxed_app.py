"""Stand-ins for a deployed app's code, each of which calls the real code in the sandbox."""

import base64
from collections import ChainMap
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from onceward._base.json_values import Json, plain
from onceward.app.tool import Tool, ToolType
from onceward.context import CallContext, current
from onceward.definition.guardrails import Check, Stage
from onceward.definition.specs import LEAD, TOOL_TIMEOUT, AgentSpec, Respond, Run
from onceward.definition.variables import Env
from onceward.errors import ToolFault
from onceward.llm.calls import tool_call, tool_calls
from onceward.platform.sandbox_client import Handlers
from onceward.platform.sandbox_keeper import SandboxKeeper
from onceward.policies.guardrails import TIME_TO_CHECK
from onceward.tools.inline.fetch import allowed, fetch
from onceward.tools.inline.tool import TIME_TO_REPORT, Inline
from onceward.tracing.relay import SpanReceiver
from onceward.workspace.archive import Manifest

TIME_TO_WAIT = 15
"""Seconds that a call waits for a sandbox that is restarting."""


class SandboxedApp:
    """Supplies the compiler with the tools, hooks, guardrails and agents of a deployed app.

    This class implements the `Hosting` protocol of `onceward.app.compile.program`.
    """

    def __init__(
        self,
        keeper: SandboxKeeper,
        manifest: Manifest,
        connections: dict[str, str],
        libraries: Sequence[Path],
    ) -> None:
        """Keep a reference to `connections`, so that later changes take effect at once."""
        self.libraries = libraries
        self.tools: list[str] = []
        """The names of the tools that the sandbox must load. Compiling the app fills the list."""
        self._keeper = keeper
        self._manifest = manifest
        self._connections = connections

    def for_models(self, env: Env) -> Env:
        """Return `env` overlaid with the connections granted to the app, for models only."""
        return ChainMap(self._connections, dict(env))

    def tool(self, tool: Tool) -> Json:
        """Return the `ToolSpec` fields that run `tool` in the sandbox, and add it to `tools`."""
        self.tools.append(tool.name)
        if tool.type is not ToolType.INLINE:
            return {
                "run": partial(self._run, tool, "run", tool.timeout or TOOL_TIMEOUT),
                "as_first_released": lambda: self._keeper.as_first_released.get(tool.name, []),
            }
        seconds = (tool.timeout or Inline.seconds) + TIME_TO_REPORT
        run = partial(self._run, tool, "run", seconds)
        return {"run": run, "timeout": seconds, "target": [tool.func, tool.allowed_hosts]}

    def hook(self, tool: Tool, name: str) -> Run:
        """Return a function that runs the tool's hook `name` in the sandbox."""
        return partial(self._run, tool, name, tool.timeout or TOOL_TIMEOUT)

    def check(self, position: int, stage: Stage) -> Check:
        """Return a check that runs one stage of the guardrail at `position` in the sandbox."""

        async def run(value: Any) -> Any:
            # The NUL prefix keeps a guardrail's name apart from every tool's name.
            given = {"tool": f"\0{position}", "part": stage, "arguments": value}
            return await self._call("run", given | {"timeout": TIME_TO_CHECK}, TIME_TO_WAIT)

        return Check(stage, run)

    def responders(self) -> tuple[AgentSpec | None, dict[str, Respond]]:
        """Return the custom orchestrator, if any, and the custom agents by name."""
        lead = None
        if name := self._manifest.orchestrator:
            respond = partial(self._respond, LEAD)
            lead = AgentSpec(name=name, respond=respond, worker_text=self._manifest.worker_text)
        return lead, {name: partial(self._respond, name) for name in self._manifest.custom_agents}

    async def text_of(self, kind: str, data: bytes) -> str:
        """Extract a document's text in the sandbox. Raises a ValueError if that fails."""
        try:
            given = {"kind": kind, "data": base64.b64encode(data).decode()}
            return str(await self._keeper.call("read", given, TIME_TO_WAIT))
        except ToolFault as error:
            raise ValueError(str(error).rstrip(".")) from None

    async def _run(self, tool: Tool, part: str, seconds: float, arguments: Json) -> Any:
        given = {"tool": tool.name, "part": part, "arguments": arguments, "timeout": seconds}
        has_effect = part == "run" and tool.effect != "read-only"
        return await self._call(
            "run", given, min(TIME_TO_WAIT, seconds / 2), tool.allowed_hosts or (), has_effect
        )

    async def _respond(self, agent: str, messages: list[Json]) -> Json:
        reply = await self._call("respond", {"agent": agent, "messages": messages}, TIME_TO_WAIT)
        # Copy only the text and the tool calls. The sandbox is not trusted to set the metadata
        # that the loop itself puts on messages.
        calls = [
            tool_call("", str(each["function"]["name"]), str(each["function"]["arguments"]))
            for each in tool_calls(reply)
        ]
        return {
            "role": "assistant",
            "content": str(reply["content"]),
            "metadata": {"tool_calls": calls},
        }

    async def _call(
        self,
        name: str,
        given: Json,
        max_wait: float,
        hosts: Collection[str] = (),
        has_effect: bool = False,
    ) -> Any:
        call_context = current.get()
        answer = partial(_answer, call_context, hosts)
        given = given | {"scope": _context_as_json(call_context)}
        request = call_context.request
        spans = SpanReceiver(request.trace, request) if request.trace else None
        handlers = Handlers(call_context.log, answer, spans.receive if spans else None)
        try:
            return await self._keeper.call(name, given, max_wait, handlers, has_effect=has_effect)
        finally:
            if spans:
                spans.close()


def _context_as_json(call_context: CallContext) -> Json:
    """Return the parts of a call's context that the sandbox needs to rebuild the context."""
    request = "session_id", "request_id", "user_id", "token", "metadata", "trace_id"
    call = "context", "values", "idempotency_key", "tool", "agent", "prepared", "results"
    services, values = call_context.request.services, call_context.variables.values()
    return {
        "variables": dict(call_context.variables),
        # Only those that it is given anyway. It masks them in a span before it cuts the text short.
        "secrets": [each.strip() for each in values if each.strip() in services.secrets],
        "host": services.host,
        "environment": services.environment,
        "request": {name: getattr(call_context.request, name) for name in request},
        "call": {name: getattr(call_context, name) for name in call},
    }


async def _answer(call_context: CallContext, hosts: Collection[str], question: list[Any]) -> Any:
    """Carry out a memory operation or a fetch that the sandbox asks for during a call.

    The user and session whose memory is used come from the current call, never from the sandbox.
    """
    memory = call_context.request.services.memory
    match question:
        case ["get", str(store)]:
            return await memory.get(store, call_context)
        case ["merge", str(store), dict(fields)]:
            return await memory.merge(store, plain(fields), call_context)
        case ["delete", str(store)]:
            return await memory.delete(store, call_context)
        case ["fetch", {"url": str(url)} as request]:
            return await fetch({**request, "url": allowed(url, hosts)})
    raise ValueError("A sandbox can ask the platform only for a memory operation or a fetch.")
