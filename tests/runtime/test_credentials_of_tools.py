"""Each form of security requirement, from an API description to the request."""

from urllib.parse import parse_qs

import pytest

from onceward import Auth, HttpTool, OncewardError
from tests.support.apps import User, code, states
from tests.support.model_server import whole


def key(place, name):
    return {"type": "apiKey", "in": place, "name": name}


SCHEMES = {
    "id": key("header", "X-Id"),
    "key": key("query", "api_key"),
    "jar": key("cookie", "sid"),
    "login": {"type": "http", "scheme": "Basic"},
    "user": {"type": "http", "scheme": "bearer"},
    "cert": {"type": "mutualTLS"},
    "app": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "/token"}}},
}
ENV = {"ID": "id-123456", "KEY": "a+b/c=123", "JAR": "jar-123456", "LOGIN": "ada:secret"}
CLIENT = {"APP_CLIENT_ID": "shop", "APP_CLIENT_SECRET": "hush-hush"}


def credentials(request):
    found = map(request.headers.get, ("x-id", "cookie", "authorization"))
    return [each for each in (request.path.partition("?")[2], *found) if each]


def needing(*alternatives):
    return {"/a": {"get": {"security": [dict.fromkeys(each, ()) for each in alternatives]}}}


@pytest.mark.parametrize(
    ("paths", "options", "token", "expected"),
    [
        (
            needing(["id", "key", "jar"]),
            {},
            None,
            ["api_key=a%2Bb%2Fc%3D123", "id-123456", "sid=jar-123456"],
        ),
        (needing(["id", "user"]), {}, "t", ["id-123456", "Bearer t"]),
        (needing(["cert"], ["login", "user"], ["login"]), {}, "t", ["Basic YWRhOnNlY3JldA=="]),
        (needing(["user"], ["id"]), {"choices": {"security": ["id"]}}, "t", ["id-123456"]),
        (needing([], ["user"]), {}, "t", ["Bearer t"]),
        (needing([], ["user"]), {}, None, []),
        (needing(["id"], []), {}, None, ["id-123456"]),
        (needing(["id"], []), {"env": {}}, None, []),
        (
            needing(["user"]),
            {"choices": {"as_app": True}, "env": {"USER": "own"}},
            "t",
            ["Bearer own"],
        ),
    ],
)
async def test_what_is_sent(importing, backend, paths, options, token, expected):
    user, _ = await importing(paths, None, SCHEMES, **{"env": ENV} | options)
    assert code(await user.invoke("get_a", auth=token and {"token": token})) is None
    assert credentials(backend.last) == expected


async def test_a_user_with_no_token_never_gets_the_apps_key(importing, backend):
    user, notes = await importing(needing(["user"], ["id"]), None, SCHEMES, ENV)
    assert (code(await user.invoke("get_a")), backend.requests) == ("AUTH_REQUIRED", [])
    assert notes == ["Where there is a choice, user is sent, and not id. --security chooses."]


async def test_a_requirement_that_cannot_be_met_is_named(importing):
    _, notes = await importing(needing(["cert"], ["gone"]), None, SCHEMES)
    assert notes == [
        "Not imported: GET /a: it needs cert, which is of the kind mutualtls, which no tool sends, "
        "or gone, which is not defined."
    ]


async def test_a_key_is_no_input_and_an_echo_of_it_is_masked(importing, backend):
    paths = needing(["key", "login"])
    fields = {"in": "query", "name": "more", "schema": {"type": "object"}}
    paths["/a"]["get"]["parameters"] = [{"in": "query", "name": "api_key"}, fields]
    user, _ = await importing(paths, None, SCHEMES, ENV)
    backend.otherwise = lambda request: whole(credentials(request))
    assert (await user.invoke("get_a")).data == ["api_key=[redacted]", "Basic [redacted]"]
    assert code(await user.invoke("get_a", {"api_key": "mine"})) == "INPUT_INVALID"
    assert "cannot set" in (await user.invoke("get_a", {"more": {"api_key": "mine"}})).error.message


async def test_an_oauth_clients_token_is_shared_masked_and_renewed(importing, backend):
    secured = {"security": [{"app": ["read", "write"]}]}
    user, _ = await importing({"/a": {"get": secured, "post": secured}}, None, SCHEMES, CLIENT)

    def granting(token):
        return whole({"access_token": token, "expires_in": 3600})

    backend.reply(granting("first-token"), whole("first-token"), whole({}, 401))
    assert (await user.invoke("get_a")).data == "[redacted]"
    assert states(await user.do("post_a")) == [("post_a", "failed")]
    backend.reply(whole({"error": "invalid_client"}, 400))
    refused = await user.do("post_a")
    assert states(refused) == [("post_a", "failed")]
    assert "Nothing was sent: the authorization server answered 400" in refused.error.message
    backend.reply(granting("second-token"))
    assert states(await user.do("post_a")) == [("post_a", "succeeded")]

    basic = ("/token", "Basic c2hvcDpodXNoLWh1c2g=")
    first, second = ("/a", "Bearer first-token"), ("/a", "Bearer second-token")
    sent = [(each.path, each.headers["authorization"]) for each in backend.requests]
    assert sent == [basic, first, first, basic, basic, second]
    assert backend.requests[0].raw == b"grant_type=client_credentials&scope=read+write"


async def test_a_secret_can_go_in_the_form_and_an_expired_token_is_not_used(start, backend):
    names = {"env": "APP_CLIENT_SECRET", "client_id_env": "APP_CLIENT_ID"}
    auth = Auth(type="client-credentials", token_url=backend.url, secret_in_body=True, **names)
    user = User(await start(HttpTool("a", url=f"{backend.url}/a", auth=auth), env=CLIENT))
    backend.otherwise = whole({"access_token": "short-lived", "expires_in": 1e-9})
    for _ in range(2):
        await user.invoke("a")
    assert [each.path for each in backend.requests] == ["/", "/a"] * 2
    assert parse_qs(backend.requests[0].raw)[b"client_secret"] == [b"hush-hush"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"type": "api-key", "env": "ID", "query": "k", "cookie": "k"}, "one place"),
        ({"type": "session", "env": "ID"}, "does not take env"),
        ({"type": "client-credentials", "env": "ID"}, "needs client_id_env and token_url"),
        ({"type": "session", "also": [{"type": "bearer", "env": "ID"}]}, "cannot both"),
        ({"type": "basic", "env": "ID"}, "user:password"),
        (
            {
                "type": "client-credentials",
                "env": "ID",
                "client_id_env": "ID",
                "token_url": "http://a.example",
            },
            "not https",
        ),
    ],
)
async def test_a_mistake_in_auth_is_named(start, backend, fields, cause):
    with pytest.raises((ValueError, OncewardError), match=cause):
        await start(HttpTool("a", url=backend.url, auth=Auth(**fields)), env=ENV)
