"""Providers for Gemini and Claude on Google's Vertex AI, with credentials from `google-auth`."""

import threading
from functools import lru_cache
from typing import Any, ClassVar
from urllib.parse import quote

import orjson

from onceward._base.json_values import Json
from onceward._base.threads import in_thread
from onceward.llm import transport
from onceward.llm.errors import ConfigError, ProviderError
from onceward.llm.plugins import cloud
from onceward.llm.plugins.anthropic import HostedAnthropicProvider
from onceward.llm.plugins.gemini import GeminiProvider
from onceward.llm.plugins.wire import WireProvider

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class _Vertex(WireProvider):
    """The endpoint and authentication that both Vertex AI providers share."""

    vendor = "gcp.vertex_ai"
    key_variable = "VERTEX_API_KEY"
    url_variable = "GOOGLE_VERTEX_BASE_URL"
    default_url: ClassVar[str | None] = None
    variables: ClassVar = {
        "project": ("GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"),
        "region": ("GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"),
    }

    def get_config_schema(self) -> Json:
        return super().get_config_schema() | {key: {"type": "string"} for key in self.variables}

    def own_url(self, config: Json) -> str:
        match region := self._region(config):
            case "global":
                return "https://aiplatform.googleapis.com"
            case "us" | "eu":
                return f"https://aiplatform.{region}.rep.googleapis.com"
        return f"https://{region}-aiplatform.googleapis.com"

    def needs_key(self, url: str) -> bool:
        return False

    def _is_vendor(self, host: str) -> bool:
        return host.endswith(".googleapis.com")

    def _auth(self, key: str) -> dict[str, str]:
        if key.startswith("{"):
            return {}
        is_token = key.startswith("ya29.")
        return {"authorization": f"Bearer {key}"} if is_token else {"x-goog-api-key": key}

    def _region(self, config: Json) -> str:
        return cloud.checked_region(cloud.setting(config, "region", self.variables) or "global")

    def _account(self, state: Json) -> "_Account | None":
        """Return the account to get a token from, or None if the headers hold credentials."""
        if {"authorization", "x-goog-api-key"} & state["headers"].keys():
            return None
        return _account(self._key(state))

    def _authorizer(self, state: Json) -> transport.Authorize | None:
        return account.authorize if (account := self._account(state)) else None

    def _publisher_url(self, state: Json, publisher: str) -> str:
        config = state["config"]
        project = cloud.setting(config, "project", self.variables)
        if not project and "x-goog-api-key" in state["headers"]:  # an API key implies its project
            return f"{state['url']}/v1/publishers/{publisher}/models"
        if not project and (account := self._account(state)):
            project = account.project
        if not project:
            raise ConfigError("Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT.")
        place = f"projects/{quote(project, safe='')}/locations/{self._region(config)}"
        return f"{state['url']}/v1/{place}/publishers/{publisher}/models"


class VertexGeminiProvider(_Vertex, GeminiProvider):
    """Calls Gemini on Google's Vertex AI. The provider's name is `vertex_gemini`.

    `config["api_key"]` or `VERTEX_API_KEY` may hold a service account's JSON key, an access token
    or an API key. Without a key, the machine's Application Default Credentials are used, which an
    app hosted on the platform may not do. Service accounts and default credentials need the
    `vertex` extra.

    The project is `config["project"]` or `GOOGLE_CLOUD_PROJECT`, or else that of the key. The
    region is `config["region"]` or `GOOGLE_CLOUD_LOCATION`, and defaults to `global`.
    `WireProvider` lists the other config keys.
    """

    name: ClassVar[str] = "vertex_gemini"

    def _models_url(self, state: Json) -> str:
        return self._publisher_url(state, "google")


class VertexAnthropicProvider(_Vertex, HostedAnthropicProvider):
    """Calls Claude on Google's Vertex AI. The provider's name is `vertex_anthropic`.

    Credentials, project and region are set as for `VertexGeminiProvider`, except that API keys are
    for Gemini only.
    """

    name: ClassVar[str] = "vertex_anthropic"

    def _prepare_url(self, body: Json, state: Json) -> str:
        body["anthropic_version"] = "vertex-2023-10-16"
        method = "streamRawPredict" if body["stream"] else "rawPredict"
        model = quote(body.pop("model"), safe="@")
        return f"{self._publisher_url(state, 'anthropic')}/{model}:{method}"


class _Account:
    """Gets and renews access tokens from a service account's key, or else the machine's account."""

    def __init__(self, key: str) -> None:
        try:
            self._info: Json = orjson.loads(key) if key else {}
        except orjson.JSONDecodeError:
            raise ConfigError(
                "The key for Vertex AI starts with '{' but is not valid JSON. "
                "Give the whole content of the service account's key file."
            ) from None
        self.project: str | None = self._info.get("project_id")
        self._credentials: Any = None
        self._renewing = threading.Lock()

    async def authorize(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        if not (self._credentials and self._credentials.valid):
            await in_thread(self._renew)
        auth_headers: dict[str, str] = {}
        self._credentials.apply(auth_headers)
        return auth_headers

    def _renew(self) -> None:
        with cloud.needing_extra("Vertex AI", "vertex"):
            from google.auth import exceptions
            from google.auth.transport.requests import Request
        try:
            with self._renewing:
                self._credentials = self._credentials or self._loaded()
                if not self._credentials.valid:
                    self._credentials.refresh(Request())
        except exceptions.TransportError:
            message = "Google could not be reached for an access token."
            raise ProviderError(message, retryable=True, was_sent=False) from None
        except (exceptions.GoogleAuthError, ValueError) as error:
            raise ConfigError(f"Vertex AI has no usable credentials. {error}") from None

    def _loaded(self) -> Any:
        import google.auth
        from google.oauth2.service_account import Credentials

        if not self._info:
            cloud.check_may_use_machine_credentials("Set VERTEX_API_KEY.")
            return google.auth.default(scopes=_SCOPES)[0]
        # The token is signed locally, so no URL in the key file is ever contacted.
        fields = {
            name: self._info.get(name) for name in ("client_email", "private_key_id", "private_key")
        }
        info = fields | {"token_uri": "https://oauth2.googleapis.com/token"}
        return Credentials.from_service_account_info(  # type: ignore[no-untyped-call]
            info, scopes=_SCOPES, always_use_jwt_access=True
        )


_account = lru_cache(maxsize=64)(_Account)
