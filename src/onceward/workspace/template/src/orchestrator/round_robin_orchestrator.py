"""An orchestrator: your own code decides which agent gets each message."""

from onceward import AbstractOrchestrator, MessageItem, ToolCall


class RoundRobinOrchestrator(AbstractOrchestrator):
    """Gives each request to the next agent, and that agent's reply to the user."""

    # Replies reach the user unchanged, so they can be streamed while the agent writes them.
    # If you come to filter or rewrite replies, put `shows_drafts = False` in place of this line.
    passes_replies_on = True

    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem:
        last = conversation[-1]
        if last.role == "tool":  # an agent has replied
            return ToolCall("route_to_user", message=last.text)
        # A bare number answers a menu, so it stays with the agent that showed the menu.
        turns = sum(item.role == "user" and not item.text.isdecimal() for item in conversation)
        agent = self.agents[(turns - 1) % len(self.agents)]
        return ToolCall(agent.name, message=last.text)
