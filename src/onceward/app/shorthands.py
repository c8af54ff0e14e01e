"""The arguments `model` and `instructions`, which `App` and `Agent` store in longer fields."""

from typing import Any

from pydantic.alias_generators import to_camel

from onceward._base.json_values import Json
from onceward.app.prompt import Prompt
from onceward.app.typed.model import as_llm_model

SHORTHANDS = ("model", "instructions")


def expanded(data: Any, model_field: str) -> Any:
    """Return a model's arguments with each shorthand replaced by the field that it stands for."""
    if not isinstance(data, dict) or data.keys().isdisjoint(SHORTHANDS):
        return data
    fields: Json = dict(data)
    for short, long, convert in (
        ("model", model_field, as_llm_model),
        ("instructions", "prompt", _as_prompt),
    ):
        if (value := fields.pop(short, None)) is None:
            continue
        if fields.get(long) or fields.get(to_camel(long)):
            raise ValueError(f"Give {short} or {long}, and not both.")
        fields[long] = convert(value)
    return fields


def _as_prompt(instructions: object) -> Prompt:
    if not isinstance(instructions, str):
        raise ValueError(f"instructions must be a string, not {type(instructions).__name__}.")
    return Prompt(system=instructions)
