"""The one mechanism behind every builder: chained setters that fill a dict for `Model(**dict)`."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

from onceward._base.json_values import Json

T = TypeVar("T")
B = TypeVar("B", bound="Builder")


class Builder:
    def __init__(self) -> None:
        self._fields: Json = {}

    def build(self) -> Json:
        return dict(self._fields)


class Sets(Generic[T]):
    """A builder's `set_x` method. It sets the field `x`, unless another is named."""

    def __init__(self, field: str = "") -> None:
        self.field = field

    def __set_name__(self, owner: type, name: str) -> None:
        self.field = self.field or name.removeprefix("set_")

    @overload
    def __get__(self, builder: None, owner: type) -> Self: ...

    @overload
    def __get__(self, builder: B, owner: type) -> Callable[[T], B]: ...

    def __get__(self, builder: Any, owner: type) -> Any:
        def setter(*unnamed: T, **named: T) -> Any:
            if len(values := [*unnamed, *named.values()]) != 1:
                raise TypeError(f"The setter of {self.field} takes one value.")
            self._put(builder._fields, values[0])
            return builder

        return self if builder is None else setter

    def _put(self, fields: Json, value: T) -> None:
        fields[self.field] = value


class Adds(Sets[T]):
    """A singular setter, which appends to a list."""

    def _put(self, fields: Json, value: T) -> None:
        fields[self.field] = [*fields.get(self.field, ()), value]
