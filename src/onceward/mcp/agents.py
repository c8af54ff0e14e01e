"""Exposes the orchestrator and custom agents as MCP tools. A call runs one step of the agent."""

from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from onceward._base.json_values import Json
from onceward.agents.dispatch import CODED_TIMEOUT
from onceward.agents.remote_agent import RemoteAgent
from onceward.app.custom.envelope import AgentMessage, AgentResponse
from onceward.app.custom.messages import ROUTE_TO_USER, MessageItem, ToolCall
from onceward.definition.specs import Definition, EffectClass, Respond, ToolSpec
from onceward.errors import ToolError
from onceward.llm.calls import read_arguments, tool_calls

_MESSAGE_DESCRIPTION = (
    "The user's words, or an AgentMessage whose `messages` each have `role` and `content`."
)
SCHEMA = {
    "type": "object",
    "properties": {
        "message": {
            "anyOf": [{"type": "string"}, {"type": "object"}],
            "description": _MESSAGE_DESCRIPTION,
        }
    },
    "required": ["message"],
}


def with_agents_as_tools(definition: Definition) -> Definition:
    """Return a copy of `definition` with an internal tool for each agent that is written in code.

    Remote agents are left out. If the app has a tool with an agent's name, that tool is kept.
    """
    steps = {
        agent.name: ToolSpec(
            name=agent.name,
            description=agent.description or f"Ask {agent.name} for its next step.",
            input_schema=SCHEMA,
            effect=EffectClass.READ_ONLY,  # A step names the next action and does not run it.
            internal=True,
            timeout=CODED_TIMEOUT,
            run=partial(
                _step, agent.respond, agent is definition.agent and bool(definition.workers)
            ),
        )
        for agent in definition.agents.values()
        if agent.respond and not isinstance(agent.respond, RemoteAgent)
    }
    return replace(definition, tools=steps | dict(definition.tools))


async def _step(respond: Respond, leads: bool, arguments: Json) -> Json:
    """Ask an agent for its next step, and return the step as an AgentResponse in JSON.

    `leads` is true for an orchestrator, whose plain reply becomes a call of `route_to_user`.
    """
    given = arguments["message"]
    try:
        is_text = isinstance(given, str)
        asked = AgentMessage.from_dict(
            {"messages": [{"role": "user", "content": given}]} if is_text else given
        )
    except ValidationError as error:
        raise ToolError(str(error)) from None
    reply = await respond(list(map(_message, asked.messages)))
    item = MessageItem(role="assistant", content=reply["content"])
    if calls := tool_calls(reply):
        item = ToolCall(calls[0]["function"]["name"], **read_arguments(calls[0]))
    elif leads:
        item = ToolCall(ROUTE_TO_USER, message=reply["content"])
    return AgentResponse(message=asked.create_response(item)).to_dict()


def _message(item: MessageItem) -> Json:
    message: Json = {"role": item.role, "content": item.text}
    return (
        message | {"metadata": {"tool_name": item.name, "done": True}}
        if item.role == "tool"
        else message
    )
