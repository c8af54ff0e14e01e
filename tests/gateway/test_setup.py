"""The gateway's settings, keys and secrets."""

import httpx2
import pytest
from typer.testing import CliRunner

from onceward import OncewardError
from onceward.cli.runner import commands
from onceward.gateway.config import from_file
from tests.gateway.support import PAY, STAFF_KEY, User, plain_tool, reference, words
from tests.support.model_server import unused_port
from tests.support.stores import everything_in

URL = "http://127.0.0.1:1/mcp"


def problems_of(start):
    with pytest.raises(OncewardError) as raised:
        start()
    return raised.value.details["problems"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (
            "tools: {pay: {confrim: false}}",
            "pay.confrim: Unknown key 'confrim'. Did you mean 'confirm'?",
        ),
        ("tools: {pay: {effect: none}}", "pay.effect: This should be 'read-only'"),
        ("tools: {pay: {effect: read-only, review: true}}", "so it cannot have review"),
        ("tools: {pay: {effect: destructive, confirm: false}}", "is always confirmed"),
        ("tools: {pay: {timeout: 0}}", "pay.timeout: This should be greater than 0"),
        ("tools: {pay: {quota: []}}", "Unknown key 'quota'"),
        ("headers: {Authorization: Bearer written-out}", "write $ENV:NAME"),
        ("headers: {Authorization: Bearer $ENV:UNSET}", "variable UNSET is not set"),
        ("prefix: a b", "shop.prefix"),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, entry, message):
    path = tmp_path / "gateway.yml"
    path.write_text(f"servers:\n  shop:\n    url: {URL}\n    {entry}\n")
    [problem] = problems_of(lambda: from_file(path, {}))
    assert problem.startswith(f"{path}:4: servers.shop.")
    assert message in problem
    assert "written-out" not in problem


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "This must be a mapping"),
        ("servers: {}", "at least 1 item"),
        ("servers: {a: {}}", "either a url or a command"),
        ("servers: {a: {command: [x], headers: {a: b}}}", "headers are for a url"),
        ("servers: {a: 'http://shop.example/mcp'}", "not https"),
    ],
)
def test_a_file_that_names_no_usable_server(tmp_path, text, message):
    (path := tmp_path / "gateway.yml").write_text(text)
    assert message in problems_of(lambda: from_file(path, {}))[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "exactly one of"),
        ([URL, "--config", "a.yml"], "exactly one of"),
        ([URL, URL], "For several servers"),
        (["--env", "A=b", "--", "shop"], "only the variable's name"),
        (["--header", "$ENV:A", URL], "NAME:VALUE"),
        (["--config", "a.yml", "--env", "A"], "in the config file"),
    ],
)
def test_a_wrong_command_line(arguments, message):
    result = CliRunner().invoke(commands, ["gateway", *arguments])
    assert (result.exit_code, message in result.output) == (2, True), result.output


def test_settings_that_do_not_fit_the_servers(upstream, start_gateway):
    upstream.offer(PAY, plain_tool("onceward_status"))
    servers = {"a": {"url": upstream.url, "tools": {"pya": {}}}, "b": upstream.url}
    problems = "\n".join(problems_of(lambda: start_gateway(servers)))
    assert "servers.a.tools.pya: Unknown tool of this server 'pya'. Did you mean 'pay'?" in problems
    assert "servers.b: The server 'a' also has a tool named 'pay'. Give 'b' a prefix" in problems
    assert "also has a prompt named 'greet'" in problems
    assert "The gateway itself also has a tool named 'onceward_status'" in problems


def test_a_server_that_cannot_be_reached(start_gateway, tmp_path):
    servers = {"a": f"http://127.0.0.1:{unused_port()}/mcp", "b": [str(tmp_path / "absent")]}
    problems = problems_of(lambda: start_gateway(servers))
    assert len(problems) == 2
    assert all("The server could not be reached." in each for each in problems)


@pytest.mark.heavy
@pytest.mark.parametrize("key", [None, "the-key-of-the-clients"])
async def test_a_client_cannot_review_its_own_call(upstream, start_gateway, key):
    gateway = start_gateway({"shop": upstream.url}, {"ONCEWARD_API_KEY": key or ""})
    async with gateway.client(key=key) as client:
        held = await client.call_tool("pay", {"amount": 5})
    path = f"/v1/effects/{reference(held)}/review"
    with httpx2.Client(base_url=gateway.url, headers={"x-api-key": key or ""}) as as_client:
        assert as_client.post(path, json={"reviewerId": "x", "approve": True}).status_code == 401
        assert as_client.get("/v1/effects").status_code == 401
        assert as_client.post("/v1/login").status_code == 401
        assert as_client.get("/").status_code == 200
    as_the_user = gateway.post(path, json={"reviewerId": "mcp-client", "approve": True})
    assert "own action" in as_the_user.text
    from_a_page = gateway.post("/mcp", json={}, headers={"origin": "http://elsewhere.example"})
    assert from_a_page.status_code == (401 if key else 403)
    assert (gateway.states(), upstream.acts) == (["awaiting_review"], [])


def test_the_two_keys_must_differ(start_gateway):
    [problem] = problems_of(lambda: start_gateway({"a": URL}, {"ONCEWARD_API_KEY": STAFF_KEY}))
    assert "must differ" in problem


@pytest.mark.heavy
async def test_a_secret_reaches_only_the_upstream(
    upstream, start_gateway, tmp_path, monkeypatch, caplog
):
    token, database = "the-token-of-the-shop", f"sqlite:///{tmp_path / 'ledger.db'}"
    monkeypatch.setenv("SHOP_TOKEN", token)  # The shop repeats it in its results.
    tools = {name: {"confirm": False} for name in ("whoami", "pay")}
    entry = {"url": upstream.url, "headers": {"Authorization": "Bearer $ENV:TOKEN"}, "tools": tools}
    gateway = start_gateway({"shop": entry}, {"TOKEN": token}, database=database)
    async with gateway.client() as client:
        assert words(await client.call_tool("whoami")) == "Bearer [redacted] [redacted]"
        error = await client.call_tool("pay", {"amount": 5, "then": "error"})
    assert "refused. [redacted]" in words(error)
    assert "[redacted]" in str(everything_in(database))
    assert token not in f"{everything_in(database)} {gateway.effects()} {caplog.text}"


async def test_a_variables_value_can_be_one_of_a_tools_choices(upstream, start_gateway):
    region = {"enum": ["europe-west"], "description": "Only europe-west."}
    upstream.offer(
        {"name": "pay", "inputSchema": {"type": "object", "properties": {"region": region}}}
    )
    entry = {"url": upstream.url, "headers": {"x-region": "$ENV:REGION"}}
    gateway = start_gateway({"shop": entry}, {"REGION": "europe-west"})
    async with gateway.client(elicitation_callback=User()) as client:
        (pay,) = (each for each in (await client.list_tools()).tools if each.name == "pay")
        await client.call_tool("pay", {"region": "europe-west"})
    assert pay.input_schema["properties"]["region"] == {
        "enum": ["europe-west"],
        "description": "Only [redacted].",
    }
    assert upstream.acts == [{"tool": "pay", "region": "europe-west"}]
