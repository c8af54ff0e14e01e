"""A function's parameters as a Pydantic model, and as the JSON Schema that a model is shown."""

import dataclasses
import inspect
import typing
from collections.abc import Iterable, Mapping
from contextlib import suppress
from inspect import Parameter
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin, get_type_hints

import typing_extensions
from docstring_parser import Docstring
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.errors import PydanticInvalidForJsonSchema
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import PydanticOmit

from onceward._base.json_values import Json
from onceward.tools.annotations import description_in, split_guards


def model_of(parameters: Iterable[Parameter], hints: Mapping[str, Any]) -> type[BaseModel]:
    """Return a model that validates arguments. Each field's `alias` is its parameter's name."""
    fields: dict[str, Any] = {}
    extra: Any = "forbid"
    for position, each in enumerate(_with_keywords_unpacked(parameters, hints)):
        hint, default = split_guards(each.annotation)[0], each.default
        _admit_typed_dicts(hint, set())
        if each.kind is each.VAR_KEYWORD:
            extra = "allow"
            if hint is not Any:
                fields["__pydantic_extra__"] = dict[str, hint]  # type: ignore[valid-type]
        elif each.kind is not each.VAR_POSITIONAL or hint is not Any:
            if each.kind is each.VAR_POSITIONAL:
                hint, default = tuple[hint, ...], ()  # type: ignore[valid-type]
            # An alias, because a parameter may have a name that Pydantic keeps for itself.
            named = Annotated[hint, Field(alias=each.name)]  # type: ignore[valid-type]
            fields[f"{position}_{each.name}"] = named, ... if default is each.empty else default
    config = ConfigDict(extra=extra, arbitrary_types_allowed=True)
    return create_model("Arguments", __config__=config, **fields)


def parameter_of(field: str) -> str:
    """Return the name of the parameter that a field of `model_of` stands for."""
    return field.partition("_")[2]


def schema_of(model: type[BaseModel], doc: Docstring, *, reads_annotated: bool = True) -> Json:
    """Return a model's JSON Schema, with the descriptions of the parameters in a docstring."""
    schema = model.model_json_schema(schema_generator=_Described if reads_annotated else _ForModels)
    del schema["title"]
    for parameter in doc.params:
        field = schema["properties"].get(parameter.arg_name.lstrip("\\*"))
        if parameter.description and field is not None:
            field.setdefault("description", parameter.description)
    return schema


def _with_keywords_unpacked(
    parameters: Iterable[Parameter], hints: Mapping[str, Any]
) -> Iterable[Parameter]:
    """Yield the parameters with resolved annotations, and `**kwargs: Unpack[T]` as T's keys."""
    for each in parameters:
        hint = hints.get(each.name, Any)
        if each.kind is each.VAR_KEYWORD and get_origin(hint) in _UNPACK:
            [keys] = get_args(hint)
            for name, (kind, is_required) in _keys_of(keys).items():
                default = Parameter.empty if is_required else ABSENT
                yield Parameter(name, each.KEYWORD_ONLY, default=default, annotation=kind)
        else:
            yield each.replace(annotation=hint)


ABSENT: Any = type("Absent", (), {})()
"""The default of a key of `**kwargs`, which is left out of the call unless it is given."""
_UNPACK = typing.Unpack, typing_extensions.Unpack


def _keys_of(typed_dict: Any) -> dict[str, tuple[Any, bool]]:
    """Return the annotation of each key of a `TypedDict`, and whether the key is required."""
    keys = {}
    for name, hint in get_type_hints(typed_dict, include_extras=True).items():
        # `__required_keys__` overlooks these two markers if annotations are postponed.
        is_marked = (marker := get_origin(hint)) in (Required, NotRequired)
        is_required = marker is Required if is_marked else name in typed_dict.__required_keys__
        keys[name] = get_args(hint)[0] if is_marked else hint, is_required
    return keys


def _admit_typed_dicts(hint: Any, seen: set[int]) -> None:
    """Let Pydantic read each `typing.TypedDict` in an annotation, which it refuses on Python 3.11.

    The class gets the hook that Pydantic looks for, which gives the schema of an equal class from
    `typing_extensions`.
    """
    kind: Any = get_origin(hint) or hint
    inside = list(get_args(hint))
    is_class = inspect.isclass(kind)
    if is_class and id(kind) not in seen:
        seen.add(id(kind))
        if typing_extensions.is_typeddict(kind) or dataclasses.is_dataclass(kind):
            with suppress(NameError):  # Pydantic reports it, or finds the name by itself
                inside += get_type_hints(kind).values()
        if typing.is_typeddict(kind) and not hasattr(kind, "__get_pydantic_core_schema__"):
            keys = {
                name: Required[value] if is_required else NotRequired[value]
                for name, (value, is_required) in _keys_of(kind).items()
            }
            equal = typing_extensions.TypedDict(kind.__name__, keys)  # type: ignore[misc]
            for name in vars(kind).keys() & {"__doc__", "__module__", "__pydantic_config__"}:
                setattr(equal, name, getattr(kind, name))
            kind.__get_pydantic_core_schema__ = lambda _, handler: handler.generate_schema(equal)
    for each in inside:
        _admit_typed_dicts(each, seen)


class _ForModels(GenerateJsonSchema):
    """Generates schemas without field titles, which only repeat the names and cost tokens."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> Json:
        try:
            described = super().default_schema(schema)
        except PydanticInvalidForJsonSchema:  # such as a client, which then keeps its default
            raise PydanticOmit from None
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}

    def generate_inner(self, schema: Any) -> Json:
        try:
            return super().generate_inner(schema)
        except PydanticInvalidForJsonSchema:
            if schema["type"] not in ("function-before", "function-wrap", "function-plain"):
                raise
            return {}  # a validator makes the value, and only it knows from what


class _Described(_ForModels):
    """Also takes the text in a field's `Annotated` as its description."""

    def model_schema(self, schema: Any) -> Json:
        hints = {
            field.alias or name: Annotated[field.annotation, None, *field.metadata]
            for name, field in schema["cls"].model_fields.items()
        }
        return _with_descriptions(super().model_schema(schema), hints)

    def dataclass_schema(self, schema: Any) -> Json:
        return _with_descriptions(super().dataclass_schema(schema), _hints_of(schema["cls"]))

    def typed_dict_schema(self, schema: Any) -> Json:
        return _with_descriptions(super().typed_dict_schema(schema), _hints_of(schema.get("cls")))


def _hints_of(kind: Any) -> Json:
    with suppress(NameError, TypeError, PydanticUserError):
        return get_type_hints(kind, include_extras=True)
    return {}


def _with_descriptions(schema: Json, hints: Json) -> Json:
    for name, field in schema.get("properties", {}).items():
        if description := description_in(hints.get(name)):
            field.setdefault("description", description)
    return schema
