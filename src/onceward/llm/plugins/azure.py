"""Azure OpenAI: OpenAI's wires at a resource's own address, with the key in `api-key`."""

from typing import ClassVar
from urllib.parse import quote, urlencode

from onceward._base.json_values import Json
from onceward.llm.plugins.openai_chat import AZURE_DOMAINS, OpenAICompatibleProvider
from onceward.llm.plugins.openai_responses import OpenAIResponsesProvider
from onceward.llm.plugins.wire import WireProvider


class _Azure(WireProvider):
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
    """It always uses v1, since the older dated APIs have no Responses."""

    name: ClassVar[str] = "azure_openai_responses"

    def _url(self, state: Json) -> str:
        return f"{self._resource(state)}/openai/v1/responses"


class AzureOpenAIProvider(_Azure, OpenAICompatibleProvider):
    """`model` names the deployment. With `api_version`, the dated API is used instead of v1."""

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
