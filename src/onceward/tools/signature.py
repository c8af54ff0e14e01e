"""Reads the name, docstring, parameters and annotations of any callable.

It looks through partials, decorators and callable objects. What a partial has bound is no
parameter, so a model can neither see nor set it.
"""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any, get_args, get_type_hints

import docstring_parser
from pydantic.alias_generators import to_snake

from onceward._base.json_values import Json
from onceward.tools.annotations import InputGuard, is_context, split_guards

_REST, _ANY_STYLE = docstring_parser.Style.REST, docstring_parser.Style.AUTO


class Signature:
    """What a callable says about itself.

    `local_names` are those of the place where it was defined, to which postponed annotations may
    refer.
    """

    def __init__(self, function: Callable[..., Any], local_names: Mapping[str, Any] = {}) -> None:
        self._function = function
        self._local_names = local_names
        self._layers = list(_layers(function))

    @cached_property
    def all_parameters(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(_bare(self._function)).parameters.values()
        return [each for each in parameters if each.name not in self.bound_names]

    @cached_property
    def parameters(self) -> list[inspect.Parameter]:
        """The parameters that are a tool's inputs, which are all but its `Context`."""
        return [each for each in self.all_parameters if each.name not in self.context_names]

    @cached_property
    def bound_names(self) -> frozenset[str]:
        """The parameters that no argument may set, not even through `**kwargs`."""
        partials = (each for each in self._layers if isinstance(each, partial))
        return frozenset(name for each in partials for name in each.keywords)

    @cached_property
    def context_names(self) -> list[str]:
        return [each.name for each in self.all_parameters if is_context(self.hints.get(each.name))]

    @cached_property
    def doc(self) -> docstring_parser.Docstring:
        text = inspect.cleandoc(next(filter(None, self._texts()), ""))
        is_prose = not any(mark in text for mark in ":@\n")  # so there is no style to work out
        return docstring_parser.parse(text, _REST if is_prose else _ANY_STYLE)

    @property
    def guards(self) -> dict[str, list[InputGuard]]:
        """The guards in each input's annotation. Raises `ValueError` for one used as a default."""
        for each in (each for each in self.parameters if isinstance(each.default, InputGuard)):
            example = f"{each.name}: Annotated[..., {type(each.default).__name__}(...)]"
            raise ValueError(f"A guard goes in the annotation, as in `{example}`.")
        found = {p.name: split_guards(self.hints.get(p.name))[1] for p in self.parameters}
        return {name: guards for name, guards in found.items() if guards}

    @cached_property
    def hints(self) -> Json:
        """The parameters' annotations by name. Raises a ValueError if one cannot be resolved."""
        hints = {}
        for each in (each for each in self.all_parameters if each.annotation is not each.empty):
            try:
                hints[each.name] = self._resolved(each.annotation)
            except (NameError, AttributeError, TypeError, SyntaxError) as error:
                raise ValueError(
                    f"an annotation cannot be resolved: {error}. The type of {each.name} is needed "
                    "when the program runs, so import it outside `if TYPE_CHECKING`."
                ) from None
        return hints

    def may_return(self, kind: type) -> bool:
        """Return whether the return annotation is `kind`, or a union with it."""
        written = inspect.signature(_bare(self._function)).return_annotation
        with suppress(NameError, AttributeError, TypeError, SyntaxError):
            return kind in (returned := self._resolved(written), *get_args(returned))
        return kind.__name__ in re.findall(r"\w+", str(written))  # it is only for type checkers

    def _resolved(self, annotation: Any) -> Any:
        inner = self._layers[-1]
        module = sys.modules.get(getattr(inner, "__module__", ""))
        names = getattr(inner, "__globals__", None) or getattr(module, "__dict__", {})
        generic = {each.__name__: each for each in getattr(inner, "__type_params__", ())}
        holder = SimpleNamespace(__annotations__={"it": annotation})
        local = {**generic, **self._local_names}
        return get_type_hints(holder, names, local, include_extras=True)["it"]

    def _texts(self) -> Iterator[str | None]:
        """Yield each layer's own docstring, from the outside in."""
        for each in self._layers:
            if isinstance(each, partial):
                yield vars(each).get("__doc__")
            elif getattr(each, "__name__", "") == "__call__":
                yield each.__doc__ or type(getattr(each, "__self__", None)).__doc__
            elif each.__doc__ != partial.__doc__:  # `wraps` copies that from a partial
                yield inspect.getdoc(each)


def _layers(function: Any) -> Iterator[Any]:
    """Yield a callable and each one inside it, down to the one whose code has the parameters."""
    while isinstance(function, partial) or hasattr(function, "__wrapped__"):
        yield function
        function = function.func if isinstance(function, partial) else function.__wrapped__
    yield (
        function if inspect.isroutine(function) or inspect.isclass(function) else function.__call__
    )


def _bare(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a partial without what `update_wrapper` adds, which would hide what it has bound."""
    if not isinstance(function, partial):
        return function
    return partial(_bare(function.func), *function.args, **function.keywords)


def name_of(function: Callable[..., Any]) -> str:
    """Return a callable's name. That of an object is its class's name in snake case."""
    if isinstance(function, partial) and not hasattr(function, "__name__"):
        return name_of(function.func)
    name = getattr(function, "__name__", None) or to_snake(type(function).__name__)
    inner = getattr(function, "__wrapped__", None)
    return (
        name_of(inner) if isinstance(inner, partial) and name not in vars(inner).values() else name
    )


def callers_locals() -> Json:
    """Return the local names of whatever called the function that calls this one."""
    here = inspect.currentframe()
    frame = here and here.f_back and here.f_back.f_back
    names: Json = {}
    while frame and frame.f_locals is not frame.f_globals:
        names = dict(frame.f_locals) | names
        is_class_body = "__qualname__" in frame.f_locals
        frame = frame.f_back if is_class_body else None
    return names
