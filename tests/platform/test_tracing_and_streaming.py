"""The scaffold's app, with its orchestrator and memory, as a team would trace and publish it."""

import json

import pytest

from tests.support.collector import attributes, langfuse, spans, tree
from tests.support.model_server import Raw, call, says
from tests.support.platforms import Project, invoke, running_platform
from tests.support.serving import eventually, execution

pytestmark = pytest.mark.heavy

POEM = "The rain falls softly on the quiet town tonight."
TRACED_TOOL = '''
from agenticai_core.runtime.sessions.request_context import RequestContext
from agenticai_core.runtime.trace._langfuse_tracer import Tracer
from onceward import tool

tracer = Tracer()


@tracer.observe(span_name="Adder:sum")
def total(a, b):
    return a + b


@tool(effect="read-only")
@tracer.observe(span_name="Tool:add", kind="Tool")
async def add(a: float, b: float) -> dict:
    """Add two numbers."""
    request = RequestContext()
    before = (await request.memory.get("cards")).get("sent", 0)
    await request.memory.update("cards", {"sent": before + 1})
    return {"sum": total(a, b), "before": before, "says": request.env.GREETING, **request.headers}
'''


def project_with(platform, **variables):
    project = Project("shop", platform)
    project.write("src/tools/add.py", TRACED_TOOL)
    project.write(".env/local", "".join(f"{name}={value}\n" for name, value in variables.items()))
    return project


@pytest.fixture
def collector(backend):
    backend.otherwise = Raw([], content_type="application/x-protobuf")
    return backend


@pytest.mark.parametrize("sandbox", ["process", pytest.param("gvisor", marks=pytest.mark.slow)])
def test_a_published_app_streams_by_token_and_its_spans_make_one_trace(
    tmp_path, server, collector, sandbox
):
    model = {"ONCEWARD_PROVIDER": "openai", "ONCEWARD_MODEL": "m", "OPENAI_BASE_URL": server.url}
    flags = "--sandbox", sandbox, "--allow-network", "127.0.0.1/32"
    with running_platform(tmp_path, *flags) as platform:
        variables = model | langfuse(collector.url) | {"GREETING": "Hi", "OPENAI_API_KEY": "sk-1"}
        project = project_with(platform, **variables)
        app = project.deploy()["appId"]
        project.ok("publish -n prod")
        api = platform.environment(app, "prod")

        server.reply(says(None, call("add", {"a": 1, "b": 2})), says(POEM))
        events = api.events("/runs/execute", execution("ada", "Add", stream={"enable": True}))
        pieces = [item["content"] for event in events for item in event["output"]]
        assert ("".join(pieces), len(pieces)) == (POEM, 8)

        eventually(lambda: any(not span.parent_span_id for span in spans(collector)))
        found = spans(collector)
        assert list(tree(found)) == [
            f"chat {app} (span)",
            "  orchestrator RoundRobinOrchestrator (agent)",
            "    invoke_agent First (agent)",
            "      chat m (generation)",
            "      execute_tool add (tool)",
            "        Tool:add (tool)",
            "          Adder:sum (span)",
            "      chat m (generation)",
        ]
        [trace_id] = {span.trace_id.hex() for span in found}
        assert {attributes(span)["user.id"] for span in found} == {"ada"}
        result = server.last.body["messages"][-1]["content"]
        assert (trace_id in result, '"envId":"prod"' in result) == (True, True), result
        assert invoke(api, "add", "ada", a=0, b=0)["data"]["before"] == 1


def test_a_collector_at_a_private_address_is_refused_and_the_app_is_told(tmp_path, collector):
    with running_platform(tmp_path) as platform:
        project = project_with(platform, GREETING="Hi", **langfuse(collector.url))
        api = platform.environment(project.deploy()["appId"])
        assert invoke(api, "add", a=1, b=2)["data"]["sum"] == 3
        eventually(lambda: "Spans are being lost" in api.get("/logs").text)
    assert collector.requests == []


def test_publish_overrides_a_literal_in_one_environment_and_test_leaves_no_session(platform):
    project = Project("shop", platform)
    project.edit("src/app.py", '"$env.GREETING"', '"Hello"')
    project.write(".env/local", "TRACING_ENABLED=true\nLANGFUSE_PUBLIC_KEY=pk")
    project.archive()
    assert "The app is not traced" in project.ok("deploy -f bin/app/application.kar")
    project.write(".env/prod", "GREETING=Good day\nGRETING=Typo")
    published = project.run("publish -n prod -e .env/prod --json")
    assert "does not refer to: GRETING" in published.stderr
    assert "The app is not traced" in published.stdout  # it still has the deploy's variables
    app = json.loads(published.stdout)["appId"]

    assert "Failed: 0. Skipped: 0." in project.ok("test -n draft --allow-effects")
    assert platform.environment(app).ok("GET", "/v1/sessions")["items"] == []
    said = [invoke(platform.environment(app, n), "greet", name="Ada") for n in ("draft", "prod")]
    assert [each["data"].partition("says: ")[2] for each in said] == [
        "Hello, Ada!",
        "Good day, Ada!",
    ]
