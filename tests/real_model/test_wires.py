import json

import pytest

from tests.support.wires import asking

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize(
    ("provider", "path"),
    [("openai_compatible", "/v1"), ("openai_responses", "/v1"), ("anthropic", "")],
)
def test_a_real_model_streams(core, small_model, provider, path):
    config = {"provider": provider, "model": "smollm2", "base_url": small_model + path}
    config |= {"temperature": 0, "max_tokens": 40}
    *partials, final = core.send_request_stream(asking("What is the capital of France?"), config)
    assert len(partials) > 1
    assert "".join(p["message"]["content"] for p in partials) == final["messages"]["content"]
    assert "Paris" in final["messages"]["content"]
    assert final["messages"]["metadata"]["usage"]["output_tokens"] > 1


@pytest.mark.slow
def test_a_real_model_keeps_to_a_response_schema(core, small_model):
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}}
    config = {"provider": "openai_compatible", "model": "smollm2", "base_url": f"{small_model}/v1"}
    config |= {"response_schema": {**schema, "required": ["city"], "additionalProperties": False}}
    _, reply = core.send_request(asking("Name a capital."), config)
    assert json.loads(reply["content"])["city"] in ("Paris", "Rome")
