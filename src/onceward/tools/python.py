"""A Python function as a tool. Its annotations and docstring give the schema."""

import inspect
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from inspect import Parameter
from itertools import islice
from typing import Any, Self

import orjson
from pydantic import BaseModel, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from onceward._base.json_values import Json, unsafe_integers
from onceward._base.schemas import Problem, pointer
from onceward._base.threads import despite_cancellation, in_thread
from onceward.definition.specs import Parsed
from onceward.errors import ToolError, ToolFault
from onceward.tools import arguments as validated
from onceward.tools.context import Context
from onceward.tools.parameters import ABSENT, model_of, parameter_of, schema_of
from onceward.tools.signature import Signature

MAX_YIELDS = 100_000
"""The most values that are collected from a tool that is a generator."""


class PythonFunction:
    """Describes a function to the model, validates its arguments, and calls it.

    Attributes:
        applies_guards: Whether the guards in its annotations are part of its tool, as with `@tool`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        local_names: Mapping[str, Any] = {},
        *,
        applies_guards: bool = False,
    ) -> None:
        self.function = function
        self.signature = Signature(function, local_names)
        self.applies_guards = applies_guards

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PythonFunction) and other.function == self.function

    def __deepcopy__(self, _: object) -> Self:
        return self  # A copy of an app runs the same functions.

    @property
    def description(self) -> str:
        return (self.signature.doc.description or "").strip()

    def schema(self) -> Json:
        """Return the inputs' JSON Schema, or raise a ValueError that says why there is none."""
        try:
            return schema_of(self._model, self.signature.doc)
        except (PydanticUserError, NameError) as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"a parameter has no JSON Schema: {reason}") from None

    def convert(self, name: str, given: Any) -> Any:
        """Return an input as Pydantic would write it, such as 5 for "5", or else unchanged."""
        with suppress(ValueError, LookupError):
            model = self._single_inputs.get(name) or self._single_inputs[""]
            value = model.model_validate({name: given})
            options: Json = {"by_alias": True, "exclude_unset": True, "warnings": False}
            written = orjson.loads(value.model_dump_json(round_trip=True, **options))
            # The input is validated again later, so its new form must give the very same value.
            if self._values(model.model_validate(written)) == self._values(value):
                return written[name]
        return given

    def check(self, arguments: Json) -> list[Problem]:
        """Return the errors from the annotations' validators, and any number that would round."""
        return self._validated(arguments)[1]

    def parse(self, arguments: Json) -> Parsed:
        """Return the arguments to freeze, to show and to compare, after defaults and validators."""
        if not (model := self._validated(arguments)[0]):
            return Parsed(arguments, arguments, arguments)
        values, frozen = self._values(model), arguments
        if (fuller := validated.frozen(values, arguments)) != arguments:
            # Freeze defaults only if they survive a round trip through JSON. Otherwise they are
            # generated again when the tool runs.
            with suppress(ValidationError):
                if self._values(self._validate(fuller)) == values:
                    frozen = fuller
        shown, meant = validated.shown(values, arguments), validated.meant(values, arguments)
        return Parsed(frozen, shown, meant)

    async def run(self, arguments: Json) -> Any:
        """Validate the arguments and call the function, in a thread unless it is async."""
        return await self.run_with(self._by_parameter(self._valid(arguments)))

    def inputs(self, arguments: Json) -> dict[str, Any]:
        """Return the Python values that the function would get, by the names of its inputs."""
        given = self._valid(arguments)
        fields = self._model.model_fields
        named = {fields[k].alias or k: v for k, v in vars(given).items() if v is not ABSENT}
        return (given.model_extra or {}) | named

    async def run_with(self, named: dict[str, Any]) -> Any:
        """Call the function with these Python values as they are, by its parameters' names."""
        call = self._call_with(named)
        result = (
            call()
            if inspect.iscoroutinefunction(self.function)
            else await despite_cancellation(in_thread(call))
        )
        return await _finished(result)

    def _valid(self, arguments: Json) -> BaseModel:
        given, problems = self._validated(arguments)
        # The arguments were valid at the proposal, so the time or the code has since changed. The
        # function has not been called, so this is a definite failure.
        if problems or not given:
            raise ToolError("; ".join(map(str, problems)))
        return given

    def _by_parameter(self, given: BaseModel) -> dict[str, Any]:
        more = (given.model_extra or {}).items()
        named = {name: value for name, value in more if name not in self.signature.bound_names}
        return named | {parameter_of(k): v for k, v in vars(given).items() if v is not ABSENT}

    def _call_with(self, named: dict[str, Any]) -> Callable[[], Any]:
        signature = self.signature
        named = named | {name: Context.current() for name in signature.context_names}
        parameters = signature.all_parameters
        rest = next((named.pop(p.name, ()) for p in parameters if p.kind is p.VAR_POSITIONAL), ())
        by_position = rest or hasattr(self.function, "dispatch")  # as `singledispatch` needs
        last = Parameter.POSITIONAL_OR_KEYWORD if by_position else Parameter.POSITIONAL_ONLY
        leading = [named.pop(each.name) for each in parameters if each.kind <= last]
        return partial(self.function, *leading, *rest, **named)

    def _validated(self, arguments: Json) -> tuple[BaseModel | None, list[Problem]]:
        try:
            model = self._validate(arguments)
        except ValidationError as error:
            return None, [
                Problem(pointer(e["loc"]), e["msg"], e["type"] == "missing") for e in error.errors()
            ]
        if not any(unsafe_integers(arguments)):
            return model, []
        rounded = validated.rounded(self._values(model), arguments)
        message = "is too large for a float to hold exactly"
        return model, [Problem(pointer(keys), message) for keys in rounded]

    def _validate(self, arguments: Json) -> BaseModel:
        try:
            return self._model.model_validate(arguments)
        except ValidationError as error:
            if not any(each["type"].endswith(("_type", "instance_of")) for each in error.errors()):
                raise
        # A strict type, such as a strict date, takes its text only from JSON.
        return self._model.model_validate_json(to_json(arguments))

    def _values(self, model: BaseModel) -> Json:
        return {k: v for k, v in validated.unpacked(model).items() if v is not ABSENT}

    @cached_property
    def _model(self) -> type[BaseModel]:
        return model_of(self.signature.parameters, self.signature.hints)

    @cached_property
    def _single_inputs(self) -> dict[str, type[BaseModel]]:
        """A model for each input alone, since the others may be missing. `""` is for `**kwargs`."""
        config, fields = self._model.model_config, self._model.model_fields.values()
        rest = [each for each in self.signature.parameters if each.kind is each.VAR_KEYWORD]
        return {"": model_of(rest, self.signature.hints)} | {
            each.alias or "": create_model(
                "Input", __config__=config, it=(each.annotation or Any, each)
            )
            for each in fields
        }


async def _finished(result: Any) -> Any:
    """Await or exhaust a lazy result, since a coroutine or generator does nothing until then."""
    while inspect.isawaitable(result) or isinstance(result, Future):
        if isinstance(result, Future):
            result = despite_cancellation(in_thread(result.result))
        result = await result
    if isinstance(result, Iterator):
        first = islice(result, MAX_YIELDS + 1)
        items = await despite_cancellation(in_thread(lambda: list(first)))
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
