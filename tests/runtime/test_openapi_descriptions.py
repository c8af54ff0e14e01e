"""API descriptions as people write them: old and new, in many files, and very large."""

import json
from pathlib import Path

import pytest

from onceward import OncewardError
from onceward._base.abridging import abridged
from onceward._base.schemas import Schema
from onceward.config.document import Document
from onceward.config.openapi.importer import imported
from onceward.testing import call
from tests.support.apps import User, code
from tests.support.openapi import parameter, ref, takes
from tests.support.programs import onceward

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def having(**fields):
    return {"type": "object", "properties": fields}


async def test_swagger(importing, backend):
    def listed(name, **more):
        return {"in": "query", "name": name, "type": "array", "items": NUMBER, **more}

    lists = [listed("a"), *(listed(n, collectionFormat=n) for n in ("multi", "pipes", "tsv"))]
    form = [{"in": "formData", "name": "text", "type": "string", "required": True}]
    body = [{"in": "body", "name": "pet", "schema": {"$ref": "#/definitions/Pet"}}]
    user, _ = await importing(
        {
            "/pets/{id}": {
                "parameters": [{"$ref": "#/parameters/Id"}],
                "get": {"operationId": "find", "parameters": lists},
                "post": {"operationId": "say", "parameters": form},
                "put": {"operationId": "put", "parameters": body},
            }
        },
        env={"LOGIN": "ada:secret"},
        swagger="2.0",
        host=backend.url.removeprefix("http://"),
        basePath="/v1",
        schemes=None,
        choices={"base_url": f"{backend.url}/v1"},
        parameters={"Id": {"in": "path", "name": "id", "type": "integer", "minimum": 1}},
        definitions={"Pet": having(name=TEXT | {"x-nullable": True})},
        securityDefinitions={"login": {"type": "basic"}},
        security=[{"login": []}],
    )
    assert code(await user.invoke("find", {"id": 0})) == "INPUT_INVALID"
    await user.invoke("find", {"id": 7} | {each["name"]: [1, 2] for each in lists})
    await user.do("say", {"id": 7, "text": "a&b"})
    await user.do("put", {"id": 7, "name": None})
    assert [(each.path, each.raw) for each in backend.requests] == [
        ("/v1/pets/7?a=1,2&multi=1&multi=2&pipes=1%7C2&tsv=1%092", b""),
        ("/v1/pets/7", b"text=a%26b"),
        ("/v1/pets/7", b'{"name":null}'),
    ]
    assert backend.last.headers["authorization"] == "Basic YWRhOnNlY3JldA=="


def test_swaggers_server():
    api = {"swagger": "2.0", "host": "a.example", "basePath": "/v1", "schemes": ["http", "https"]}
    assert imported(Document("api", api)).config["http"] == {"base_url": "https://a.example/v1"}


@pytest.mark.heavy
async def test_a_description_in_several_files(start, backend):
    post = {"operationId": "add", "description": {"$ref": "../texts.yml#/add"}}
    files = {
        "api/main.json": {
            "openapi": "3.1.0",
            "paths": {
                "/pets": {"post": {"$ref": "pet%20paths/add.json"}},
                "/web": {"post": takes({"$ref": f"{backend.url}/schema.json"})},
                "/far": {"post": takes({"$ref": "../../elsewhere.json"})},
                "/bad": {"post": takes({"$ref": "broken.yml"})},
            },
            "components": {"schemas": {"$ref": "schemas.json"}},
        },
        "api/schemas.json": {"Name": TEXT},
        "api/pet paths/add.json": post | takes({"$ref": "../../common/pet.json"}),
        "api/texts.yml": {"add": "Add a pet."},
        "common/pet.json": having(
            name={"$ref": "../api/main.json#/components/schemas/Name"},
            age={"$ref": "#/$defs/Age"},
            mother={"$ref": "#"},
        )
        | {"$defs": {"Age": NUMBER}},
    }
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(json.dumps(content))
    Path("api/broken.yml").write_text("a: 1\na: 2\n")

    done = onceward("import-openapi", "api/main.json", "--base-url", backend.url)
    for cause in ("no URL is fetched", "elsewhere.json. Run the import in", "broken.yml:2"):
        assert cause in done.stderr
    user = User(await start(config_yml=done.stdout))
    assert [each["description"] for each in user.runtime.list_tools()] == ["Add a pet."]
    assert code(await user.invoke("add", {"mother": {"mother": {"age": "x"}}})) == "INPUT_INVALID"
    await user.do("add", pet := {"name": "Rex", "mother": {"age": 9}})
    assert [each.body for each in backend.requests] == [pet]


TREE = having(n=NUMBER, all={"type": "array", "items": {"$recursiveRef": "#"}})
NODE = having(n=NUMBER, next={"$dynamicRef": "#node"})


