"""The base of all builders, whose chained setters fill a dict for `Model(**dict)`."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

from onceward._base.json_values import Json

T = TypeVar("T")
B = TypeVar("B", bound="Builder")


class Builder:
    """Collects a model's arguments. Each `set_` method takes one value and returns the builder."""

    def __init__(self) -> None:
        self._fields: Json = {}

    def build(self) -> Json:
        """Return the arguments as a dict, to use as in `Agent(**builder.build())`."""
        return dict(self._fields)


class Sets(Generic[T]):
    """A builder's `set_x` method, which sets the field `x` unless `field` names another."""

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
    """A builder's method that appends one item to a list field."""

    def _put(self, fields: Json, value: T) -> None:
        fields[self.field] = [*fields.get(self.field, ()), value]
