"""A Python function as a tool. Its annotations and docstring give the schema."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Collection
from functools import cached_property, partial
from inspect import Parameter
from typing import Annotated, Any, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from agent_core.errors import unknown_name
from agent_core.schemas import Problem, pointer
from agent_core.threads import in_thread
from agent_core.types import Json
from agent_runtime.errors import ToolError


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._doc = docstring_parser.parse(inspect.getdoc(function) or "")
        self._parameters = list(inspect.signature(function).parameters.values())

    @property
    def description(self) -> str:
        return (self._doc.description or "").strip()

    def schema(self) -> Json:
        """A ValueError says why the function cannot be a tool."""
        try:
            schema = self._model.model_json_schema(schema_generator=_ForModels)
        except PydanticUserError as error:
            reason = error.message.partition("\n")[0]
            raise ValueError(f"a parameter has no JSON Schema: {reason}") from None
        del schema["title"]
        for parameter in self._doc.params:
            if parameter.description and parameter.arg_name in schema["properties"]:
                field = schema["properties"][parameter.arg_name]
                field.setdefault("description", parameter.description)
        return schema

    def check(self, arguments: Json) -> list[Problem]:
        """What the annotations' own validators object to."""
        try:
            self._model.model_validate(arguments)
        except ValidationError as error:
            return [
                Problem(pointer(e["loc"]), e["msg"], e["type"] == "missing") for e in error.errors()
            ]
        return []

    async def run(self, arguments: Json) -> Any:
        try:
            given = self._model.model_validate(arguments)
        except ValidationError:  # it passed when it was proposed, so time or the code has moved on
            raise ToolError("; ".join(map(str, self.check(arguments)))) from None
        fields = type(given).model_fields.items()
        named = {field.alias or "": getattr(given, name) for name, field in fields}
        leading = [named.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        call = partial(self._function, *leading, **named, **(given.model_extra or {}))
        result = call() if inspect.iscoroutinefunction(self._function) else await _to_its_end(call)
        return await result if inspect.isawaitable(result) else result

    @cached_property
    def _model(self) -> type[BaseModel]:
        source = self._function.func if isinstance(self._function, partial) else self._function
        try:
            hints = get_type_hints(source, include_extras=True) if inspect.isroutine(source) else {}
        except NameError as error:
            raise ValueError(f"an annotation cannot be resolved: {error}") from None
        # Aliases, because a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {
            f"field{position}": (
                Annotated[hints.get(p.name, Any), Field(alias=p.name)],
                ... if p.default is p.empty else p.default,
            )
            for position, p in enumerate(self._parameters)
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        takes_more = any(p.kind is p.VAR_KEYWORD for p in self._parameters)
        config = ConfigDict(extra="allow" if takes_more else "forbid", arbitrary_types_allowed=True)
        return create_model("Arguments", __config__=config, **fields)


class _ForModels(GenerateJsonSchema):
    """Titles only repeat the names, and cost tokens."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}


async def _to_its_end(call: Callable[[], Any]) -> Any:
    """A thread cannot be stopped, so its task outlasts a timeout too, with the late result."""
    thread = in_thread(call)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        return await thread


def hook(function: Callable[..., Any], inputs: Collection[str]) -> Callable[[Json], Awaitable[Any]]:
    """A function of some of a tool's inputs, by name, or else of all of them as one dict."""
    parameters = inspect.signature(function).parameters
    named = [name for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD]
    strangers = [n for n in named if n not in inputs and parameters[n].default is Parameter.empty]
    inner = Function(function)
    if strangers and len(parameters) == 1:
        return lambda arguments: inner.run({strangers[0]: arguments})
    if strangers:
        raise ValueError(unknown_name(f"input for {function.__name__}", strangers[0], inputs))
    takes_all = len(named) < len(parameters)
    return lambda given: inner.run({k: v for k, v in given.items() if takes_all or k in named})
