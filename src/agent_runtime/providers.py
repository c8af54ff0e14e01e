"""From a provider's name to a model. Its key and address are looked up when it is used."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from agent_core import ConfigError, plugins
from agent_core.errors import unknown_name
from agent_core.plugins.wire import WireProvider
from agent_core.types import Json
from agent_runtime.definition import Model
from agent_runtime.offline import OfflineProvider
from agent_runtime.settings import Price

Env = Mapping[str, str]


class OllamaProvider(plugins.OpenAICompatibleProvider):
    key_variable = "OLLAMA_API_KEY"
    url_variable = "OLLAMA_BASE_URL"
    default_url = "http://127.0.0.1:11434/v1"

    def _is_vendor(self, host: str) -> bool:
        return host == "ollama.com"


PROVIDERS: Mapping[str, type] = {
    "openai": plugins.OpenAICompatibleProvider,
    "openai_responses": plugins.OpenAIResponsesProvider,
    "azure": plugins.AzureOpenAIProvider,
    "anthropic": plugins.AnthropicProvider,
    "gemini": plugins.GeminiProvider,
    "ollama": OllamaProvider,
    "offline": OfflineProvider,
}
_SPELLINGS = {name.replace("_", ""): name for name in PROVIDERS}
_SPELLINGS |= {"azureopenai": "azure", "openaicompatible": "openai"}


def provider_name(written: str) -> str:
    """`openai` for `Open AI`, and so on, or a ValueError."""
    if name := _SPELLINGS.get(re.sub(r"[\s_-]", "", written).lower()):
        return name
    raise ValueError(unknown_name("provider", written, PROVIDERS))


def model_for(provider: str, config: Json, env: Env, connection: str | None = None) -> Model:
    wire = PROVIDERS[provider_name(provider)]
    config = {key: value for key, value in config.items() if value is not None}
    if not issubclass(wire, WireProvider):
        return Model(wire, config)
    return Model(wire, partial(_connected, wire, config, env, connection))


def with_fallbacks(model: Model, price: Price | None, others: Iterable[Model]) -> Model:
    chain = tuple(each for other in others for each in (other, *other.fallbacks))
    return replace(model, price=price, fallbacks=chain)


def connection_variables(connection: str) -> tuple[str, str]:
    """The variables that hold a named connection's key and address."""
    prefix = "CONNECTION_" + re.sub(r"[\W_]+", "_", connection).strip("_").upper()
    return f"{prefix}_API_KEY", f"{prefix}_BASE_URL"


def _connected(wire: type[WireProvider], config: Json, env: Env, connection: str | None) -> Json:
    """A key goes only to the address that it was set beside, or else to its vendor."""
    own = connection_variables(connection) if connection else ()
    key, url = own if any(map(env.get, own)) and own else (wire.key_variable, wire.url_variable)
    found: dict[str, Any] = {"base_url": env.get(url) or wire.default_url, "api_key": env.get(key)}
    if config.get("base_url", found["base_url"]) not in (found["base_url"], wire.default_url):
        found = {}
    if wire is plugins.AzureOpenAIProvider:
        found["api_version"] = env.get("OPENAI_API_VERSION")
    settled = found | config
    if not settled["base_url"]:
        raise ConfigError(f"The model has no address. Set {url}.")
    if not settled.get("api_key") and wire().needs_key(settled["base_url"]):
        names = " or ".join(dict.fromkeys([key, *own[:1]]))
        raise ConfigError(f"The model has no key. Set {names}.")
    return settled
