"""Binding a tool's `prepare`, `review`, `check` and `reconcile` functions to their inputs.

A parameter that matches no input would make the function decide on the wrong data, and an action
could then skip its review. Such a parameter is therefore reported as an error at start-up.
"""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from inspect import Parameter
from typing import Any, get_origin

from pydantic import BaseModel, TypeAdapter

from onceward._base.json_schema import Shapes, with_defaults
from onceward._base.json_values import Json, merged
from onceward._base.suggestions import unknown_name
from onceward.definition.specs import Run
from onceward.ledger.findings import Failed, Pending, Succeeded
from onceward.results import EffectRecord
from onceward.tools.python import PythonFunction
from onceward.tools.signature import name_of

_NAMES_FOR_ALL = ("arguments", "args", "inputs", "params", "parameters", "kwargs")


def hook(function: Callable[..., Any], schema: Json, tool: PythonFunction | None = None) -> Run:
    """Return a callable that passes a tool's arguments to a hook function.

    The function gets the inputs that its parameters name. It gets all of them as one value if its
    only parameter is named `arguments` or the like, or is annotated as a dict or a model.
    Given the `tool`'s own function, the inputs are what that would get, after its validators.

    Raises:
        ValueError: If the function is a generator, or has a parameter that matches no input and is
            not a constant of its own.
    """
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ValueError(f"{name_of(function)} must return its answer, and not yield it.")
    inner, shapes = PythonFunction(function), Shapes(schema)
    parameters = {each.name: each for each in inner.signature.parameters}
    named = [name for name, p in parameters.items() if p.kind is not p.VAR_KEYWORD]
    inputs = [name for fields in shapes.said("properties") for name in fields]
    untaken = [name for name in inputs if name not in named]
    unmatched = [parameters[name] for name in named if name not in inputs]
    if len(parameters) == len(unmatched) == 1 and _asks_for_all(unmatched[0], inner, shapes):

        def run_with_all(given: Json) -> Any:
            whole = merged(given, tool.parse(given).shown) if tool else given
            return inner.run({named[0]: with_defaults(whole, shapes)})

        return run_with_all

    has_inputs = len(unmatched) < len(parameters)
    # An MCP tool's inputs may be unknown until its server lists them. It is bound again then.
    for each in unmatched if shapes.said("properties") else ():
        if not (has_inputs and _is_setting(each, untaken)):
            problem = unknown_name(f"input for {name_of(function)}", each.name, inputs)
            if each.name in ("ctx", "context"):
                raise ValueError(f"{problem} To take the context, annotate it as onceward.Context.")
            raise ValueError(f"{problem} To take all inputs as a dict, name it `arguments`.")

    def run(given: Json) -> Any:
        whole = with_defaults(given, shapes) | (tool.inputs(given) if tool else {})
        own = {k: v for k, v in whole.items() if len(named) < len(parameters) or k in named}
        return inner.run_with(own) if tool else inner.run(own)

    return run


def reconciler(function: Callable[..., Any]) -> Run:
    """Return a callable that gives an effect's record to a `reconcile` function, both ways as JSON.

    Raises:
        ValueError: If the function needs any argument but the record and a `Context`.
    """
    inner = PythonFunction(function)
    required = [each.name for each in inner.signature.parameters if each.default is Parameter.empty]
    if len(required) != 1:
        raise ValueError(f"{name_of(function)} must take one argument: the effect's record.")

    async def run(record: Json) -> Json | None:
        match await inner.run({required[0]: EffectRecord.model_validate(record)}):
            case Succeeded(data=data):
                return {"state": "succeeded", "data": data}
            case Failed(reason=reason, not_found=not_found):
                return {"state": "failed", "reason": reason, "not_found": not_found}
            case None | Pending():
                return None
            case other:
                wanted = "Succeeded(...), Failed(...) or None"
                raise TypeError(f"reconcile must return {wanted}, not {type(other).__name__}.")

    return run


def _asks_for_all(parameter: Parameter, function: PythonFunction, shapes: Shapes) -> bool:
    """Return whether a hook's only parameter is meant to receive all the inputs."""
    if parameter.kind is Parameter.VAR_POSITIONAL:
        return False
    hint = function.signature.hints.get(parameter.name, Any)
    hint = hint.__origin__ if hasattr(hint, "__metadata__") else hint  # inside `Annotated`
    if hint is Any:
        return parameter.name in _NAMES_FOR_ALL
    kind = get_origin(hint) or hint
    inputs = [name for fields in shapes.said("properties") for name in fields]
    if isinstance(kind, type) and issubclass(kind, Mapping):
        # If an input is itself an object, the parameter may be a misspelling of that input.
        has_object = any("object" in shapes.field(name).said("type") for name in inputs)
        return parameter.name in _NAMES_FOR_ALL or not (has_object or _resembles(parameter, inputs))
    if isinstance(kind, type) and (issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)):
        schema = TypeAdapter(kind).json_schema()
        fields = [name for each in Shapes(schema).said("properties") for name in each]
        return not inputs or {*fields} <= {*inputs}
    return False


def _is_setting(parameter: Parameter, inputs: list[str]) -> bool:
    """Return whether a parameter is the hook's own constant, as in `lambda amount, limit=500`.

    A falsy default, such as 0 or None, does not count. It suggests an input that may be absent.
    """
    has_value = parameter.default is not Parameter.empty and bool(parameter.default)
    return has_value and not _resembles(parameter, inputs)


def _resembles(parameter: Parameter, inputs: list[str]) -> bool:
    name, known = parameter.name.lower(), [each.lower() for each in inputs]
    shares_a_word = not {*name.split("_")}.isdisjoint(known)
    return shares_a_word or bool(get_close_matches(name, known, cutoff=0.65))
