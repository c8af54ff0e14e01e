"""Spans, as a collector on loopback receives them."""

import base64
import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime.models import Agent, App, AppVariable, LlmModel, Tool
from agenticai_core.runtime.agents.abstract_orchestrator import AbstractOrchestrator
from agenticai_core.runtime.message_item import ToolCall
from agenticai_core.runtime.sessions.request_context import RequestContext
from agenticai_core.runtime.trace._langfuse_tracer import Tracer
from agenticai_core.testing import call
from tests.support.apps import User
from tests.support.collector import attributes, langfuse, spans, tree
from tests.support.model_server import Raw, whole

SECRET = "s3cr3t-value"
tracer = Tracer()


class Router(AbstractOrchestrator):
    @tracer.observe(span_name="Orchestrator:route", kind="Orchestrator")
    async def _handle_message(self, conversation):
        last = conversation[-1]
        return ToolCall("Stock" if last.role == "user" else "route_to_user", message=last.content)


@tracer.observe(span_name="Database:query")
def lookup(item, dsn):
    if item == "anvil":
        raise LookupError(f"no anvil in {dsn}")
    return {"count": 3, "from": dsn}


@pytest.fixture
def shop():
    @Tool.register(name="stock", description="Count an item")
    @tracer.observe(span_name="Tool:stock", kind="Tool", metadata={"depot": "north"})
    async def stock(item: str) -> dict:
        return lookup(item, (await RequestContext().get_environment_variables()).DSN)

    variables = [AppVariable(name="DSN", value=SECRET, is_secured=True)]
    return App(name="Shop", agents=[Agent(name="Stock", tools=[stock])], app_variables=variables)


@pytest.fixture
def collector(backend):
    backend.otherwise = Raw([], content_type="application/x-protobuf")
    return backend


async def test_each_turn_is_one_nested_trace(start, model, shop, collector):
    user = User(await start(shop, orchestrator_cls=Router, env=langfuse(collector.url)))
    model.add(call("stock", item="rope"), "Three.", call("stock", item="anvil"), "None.")
    await user.chat("Any rope?")
    await user.chat("Any anvils?")
    await user.runtime.dispose()

    found = spans(collector)
    first = [span for span in found if span.trace_id == found[0].trace_id]
    assert len({span.trace_id for span in found}) == 2
    assert list(tree(first)) == [
        "chat Shop (span)",
        "  orchestrator Router (agent)",
        "    Orchestrator:route (chain)",
        "    invoke_agent Stock (agent)",
        "      chat scripted (generation)",
        "      execute_tool stock (tool)",
        "        Tool:stock (tool)",
        "          Database:query (span)",
        "      chat scripted (generation)",
        "    Orchestrator:route (chain)",
    ]
    assert {(attributes(s)["user.id"], attributes(s)["session.id"]) for s in found} == {
        ("u1", "s1")
    }
    own = attributes(next(span for span in first if span.name == "Tool:stock"))
    assert own["langfuse.observation.input"] == '{"item":"rope"}'
    assert own["langfuse.observation.output"] == '{"count":3,"from":"[redacted]"}'
    assert own["langfuse.observation.metadata.depot"] == "north"
    assert "no anvil in [redacted]" in [span.status.message for span in found]
    assert not any(SECRET.encode() in each.raw for each in collector.requests)

    sent = collector.last
    assert sent.path == "/api/public/otel/v1/traces"
    assert sent.headers["authorization"] == f"Basic {base64.b64encode(b'pk:sk').decode()}"
    assert sent.headers["x-langfuse-ingestion-version"] == "4"


@pytest.mark.parametrize("wanted", ["true", ""])
async def test_messages_are_recorded_only_on_request(start, model, shop, collector, wanted):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": wanted,
    }
    user = User(await start(shop, env=env))
    model.add("Hello.")
    await user.chat("Something private")
    await user.runtime.dispose()
    assert collector.last.path == "/v1/traces"
    assert (b"Something private" in collector.last.raw) == bool(wanted)


async def test_nothing_is_sent_unless_tracing_is_on(start, shop, collector):
    user = User(await start(shop, env=langfuse(collector.url) | {"TRACING_ENABLED": "false"}))
    assert (await user.invoke("stock", {"item": "rope"})).data["count"] == 3
    await user.runtime.dispose()
    assert not collector.requests


async def test_a_turn_does_not_wait_for_the_collector(start, shop, collector):
    user = User(await start(shop, env=langfuse(collector.url)))
    assert (await user.invoke("stock", {"item": "rope"})).status == "completed"
    assert not collector.requests
    await user.runtime.dispose()
    assert collector.requests


async def test_half_a_setting_is_refused(start, shop):
    with pytest.raises(AgentRuntimeError, match="also needs LANGFUSE_HOST"):
        await start(shop, env=langfuse(""))


async def test_each_collector_gets_only_its_own_key_and_a_model_span_is_whole(
    start, server, backend, monkeypatch
):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=key-of-the-collector")
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url, "LANGFUSE_HOST": backend.url}
    env |= {"TRACING_ENABLED": "true", "LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"}
    env |= {
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
        "GROQ_BASE_URL": server.url,
    }
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 1,
        "prompt_tokens_details": {"cached_tokens": 8},
    }
    server.reply(whole({"choices": [{"message": {"content": "Hello."}}], "usage": usage}))
    runtime = await start(ai_model=LlmModel(provider="groq", model="m"), model=None, env=env)
    await User(runtime).chat("Hi")
    await runtime.dispose()

    keys = {
        r.path[:4]: (r.headers.get("x-team"), "authorization" in r.headers)
        for r in backend.requests
    }
    assert keys == {"/v1/": ("key-of-the-collector", False), "/api": ("", True)}
    spans = (
        ExportTraceServiceRequest.FromString(backend.last.raw)
        .resource_spans[0]
        .scope_spans[0]
        .spans
    )
    [span] = [each for each in spans if each.name == "chat m"]
    values = {each.key.removeprefix("gen_ai."): each.value for each in span.attributes}
    assert (span.kind, values["provider.name"].string_value) == (span.SPAN_KIND_CLIENT, "groq")
    assert values["usage.cache_read.input_tokens"].int_value == 8
    assert values["response.finish_reasons"].array_value.values[0].string_value == "stop"
    said = json.loads(values["input.messages"].string_value)[-1]
    assert said == {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
