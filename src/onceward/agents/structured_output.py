"""Typed answers: replies that must be JSON in a schema. The model gets a few tries at repair."""

import re
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

import orjson

from onceward._base import numbers
from onceward._base.json_values import Json, dumps, plain
from onceward._base.schemas import Schema
from onceward.agents.model_call import TooLong
from onceward.definition.specs import Output
from onceward.errors import ErrorCode, OncewardError
from onceward.llm.calls import tool_calls
from onceward.session.model_history import notice

_FENCED = re.compile(r"\s*```\w*\s*(.*?)\s*```\s*", re.DOTALL)

Ask = Callable[..., Awaitable[Json]]


class StructuredOutput:
    """Asks a model for an answer in one agent's output type, and validates the answer."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._is_refused = False
        """Whether the provider has refused to enforce the schema, so that only the prompt has
        it."""
        self.instruction = (
            f"Your final answer must be only JSON, in this schema: {dumps(output.schema)}"
        )

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self._output.schema)

    def read(self, text: str) -> Any:
        """Return the answer's data, or raise a ValueError that tells the model what is wrong."""
        try:
            value = plain(
                numbers.loads(
                    found[1] if (found := _FENCED.fullmatch(text)) else text, numbers.refuse
                )
            )
        except orjson.JSONDecodeError:
            raise ValueError("It is not JSON.") from None
        if problems := self._schema.problems(value):
            raise ValueError("; ".join(map(str, problems[:10])))
        return self._output.convert(value) if self._output.convert else value

    async def answer(self, ask: Ask, messages: list[Json], tools: list[Json]) -> Json:
        """Return the model's tool calls, or else its answer as valid JSON in the schema.

        Some servers never call a tool while a schema is enforced, so the schema is enforced only on
        requests in which no tool can be called. Raises `MODEL_OUTPUT_INVALID` if the answer is
        still wrong after the last repair.
        """
        reply = await (
            ask(messages, tools=tools) if tools else self._enforced(ask, messages, tools)
        )
        for repairs_left in range(self._output.max_repairs, -1, -1):
            if tool_calls(reply):
                return reply
            try:
                text = dumps(self.read(reply["content"]))
            except ValueError as error:
                reason = str(error)[:1000]
            else:
                return reply | {"content": text, "metadata": reply["metadata"] | {"is_typed": True}}
            if repairs_left:
                messages = [
                    *messages,
                    reply,
                    notice(f"That answer was refused. {reason} {self.instruction}"),
                ]
                reply = await self._enforced(ask, messages, tools)
        message = f"The model's answer does not fit its output type. {reason}"
        raise OncewardError(ErrorCode.MODEL_OUTPUT_INVALID, message)

    async def _enforced(self, ask: Ask, messages: list[Json], tools: list[Json]) -> Json:
        """Ask with the schema enforced, and again without it if the provider refuses that."""
        # A provider wants the tools declared if earlier messages called any.
        config: Json = (
            {"tools": tools, "tool_choice": "none"}
            if any(map(tool_calls, messages))
            else {"tools": []}
        )
        try:
            if not self._is_refused:
                return await ask(messages, response_schema=self._output.schema, **config)
        except OncewardError as error:
            if error.code is not ErrorCode.MODEL_REJECTED or isinstance(error, TooLong):
                raise
            self._is_refused = bool(re.search(r"schema|response_format", error.message))
        return await ask(messages, **config)  # each provider takes its own subset of JSON Schema
