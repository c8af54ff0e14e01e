"""All that a message or a tool call must pass, in order."""

from agent_runtime.context import Scope
from agent_runtime.definition import ToolSpec
from agent_runtime.policies.attaching import Attaching
from agent_runtime.policies.limits import Limits
from agent_runtime.turn.events import UserSaid
from agent_runtime.turn.request import Chat, checked_attachments


class Gatekeeper:
    def __init__(self, limits: Limits, attaching: Attaching) -> None:
        self._limits = limits
        self._attaching = attaching

    async def message(self, chat: Chat, scope: Scope) -> UserSaid:
        await self._limits.message(scope)
        files = checked_attachments(chat.attachments)
        return UserSaid(chat.message, await self._attaching.take(files, scope) if files else [])

    async def tool(self, tool: ToolSpec, scope: Scope) -> None:
        await self._limits.tool(tool, scope)
