"""A saved app whose code is in a sandbox: each piece of that code, as a call of the guest."""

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
from onceward.definition.specs import LEAD, AgentSpec, Respond, Run
from onceward.definition.variables import Env
from onceward.errors import ToolFault
from onceward.llm.calls import tool_call, tool_calls
from onceward.platform.sandbox_keeper import SandboxKeeper
from onceward.policies.guardrails import TIME_TO_CHECK
from onceward.tools.inline.fetch import allowed, fetch
from onceward.tools.inline.tool import TIME_TO_REPORT, Inline
from onceward.workspace.archive import Manifest

PATIENCE = 15
"""Seconds that a call waits for a sandbox that is being started again."""


class SandboxedApp:
    def __init__(
        self,
        guest: SandboxKeeper,
        manifest: Manifest,
        connections: dict[str, str],
        libraries: Sequence[Path],
    ) -> None:
        """`connections` may be changed later, and that takes effect at once."""
        self.libraries = libraries
        self.tools: list[str] = []
        """Those that the sandbox is to run."""
        self._guest = guest
        self._manifest = manifest
        self._connections = connections

    def for_models(self, env: Env) -> Env:
        return ChainMap(self._connections, dict(env))

    def tool(self, tool: Tool) -> Json:
        self.tools.append(tool.name)
        if tool.type is not ToolType.INLINE:
            return {"run": partial(self._run, tool, "run", tool.timeout or 30)}
        seconds = (tool.timeout or Inline.seconds) + TIME_TO_REPORT
        run = partial(self._run, tool, "run", seconds)
        return {"run": run, "timeout": seconds, "target": [tool.func, tool.allowed_hosts]}

    def hook(self, tool: Tool, name: str) -> Run:
        return partial(self._run, tool, name, tool.timeout or 30)

    def check(self, position: int, stage: Stage) -> Check:
        async def run(value: Any) -> Any:
            given = {"tool": f"\0{position}", "part": stage, "arguments": value}  # no tool's name
            return await self._call("run", given | {"timeout": TIME_TO_CHECK}, PATIENCE)

        return Check(stage, run)

    def responders(self) -> tuple[AgentSpec | None, dict[str, Respond]]:
        name = self._manifest.orchestrator
        lead = AgentSpec(name=name, respond=partial(self._respond, LEAD)) if name else None
        return lead, {name: partial(self._respond, name) for name in self._manifest.custom_agents}

    async def text_of(self, kind: str, data: bytes) -> str:
        try:
            given = {"kind": kind, "data": base64.b64encode(data).decode()}
            return str(await self._guest.call("read", given, PATIENCE))
        except ToolFault as error:
            raise ValueError(str(error).rstrip(".")) from None

    async def _run(self, tool: Tool, part: str, seconds: float, arguments: Json) -> Any:
        given = {"tool": tool.name, "part": part, "arguments": arguments, "timeout": seconds}
        has_effect = part == "run" and tool.effect != "read-only"
        return await self._call(
            "run", given, min(PATIENCE, seconds / 2), tool.allowed_hosts or (), has_effect
        )

    async def _respond(self, agent: str, messages: list[Json]) -> Json:
        reply = await self._call("respond", {"agent": agent, "messages": messages}, PATIENCE)
        # Only what a coded agent can say: the sandbox is not trusted with the loop's own marks.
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
        patience: float,
        hosts: Collection[str] = (),
        has_effect: bool = False,
    ) -> Any:
        scope = current.get()
        answer = partial(_answer, scope, hosts)
        given = given | {"scope": _described(scope)}
        return await self._guest.call(
            name, given, patience, scope.log, answer, has_effect=has_effect
        )


def _described(scope: CallContext) -> Json:
    request = "session_id", "request_id", "user_id", "token", "metadata"
    call = "context", "values", "idempotency_key", "tool", "agent", "prepared"
    return {
        "variables": dict(scope.variables),
        "host": scope.request.services.host,
        "request": {name: getattr(scope.request, name) for name in request},
        "call": {name: getattr(scope, name) for name in call},
    }


async def _answer(scope: CallContext, hosts: Collection[str], question: list[Any]) -> Any:
    """Whose memory it is comes from the call in hand, and never from the sandbox."""
    memory = scope.request.services.memory
    match question:
        case ["get", str(store)]:
            return await memory.get(store, scope)
        case ["merge", str(store), dict(fields)]:
            return await memory.merge(store, plain(fields), scope)
        case ["delete", str(store)]:
            return await memory.delete(store, scope)
        case ["fetch", {"url": str(url)} as request]:
            return await fetch({**request, "url": allowed(url, hosts)})
    raise ValueError("That cannot be asked.")
