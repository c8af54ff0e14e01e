import time
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.apps import User, code, states
from tests.support.model_server import DROP, Raw, unused_port, whole
from tests.support.stores import everything_in

UNCERTAIN = "TOOL_EXECUTION_UNCERTAIN"
TWICE = {"attempts": 2, "backoff_ms": 0}


@pytest.fixture
def using(start, backend):
    """A user of an app whose one tool, `op`, makes this request."""

    async def using(method="GET", url="/things", options=None, effect=None, **request):
        effect = effect or ("read-only" if method == "GET" else "side-effect")
        tool = {
            "id": "op",
            "tool": {"description": "Do it.", "input_schema": {"type": "object"}},
            "request": {"method": method, "url": url, **request},
            "behavior": {"effect": effect},
        }
        config = {"http": {"base_url": f"{backend.url}/v1/"}, "tools": [tool]}
        return User(await start(config=config, **options or {}))

    return using


async def test_each_value_reaches_its_place(using, backend):
    mapping = {
        "path": {"id": "$.thing.id"},
        "query": {"tag": "$.tags", "all": "$.all", "absent": "$.absent", "f": "$.filter"},
        "headers": {"X-Tenant": {"source": "session", "path": "$.tenant"}},
        "body": {
            "note": "$.note",
            "absent": "$.absent",
            "kind": {"source": "constant", "value": [1]},
            "ref": {"source": "generated", "generator": "uuid"},
        },
    }
    user = await using("PATCH", "/things/{id}/é?v=2", map=mapping)
    arguments = {"thing": {"id": 7}, "tags": ["a b", "c"], "all": False, "note": None}
    asked = await user.invoke("op", arguments | {"filter": {"max": 1}}, context={"tenant": "t1"})
    await user.confirm(asked)
    sent = backend.last
    assert (sent.method, sent.headers["x-tenant"]) == ("PATCH", "t1")
    assert sent.path == "/v1/things/7/%C3%A9?v=2&tag=a%20b&tag=c&all=false&f%5Bmax%5D=1"
    assert len(sent.body.pop("ref")) == 36
    assert sent.body == {"note": None, "kind": [1]}


async def test_a_body_can_be_one_path_or_a_form(using, backend):
    await (await using("POST", map={"body": "$.items"})).do("op", {"items": [1, 2]})
    assert backend.last.body == [1, 2]
    await (await using("POST", encoding="form", map={"body": "$"})).do("op", {"q": "a&b=c"})
    assert parse_qsl(backend.last.raw.decode()) == [("q", "a&b=c")]


@pytest.mark.heavy
@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"/\\?#&=@:%a é\r\n\0", "..", ".", "%2e", "{id}", "//x.test"])).map(
        "".join
    ),
    st.sampled_from(["id", "q", "h"]),
)
async def test_no_argument_changes_the_path_host_or_headers(using, backend, text, name):
    backend.requests.clear()
    user = await using(
        url="/things/{id}/parts", map={"query": {"q": "$.q"}, "headers": {"X-H": "$.h"}}
    )
    arguments = {"id": "1", "q": "2", "h": "3", name: text}
    if code(result := await user.invoke("op", arguments)):
        assert (code(result), backend.requests, name != "q") == ("INPUT_INVALID", [], True)
        return
    url = urlsplit(backend.last.path)
    assert list(map(unquote, url.path.split("/"))) == ["", "v1", "things", arguments["id"], "parts"]
    assert ".." not in unquote(url.path).split("/")
    assert parse_qsl(url.query, keep_blank_values=True) == [("q", arguments["q"])]
    assert set(backend.last.headers) == {"host", "accept", "accept-encoding", "user-agent", "x-h"}


async def test_an_api_key_is_sent_and_never_shown(using, backend, store):
    backend.reply(whole({"echo": "key-very-private"}), whole("Bad key key-very-private", 401))
    auth = {"type": "api-key", "env": "THINGS_KEY"}
    user = await using("POST", auth=auth, options={"env": {"THINGS_KEY": "key-very-private"}})
    shown = [await user.do("op"), await user.do("op"), user.runtime.get_config()]
    assert backend.last.headers["x-api-key"] == "key-very-private"
    assert "very-private" not in f"{shown} {everything_in(store)}"


