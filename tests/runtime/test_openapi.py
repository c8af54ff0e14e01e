import pytest

from agent_runtime import AgentRuntimeError
from onceward.config.document import Document
from onceward.config.openapi.importer import imported
from tests.support.apps import code
from tests.support.openapi import parameter, ref, takes


async def test_fault_25_cycles_reuse_and_one_name_in_many_places(importing, backend):
    place = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    fields = {"id": {"type": "string"}, "from": ref("Place"), "to": ref("Place")}
    node = {"type": "object", "properties": fields | {"next": ref("Node")}}
    operation = takes(ref("Node")) | {
        "parameters": [parameter("query", "id"), parameter("header", "id")]
    }
    paths = {"/nodes/{id}": {"parameters": [parameter("path", "id")], "put": operation}}
    user, notes = await importing(paths, {"Node": node, "Place": place})
    body = {"from": {"city": "A"}, "to": {"city": "B"}, "next": {"next": {"to": {"city": "C"}}}}
    await user.do(
        "put_nodes_id", body | {"id": "1", "query_id": "2", "header_id": "3", "body_id": "4"}
    )
    sent = backend.last
    assert (sent.path, sent.headers["id"], sent.body) == ("/nodes/1?id=2", "3", body | {"id": "4"})
    assert (
        code(await user.invoke("put_nodes_id", {"id": "1", "next": {"to": 5}})) == "INPUT_INVALID"
    )
    assert notes == []


async def test_references_that_multiply_or_run_deep_stay_small(importing):
    schemas = {f"S{n}": {"properties": dict.fromkeys("ab", ref(f"S{n + 1}"))} for n in range(50)}
    schemas |= {f"S{n}": {"properties": {"a": ref(f"S{n + 1}")}} for n in range(50, 150)}
    user, _ = await importing({"/x": {"post": takes(ref("S0"))}}, schemas | {"S150": {}})
    assert 1000 < len(str(user.runtime.list_tools())) < 20_000


async def test_openapi_3_0_keywords_are_translated(importing, backend):
    base = {
        "properties": {"id": {"readOnly": True}, "example": {"type": "string", "nullable": True}}
    }
    count = {"type": "number", "minimum": 0, "exclusiveMinimum": True}
    more = {"properties": {"a.b c": count}, "required": ["id", "a.b c"]}
    operation = takes({"allOf": [ref("Base"), more]}, "application/merge-patch+json")
    user, _ = await importing({"/x": {"patch": operation}}, {"Base": base})
    assert code(await user.invoke("patch_x", {"a.b c": 0})) == "INPUT_INVALID"
    await user.do("patch_x", {"a.b c": 1, "example": None})
    assert backend.last.body == {"a.b c": 1, "example": None}
    assert backend.last.headers["content-type"] == "application/merge-patch+json"


async def test_parameter_styles_and_array_bodies(importing, backend):
    many, pair = {"type": "array", "items": {}}, {"type": "object", "properties": {"k": {}}}
    parameters = [
        parameter("query", "csv", schema=many, explode=False),
        parameter("query", "deep", schema=pair, style="deepObject", explode=True),
        parameter("query", "flat", schema=pair),
        parameter("header", "Idempotency-Key", required=True),
    ]
    user, _ = await importing({"/x": {"post": takes(many) | {"parameters": parameters}}})
    await user.do("post_x", {"csv": "a,b", "deep": {"k": 1}, "flat": {"k": 2}, "body": [3]})
    assert (backend.last.path, backend.last.body) == ("/x?csv=a%2Cb&deep%5Bk%5D=1&k=2", [3])
    assert backend.last.headers["idempotency-key"]


LIST, MAP = (
    {"type": ["array", "null"], "items": {}},
    {"type": "object", "additionalProperties": True},
)


