"""`failed` needs proof that nothing happened, for every kind of tool."""

import pytest

from agenticai_core.designtime.models import Agent, App, AppConfigurations, Tool
from agenticai_core.testing import call
from onceward import Guardrail
from onceward.errors import ToolError, ToolFault
from onceward.sandbox.protocol import result_of
from tests.support.apps import User, states
from tests.support.model_server import DROP, Raw, sse, unused_port, whole

REFUSALS = (400, 401, 403, 404, 409, 422, 429)
IN_DOUBT = (301, 302, 303, 307, 308, 408, 460, 499, 500, 502, 503, 504)
CUT_SHORT = Raw([b'{"pa'], 500, "application/json", hang_up=True)


def answered(status):
    return whole({}, status, location="/receipt")


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        *((answered(status), "failed") for status in REFUSALS),
        *((answered(status), "unknown") for status in IN_DOUBT),
        (DROP, "unknown"),
        (CUT_SHORT, "unknown"),
        (Raw([b"{not json"], 200, "application/json"), "succeeded"),
    ],
)
async def test_an_http_tool(start, backend, reply, state):
    request = {"method": "PUT", "url": backend.url}
    pay = Tool(name="pay", type="customTool", effect="side-effect", request=request)
    backend.reply(reply)
    assert states(await User(await start(pay)).do("pay")) == [("pay", state)]
    assert len(backend.requests) == 1


def rpc(**answer):
    return lambda request: whole({"jsonrpc": "2.0", "id": request.body["id"], **answer})


def rpc_error(code, message="No."):
    return rpc(error={"code": code, "message": message})


def mcp_server(calls, reply):
    """A server that gives `reply` to each call of its tool, and notes the call."""
    about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "Bank", "version": "1"}}
    answers = {
        "initialize": rpc(result={"protocolVersion": "2025-06-18", **about}),
        "tools/list": rpc(result={"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}),
        "tools/call": lambda request: calls.append(request) or reply,
    }

    def answer(request):
        if "id" not in (request.body or {}):
            return Raw([], 202 if request.body else 405)
        return answers.get(request.body["method"], rpc_error(-32601))

    return answer


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (rpc(result={"content": [{"type": "text", "text": "Paid."}]}), "succeeded"),
        (rpc_error(-32602, "Unknown tool: pay"), "failed"),
        (rpc_error(-32601), "failed"),
        (whole({}, 401), "failed"),
        (whole({}, 429), "failed"),
        (rpc_error(-32602, "Output validation error: no structured content"), "unknown"),
        (rpc_error(-32602, "Invalid request parameters"), "unknown"),
        (rpc_error(-32603), "unknown"),
        (rpc(result={"content": [{"type": "text", "text": "Oh."}], "isError": True}), "unknown"),
        (rpc(result={"content": 7}), "unknown"),
        (Raw([b"paid"], 200, "text/plain"), "unknown"),
        (Raw([b"paid"], 200, "application/json"), "unknown"),
        (Raw([], 202), "unknown"),
        (sse(), "unknown"),
        (DROP, "unknown"),
        *((answered(status), "unknown") for status in (303, 307, 408, 500, 504)),
    ],
)
async def test_an_mcp_tool(start, backend, reply, state):
    backend.otherwise = mcp_server(calls := [], reply)
    pay = Tool(name="pay", type="MCP", server=f"{backend.url}/mcp", effect="side-effect", timeout=5)
    assert states(await User(await start(pay)).do("pay")) == [("pay", state)]
    assert len(calls) == 1


INLINE = {
    "javascript": """
        try { if ((await fetch($url, {method: "POST"})).ok) return "paid" } catch {}
        throw new ToolError("It did not work.")""",
    "python": """
try:
    if (await fetch(url, method="POST")).ok:
        return "paid"
except Exception:
    pass
raise ToolError("It did not work.")""",
}


@pytest.mark.parametrize("language", INLINE)
async def test_inline_code_cannot_declare_a_request_in_doubt_harmless(start, backend, language):
    fields = {"properties": [{"property": "url"}], "allowed_hosts": ["127.0.0.1"]}
    code = {"type": "inlineTool", "code_type": language, "func": INLINE[language]}
    runtime = await start(Tool(name="pay", effect="side-effect", **code, **fields))
    backend.reply(whole({}), answered(402), answered(504), answered(303), DROP)
    urls = [backend.url] * 5 + [f"http://127.0.0.1:{unused_port()}"]
    users = [User(runtime, f"s{n}", f"u{n}") for n in range(len(urls))]
    found = [states(await u.do("pay", {"url": url})) for u, url in zip(users, urls, strict=True)]
    expected = "succeeded", "failed", "unknown", "unknown", "unknown", "failed"
    assert found == [[("pay", state)] for state in expected]


