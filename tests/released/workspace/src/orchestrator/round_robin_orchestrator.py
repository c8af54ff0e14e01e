from agenticai_core.runtime.agents.abstract_orchestrator import AbstractOrchestrator
from agenticai_core.runtime.message_item import MessageItem, ToolCall


class RoundRobinOrchestrator(AbstractOrchestrator):
    """Gives each request to the next agent, and its reply to the user."""

    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem:
        last = conversation[-1]
        if last.role == "tool":
            return ToolCall(tool_name="route_to_user", message=last.content)
        # A bare number answers a menu, so it stays with the agent that showed it.
        turns = sum(item.role == "user" and not item.content.isdecimal() for item in conversation)
        agent = self.agents[(turns - 1) % len(self.agents)]
        return ToolCall(tool_name=agent.name, message=last.content)