async def test_without_the_users_token_nothing_is_sent_or_changed(using, backend, clock, store):
    user = await using("POST", auth={"type": "session"}, idempotency={"window_ms": 10**7})
    asked = await user.invoke("op")
    assert code(await user.confirm(asked)) == "AUTH_REQUIRED"
    backend.reply(whole({}, 502))
    assert code(await user.confirm(asked, auth={"token": "token-1"})) == UNCERTAIN
    clock.advance(minutes=31)
    assert code(await user.confirm(asked)) == "AUTH_REQUIRED"
    assert [(e.state, e.sends) for e in await user.runtime.effects()] == [("unknown", 1)]
    assert (await user.confirm(asked, auth={"token": "token-2"})).status == "completed"
    assert [r.headers["authorization"] for r in backend.requests] == [
        "Bearer token-1",
        "Bearer token-2",
    ]


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (whole({"error": "no"}, 422), "failed"),
        (whole({}, 500), "unknown"),
        (whole({}, 303, location="/elsewhere"), "unknown"),
        (DROP, "unknown"),
        (Raw([b"{"], 201, "application/json"), "succeeded"),
        (Raw([b"{"], 201, "application/json", hang_up=True), "succeeded"),
        (Raw([b"x" * 200], 200, "text/plain"), "succeeded"),
    ],
)
async def test_an_effect_is_sent_once_and_its_reply_read_with_care(
    using, backend, method, reply, state
):
    backend.reply(reply)
    assert states(await (await using(method, max_response_bytes=100)).do("op")) == [("op", state)]
    assert len(backend.requests) == 1


async def test_the_hosts_client_is_used_and_cannot_repeat_an_effect(using, backend):
    async with aiohttp.ClientSession(headers={"x-via": "host"}) as client:
        options = {"http_client": client}
        await (await using(options=options)).invoke("op")
        backend.reply(DROP)
        assert code(await (await using("PUT", options=options)).do("op")) == UNCERTAIN
    assert [request.headers["x-via"] for request in backend.requests] == ["host", "host"]


@pytest.mark.heavy
async def test_no_connection_is_a_failure_and_no_answer_is_unknown(using, backend):
    nowhere = await using("POST", f"http://127.0.0.1:{unused_port()}/things")
    assert states(await nowhere.do("op")) == [("op", "failed")]
    backend.otherwise = lambda _: time.sleep(2) or whole({})
    assert code(await (await using("POST", timeout_ms=500)).do("op")) == UNCERTAIN
    assert code(await (await using(timeout_ms=500)).invoke("op")) == "TOOL_TIMEOUT"


async def test_a_retry_repeats_the_key_and_generated_values(using, backend):
    backend.reply(whole({}, 503))
    body = {"ref": {"source": "generated", "generator": "uuid"}}
    user = await using("POST", idempotency={"header": "X-Once"}, retry=TWICE, map={"body": body})
    result = await user.do("op")
    assert (result.status, result.meta.retries) == ("completed", 1)
    await user.do("op")
    first, second, third = ((r.headers["x-once"], r.body["ref"]) for r in backend.requests)
    assert first == second
    assert not {*first} & {*third}


async def test_a_4xx_on_a_retry_is_not_a_failure(using, backend):
    backend.reply(DROP, whole({}, 409))
    assert code(await (await using("POST", idempotency={}, retry=TWICE)).do("op")) == UNCERTAIN


async def test_a_generated_value_does_not_make_an_open_action_new(using, backend):
    backend.reply(DROP)
    user = await using("POST", map={"body": {"ref": {"source": "generated", "generator": "uuid"}}})
    await user.do("op")
    assert code(await user.invoke("op")) == UNCERTAIN


async def test_retry_after_is_honoured(using, backend):
    backend.reply(whole({}, 429, retry_after="0"), whole({}, 429, retry_after="3600"))
    result = await (await using(retry={"attempts": 5, "backoff_ms": 60_000})).invoke("op")
    assert (result.error.details, len(backend.requests)) == ({"status": 429}, 2)


@pytest.mark.parametrize(
    ("reply", "data"),
    [
        (Raw([], 200), None),
        (Raw(['\ufeff{"a": "é"}'.encode()], 200, "application/problem+json"), {"a": "é"}),
        (Raw(["é".encode("latin-1")], 200, "text/plain; charset=latin-1"), "é"),
    ],
)
async def test_replies_in_other_forms(using, backend, reply, data):
    backend.reply(reply)
    result = await (await using()).invoke("op")
    assert (result.status, result.data) == ("completed", data)


async def test_a_read_past_the_limit_or_redirected_fails(using, backend):
    backend.reply(Raw([b"x" * 2**19] * 3), whole({}, 302, location="/other"))
    user = await using()
    assert "max_response_bytes" in (await user.invoke("op")).error.message
    assert "redirect" in (await user.invoke("op")).error.message
    assert len(backend.requests) == 2


async def test_the_circuit_opens_and_closes(using, backend, clock):
    backend.reply(whole({}, 500), whole({}, 404), *[whole({}, 500)] * 3)
    user = await using(circuit_breaker={"threshold": 2})
    codes = [code(await user.invoke("op")) for _ in range(5)]
    assert codes == [*["TOOL_FAILED"] * 4, "TOOL_CIRCUIT_OPEN"]
    assert user.runtime.diagnostics() == {"circuits": {"op": {"state": "open", "failures": 2}}}
    clock.advance(seconds=30)
    assert [code(await user.invoke("op")) for _ in range(2)] == ["TOOL_FAILED", "TOOL_CIRCUIT_OPEN"]
    clock.advance(seconds=30)
    assert (await user.invoke("op")).status == "completed"
    assert user.runtime.diagnostics()["circuits"]["op"]["state"] == "closed"
