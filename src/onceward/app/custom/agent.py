"""The base class for agents that are implemented in Python and not by a model."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable

from onceward._base.threads import call_hook
from onceward.app.agent import AgentMeta
from onceward.app.custom.envelope import AgentRequest, AgentResponse
from onceward.app.custom.messages import ErrorMessage, MessageItem
from onceward.errors import config_error


class AbstractAgent(ABC):
    """An agent whose steps your own code decides. Subclass it and implement `_handle_message`.

    One instance serves every session, so keep per-session data in memory stores and not on `self`.

    Args:
        name: The agent's name. The default is the class name. A custom agent must have the name
            of the app's `Agent` that it replaces.
        agents: Descriptions of the app's agents.
        description: What the agent does.
    """

    def __init__(
        self,
        name: str | None = None,
        agents: Iterable[AgentMeta] | None = None,
        description: str = "",
    ) -> None:
        self.name = self._name = name or type(self).__name__
        self.agents = self._agents = list(agents or ())
        self.description = self._description = description

    @abstractmethod
    async def _handle_message(self, conversation: list[MessageItem]) -> MessageItem | str:
        """Decide the agent's next step.

        Args:
            conversation: The conversation so far, oldest item first.

        Returns:
            A reply as a string or a `MessageItem`, a `ToolCall` to run one of the agent's tools, or
            an `ErrorMessage` to fail the turn.
        """

    async def process_request(self, request: AgentRequest) -> AgentResponse:
        """Pass a request's conversation to `_handle_message`, and wrap the outcome.

        Args:
            request: The request that holds the conversation.

        Returns:
            A response with one item. If `_handle_message` raises an exception or returns an
            unsupported type, the item is an `ErrorMessage` and the status is `error`.
        """
        try:
            item = await call_hook(self._handle_message, request.message.messages)
            if isinstance(item, str):
                item = MessageItem(role="assistant", content=item, name=self.name)
            if not isinstance(item, MessageItem):
                problem = f"_handle_message must return a MessageItem, not {type(item).__name__}"
                item = ErrorMessage(TypeError(problem), self.name)
        except Exception as error:
            item = ErrorMessage(error, self.name)
        response = AgentResponse(message=request.message.create_response(item))
        if isinstance(item, ErrorMessage):
            response.status, response.error = "error", item.text
        return response


AnyAgent = AbstractAgent | type[AbstractAgent]


def built(given: AnyAgent, agents: list[AgentMeta]) -> AbstractAgent:
    """Return `given` as an instance. A class receives `agents` if its constructor accepts them."""
    if isinstance(given, AbstractAgent):
        return given
    if not (isinstance(given, type) and issubclass(given, AbstractAgent)):
        raise config_error([f"{given!r} must extend AbstractAgent or AbstractOrchestrator."])
    parameters = inspect.signature(given).parameters.values()
    if any(each.name == "agents" or each.kind is each.VAR_KEYWORD for each in parameters):
        return given(agents=agents)
    return given()
