"""Reading the annotations of a tool's parameters, for its `Context`, guards and descriptions."""

from types import NoneType, UnionType
from typing import Annotated, Any, NoReturn, NotRequired, Required, Union, get_args, get_origin

from onceward.tools.context import Context


class InputGuard:
    """The base of `Bound`, `Choose` and the other guards that go in a parameter's `Annotated`."""

    def __get_pydantic_core_schema__(self, *_: object) -> NoReturn:
        # `split_guards` removes the guards that it honours. Any other would let the model set
        # an input that its author meant to guard.
        raise ValueError(
            f"{type(self).__name__} must annotate a whole parameter of a tool. For a field inside "
            'one, use the tool\'s option guards={"parameter.field": ...}.'
        )


def split_guards(hint: Any) -> tuple[Any, list[InputGuard]]:
    """Return an annotation without its guards, and those guards. It may be `... | None`."""
    if inner := _inside_optional(hint):
        bare, guards = split_guards(inner)
        return (bare | None, guards) if guards else (hint, [])
    if get_origin(hint) is not Annotated:
        return hint, []
    bare, *metadata = get_args(hint)
    if not (guards := [each for each in metadata if isinstance(each, InputGuard)]):
        return hint, []
    others = [each for each in metadata if not isinstance(each, InputGuard)]
    return (Annotated[(bare, *others)] if others else bare), guards


def is_context(hint: Any) -> bool:
    hint = _inside_optional(hint) or hint
    hint = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    return (get_origin(hint) or hint) is Context


def description_in(hint: Any) -> str | None:
    """Return the text in `Annotated[T, "text"]` or in its `Doc`. It may be `... | None`."""
    if get_origin(hint) in (Required, NotRequired):
        return description_in(get_args(hint)[0])
    if get_origin(hint) is not Annotated:
        return description_in(inner) if (inner := _inside_optional(hint)) else None
    inner, *metadata = get_args(hint)
    texts = [getattr(each, "documentation", each) for each in reversed(metadata)]
    return next((text for text in texts if isinstance(text, str)), None) or description_in(inner)


def _inside_optional(hint: Any) -> Any:
    """Return `T` for `T | None`, and None for any other annotation."""
    others = [each for each in get_args(hint) if each is not NoneType]
    return others[0] if get_origin(hint) in (Union, UnionType) and len(others) == 1 else None
