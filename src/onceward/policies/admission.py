"""Runs the checks that a request or a tool call must pass before it goes ahead."""

from functools import partial

from onceward.context import TurnContext
from onceward.definition.specs import ToolSpec
from onceward.policies.attachments import AttachmentService
from onceward.policies.guardrails import Guardrails
from onceward.policies.limits import Limits
from onceward.session.events import Call, FilesSwitched, UserSaid
from onceward.session.state import State
from onceward.store import attachments as uploads
from onceward.turn.request import Chat, FileSwitches, Invoke, checked_attachments
from onceward.turn.start import continued


class Admission:
    """The turn loop's `AdmissionPolicy`. Each method raises an `OncewardError` to refuse."""

    def __init__(
        self, limits: Limits, attachments: AttachmentService, guardrails: Guardrails
    ) -> None:
        self._limits = limits
        self._attachments = attachments
        self._guardrails = guardrails

    async def message(self, chat: Chat, scope: TurnContext) -> UserSaid:
        """Check a chat message and its attachments, and return the event that stores them."""
        await self._limits.message(scope)
        text, files = await self.screen(chat.message, scope), checked_attachments(chat.attachments)
        screen = partial(self.screen, scope=scope)
        return UserSaid(text, await self._attachments.take(files, scope, screen) if files else [])

    async def files(
        self, switches: FileSwitches, state: State, scope: TurnContext
    ) -> list[FilesSwitched]:
        """Claim the uploads that are switched on, and return the event for those that change."""
        active = {uploads.original_id(each["id"]): each for each in state.active_files}
        on, off = switches["on"], active if switches["off"] == "all" else switches["off"]
        ending = [id for id in active if id in off and id not in on]
        changes = [active.pop(id) | {"is_active": False} for id in ending]
        if new := [id for id in on if id not in active]:
            # Those that stay on are taken again, so that the limits apply to all of them together.
            screen = partial(self.screen, scope=scope)
            taken = await self._attachments.take([*active, *new], scope, screen)
            changes += [each | {"is_active": True} for each in taken[len(active) :]]
        return [FilesSwitched(changes)] if changes else []

    async def screen(self, text: str, scope: TurnContext) -> str:
        """Return a user's text as the message guardrails leave it."""
        return await self._guardrails.text("message", text, scope)

    async def invocation(self, asked: Invoke, state: State, scope: TurnContext) -> Invoke:
        """Return the host's tool call with its arguments as the guardrails leave them."""
        if "tool_call" not in self._guardrails.stages:
            return asked
        whole = continued(Call("", asked.tool, dict(asked.arguments), "host"), state).arguments
        return Invoke(asked.tool, await self._guardrails.arguments(asked.tool, whole, scope))

    async def tool(self, tool: ToolSpec, scope: TurnContext) -> None:
        """Check that the tool may be called now, and count the call against the rate limit."""
        await self._limits.tool(tool, scope)
