"""Builds a `Model` from a provider's name.

The model's key and address are read from the environment each time that the model is used.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar
from urllib.parse import urlsplit

from onceward._base.json_values import Json
from onceward._base.suggestions import unknown_name
from onceward.agents.offline import OfflineProvider
from onceward.definition.settings import Price
from onceward.definition.specs import Model
from onceward.definition.variables import Env
from onceward.llm import ConfigError, plugins
from onceward.llm.plugins.wire import WireProvider


class _Host(plugins.OpenAICompatibleProvider):
    """A hosted or local service that implements OpenAI's Chat Completions API."""

    keyed_host: ClassVar[str]
    """The host that requires an API key. A self-hosted server may not need any."""

    def _is_vendor(self, host: str) -> bool:
        return host == self.keyed_host


def _host(vendor: str, prefix: str, url: str, keyed_host: str | None = None) -> type:
    """Return a provider class that reads `PREFIX_API_KEY` and `PREFIX_BASE_URL`."""
    variables = {"key_variable": f"{prefix}_API_KEY", "url_variable": f"{prefix}_BASE_URL"}
    host = urlsplit(url).hostname if keyed_host is None else keyed_host
    fields = {"vendor": vendor, "default_url": url, "keyed_host": host, **variables}
    return type(f"{prefix.title()}Provider", (_Host,), fields)


PROVIDERS: Mapping[str, type] = {
    "openai": plugins.OpenAICompatibleProvider,
    "openai_responses": plugins.OpenAIResponsesProvider,
    "azure": plugins.AzureOpenAIProvider,
    "anthropic": plugins.AnthropicProvider,
    "gemini": plugins.GeminiProvider,
    "vertex": plugins.VertexGeminiProvider,
    "bedrock": plugins.BedrockAnthropicProvider,
    "openrouter": _host("openrouter", "OPENROUTER", "https://openrouter.ai/api/v1"),
    "groq": _host("groq", "GROQ", "https://api.groq.com/openai/v1"),
    "deepseek": _host("deepseek", "DEEPSEEK", "https://api.deepseek.com"),
    "mistral": _host("mistral_ai", "MISTRAL", "https://api.mistral.ai/v1"),
    "vllm": _host("vllm", "VLLM", "http://127.0.0.1:8000/v1", keyed_host=""),
    "ollama": _host("ollama", "OLLAMA", "http://127.0.0.1:11434/v1", keyed_host="ollama.com"),
    "offline": OfflineProvider,
}
_SPELLINGS = {name.replace("_", ""): name for name in PROVIDERS}
_SPELLINGS |= {"azureopenai": "azure", "openaicompatible": "openai", "mistralai": "mistral"}
_SPELLINGS |= dict.fromkeys(("vertexai", "googlevertex", "googlevertexai"), "vertex")
_SPELLINGS |= dict.fromkeys(("awsbedrock", "amazonbedrock"), "bedrock")


def provider_name(written: str) -> str:
    """Return a provider's standard name, such as `openai` for `Open AI`, or raise ValueError."""
    if name := _SPELLINGS.get(re.sub(r"[\s_-]", "", written).lower()):
        return name
    raise ValueError(unknown_name("provider", written, PROVIDERS))


def model_for(provider: str, config: Json, env: Env, connection: str | None = None) -> Model:
    """Return a model of the named provider, whose key and address come from `env`.

    If `connection` is given and either of its variables is set, they replace the provider's usual
    variables. Raises ValueError if the provider is unknown.
    """
    wire = PROVIDERS[provider_name(provider)]
    if wire is plugins.VertexGeminiProvider and str(config.get("model")).startswith("claude"):
        wire = plugins.VertexAnthropicProvider
    config = {key: value for key, value in config.items() if value is not None}
    if not issubclass(wire, WireProvider):
        return Model(wire, config)
    return Model(wire, partial(_connected, wire, config, env, connection))


def uses_language_model(model: Model) -> bool:
    """Return whether a language model stands behind `model`, as it does for almost any provider.

    A provider class opts out by setting `uses_language_model = False`. Such a provider is sent no
    system prompt, is not asked to plan, has no context window, and is not charged to budgets.
    """
    return bool(getattr(model.provider, "uses_language_model", True))


def with_fallbacks(model: Model, price: Price | None, others: Iterable[Model]) -> Model:
    """Return `model` with this price, and with `others` and their fallbacks as its fallbacks."""
    chain = tuple(each for other in others for each in (other, *other.fallbacks))
    return replace(model, price=price, fallbacks=chain)


def connection_variables(connection: str) -> tuple[str, str]:
    """Return the names of the variables that hold a named connection's key and address."""
    prefix = "CONNECTION_" + re.sub(r"[\W_]+", "_", connection).strip("_").upper()
    return f"{prefix}_API_KEY", f"{prefix}_BASE_URL"


def _connected(wire: type[WireProvider], config: Json, env: Env, connection: str | None) -> Json:
    """Return `config` with the key and address from `env`, or raise ConfigError if one is lacking.

    A key from the environment is sent only to the address that is set beside it, or to its vendor.
    """
    own = connection_variables(connection) if connection else ()
    key, url = own if any(map(env.get, own)) and own else (wire.key_variable, wire.url_variable)
    found: dict[str, Any] = {"base_url": env.get(url) or wire.default_url, "api_key": env.get(key)}
    if config.get("base_url", found["base_url"]) not in (found["base_url"], wire.default_url):
        found = {}
    for name, variables in wire.variables.items():
        found[name] = next(filter(None, map(env.get, variables)), None)
    # The provider must not read the process's own environment, since `env` replaces that.
    settled: Json = found | config | {"reads_key_variable": False}
    provider = wire()
    settled["base_url"] = settled.get("base_url") or provider.own_url(settled)
    if not settled["base_url"]:
        raise ConfigError(f"The model has no address. Set {url}.")
    if not settled.get("api_key") and provider.needs_key(settled["base_url"]):
        names = " or ".join(dict.fromkeys([key, *own[:1]]))
        raise ConfigError(f"The model has no key. Set {names}.")
    return settled