@pytest.mark.parametrize(
    "ending",
    [{}, {"fault": "x"}, {"fault": {"code": "TOOL_FAILED"}, "is_harmless": True, "message": "No."}],
)
def test_a_sandboxs_unreadable_answer_is_no_refusal(ending):
    with pytest.raises(ToolFault) as raised:
        result_of(ending)
    assert not isinstance(raised.value, ToolError)


def remote(state=None, **result):
    effects = [{"id": "eff_1", "tool": "pay", "state": state}] if state else []
    output = [{"type": "text", "content": "Their words."}]
    return whole({"output": output, "result": {"tool": "pay", "effects": effects, **result}})


def front_of(backend):
    agent = {"enabled": True, "endpoint": backend.url, "name": "Bank"}
    configuration = AppConfigurations(external_agent=agent)
    return App(name="Front", agents=[Agent(name="Desk")], app_configuration=configuration)


def stale(**details):
    return remote(error={"code": "CONFIRMATION_STALE", "details": details})


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (remote("succeeded"), "succeeded"),
        (remote("failed"), "failed"),
        (stale(), "failed"),
        (stale(state="succeeded"), "succeeded"),
        (stale(state="unknown"), "unknown"),
        (remote("unknown"), "unknown"),
        (remote("awaiting_review"), "unknown"),
        (remote(error={"code": "SESSION_STORE_UNAVAILABLE"}), "unknown"),
        (whole({"unexpected": True}), "unknown"),
        (answered(504), "unknown"),
        (Raw([b"{not json"], 200, "application/json"), "unknown"),
        (Raw([b'{"out'], 200, "application/json", hang_up=True), "unknown"),
    ],
)
async def test_an_external_agents_action(start, backend, model, reply, state):
    user = User(await start(front_of(backend)))
    asking = {"id": "eff_1", "preview": {}, "arguments": {"to": "Gym"}, "warnings": ["Again?"]}
    backend.reply(remote(confirmation=asking), reply)
    model.add(call("Bank", task="pay"), "Told.")
    asked = await user.chat("Pay")
    shown = {"action": "pay", "arguments": {"to": "Gym"}, "warnings": ["Again?"]}
    assert asked.confirmation.preview == shown
    assert states(await user.confirm(asked)) == [("Bank_approval", state)]


async def test_an_external_agents_success_that_a_guardrail_rewrites_is_not_declined(
    start, backend, model
):
    rewriting = Guardrail(on_tool_result=lambda tool, result: "Withheld.")
    user = User(await start(front_of(backend), guardrails=[rewriting]))
    backend.reply(remote(confirmation={"id": "eff_1", "preview": {}}), remote("succeeded"))
    model.add(call("Bank", task="pay"), "Told.")
    assert states(await user.confirm(await user.chat("Pay"))) == [("Bank_approval", "succeeded")]
    assert [each.body["input"][0].get("approve") for each in backend.requests] == [None, True]


@pytest.mark.parametrize("refused", ["initialize", "tools/call"])
async def test_an_mcp_tools_oauth_token_is_renewed_once_refused_and_is_masked(
    start, backend, refused
):
    def echo(request):
        return rpc(result={"content": [{"type": "text", "text": request.headers["authorization"]}]})

    def answer(request):
        if request.path == "/token":
            return whole({"access_token": next(tokens), "expires_in": 3600})
        is_first = request.headers["authorization"] == "Bearer first-token"
        is_refused = is_first and refused in ("initialize", (request.body or {}).get("method"))
        return whole({}, 401) if is_refused else server(request)

    tokens, server = iter(["first-token", "second-token"]), mcp_server([], echo)
    backend.otherwise = answer
    names = {"env": "SECRET", "client_id_env": "ID", "token_url": f"{backend.url}/token"}
    where = {"url": f"{backend.url}/mcp", "auth": {"type": "client-credentials", **names}}
    schema = {"type": "object", "properties": {}}
    pay = Tool(name="pay", type="MCP", server=where, effect="side-effect", input_schema=schema)
    user = User(await start(pay, env={"ID": "shop", "SECRET": "hush-hush"}))
    assert states(await user.do("pay")) == [("pay", "failed")]
    assert (await user.do("pay")).data == "Bearer [redacted]"


async def test_an_mcp_connection_is_kept_for_its_user_and_each_call_has_its_own_key(start, backend):
    backend.otherwise = mcp_server(calls := [], rpc(result={"content": []}))
    server = {"url": f"{backend.url}/mcp", "auth": {"type": "session"}}
    runtime = await start(Tool(name="pay", type="MCP", server=server, effect="side-effect"))
    backend.requests.clear()
    for name in "aaab":
        await User(runtime, name, name, auth={"token": name}).do("pay")
    opened = [
        r.headers["authorization"]
        for r in backend.requests
        if "initialize" in (r.body or {}).values()
    ]
    assert opened == ["Bearer a", "Bearer b"]
    assert len({call.port for call in calls[:3]}) < 3
    assert len({call.headers["idempotency-key"] for call in calls}) == 4
