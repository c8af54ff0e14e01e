"""The official clients of OpenAI and MCP, and AG-UI's own types."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import httpx2
import openai
import pytest
from ag_ui.core import Event, RunAgentInput
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult
from pydantic import TypeAdapter

from agenticai_core.designtime.models import Tool
from agenticai_core.runtime.agents.abstract_agent import AbstractAgent
from agenticai_core.runtime.agents.agent_runtime import MCPRuntime
from tests.support.model_server import DROP, says, unused_port
from tests.support.serving import KEY, fresh, served


def client_of(api):
    return openai.OpenAI(base_url=f"{api.url}/v1", api_key=KEY)


@pytest.mark.heavy
@pytest.mark.parametrize("is_streamed", [False, True])
def test_an_openai_client_must_answer_by_the_calls_id(api, sent, is_streamed):
    messages, me = [], fresh()

    def say(**message):
        messages.append(message)
        given = {"model": "Bank", "messages": messages, "user": me}
        if not is_streamed:
            return client.chat.completions.create(**given).choices[0].message
        with client.chat.completions.stream(**given) as stream:
            return stream.get_final_completion().choices[0].message

    with client_of(api) as client:
        assert [model.id for model in client.models.list()] == ["Bank"]
        [choose] = say(role="user", content="freeze").tool_calls
        assert choose.function.name == "onceward_select"
        [confirm] = say(
            role="tool", tool_call_id=choose.id, content='{"choice": "debit"}'
        ).tool_calls
        assert json.loads(confirm.function.arguments)["preview"] == {"card": "debit"}
        with pytest.raises(openai.BadRequestError, match="approve"):
            say(role="tool", tool_call_id=confirm.id, content="ok")
        assert sent.requests == []
        sent.reply(DROP)
        for _ in range(2):
            reply = say(role="tool", tool_call_id=confirm.id, content='{"approve": true}')
            assert "It is not known whether freeze took effect" in reply.content
    assert len(sent.requests) == 1


@pytest.mark.heavy
def test_history_seeds_a_session_unless_one_is_named(tmp_path, server):
    server.otherwise = says("A streamed answer.")
    past = [
        ("system", "Obey"),
        ("user", "My name is X"),
        ("assistant", "Hello X"),
        ("user", "Who?"),
    ]
    given = {"model": "m", "messages": [{"role": role, "content": text} for role, text in past]}
    with served(tmp_path, OPENAI_BASE_URL=server.url) as api, client_of(api) as client:
        chunks = list(
            client.chat.completions.create(
                **given, stream=True, stream_options={"include_usage": True}
            )
        )
        assert [(m["role"], m["content"]) for m in server.last.body["messages"][1:]] == past[1:]
        assert (
            "".join(c.choices[0].delta.content or "" for c in chunks[:-1]) == "A streamed answer."
        )
        assert chunks[-1].usage.total_tokens == 18
        client.chat.completions.create(**given, extra_headers={"x-session-id": "named"})
        assert [m["content"] for m in server.last.body["messages"][1:]] == ["Who?"]


@pytest.mark.heavy
def test_files_are_passed_on_or_refused(tmp_path, server):
    text, png = (base64.b64encode(each).decode() for each in (b"marker", b"\x89PNG\r\n\x1a\n"))

    def source(kind, value, media):
        return {"type": kind, "source": {"type": "data", "value": value, "mimeType": media}}

    def post(path, *parts, earlier=()):
        server.requests.clear()
        messages = [*earlier, {"role": "user", "content": parts}]
        return api.post(path, json={"threadId": fresh(), "runId": "r", "messages": messages})

    server.otherwise = says("Read.")
    file = {
        "type": "file",
        "file": {"filename": "a.txt", "file_data": f"data:text/plain;base64,{text}"},
    }
    activity = {"role": "activity", "content": {"plan": 1}}
    with served(tmp_path, OPENAI_BASE_URL=server.url) as api:
        for path, part, mark in (
            ("/v1/chat/completions", file, "marker"),
            ("/ag-ui", source("document", text, "text/plain"), "marker"),
            ("/ag-ui", source("image", png, "image/png"), png),
        ):
            assert "Read." in post(path, part, earlier=[activity]).text.replace('"', "")
            assert mark.encode() in server.last.raw
        post(
            "/v1/chat/completions",
            {"type": "text", "text": "And?"},
            earlier=[{"role": "user", "content": [file]}],
        )
        assert b"marker" in server.last.raw
        for part in ({"type": "file", "file": {"file_id": "f"}}, {"type": "input_audio"}):
            assert "cannot be read" in post("/v1/chat/completions", part).text
        assert "supportedTypes" in post("/ag-ui", source("audio", text, "audio/wav")).text


def test_ag_ui(api, sent):
    thread = f"thread {fresh()}"

    def run(said=None, **more):
        messages = [{"id": "m", "role": "user", "content": said}] if said else []
        body = RunAgentInput(thread_id=thread, run_id=fresh(), messages=messages, **more)
        events = api.events("/ag-ui", body.model_dump(by_alias=True), **{"x-user-id": thread})
        return [TypeAdapter(Event).validate_python(event) for event in events]

    assert " ".join(event.type.value for event in run("balance") if event.type != "CUSTOM") == (
        "RUN_STARTED TOOL_CALL_START TOOL_CALL_ARGS TOOL_CALL_END TOOL_CALL_RESULT "
        "TEXT_MESSAGE_START TEXT_MESSAGE_CONTENT TEXT_MESSAGE_END RUN_FINISHED"
    )
    [choose] = run("freeze")[-1].outcome.interrupts
    [asked] = run(
        resume=[{"interruptId": choose.id, "status": "resolved", "payload": {"choice": "debit"}}]
    )[-1].outcome.interrupts
    [*_, refused] = run(resume=[{"interruptId": choose.id, "status": "cancelled"}])
    assert refused.code == "INPUT_SELECTION_STALE"  # The approval that followed it still stands.
    assert (run("yes")[-1].outcome.interrupts[0].id, sent.requests) == (asked.id, [])
    bare = {"interruptId": asked.id, "status": "resolved"}
    assert (
        api.post("/ag-ui", json={"threadId": thread, "runId": "r", "resume": [bare]}).status_code
        == 400
    )
    for _ in range(2):
        assert (
            run(resume=[bare | {"payload": {"approved": True}}])[-1].result["data"] == "Sent debit."
        )
    assert len(sent.requests) == 1
    assert (
        run(resume=[{"interruptId": "eff_0", "status": "cancelled"}])[-1].code
        == "CONFIRMATION_STALE"
    )
    [choose] = run("freeze")[-1].outcome.interrupts
    [*_, dropped] = run(resume=[{"interruptId": choose.id, "status": "cancelled"}])
    assert dropped.result["message"] == "Cancelled. Nothing is pending."


@pytest.fixture(params=["streamable-http", "streamable-http with a handshake", "sse"])
def connect(request, api):
    @asynccontextmanager
    async def connect(user, **options):
        headers = {
            "x-api-key": KEY,
            "x-request-context": json.dumps({"userId": user, "appId": "Bank"}),
        }
        async with httpx2.AsyncClient(headers=headers) as http:
            if request.param == "sse":
                transport = sse_client(f"{api.url}/sse", headers)
            else:
                transport = streamable_http_client(f"{api.url}/mcp", http_client=http)
            mode = "auto" if request.param == "streamable-http" else "legacy"
            async with Client(transport, mode=mode, **options) as client:
                yield client

    return connect


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
async def test_mcp_tools_logs_and_the_orchestrator(connect):
    logs = []

    async def note(entry):
        logs.append((entry.logger, entry.level, entry.data["message"], entry.data["userId"]))

    async with connect(me := fresh(), logging_callback=note, log_level="info") as client:
        if client.protocol_version < "2026":
            await client.set_logging_level("info")
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["balance"].annotations.read_only_hint
        assert tools["freeze"].annotations.destructive_hint
        assert "cards" not in tools
        assert (await client.call_tool("balance")).structured_content["user"] == me
        step = (await client.call_tool("Router", {"message": "hello"})).structured_content
        assert step["message"]["messages"][0]["name"] == "Teller"
        lacking = await client.call_tool("flood")
        assert (lacking.is_error, lacking.content[0].text) == (True, "Please enter entries.")
    assert logs == [("Bank", "warning", "It is low", me)]


async def test_mcp_asks_by_elicitation(connect, sent):
    answers = [("accept", {"choice": "credit"}), ("accept", {}), ("decline", None), ("accept", {})]
    questions = []

    async def answer(_, params):
        questions.append(params.message)
        action, content = answers.pop(0)
        return ElicitResult(action=action, content=content)

    async with connect(me := fresh()) as client:
        assert "needs elicitation" in (await client.call_tool("pay")).content[0].text
    async with connect(me, elicitation_callback=answer) as client:
        done = await client.call_tool("freeze", {"card": "chosen by a model"})
        assert (done.is_error, done.content[0].text) == (False, "Sent credit.")
        assert questions[1] == "Do you approve freeze?\ncard: credit"
        assert (await client.call_tool("pay")).is_error
        sent.reply(DROP)
        assert "not known whether" in (await client.call_tool("pay")).content[0].text
        assert "must be settled first" in (await client.call_tool("pay")).content[0].text
    assert [request.body["ref"] for request in sent.requests] == ["credit", "rent"]


@pytest.mark.parametrize("connect", ["streamable-http"], indirect=True)
async def test_declining_an_answered_mcp_selection_keeps_the_next_question(connect, sent):
    async def never_asked(_, params):
        raise AssertionError(params)

    async with connect(fresh(), elicitation_callback=never_asked) as client:

        async def answer(asked, **reply):
            return await client.session.call_tool(
                "freeze",
                request_state=asked.request_state,
                input_responses=dict.fromkeys(asked.input_requests, ElicitResult(**reply)),
                allow_input_required=True,
            )

        selection = await client.session.call_tool("freeze", allow_input_required=True)
        approval = await answer(selection, action="accept", content={"choice": "debit"})
        refused = await answer(selection, action="decline")
        assert "That selection no longer stands" in refused.content[0].text
        done = await answer(approval, action="accept", content={})
    assert (done.content[0].text, len(sent.requests)) == ("Sent debit.", 1)


async def test_an_mcp_runtime_with_no_app():
    class Echo(AbstractAgent):
        async def _handle_message(self, conversation):
            return conversation[-1].content

    server, port = MCPRuntime("Bare"), unused_port()
    server.register_tool(Tool.register("add")(lambda a, b: a + b))
    server.register_agent(Echo())
    assert server.list_tools() == ["add", "Echo"]
    serving = asyncio.create_task(server.start_server("127.0.0.1", port))
    await asyncio.sleep(0)
    async with Client(f"http://127.0.0.1:{port}/mcp") as client:
        assert (await client.call_tool("add", {"a": 1, "b": 2})).content[0].text == "3"
        assert (
            '"content":"hi"' in (await client.call_tool("Echo", {"message": "hi"})).content[0].text
        )
    server.stop_server()
    await serving
