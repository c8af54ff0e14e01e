"""Applying guardrails to the tool calls and answers that an agent produces."""

from dataclasses import replace

from onceward._base.json_values import Json, dumps, plain
from onceward.agents.structured_output import StructuredOutput
from onceward.context import TurnContext
from onceward.definition.specs import Definition
from onceward.errors import ErrorCode, OncewardError
from onceward.llm.calls import read_arguments, tool_calls
from onceward.policies.guardrails import Guardrails
from onceward.session.events import Call
from onceward.session.state import State
from onceward.turn.ports import AgentStep, Record
from onceward.turn.start import continued


class GuardedStep:
    """A speaker whose words are checked before they are stored or streamed."""

    def __init__(self, speaker: AgentStep, guardrails: Guardrails, definition: Definition) -> None:
        self._speaker = speaker
        self._guardrails = guardrails
        self._definition = definition

    async def __call__(self, state: State, scope: TurnContext, record: Record) -> Json:
        is_held = "answer" in self._guardrails.stages
        own = replace(scope, streamed=False) if is_held else scope
        reply = await self._speaker(state, own, record)
        marks, before = reply["metadata"], dumps([reply["content"], tool_calls(reply)])
        for made in tool_calls(reply):
            await self._screen_call(made, marks, state, scope)
        is_for_user = reply["content"] and not (state.task or marks.get("is_plan"))
        if is_held and is_for_user:
            reply["content"] = await self._answer(reply, state, scope)
            if scope.streamed and reply["content"]:
                scope.emit("text", text=reply["content"])
        if dumps([reply["content"], tool_calls(reply)]) != before:
            for copy in ("provider_data", "reasoning"):  # these still have the old words
                marks.pop(copy, None)
        return reply

    async def _answer(self, reply: Json, state: State, scope: TurnContext) -> str:
        try:
            text = await self._guardrails.text("answer", reply["content"], scope)
        except OncewardError:
            if tool_calls(reply):  # it was only a remark on the way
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

    async def _screen_call(self, made: Json, marks: Json, state: State, scope: TurnContext) -> None:
        if (tool := made["function"]["name"]) not in self._definition.tools:
            return
        try:
            given = plain(read_arguments(made))
        except ValueError:  # the loop tells the model
            return
        whole = continued(Call("", tool, given, "model"), state).arguments
        try:
            if (checked := await self._guardrails.arguments(tool, whole, scope)) != whole:
                made["function"]["arguments"] = dumps(checked)
        except OncewardError as error:
            marks.setdefault("blocked", {})[made["id"]] = f"It was blocked: {error.message}"