@pytest.mark.parametrize(
    ("written", "value", "sent"),
    [
        ({"schema": LIST}, ["a", "b"], "v=a&v=b"),
        ({"schema": LIST, "explode": False}, ["a,1", "b"], "v=a%2C1,b"),
        ({"schema": {"anyOf": [LIST, {"type": "string"}]}, "explode": False}, [1, 2], "v=1,2"),
        ({"schema": LIST, "style": "spaceDelimited"}, [1, 2], "v=1%202"),
        ({"schema": LIST, "style": "pipeDelimited"}, [1, 2], "v=1%7C2"),
        ({"schema": LIST, "style": "deepObject"}, [1, 2], "v%5B0%5D=1&v%5B1%5D=2"),
        ({"schema": MAP}, {"a": 1, "b": 2}, "a=1&b=2"),
        ({"schema": MAP, "explode": False}, {"a": 1, "b": 2}, "v=a,1,b,2"),
        ({"schema": MAP, "style": "deepObject"}, {"a": [1]}, "v%5Ba%5D%5B0%5D=1"),
    ],
)
async def test_lists_and_objects_in_a_query_and_a_form(importing, backend, written, value, sent):
    encoding = {"v": {"style": "form"} | {k: v for k, v in written.items() if k != "schema"}}
    media = {"schema": {"properties": {"v": written["schema"]}}, "encoding": encoding}
    form = {"requestBody": {"content": {"application/x-www-form-urlencoded": media}}}
    query = {"parameters": [parameter("query", "v", **written)]}
    user, _ = await importing({"/x": {"get": query, "post": form}})
    await user.invoke("get_x", {"v": value})
    await user.do("post_x", {"v": value})
    assert (backend.requests[0].path, backend.last.raw.decode()) == (f"/x?{sent}", sent)


async def test_objects_in_a_path_or_a_header_and_fields_that_clash(importing, backend):
    parameters = [
        parameter("path", "at", schema=MAP, explode=True),
        parameter("header", "X-Of", schema=MAP),
        parameter("query", "filter", schema=MAP),
        parameter("query", "tenant"),
    ]
    user, _ = await importing({"/x/{at}": {"get": {"operationId": "op", "parameters": parameters}}})
    await user.invoke("op", {"at": {"a": 1}, "X-Of": {"a": 1, "b": 2}})
    assert (backend.last.path, backend.last.headers["x-of"]) == ("/x/a%3D1", "a,1,b,2")
    clash = await user.invoke("op", {"at": {"a": 1}, "filter": {"tenant": "other"}})
    assert ("cannot set the parameter tenant" in clash.error.message, len(backend.requests)) == (
        True,
        1,
    )


async def test_security_schemes_become_auth(importing, backend):
    schemes = {
        "shopKey": {"type": "apiKey", "in": "header", "name": "X-Shop"},
        "o": {"type": "oauth2"},
    }
    paths = {
        "/a": {"get": {}},
        "/b": {"get": {"security": [{"o": []}]}},
        "/c": {"get": {"security": []}},
    }
    user, notes = await importing(
        paths, None, schemes, {"SHOP_KEY": "k"}, security=[{"shopKey": []}]
    )
    for tool in ("get_a", "get_b", "get_c"):
        await user.invoke(tool, auth={"token": "t"})
    sent = [(r.headers.get("x-shop"), r.headers.get("authorization")) for r in backend.requests]
    assert sent == [("k", None), (None, "Bearer t"), (None, None)]
    assert notes == ["Set SHOP_KEY to the API key."]


async def test_what_cannot_be_imported_is_listed_with_the_reason(importing):
    paths = {
        "/upload": {"post": takes({}, "multipart/mixed")},
        "/remote": {"post": takes({"$ref": "other.yaml#/Pet"})},
        "/dangling": {"post": takes(ref("Gone"))},
        "/whole": {"get": {"parameters": [parameter("querystring", "c", required=True)]}},
        "/odd": {"get": {"parameters": [{"in": "query"}]}, "trace": {}},
        "/pattern": {"get": {"parameters": [parameter("query", "q", schema={"pattern": "("})]}},
        "/fine": {"get": {"operationId": "same"}, "head": {"operationId": "same"}},
    }
    user, notes = await importing(paths)
    assert [tool["name"] for tool in user.runtime.list_tools()] == ["get_pattern", "same", "same_2"]
    reasons = [
        "multipart",
        "other.yaml",
        "Gone",
        "querystring parameter",
        "malformed",
        "method",
        "Left out of GET /pattern: a schema's pattern",
    ]
    assert all(reason in note for reason, note in zip(reasons, notes, strict=True))


@pytest.mark.parametrize("api", [{"swaggerVersion": "1.2"}, [], {"openapi": "3.1.0", "paths": [1]}])
def test_another_kind_of_document_is_refused(api):
    with pytest.raises(AgentRuntimeError, match=r"api\.json: "):
        imported(Document("api.json", api))
