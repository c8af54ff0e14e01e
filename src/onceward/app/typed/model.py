"""`Model`: which language model to ask, and how."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from typing import Any, TypedDict

from onceward.agents.model_names import DEFAULT_CONNECTION, split_model_name
from onceward.app.llm_model import LlmModel
from onceward.app.typed.base import Options, milliseconds
from onceward.definition import specs
from onceward.definition.settings import Price
from onceward.definition.variables import Env


class ModelSettings(TypedDict, total=False):
    """Each setting is sent only if it is given, and only to a model that accepts it."""

    temperature: float
    max_tokens: int
    top_p: float
    top_k: int
    frequency_penalty: float
    presence_penalty: float


@dataclass(frozen=True)
class Model(Options):
    """A language model with its settings. Where you need none, its name alone will do.

    Args:
        name: `"provider:name"`, such as `"openai:gpt-5.4-mini"`, or `"offline"` for no model.
        timeout: How long one request may take, or one silence in a stream.
        settings: Such as `{"temperature": 0}`.
        fallbacks: Models to try in order, when the one before is unavailable.
        price: What its tokens cost, for budgets.
        profile: Overrides what is known of the model, as `{"like": "gpt-5.6"}` does for an Azure
            deployment.
        connection: Has the key and address read from `CONNECTION_<NAME>_API_KEY` and
            `CONNECTION_<NAME>_BASE_URL`, if those are set, and not from the provider's variables.

    Raises:
        ValueError: If the name or a setting is wrong.
    """

    name: str
    _: KW_ONLY
    timeout: timedelta | None = None
    settings: ModelSettings = field(default_factory=ModelSettings)
    fallbacks: Sequence["str | Model"] = ()
    price: Price | None = None
    profile: Mapping[str, Any] | None = None
    connection: str = DEFAULT_CONNECTION

    def __post_init__(self) -> None:
        as_llm_model(self)

    def resolve(self, env: Env) -> specs.Model:
        """Return the model as the runtime uses it, with its key read from these variables."""
        return as_llm_model(self).resolve(env)


def as_llm_model(model: str | Model | LlmModel) -> LlmModel:
    if isinstance(model, LlmModel):
        return model
    if isinstance(model, str):
        model = Model(model)
    if not isinstance(model, Model):
        raise ValueError(
            f'model must be "provider:name" or a Model, not {type(model).__name__}. '
            "To test with a ScriptedModel, give it to app.open(model=...)."
        )
    provider, name = split_model_name(model.name)
    timeout_ms = milliseconds("timeout", model.timeout)
    fallbacks = [model.fallbacks] if isinstance(model.fallbacks, str) else model.fallbacks
    return LlmModel.from_dict(
        {
            "provider": provider,
            "model": name,
            "connection_name": model.connection,
            "max_timeout": None if timeout_ms is None else f"{timeout_ms}ms",
            "modelConfig": model.settings or None,
            "fallbacks": list(map(as_llm_model, fallbacks)),
            "price": model.price,
            "profile": model.profile and dict(model.profile),
        }
    )
