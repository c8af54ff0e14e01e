"""The base class for a supervisor that is implemented in Python and not by a model."""

from abc import abstractmethod
from contextvars import ContextVar
from typing import ClassVar

from onceward.app.custom.agent import AbstractAgent
from onceward.app.custom.envelope import AgentRequest, AgentResponse
from onceward.app.custom.messages import ROUTE_TO_USER, MessageItem, ToolCall
from onceward.definition.specs import TextEvent
from onceward.search.tool_retrieval import Candidate, LexicalRetriever

_last_worker: ContextVar[str | None] = ContextVar("onceward_last_worker", default=None)
"""The worker that last replied in the conversation that is being handled."""


class AbstractOrchestrator(AbstractAgent):
    """A supervisor whose routing your own code decides. Implement `_handle_message`.

    The class is instantiated once, as `cls(agents=[AgentMeta, ...])`, and the instance is asked
    what to do at each step of a turn.
    """

    passes_replies_on: ClassVar[bool] = False
    """Set this if you answer the user with a worker's reply as it is. That reply then streams as
    `text` to every client, including those that cannot take text back."""
    shows_drafts: ClassVar[bool] = True
    """Whether workers' words otherwise stream as `draft` events. Clear this if users must see only
    what you answer."""

    @abstractmethod
    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem | str:
        """Decide which agent works next, or answer the user.

        Args:
            conversation: The conversation so far. The last item is either the user's message, with
                the role `user`, or a worker's reply, with the role `tool` and the worker's `name`.

        Returns:
            `ToolCall(agent_name, message=task)` to give a worker a task, or
            `ToolCall("route_to_user", message=text)` to answer the user.
        """

    async def route_to_agent(
        self, message: MessageItem | str, agent: str | None = None
    ) -> ToolCall:
        """Return the step that gives a user's message to a worker, or a worker's reply to the user.

        Args:
            message: The conversation's last item, or the text of a task.
            agent: The worker to give it to. The default is the one whose name and description
                share the most telling words with the message. If none shares a word, it is the
                worker that last replied, or else the first. No model is called.

        Raises:
            ValueError: If the app has no agents.
        """
        if not isinstance(message, str) and message.role == "tool" and not agent:
            return ToolCall(ROUTE_TO_USER, message=message.text)
        text = message if isinstance(message, str) else message.text
        return ToolCall(agent or await self._fittest_agent(text), message=text)

    async def process_request(self, request: AgentRequest) -> AgentResponse:
        names = {agent.name for agent in getattr(self, "agents", ())}
        items = reversed(request.message.messages)
        token = _last_worker.set(next((i.name for i in items if i.name in names), None))
        try:
            return await super().process_request(request)
        finally:
            _last_worker.reset(token)

    async def _fittest_agent(self, text: str) -> str:
        if not self.agents:
            raise ValueError(f"{self.name} has no agents to route to.")
        candidates = [Candidate(agent.name, agent.description) for agent in self.agents]
        found = await LexicalRetriever().retrieve(text, candidates, 1)
        return found[0] if found else _last_worker.get() or self.agents[0].name


def worker_text_of(orchestrator: AbstractAgent) -> TextEvent | None:
    """Return the event by which an orchestrator lets its workers' words stream, if any."""
    if not isinstance(orchestrator, AbstractOrchestrator):
        return None
    if orchestrator.passes_replies_on:
        return "text"
    return "draft" if orchestrator.shows_drafts else None
