"""The provider for Claude on Amazon Bedrock, which uses `botocore` for signing and streaming."""

import base64
from functools import lru_cache, partial
from typing import Any, ClassVar
from urllib.parse import quote

import orjson

from onceward._base.json_values import Json
from onceward._base.threads import in_thread
from onceward.llm import transport
from onceward.llm.errors import ConfigError, ProviderError
from onceward.llm.plugins import cloud
from onceward.llm.plugins.anthropic import HostedAnthropicProvider

_KEYS = ("aws_access_key", "aws_secret_key", "aws_session_token")


class EventStream:
    """Extracts Messages API events from the binary frames of Amazon's event stream."""

    def __init__(self) -> None:
        with cloud.needing_extra("Bedrock", "bedrock"):
            from botocore.eventstream import EventStreamBuffer
        self._buffer = EventStreamBuffer()

    def feed(self, block: bytes) -> list[bytes]:
        self._buffer.add_data(block)
        return [self._event(frame.headers, frame.payload) for frame in self._buffer]

    def close(self) -> list[bytes]:
        return []

    def _event(self, headers: Json, payload: bytes) -> bytes:
        fields = orjson.loads(payload or b"{}")
        if headers.get(":message-type") == "event":
            return base64.b64decode(fields.get("bytes", ""))
        kind = headers.get(":exception-type") or headers.get(":error-code")
        message = fields.get("message") or headers.get(":error-message")
        return orjson.dumps({"error": {"type": kind, "message": message}})


class BedrockAnthropicProvider(HostedAnthropicProvider):
    """Calls Claude through Amazon Bedrock's InvokeModel API. The provider's name is `bedrock`.

    The region is `config["region"]`, `AWS_REGION` or `AWS_DEFAULT_REGION`. A Bedrock API key goes
    in `config["api_key"]` or `AWS_BEARER_TOKEN_BEDROCK`. Without such a key, requests are signed
    with the config's `aws_access_key`, `aws_secret_key` and `aws_session_token`, or else with the
    machine's AWS credentials, which an app hosted on the platform may not use.

    Signing and streaming need the `bedrock` extra. `WireProvider` lists the other config keys.
    """

    name: ClassVar[str] = "bedrock"
    vendor = "aws.bedrock"
    key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    url_variable = "ANTHROPIC_BEDROCK_BASE_URL"
    default_url = None
    framing = EventStream
    variables: ClassVar = {
        "region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
        "aws_access_key": ("AWS_ACCESS_KEY_ID",),
        "aws_secret_key": ("AWS_SECRET_ACCESS_KEY",),
        "aws_session_token": ("AWS_SESSION_TOKEN",),
    }

    def get_config_schema(self) -> Json:
        keys = {key: {"type": "string", "secret": True} for key in _KEYS}
        return super().get_config_schema() | {"region": {"type": "string"}} | keys

    def own_url(self, config: Json) -> str:
        return f"https://bedrock-runtime.{self._region(config)}.amazonaws.com"

    def needs_key(self, url: str) -> bool:
        return False

    def _is_vendor(self, host: str) -> bool:
        return host.startswith("bedrock-runtime.") and host.endswith(".amazonaws.com")

    def _auth(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"}

    def _region(self, config: Json) -> str:
        if not (region := cloud.setting(config, "region", self.variables)):
            raise ConfigError("Bedrock needs a region. Set AWS_REGION.")
        return cloud.checked_region(region)

    def _prepare_url(self, body: Json, state: Json) -> str:
        body["anthropic_version"] = "bedrock-2023-05-31"
        method = "invoke-with-response-stream" if body.pop("stream") else "invoke"
        return f"{state['url']}/model/{quote(body.pop('model'), safe=':')}/{method}"

    def _authorizer(self, state: Json) -> transport.Authorize | None:
        if "authorization" in state["headers"]:
            return None
        config = state["config"]
        return partial(in_thread, _signature, self._region(config), [*map(config.get, _KEYS)])


def _signature(
    region: str, keys: list[str | None], url: str, headers: dict[str, str], body: bytes
) -> dict[str, str]:
    """Return the headers of a SigV4 signature. The call blocks while credentials are renewed."""
    with cloud.needing_extra("Bedrock", "bedrock"):
        from botocore import auth, awsrequest, credentials, exceptions
    try:
        found = credentials.Credentials(*keys) if all(keys[:2]) else _machine_credentials()
        request = awsrequest.AWSRequest("POST", url, dict(headers), body)
        auth.SigV4Auth(found.get_frozen_credentials(), "bedrock", region).add_auth(request)
    except (exceptions.ConnectionError, exceptions.CredentialRetrievalError):
        message = "AWS could not be reached for credentials."
        raise ProviderError(message, retryable=True, was_sent=False) from None
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise ConfigError(f"Bedrock has no usable credentials. {error}") from None
    return {name.lower(): value for name, value in request.headers.items()}


def _machine_credentials() -> Any:
    cloud.check_may_use_machine_credentials("Set AWS_BEARER_TOKEN_BEDROCK.")
    return _found_by_botocore()


@lru_cache(maxsize=1)
def _found_by_botocore() -> Any:
    from botocore import exceptions, session

    if not (found := session.get_session().get_credentials()):
        raise exceptions.NoCredentialsError
    return found
