"""Giving the word to whichever agent is to speak, whether a model or the app's own code does."""

from collections.abc import Mapping

from agent_core.calls import settle_calls, tool_calls
from agent_core.types import Json
from agent_runtime import tracing
from agent_runtime.clock import Clock
from agent_runtime.context import Scope, ToolScope, current
from agent_runtime.definition import Definition, Respond
from agent_runtime.errors import AgentRuntimeError, ErrorCode
from agent_runtime.policies.limits import Limits
from agent_runtime.policies.retrieval import Retriever
from agent_runtime.policies.speaker import ModelSpeaker
from agent_runtime.turn.state import State
from agent_runtime.values import copied, plain


class Team:
    def __init__(
        self,
        definition: Definition,
        schemas: Mapping[str, Json],
        retriever: Retriever,
        limits: Limits,
        now: Clock,
    ) -> None:
        self._agents = definition.agents
        self._models = {
            key: ModelSpeaker(key, definition, schemas, retriever, limits, now)
            for key in self._agents
        }

    async def __call__(self, state: State, scope: Scope) -> Json:
        if not (agent := self._agents.get(key := state.speaker)):
            message = f"The app no longer has the agent {key}."
            raise AgentRuntimeError(ErrorCode.MODEL_NOT_CONFIGURED, message)
        own = ToolScope(scope, copied(state.context), agent=key)
        with tracing.within_agent(scope, key):
            if agent.respond:
                return await _coded(agent.name, agent.respond, state, own)
            return await self._models[key](state, own)


async def _coded(name: str, respond: Respond, state: State, scope: ToolScope) -> Json:
    request, messages, outer = scope.request, state.model_view(), current.set(scope)
    try:
        reply: Json = plain(await respond(messages), request.secrets)
    except AgentRuntimeError:
        raise
    except Exception as error:
        message = f"{name} failed: {request.describe(error, name)}"
        raise AgentRuntimeError(ErrorCode.MODEL_AGENT_FAILED, message) from error
    finally:
        current.reset(outer)
    settle_calls([reply], messages)
    if request.streamed and not state.task and not tool_calls(reply):
        request.emit("text", text=reply["content"])
    return reply
