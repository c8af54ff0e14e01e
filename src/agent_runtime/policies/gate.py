"""All that a request or a tool call must pass, in order."""

from functools import partial

from agent_runtime.context import Scope
from agent_runtime.definition import ToolSpec
from agent_runtime.policies.attaching import Attaching
from agent_runtime.policies.guardrails import Guardrails
from agent_runtime.policies.limits import Limits
from agent_runtime.turn.events import Call, UserSaid
from agent_runtime.turn.opening import continued
from agent_runtime.turn.request import Chat, Invoke, checked_attachments
from agent_runtime.turn.state import State


class Gatekeeper:
    def __init__(self, limits: Limits, attaching: Attaching, guardrails: Guardrails) -> None:
        self._limits = limits
        self._attaching = attaching
        self._guardrails = guardrails

    async def message(self, chat: Chat, scope: Scope) -> UserSaid:
        await self._limits.message(scope)
        text, files = await self.screen(chat.message, scope), checked_attachments(chat.attachments)
        screen = partial(self.screen, scope=scope)
        return UserSaid(text, await self._attaching.take(files, scope, screen) if files else [])

    async def screen(self, text: str, scope: Scope) -> str:
        return await self._guardrails.text("message", text, scope)

    async def invocation(self, asked: Invoke, state: State, scope: Scope) -> Invoke:
        if "tool_call" not in self._guardrails.stages:
            return asked
        whole = continued(Call("", asked.tool, dict(asked.arguments), "host"), state).arguments
        return Invoke(asked.tool, await self._guardrails.arguments(asked.tool, whole, scope))

    async def tool(self, tool: ToolSpec, scope: Scope) -> None:
        await self._limits.tool(tool, scope)
