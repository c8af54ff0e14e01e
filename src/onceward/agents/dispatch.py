"""Routes each step to the agent whose turn it is, whether a model or the app's code runs it."""

import asyncio
from collections.abc import Mapping

from onceward import tracing
from onceward._base.clock import Clock
from onceward._base.json_values import Json, copied, plain
from onceward._base.suggestions import unknown_name
from onceward.agents.model_agent import ModelAgent
from onceward.agents.recap import Recap
from onceward.context import CallContext, TurnContext, current
from onceward.definition.specs import LEAD, AgentSpec, Definition
from onceward.errors import ErrorCode, OncewardError, ToolFault
from onceward.llm.calls import settle_calls, tool_calls
from onceward.policies.attachments import AttachmentService
from onceward.policies.limits import Limits
from onceward.result_text import rest_of
from onceward.search.tool_retrieval import Retriever
from onceward.session.state import State
from onceward.store.database import Database
from onceward.turn.ports import AgentReply, Record

CODED_TIMEOUT = 120.0
"""The seconds that one step of a custom agent or orchestrator may take."""


class AgentDispatcher:
    """The `AgentStep` that the turn loop calls to get the current agent's next message."""

    def __init__(
        self,
        definition: Definition,
        schemas: Mapping[str, Json],
        retriever: Retriever,
        limits: Limits,
        attachments: AttachmentService,
        database: Database,
        now: Clock,
    ) -> None:
        self._agents = definition.agents
        self._workers = definition.workers
        self._worker_text = definition.agent.worker_text
        self._attachments = attachments
        recap = Recap(definition, database, now)
        self._models = {
            key: ModelAgent(key, definition, schemas, retriever, limits, attachments, recap, now)
            for key in self._agents
        }

    async def __call__(self, state: State, scope: TurnContext, record: Record) -> AgentReply:
        if not (agent := self._agents.get(key := state.speaker)):
            message = f"The app no longer has the agent {key}."
            raise OncewardError(ErrorCode.MODEL_NOT_CONFIGURED, message)
        if state.task and self._worker_text:
            scope.retract()
        agent_scope = CallContext(scope, copied(state.context), agent=key)
        with tracing.within_agent(scope, key):
            if agent.respond:
                return AgentReply(await self._run_coded(agent, state, agent_scope))
            return await self._models[key](state, agent_scope, record)

    async def _run_coded(self, agent: AgentSpec, state: State, scope: CallContext) -> Json:
        """Return the next message of an agent that is written in code, and check its calls."""
        request, messages = scope.request, state.history_of(scope.agent).messages
        # An orchestrator in code only passes the user's words on. Its workers get the attachments
        # with their tasks, so the orchestrator does not need them loaded.
        if not (scope.agent == LEAD and self._workers):
            messages = await self._attachments.spelled_out(messages)
        reply = await _response(agent, messages, scope)
        settle_calls([reply], messages)
        workers = list(self._workers) if scope.agent == LEAD else []
        for function in (call["function"] for call in tool_calls(reply)):
            if function["name"] not in (known := [*workers, *agent.tools]):
                kind = "agent" if workers else "tool"
                raise _failed(agent, unknown_name(kind, function["name"], known))
        if request.streamed and not state.task and reply["content"]:
            self._stream_reply(reply["content"], request)
        return reply

    def _stream_reply(self, text: str, request: TurnContext) -> None:
        """Stream what a worker has not already streamed of the reply, or else replace that."""
        rest = rest_of(text, "".join(request.shown)) if self._worker_text == "text" else None
        if rest is None:
            request.retract()
        if unseen := text if rest is None else rest:
            request.show("text", unseen)


async def _response(agent: AgentSpec, messages: list[Json], scope: CallContext) -> Json:
    """Run the agent's own code within the time limit. Any failure is `MODEL_AGENT_FAILED`."""
    assert agent.respond
    outer = current.set(scope)
    try:
        async with asyncio.timeout(CODED_TIMEOUT) as deadline:
            reply: Json = plain(await agent.respond(messages), scope.request.secrets)
            return reply
    except ToolFault as fault:
        raise _failed(agent, scope.request.mask(str(fault)), fault.diagnosis) from None
    except Exception as error:
        if deadline.expired():
            raise _failed(agent, f"It gave no answer within {CODED_TIMEOUT:g} s.") from None
        diagnosis = scope.request.diagnose(error, agent.name)
        raise _failed(agent, "It met an unexpected error.", diagnosis) from None
    finally:
        current.reset(outer)


def _failed(agent: AgentSpec, reason: str, diagnosis: str | None = None) -> OncewardError:
    error = OncewardError(ErrorCode.MODEL_AGENT_FAILED, f"{agent.name} failed: {reason}")
    error.diagnosis = diagnosis
    return error
