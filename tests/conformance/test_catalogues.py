"""Public OpenAPI documents, and a public catalogue of tools."""

import pytest

from benchmarks.routing import measure
from tests.support.apps import User
from tests.support.programs import conformance_data, onceward

SET = {"dataset": "oa", "version": "v1"}
REQUESTS = {
    "petstore-expanded.yaml": [
        ("findPets", {"tags": ["a", "b"], "limit": 2}, "GET /api/pets?tags=a&tags=b&limit=2", b""),
        ("addPet", {"name": "Rex"}, "POST /api/pets", b'{"name":"Rex"}'),
        ("find_pet_by_id", {"id": 7}, "GET /api/pets/7", b""),
        ("deletePet", {"id": 7}, "DELETE /api/pets/7", b""),
    ],
    "uspto.json": [
        ("list-data-sets", {}, "GET /api/", b""),
        ("list-searchable-fields", SET, "GET /api/oa/v1/fields", b""),
        ("perform-search", SET | {"criteria": "a:b"}, "POST /api/oa/v1/records", b"criteria=a%3Ab"),
    ],
    "non-oauth-scopes.yaml": [("get_users", {}, "GET /api/users", b"")],
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", REQUESTS)
async def test_an_imported_document_sends_the_right_requests(start, backend, name):
    done = onceward(
        "import-openapi", conformance_data(f"openapi/{name}"), "--base-url", f"{backend.url}/api"
    )
    user = User(await start(config_yml=done.stdout), auth={"token": "t"})
    assert user.runtime.get_config()["assistant"]["presentation"] == "ai"
    assert len(user.runtime.list_tools()) == len(REQUESTS[name])
    for tool, arguments, line, body in REQUESTS[name]:
        result = await (user.invoke if line.startswith("GET") else user.do)(tool, arguments)
        assert result.data == {"ok": True}
        assert (f"{backend.last.method} {backend.last.path}", backend.last.raw) == (line, body)
    assert ("authorization" in backend.last.headers) == ("oauth" in name)


async def test_the_right_tool_is_among_those_offered():
    recall, _ = await measure(conformance_data("tool-routing.json"))
    assert recall >= 0.9
