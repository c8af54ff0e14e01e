"""A Python function as a tool. Its annotations and docstring give the schema."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import Annotated, Any, Self, get_args, get_type_hints

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from onceward._base.json_values import Json, unsafe_integers
from onceward._base.schemas import Problem, pointer
from onceward._base.threads import in_thread
from onceward.definition.specs import Parsed
from onceward.errors import ToolError, ToolFault
from onceward.ledger.findings import Pending
from onceward.tools import arguments as validated
from onceward.tools.annotations import InputGuard, is_context, split_guards
from onceward.tools.context import Context

MAX_YIELDS = 100_000
"""The most values that are collected from a tool that is a generator."""


class PythonFunction:
    """Describes a function to the model, validates its arguments, and calls it."""

    applies_guards = False
    """Whether the guards in the function's annotations are part of its tool, as with `@tool`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PythonFunction) and other.function == self.function

    def __deepcopy__(self, _: object) -> Self:
        return self  # A copy of an app runs the same functions.

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """The parameters that are the tool's inputs, which are all but its `Context`."""
        return [each for each in self._signature if each.name not in self.context_names]

    @cached_property
    def fixed_names(self) -> frozenset[str]:
        """The parameters that no argument may set, not even through `**kwargs`."""
        return frozenset()

    @cached_property
    def context_names(self) -> list[str]:
        return [each.name for each in self._signature if is_context(self.hints.get(each.name))]

    @cached_property
    def _signature(self) -> list[inspect.Parameter]:
        return list(inspect.signature(self.function).parameters.values())

    @cached_property
    def _doc(self) -> docstring_parser.Docstring:
        return docstring_parser.parse(inspect.getdoc(self.function) or "")

    @property
    def guards(self) -> dict[str, list[InputGuard]]:
        """The guards in each input's annotation. Raises `ValueError` for one used as a default."""
        for each in (each for each in self.parameters if isinstance(each.default, InputGuard)):
            example = f"{each.name}: Annotated[..., {type(each.default).__name__}(...)]"
            raise ValueError(f"A guard goes in the annotation, as in `{example}`.")
        found = {p.name: split_guards(self.hints.get(p.name))[1] for p in self.parameters}
        return {name: guards for name, guards in found.items() if guards}

    @property
    def description(self) -> str:
        return (self._doc.description or "").strip()

    @property
    def may_return_pending(self) -> bool:
        """Whether the return annotation is `Pending`, or a union with it."""
        returned = self.hints.get("return")
        return Pending in (returned, *get_args(returned))

    def schema(self) -> Json:
        """Return the inputs' JSON Schema, or raise a ValueError that says why there is none."""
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

    @cached_property
    def hints(self) -> Json:
        """The annotations by name. Raises a ValueError if one cannot be resolved."""
        try:
            return self._read_hints()
        except NameError as error:
            raise ValueError(f"an annotation cannot be resolved: {error}") from None

    def _read_hints(self) -> Json:
        source = self.function.func if isinstance(self.function, partial) else self.function
        return get_type_hints(source, include_extras=True) if inspect.isroutine(source) else {}

    def check(self, arguments: Json) -> list[Problem]:
        """Return the errors from the annotations' validators, and any number that would round."""
        return self._validated(arguments)[1]

    def parse(self, arguments: Json) -> Parsed:
        """Return the arguments to freeze, to show and to compare, after defaults and validators."""
        if not (model := self._validated(arguments)[0]):
            return Parsed(arguments, arguments, arguments)
        values, frozen = validated.unpacked(model), arguments
        if (fuller := validated.frozen(values, arguments)) != arguments:
            # Freeze defaults only if they survive a round trip through JSON. Otherwise they are
            # generated again when the tool runs.
            with suppress(ValidationError):
                if validated.unpacked(self._model.model_validate(fuller)) == values:
                    frozen = fuller
        shown, meant = validated.shown(values, arguments), validated.meant(values, arguments)
        return Parsed(frozen, shown, meant)

    def _validated(self, arguments: Json) -> tuple[BaseModel | None, list[Problem]]:
        try:
            model = self._model.model_validate(arguments)
        except ValidationError as error:
            return None, [
                Problem(pointer(e["loc"]), e["msg"], e["type"] == "missing") for e in error.errors()
            ]
        if not any(unsafe_integers(arguments)):
            return model, []
        rounded = validated.rounded(validated.unpacked(model), arguments)
        message = "is too large for a float to hold exactly"
        return model, [Problem(pointer(keys), message) for keys in rounded]

    async def run(self, arguments: Json) -> Any:
        """Validate the arguments and call the function, in a thread unless it is async."""
        given, problems = self._validated(arguments)
        # The arguments were valid at the proposal, so the time or the code has since changed. The
        # function has not been called, so this is a definite failure.
        if problems or not given:
            raise ToolError("; ".join(map(str, problems)))
        fields = type(given).model_fields.items()
        named = {field.alias or "": getattr(given, name) for name, field in fields}
        named |= {k: v for k, v in (given.model_extra or {}).items() if k not in self.fixed_names}
        named |= {name: Context.current() for name in self.context_names}
        leading = [named.pop(p.name) for p in self._signature if p.kind is p.POSITIONAL_ONLY]
        call = partial(self.function, *leading, **named)
        result = (
            call() if inspect.iscoroutinefunction(self.function) else await _run_in_thread(call)
        )
        return await _finished(result)

    @cached_property
    def _model(self) -> type[BaseModel]:
        # Aliases, because a parameter may have a name that pydantic keeps for itself.
        fields: dict[str, Any] = {
            f"field{position}": (
                Annotated[split_guards(self.hints.get(p.name, Any))[0], Field(alias=p.name)],
                ... if p.default is p.empty else p.default,
            )
            for position, p in enumerate(self.parameters)
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        }
        takes_more = any(p.kind is p.VAR_KEYWORD for p in self.parameters)
        config = ConfigDict(extra="allow" if takes_more else "forbid", arbitrary_types_allowed=True)
        return create_model("Arguments", __config__=config, **fields)


class _ForModels(GenerateJsonSchema):
    """Generates schemas without field titles, which only repeat the names and cost tokens."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}


async def _run_in_thread(call: Callable[[], Any]) -> Any:
    """Run a call in a thread, and wait for it even if this task is cancelled.

    A thread cannot be stopped. The task therefore outlasts a timeout too, and ends with the late
    result, which the ledger can then record.
    """
    thread = in_thread(call)
    try:
        return await asyncio.shield(thread)
    except asyncio.CancelledError:
        return await thread


async def _finished(result: Any) -> Any:
    """Await or exhaust a lazy result, since a coroutine or generator does nothing until then."""
    while inspect.isawaitable(result) or isinstance(result, Future):
        result = await (_run_in_thread(result.result) if isinstance(result, Future) else result)
    if isinstance(result, Iterator):
        items = await _run_in_thread(partial(list, islice(result, MAX_YIELDS + 1)))
    elif isinstance(result, AsyncIterator):
        items = []
        async for item in result:
            items.append(item)
            if len(items) > MAX_YIELDS:
                break
    else:
        return result
    if len(items) > MAX_YIELDS:
        raise ToolFault(f"It was stopped after it had yielded {MAX_YIELDS:,} values.")
    return items
