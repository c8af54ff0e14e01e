"""All that a request or a tool call must pass, in order."""

from functools import partial

from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.policies.attachments import AttachmentService
from onceward.policies.guardrails import Guardrails
from onceward.policies.limits import Limits
from onceward.session.events import Call, UserSaid
from onceward.session.state import State
from onceward.turn.request import Chat, Invoke, checked_attachments
from onceward.turn.start import continued


class Admission:
    def __init__(
        self, limits: Limits, attaching: AttachmentService, guardrails: Guardrails
    ) -> None:
        self._limits = limits
        self._attaching = attaching
        self._guardrails = guardrails

    async def message(self, chat: Chat, scope: TurnContext) -> UserSaid:
        await self._limits.message(scope)
        text, files = await self.screen(chat.message, scope), checked_attachments(chat.attachments)
        screen = partial(self.screen, scope=scope)
        return UserSaid(text, await self._attaching.take(files, scope, screen) if files else [])

    async def screen(self, text: str, scope: TurnContext) -> str:
        return await self._guardrails.text("message", text, scope)

    async def invocation(self, asked: Invoke, state: State, scope: TurnContext) -> Invoke:
        if "tool_call" not in self._guardrails.stages:
            return asked
        whole = continued(Call("", asked.tool, dict(asked.arguments), "host"), state).arguments
        return Invoke(asked.tool, await self._guardrails.arguments(asked.tool, whole, scope))

    async def tool(self, tool: ToolSpec, scope: TurnContext) -> None:
        await self._limits.tool(tool, scope)
