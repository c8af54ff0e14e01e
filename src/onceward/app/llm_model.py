"""`LlmModel`: the language model that an app or an agent uses, and its settings."""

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
    """Return the seconds in a duration such as `60 Secs`, `2 mins`, `500ms` or a bare number.

    Raises:
        ValueError: If the duration cannot be read, or is zero.
    """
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
    """Sampling settings. Each is sent only if it is set, and only to a model that accepts it.

    Args:
        temperature: How random the reply is, from 0 to 2.
        max_tokens: The most tokens that the model may write in one reply.
        top_p: Sample only from the likeliest tokens that together have this probability.
        top_k: Sample only from this many of the likeliest tokens.
        frequency_penalty: From -2 to 2. A positive value discourages tokens by how often they have
            appeared.
        presence_penalty: From -2 to 2. A positive value discourages tokens that have appeared at
            all.
    """

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None


class LlmModel(AppModel):
    """A language model, and how to reach it.

    Args:
        model: The provider's name for the model. It can also be given as `name`. Only the offline
            provider needs none.
        provider: The provider, such as `"Open AI"` or `"Anthropic"`.
        connection_name: Names the environment variables that hold the key and the address. `"Team
            Key"` reads `CONNECTION_TEAM_KEY_API_KEY` and `CONNECTION_TEAM_KEY_BASE_URL`. If neither
            is set, the provider's usual variables are read.
        max_timeout: How long to wait for a reply, or for the next part of a streamed reply. Give
            seconds, or text such as `"60 Secs"`.
        max_iterations: The most requests that an agent may make to the model in one turn.
        modelConfig: Sampling settings, such as the temperature.
        fallbacks: The models to try, in order, when this one is unavailable.
        price: The price of a million tokens. Budgets that limit cost need it.
        profile: Overrides the built-in profile of the model's capabilities, as in `{"like":
            "gpt-5.6"}` for an Azure deployment.

    Raises:
        pydantic.ValidationError: If an argument is unknown or wrong.
    """

    model: str = Field(default="", validation_alias=AliasChoices("model", "name"))
    provider: Annotated[str, AfterValidator(_is_provider)]
    connection_name: str = DEFAULT_CONNECTION
    max_timeout: Duration | None = None
    max_iterations: Annotated[str | int, AfterValidator(_is_count)] | None = None
    modelConfig: LlmModelConfig | None = None
    fallbacks: list["LlmModel"] = Field(default=[])
    price: Price | None = None
    profile: ProfileOverrides | None = None

    @property
    def name(self) -> str:
        """Another name for `model`."""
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
