"""Which language model to ask, and how."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from onceward.agents.model_names import DEFAULT_CONNECTION
from onceward.agents.providers import model_for, provider_name, with_fallbacks
from onceward.app.base import AppModel
from onceward.definition.settings import Price, ProfileOverrides
from onceward.definition.specs import Model
from onceward.definition.variables import Env

_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|secs?|seconds?|m|mins?|minutes?|)", re.IGNORECASE)


def seconds(duration: str | float) -> float:
    """The length of `60 Secs`, `2 mins`, `500ms` or a bare number of seconds."""
    if not (found := _DURATION.fullmatch(str(duration).strip())) or not float(found[1]):
        raise ValueError('write a time above zero, such as "60 Secs"')
    unit = found[2].lower()
    return float(found[1]) * (0.001 if unit == "ms" else 60 if unit.startswith("m") else 1)


def _is_duration(value: str | float) -> str | float:
    seconds(value)
    return value


def _is_count(value: str | int) -> str | int:
    if not str(value).strip().isdecimal() or not int(value):
        raise ValueError('write a whole number above zero, such as "25"')
    return value


def _is_provider(value: str) -> str:
    provider_name(value)
    return value


Duration = Annotated[str | int | float, AfterValidator(_is_duration)]


class LlmModelConfig(AppModel):
    """Each is sent only if it is set, and only to a model that accepts it."""

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None


class LlmModel(AppModel):
    model: str = Field(default="", validation_alias=AliasChoices("model", "name"))
    provider: Annotated[str, AfterValidator(_is_provider)]
    connection_name: str = DEFAULT_CONNECTION
    """Names the variables that hold the key and the address."""
    max_timeout: Duration | None = None
    """For one request, or for one silence in a stream."""
    max_iterations: Annotated[str | int, AfterValidator(_is_count)] | None = None
    """An agent's requests to the model in one turn."""
    modelConfig: LlmModelConfig | None = None
    fallbacks: list["LlmModel"] = Field(default=[])
    """Tried in order, when the one before is unavailable."""
    price: Price | None = None
    profile: ProfileOverrides | None = None
    """Overrides what is known of the model, as in `{"like": "gpt-5.6"}` for an Azure deployment."""

    @property
    def name(self) -> str:
        return self.model

    def resolve(self, env: Env) -> Model:
        """Return the model as the runtime uses it, with its key read from these variables."""
        config = {"model": self.model, "timeout": self.max_timeout and seconds(self.max_timeout)}
        settings = config | dict(self.modelConfig or ()) | {"profile": self.profile}
        model = model_for(self.provider, settings, env, self.connection_name)
        return with_fallbacks(model, self.price, [each.resolve(env) for each in self.fallbacks])

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not self.model and provider_name(self.provider) != "offline":
            raise ValueError("model is required")
        return self