@pytest.mark.parametrize(
    ("field", "right", "wrong"),
    [
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"nullable": True, "allOf": [ref("Name")]}, None, 1),
        ({"allOf": [ref("Name"), {"nullable": True}]}, None, 1),
        (ref("Name") | {"nullable": True}, None, 1),
        ({"nullable": True, "oneOf": [TEXT, NUMBER]}, None, []),
        ({"type": ["string", "null"]}, None, 1),
        (TREE | {"$recursiveAnchor": True}, {"all": [{"n": 1}]}, {"all": [{"n": "x"}]}),
        (NODE | {"$dynamicAnchor": "node"}, {"next": {"n": 1}}, {"next": {"n": "x"}}),
        ({"$ref": "#age"}, 1, "x"),
        ({"$ref": "https://schemas.example/age"}, 1, "x"),
        (having(a={"$ref": "#/definitions/A"}) | {"definitions": {"A": TEXT}}, {"a": ""}, {"a": 1}),
        ({"type": "array", "items": [TEXT], "additionalItems": False}, ["a"], ["a", "b"]),
        ({"type": "object", "dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, "x"),
        ({"unevaluatedProperties": ref("Name")}, {"a": "b"}, {"a": 1}),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"type": "string", "enum": [10115]}, "10115", "1"),
        ({"type": "String", "maxLength": "5", "required": True}, "longer", 1),
        ({"oneOf": [having(), having()], "discriminator": {"propertyName": "k"}}, {"k": 1}, 1),
        ({"allOf": [having(id=NUMBER | {"readOnly": True}), {"required": ["id"]}]}, {}, 1),
    ],
)
async def test_keywords_of_every_age(importing, backend, field, right, wrong):
    age = NUMBER | {"$anchor": "age", "$id": "https://schemas.example/age"}
    paths = {"/a": {"patch": takes(having(it=field))}}
    user, _ = await importing(paths, {"Name": TEXT, "Age": age})
    assert code(await user.invoke("patch_a", {"it": wrong})) == "INPUT_INVALID"
    await user.do("patch_a", {"it": right})
    assert backend.last.body == {"it": right}


async def test_parameters_in_rarer_places(importing, backend):
    parameters = [
        parameter("path", "id", schema=NUMBER | {"readOnly": True}),
        parameter("path", "kind", style="label"),
        parameter("path", "size", style="matrix"),
        parameter("cookie", "theme"),
    ]
    path = "/a/:id{kind}{size}?v=1&q={text}"
    user, _ = await importing({path: {"get": {"operationId": "a", "parameters": parameters}}})
    await user.invoke("a", {"id": 1, "kind": "csv", "size": "xl", "q": "a b", "theme": "a; b=c"})
    assert backend.last.path == "/a/1.csv;size=xl?v=1&q=a%20b"
    assert backend.last.headers["cookie"] == "theme=a%3B%20b=c"


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        ({"tags": ["pets"]}, ["pets_list"]),
        ({"names": ["pets/*"]}, ["pets_list", "pets_add"]),
        ({"names": ["get_shop"], "tags": ["Pets"]}, ["pets_list", "get_shop"]),
        ({"tags": ["Pet"]}, "Did you mean 'Pets'"),
        ({"names": ["pets/lost"]}, "Did you mean 'pets/list'"),
    ],
)
async def test_operations_are_picked_by_tag_or_name(importing, choices, expected):
    pets = {
        "get": {"operationId": "pets/list", "tags": ["Pets"]},
        "post": {"operationId": "pets/add"},
    }
    importation = importing({"/pets": pets, "/shop": {"get": {}}}, choices=choices)
    if isinstance(expected, str):
        with pytest.raises(OncewardError, match=expected):
            await importation
        return
    user, notes = await importation
    assert [tool["name"] for tool in user.runtime.list_tools()] == expected
    assert notes == [f"Operations that were not asked for: {3 - len(expected)}."]


def web_of_schemas(count):
    about = {"description": "Many words about this. " * 20}
    return {
        f"S{n}": having(
            size=NUMBER | about,
            **{f"f{m}": ref(f"S{(n + m) % count}") | about for m in range(1, 6)},
        )
        for n in range(count)
    }


@pytest.mark.heavy
async def test_a_model_is_shown_less_of_a_huge_schema_and_all_of_it_is_checked(
    importing, backend, model
):
    paths = {path: {"post": takes(ref("S0"))} for path in ("/a", "/b")}
    user, _ = await importing(paths, web_of_schemas(60))
    deep = {"f1": {"f1": {"f1": {"f1": {"f1": {"f1": {"size": "big"}}}}}}}
    model.add(call("post_a", **deep), call("post_a", f1={"size": 1}))
    await user.confirm(await user.chat("Add it"), presentation="raw")

    whole, shown = user.runtime.list_tools()[0]["input_schema"], model.requests[0].tools["post_a"]
    assert len(json.dumps(whole)) > 150_000
    assert len(json.dumps(shown, separators=(",", ":"))) <= 16_000
    assert shown["properties"].keys() == whole["properties"].keys()
    refusal = model.requests[1].messages[-1]["content"]
    assert ("/f1" * 6 + "/size" in refusal, "More about f1" in refusal) == (True, True)
    assert [each.body for each in backend.requests] == [{"f1": {"size": 1}}]


def test_tools_share_a_large_schema_in_the_config():
    paths = {f"/{n}": {"post": takes(ref("S0"))} for n in range(30)}
    api = {"openapi": "3.0.3", "paths": paths, "components": {"schemas": web_of_schemas(60)}}
    config = imported(Document("api", api)).config
    assert (len(config["schemas"]), len(json.dumps(config)) < 400_000) == (60, True)


@pytest.mark.parametrize("limit", [1000, 3000, 20_000])
def test_an_abridged_schema_fits_and_allows_what_the_whole_does(limit):
    fields = {f"field{n}": {"enum": list(range(500))} for n in range(300)}
    fields["pick"] = {"oneOf": [having(a=TEXT) | {"required": [n]} for n in "ab"]}
    schema = having(**fields) | {"required": ["pick"], "additionalProperties": False}
    short = abridged(schema, limit)
    assert len(json.dumps(short, separators=(",", ":"))) <= limit
    assert "pick" in short["properties"]
    assert Schema(short).problems({"pick": {"a": ""}, "field299": 499}) == []


@pytest.mark.heavy
def test_a_description_past_a_limit_is_refused():
    with Path("big.json").open("wb") as file:
        file.truncate(65 * 2**20)
    Path("deep.json").write_text("[" * 100_000)
    assert "larger than 64 MB" in onceward("import-openapi", "big.json").stderr
    assert "more than 64 deep" in onceward("import-openapi", "deep.json").stderr
