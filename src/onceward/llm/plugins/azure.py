"""Providers for Azure OpenAI: OpenAI's APIs at a resource's own URL, with the key in `api-key`."""

from typing import ClassVar
from urllib.parse import quote, urlencode

from onceward._base.json_values import Json
from onceward.llm.plugins.openai_chat import AZURE_DOMAINS, OpenAICompatibleProvider
from onceward.llm.plugins.openai_responses import OpenAIResponsesProvider
from onceward.llm.plugins.wire import WireProvider


class _Azure(WireProvider):
    """The endpoint and authentication that both Azure providers share."""

    vendor = "azure.ai.openai"
    key_variable = "AZURE_OPENAI_API_KEY"
    url_variable = "AZURE_OPENAI_ENDPOINT"
    default_url: ClassVar[str | None] = None

    def _auth(self, key: str) -> dict[str, str]:
        return {"api-key": key}

    def _is_vendor(self, host: str) -> bool:
        return host.endswith(AZURE_DOMAINS)

    def _resource(self, state: Json) -> str:
        return str(state["url"].removesuffix("/v1").removesuffix("/openai"))


class AzureResponsesProvider(_Azure, OpenAIResponsesProvider):
    """Calls the Responses API on Azure, always through v1, as the older dated APIs lack it."""

    name: ClassVar[str] = "azure_openai_responses"

    def _url(self, state: Json) -> str:
        return f"{self._resource(state)}/openai/v1/responses"


class AzureOpenAIProvider(_Azure, OpenAICompatibleProvider):
    """Calls Chat Completions on Azure OpenAI. The provider's name is `azure_openai`.

    `config["model"]` is the deployment's name. The resource's URL is `config["base_url"]` or
    `AZURE_OPENAI_ENDPOINT`, and the key is `config["api_key"]` or `AZURE_OPENAI_API_KEY`. The v1
    API is used unless `config["api_version"]` selects a dated version. `WireProvider` lists the
    other config keys.
    """

    name: ClassVar[str] = "azure_openai"
    responses_provider = AzureResponsesProvider
    variables: ClassVar = {"api_version": ("OPENAI_API_VERSION",)}

    def get_config_schema(self) -> Json:
        return {**super().get_config_schema(), "api_version": {"type": "string"}}

    def _wants_completion_tokens(self, host: str) -> bool:
        return True

    def _url(self, state: Json) -> str:
        config, resource = state["config"], self._resource(state)
        if not config.get("api_version"):
            return f"{resource}/openai/v1/chat/completions"
        deployment = quote(config["model"], safe="")
        query = urlencode({"api-version": config["api_version"]})
        return f"{resource}/openai/deployments/{deployment}/chat/completions?{query}"
