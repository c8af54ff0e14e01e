"""Applies guardrails to the results that an agent reads, and to its tool calls and answers."""

from dataclasses import replace

from onceward._base.json_values import Json, dumps, plain
from onceward.agents import result_checks
from onceward.agents.structured_output import StructuredOutput
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import ErrorCode, OncewardError
from onceward.llm.calls import read_arguments, tool_calls
from onceward.policies.guardrails import Guardrails
from onceward.session.events import Call
from onceward.session.state import State
from onceward.turn.ports import AgentReply, AgentStep, Record
from onceward.turn.start import continued


class GuardedStep:
    """Wraps an `AgentStep`, and checks its output before that is stored or streamed."""

    def __init__(self, step: AgentStep, guardrails: Guardrails, definition: Definition) -> None:
        self._step = step
        self._guardrails = guardrails
        self._definition = definition

    async def __call__(self, state: State, scope: TurnContext, record: Record) -> AgentReply:
        if "tool_result" in self._guardrails.stages:
            history = state.history_of(state.speaker)
            if verdicts := await result_checks.checked(history, self._guardrails, scope):
                record(verdicts)
        checks_answers = "answer" in self._guardrails.stages
        step_scope = replace(scope, streamed=False) if checks_answers else scope
        step = await self._step(state, step_scope, record)
        reply = step.message
        metadata, before = reply["metadata"], dumps([reply["content"], tool_calls(reply)])
        for call in tool_calls(reply):
            await self._screen_call(call, step.blocked, state, scope)
        is_for_user = reply["content"] and not (state.task or step.kind == "plan")
        if checks_answers and is_for_user:
            reply["content"] = await self._answer(reply, state, scope)
            if scope.streamed and reply["content"]:
                scope.emit("text", text=reply["content"])
        if dumps([reply["content"], tool_calls(reply)]) != before:
            for copy in ("provider_data", "reasoning"):  # these hold the text before the rewrite
                metadata.pop(copy, None)
        return step

    async def _answer(self, reply: Json, state: State, scope: TurnContext) -> str:
        """Return the reply's text as the answer guardrails leave it."""
        try:
            text = await self._guardrails.text("answer", reply["content"], scope)
        except OncewardError:
            if tool_calls(reply):  # the text only accompanied tool calls, which can go ahead
                return ""
            raise
        output = self._definition.agents[state.speaker].output
        if output and reply["metadata"].get("is_typed") and text != reply["content"]:
            try:
                return dumps(StructuredOutput(output).read(text))
            except ValueError as error:
                message = f"As a guardrail rewrote it, the answer does not fit its type. {error}"
                raise OncewardError(ErrorCode.MODEL_OUTPUT_INVALID, message) from None
        return text

    async def _screen_call(
        self, call: Json, blocked: dict[str, str], state: State, scope: TurnContext
    ) -> None:
        """Apply the guardrails to one tool call, rewriting its arguments or marking it blocked."""
        if (tool := call["function"]["name"]) not in self._definition.tools:
            return
        try:
            given = plain(read_arguments(call))
        except ValueError:  # the loop reports unreadable arguments to the model
            return
        whole = continued(Call("", tool, given, "model"), state).arguments
        try:
            if (checked := await self._guardrails.arguments(tool, whole, scope)) != whole:
                call["function"]["arguments"] = dumps(checked)
        except OncewardError as error:
            blocked[call["id"]] = f"It was blocked: {error.message}"
