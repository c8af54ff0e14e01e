"""Vertex AI, Bedrock and the named services, checked against the vendors' own libraries."""

import base64
import json
import struct
import zlib
from pathlib import Path

import anthropic
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.auth import jwt
from google.oauth2.credentials import Credentials as GoogleToken

from onceward._base import http_pool
from onceward.agents.providers import model_for, uses_language_model
from onceward.definition.specs import Model
from onceward.llm.plugins import bedrock, vertex
from onceward.workspace.references import references
from tests.support.apps import code
from tests.support.model_server import Raw, whole
from tests.support.wires import anthropic_events, anthropic_message, text_reply

HELLO = anthropic_message({"type": "text", "text": "Hello."})
CLAUDE = {"max_tokens": 9, "messages": []}


@pytest.fixture(autouse=True)
def _no_machine_credentials(monkeypatch):
    """Neither vendor's library may ask a metadata service."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_CONFIG_FILE",
    ):
        monkeypatch.setenv(name, "machine.json")
    vertex._account.cache_clear()
    bedrock._found_by_botocore.cache_clear()


@pytest.mark.parametrize(
    ("provider", "env", "url"),
    [
        ("OpenRouter", {"OPENROUTER_API_KEY": "k"}, "https://openrouter.ai/api/v1"),
        ("Groq", {"GROQ_API_KEY": "k"}, "https://api.groq.com/openai/v1"),
        ("DeepSeek", {"DEEPSEEK_API_KEY": "k"}, "https://api.deepseek.com"),
        ("Mistral", {"MISTRAL_API_KEY": "k"}, "https://api.mistral.ai/v1"),
        ("vLLM", {}, "http://127.0.0.1:8000/v1"),
        ("Vertex AI", {}, "https://aiplatform.googleapis.com"),
        ("vertex", {"CLOUD_ML_REGION": "eu"}, "https://aiplatform.eu.rep.googleapis.com"),
        (
            "vertex",
            {"GOOGLE_CLOUD_LOCATION": "us-east5"},
            "https://us-east5-aiplatform.googleapis.com",
        ),
        ("Bedrock", {"AWS_REGION": "eu-west-1"}, "https://bedrock-runtime.eu-west-1.amazonaws.com"),
    ],
)
def test_a_providers_address_and_key(provider, env, url):
    settings = model_for(provider, {"model": "m"}, env | {"OPENAI_API_KEY": "not this"}).settings()
    assert (settings["base_url"], settings["api_key"]) == (
        url,
        "k" if "k" in env.values() else None,
    )


@pytest.mark.parametrize(
    ("provider", "env", "advice"),
    [
        ("groq", {}, "Set GROQ_API_KEY"),
        ("bedrock", {}, "Set AWS_REGION"),
        ("bedrock", {"AWS_REGION": "x.example/"}, "not the name of a region"),
        ("bedrock", {"AWS_REGION": "eu-west-1"}, "no usable credentials"),
        ("vertex", {}, "Set GOOGLE_CLOUD_PROJECT"),
        ("vertex", {"GOOGLE_CLOUD_PROJECT": "p"}, "no usable credentials"),
    ],
)
async def test_what_is_missing_is_named(user_of, server, provider, env, advice):
    local = dict.fromkeys(("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL"), server.url)
    result = await (await user_of(provider, "m", env=env | local)).chat("Hi")
    assert (code(result), advice in result.error.message) == ("MODEL_NOT_CONFIGURED", True), result


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


def service_account(private_key, token_uri):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    pem = private_key.private_bytes(*form, serialization.NoEncryption()).decode()
    who = {"client_email": "agent@p.example", "project_id": "p", "private_key": pem}
    return json.dumps({"type": "service_account", "token_uri": token_uri, **who}, indent=1)


async def test_claude_on_vertex_with_the_machines_credentials(
    user_of, server, backend, private_key
):
    Path("machine.json").write_text(service_account(private_key, backend.url))
    backend.otherwise = whole({"access_token": "token-of-google", "expires_in": 3600})
    server.otherwise = text_reply("anthropic", "Hello.")
    env = {
        "GOOGLE_VERTEX_BASE_URL": server.url,
        "GOOGLE_CLOUD_PROJECT": "p",
        "CLOUD_ML_REGION": "eu",
    }
    user = await user_of("vertex", model := "claude-haiku-4-5@20251001", env=env)
    assert [(await user.chat("Hi")).message for _ in range(2)] == ["Hello."] * 2
    ours = server.last
    assert (ours.headers["authorization"], len(backend.requests)) == ("Bearer token-of-google", 1)
    assert (ours.body["anthropic_version"], "model" in ours.body) == ("vertex-2023-10-16", False)
    assert "cache_control" in ours.body["messages"][-1]["content"][-1]

    where = {"region": "eu", "project_id": "p", "base_url": f"{server.url}/v1"}
    with anthropic.AnthropicVertex(access_token="t", **where) as theirs:
        theirs.messages.with_raw_response.create(
            model=model, stream=ours.body["stream"], **CLAUDE
        ).close()
    assert server.last.path.replace("%40", "@") == ours.path


async def test_gemini_on_vertex_with_a_service_accounts_key(user_of, server, backend, private_key):
    server.otherwise = text_reply("gemini", "Hello.")
    key = service_account(private_key, backend.url)
    env = {"GOOGLE_VERTEX_BASE_URL": server.url, "VERTEX_API_KEY": key}
    assert (
        await (await user_of("vertex", "gemini-3.8-flash", env=env)).chat("Hi")
    ).message == "Hello."
    ours = server.last
    form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    token = ours.headers["authorization"].removeprefix("Bearer ")
    claims = jwt.decode(token, private_key.public_key().public_bytes(*form))
    assert (claims["iss"], backend.requests) == ("agent@p.example", [])

    where = {"project": "p", "location": "global", "credentials": GoogleToken("t")}
    options = {"base_url": server.url, "api_version": "v1"}
    with genai.Client(vertexai=True, http_options=options, **where) as theirs:
        theirs.models.generate_content(model="gemini-3.8-flash", contents="Hi")
    assert server.last.path.partition(":")[0] == ours.path.partition(":")[0]


def frame(payload, **headers):
    """One message of Amazon's event stream."""
    named = ((f":{k.replace('_', '-')}".encode(), v.encode()) for k, v in headers.items())
    head = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in named)
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return message + struct.pack(">I", zlib.crc32(message))


