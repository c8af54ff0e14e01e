"""An agent that the app's own code speaks for."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable

from onceward._base.threads import call_hook
from onceward.app.agent import AgentMeta
from onceward.app.custom.envelope import AgentRequest, AgentResponse
from onceward.app.custom.messages import ErrorMessage, MessageItem
from onceward.errors import config_error


class AbstractAgent(ABC):
    """One instance serves every session, so keep what is a session's in memory stores."""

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
        """The next step: a reply, a `ToolCall` or an `ErrorMessage`."""

    async def process_request(self, request: AgentRequest) -> AgentResponse:
        """`_handle_message`, with whatever it raises turned into a response."""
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
    """An instance. A class is given the app's agents, if it takes them."""
    if isinstance(given, AbstractAgent):
        return given
    if not (isinstance(given, type) and issubclass(given, AbstractAgent)):
        raise config_error([f"{given!r} must extend AbstractAgent or AbstractOrchestrator."])
    parameters = inspect.signature(given).parameters.values()
    if any(each.name == "agents" or each.kind is each.VAR_KEYWORD for each in parameters):
        return given(agents=agents)
    return given()
