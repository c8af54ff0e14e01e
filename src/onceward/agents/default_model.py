"""Chooses a model from command-line flags, or from the API keys in the environment."""

from collections.abc import Mapping

from onceward.agents import offline
from onceward.agents.providers import model_for, provider_name, uses_language_model
from onceward.definition.specs import Model
from onceward.errors import config_error

_DEFAULT_MODELS = {
    ("OPENAI_API_KEY", "OPENAI_BASE_URL"): ("openai", "gpt-5.4-mini"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"): ("anthropic", "claude-haiku-4-5"),
    ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"): ("gemini", "gemini-3.8-flash"),
}


def chosen_model(
    provider: str | None, name: str | None, env: Mapping[str, str]
) -> tuple[Model, str]:
    """Return the model that the flags name, and a line that tells the user which it is.

    Without a `provider`, the first vendor whose key or address is in `env` is used. If there is
    none, the provider is `openai` when a model is named, and otherwise `offline`. Raises
    `CONFIG_INVALID` if the provider is unknown, or has no default model and none is named.
    """
    if provider is None:
        found = (pair[0] for names, pair in _DEFAULT_MODELS.items() if any(map(env.get, names)))
        provider = next(found, "openai" if name else "offline")
    try:
        provider = provider_name(provider)
    except ValueError as error:
        raise config_error([str(error)]) from None
    name = name or dict(_DEFAULT_MODELS.values()).get(provider)
    model = model_for(provider, {"model": name}, env)
    if not uses_language_model(model):
        return model, f"{offline.NOTICE} Set OPENAI_API_KEY to use one."
    if not name:
        raise config_error([f"Name the model for {provider}, with --model."])
    return model, f"Model: {name} ({provider})."