def bedrock_says(request):
    if request.path.endswith("/invoke"):
        return whole(HELLO)
    encoded = (
        base64.b64encode(json.dumps(each).encode()).decode() for each in anthropic_events(HELLO)
    )
    stream = b"".join(
        frame({"bytes": each}, message_type="event", event_type="chunk") for each in encoded
    )
    pieces = [stream[at : at + 97] for at in range(0, len(stream), 97)]
    return Raw(pieces, 200, "application/vnd.amazon.eventstream")


ARN = "arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-haiku-4-5-v1:0"


@pytest.mark.parametrize("source", ["variables", "machine"])
async def test_claude_on_bedrock_is_signed(user_of, server, source):
    env = {"ANTHROPIC_BEDROCK_BASE_URL": server.url, "AWS_REGION": "eu-west-1"}
    keys = {
        "AWS_ACCESS_KEY_ID": "AKID",
        "AWS_SECRET_ACCESS_KEY": "secret",
        "AWS_SESSION_TOKEN": "t",
    }
    if source == "machine":
        Path("machine.json").write_text(
            "\n".join(["[default]", *(f"{k}={v}" for k, v in keys.items())])
        )
    server.otherwise = bedrock_says
    user = await user_of("bedrock", ARN, env=env | (keys if source == "variables" else {}))
    assert (await user.chat("Hi")).message == "Hello."
    ours = server.last
    assert ours.body.keys() == {"anthropic_version", "max_tokens", "system", "messages"}

    credential, signed, signature = (
        p.rpartition("=")[2] for p in ours.headers["authorization"].split(",")
    )
    headers = {name: ours.headers[name] for name in signed.split(";")}
    received = AWSRequest("POST", server.url + ours.path, headers, ours.raw)
    received.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials(*keys.values()), "bedrock", "eu-west-1")
    text = signer.string_to_sign(received, signer.canonical_request(received))
    assert (signature, credential[:5]) == (signer.signature(text, received), "AKID/")

    is_streamed = ours.path.endswith("stream")
    with anthropic.AnthropicBedrock(
        api_key="k", aws_region="eu-west-1", base_url=server.url
    ) as theirs:
        answer = theirs.messages.create(model=ARN, stream=is_streamed, **CLAUDE)
        assert list(answer)
    assert server.last.path == ours.path


async def test_bedrock_takes_an_api_key_and_retries_when_throttled(user_of, server):
    def throttled(request):
        if request.path.endswith("/invoke"):
            return whole({"message": "Too many tokens, please wait."}, 429)
        error = frame(
            {"message": "Wait."}, message_type="exception", exception_type="throttlingException"
        )
        return Raw([error], 200, "application/vnd.amazon.eventstream")

    server.reply(throttled, bedrock_says)
    env = {"ANTHROPIC_BEDROCK_BASE_URL": server.url, "AWS_BEARER_TOKEN_BEDROCK": "the-key"}
    result = await (await user_of("bedrock", "m", env=env)).chat("Hi")
    assert (result.message, server.last.headers["authorization"]) == ("Hello.", "Bearer the-key")


@pytest.mark.parametrize("provider", ["vertex", "bedrock"])
async def test_a_hosted_app_gets_none_of_the_platforms_credentials(
    user_of, server, monkeypatch, provider
):
    monkeypatch.setattr(http_pool, "_permits", lambda address: address == "127.0.0.1")
    for name in (
        "VERTEX_API_KEY",
        "AWS_BEARER_TOKEN_BEDROCK",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ):
        monkeypatch.setenv(name, "the-operators")
    env = dict.fromkeys(("GOOGLE_VERTEX_BASE_URL", "ANTHROPIC_BEDROCK_BASE_URL"), server.url)
    env |= {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "p"}
    result = await (await user_of(provider, "m", env=env)).chat("Hi")
    assert ("hosted app cannot use" in result.error.message, server.requests) == (True, [])


def test_deploying_sends_no_aws_keys():
    sent = references({"provider": "bedrock", "model": "m"})
    assert (
        "AWS_REGION" in sent,
        [name for name in sent if "ACCESS" in name or "SESSION" in name],
    ) == (True, [])


def test_a_provider_has_a_language_model_unless_it_says_otherwise():
    class Plugin: ...

    class Keywords:
        uses_language_model = False

    models = (
        Model(Plugin),
        model_for("openai", {}, {}),
        Model(Keywords),
        model_for("offline", {}, {}),
    )
    assert list(map(uses_language_model, models)) == [True, True, False, False]
