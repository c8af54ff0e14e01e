"""Checks on messages, tool calls and answers. A check that fails counts as one that blocks."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from agent_core.calls import read_arguments, tool_calls
from agent_core.types import Json
from agent_runtime.checks import Check, Stage
from agent_runtime.context import Scope, ToolScope, current
from agent_runtime.definition import Definition
from agent_runtime.errors import AgentRuntimeError, ErrorCode, ToolError
from agent_runtime.policies.typed import Typed
from agent_runtime.turn.events import Call
from agent_runtime.turn.opening import continued
from agent_runtime.turn.ports import Record, Speaker
from agent_runtime.turn.state import State
from agent_runtime.values import copied, dumps, plain

TIME_TO_CHECK = 30.0


class Guardrails:
    def __init__(self, checks: Iterable[Check]) -> None:
        self._checks = tuple(checks)
        self.stages = {check.stage for check in self._checks}

    async def text(self, stage: Stage, text: str, scope: Scope) -> str:
        for check in (each for each in self._checks if each.stage == stage):
            text = await _verdict(check, text, text, scope)
        return text

    async def arguments(self, tool: str, arguments: Json, scope: Scope) -> Json:
        for check in (each for each in self._checks if each.stage == "tool_call"):
            given = {"tool": tool, "arguments": copied(arguments)}
            arguments = await _verdict(check, given, arguments, scope)
        return arguments


class Screened:
    """A speaker whose words are checked before they are stored or streamed."""

    def __init__(self, speaker: Speaker, guardrails: Guardrails, definition: Definition) -> None:
        self._speaker = speaker
        self._guardrails = guardrails
        self._definition = definition

    async def __call__(self, state: State, scope: Scope, record: Record) -> Json:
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

    async def _answer(self, reply: Json, state: State, scope: Scope) -> str:
        try:
            text = await self._guardrails.text("answer", reply["content"], scope)
        except AgentRuntimeError:
            if tool_calls(reply):  # it was only a remark on the way
                return ""
            raise
        output = self._definition.agents[state.speaker].output
        if output and reply["metadata"].get("is_typed") and text != reply["content"]:
            try:
                return dumps(Typed(output).read(text))
            except ValueError as error:
                message = f"As a guardrail rewrote it, the answer does not fit its type. {error}"
                raise AgentRuntimeError(ErrorCode.MODEL_OUTPUT_INVALID, message) from None
        return text

    async def _screen_call(self, made: Json, marks: Json, state: State, scope: Scope) -> None:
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
        except AgentRuntimeError as error:
            marks.setdefault("blocked", {})[made["id"]] = f"It was blocked: {error.message}"


async def _verdict(check: Check, given: Any, unchanged: Any, scope: Scope) -> Any:
    outer = current.set(ToolScope(scope, copied(scope.context)))
    try:
        async with asyncio.timeout(TIME_TO_CHECK):
            result = await check.run(given)
        if result is not None and not isinstance(result, type(unchanged)):
            raise TypeError(
                f"it must return None or a {type(unchanged).__name__}, or raise Blocked"
            )
        return unchanged if result is None else plain(result, scope.secrets)
    except ToolError as error:
        reason = scope.mask(str(error))
    except Exception as error:
        scope.diagnose(error, "A guardrail")
        reason = "A guardrail failed, so this was not let through."
    finally:
        current.reset(outer)
    code = ErrorCode.MODEL_ANSWER_BLOCKED if check.stage == "answer" else ErrorCode.INPUT_BLOCKED
    raise AgentRuntimeError(code, reason)
