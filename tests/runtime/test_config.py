import json
from pathlib import Path

import pytest

from agent_runtime import AgentRuntime, AgentRuntimeError
from onceward._base.schemas import Schema
from onceward.config.document import Document
from onceward.config.schema import json_schema
from tests.support.apps import User
from tests.support.model_server import says
from tests.support.programs import ROOT

CONFIG = """\
assistant:
  name: Помощник
  system_prompt: |
    一行
    two
tools:
  - id: rates
    tool:
      description: Exchange rates
      input_schema:
        properties:
          country: {enum: [GB, NO, on]}
          at: {enum: [10:30, 2030-01-11]}
        required: [country]
    request:
      method: GET
      url: https://api.test/rates
      map:
        query: {country: $.country}
"""


async def problems(**source):
    with pytest.raises(AgentRuntimeError) as raised:
        await AgentRuntime.create(**source, session_store="sqlite://")
    assert raised.value.code == "CONFIG_INVALID"
    return raised.value.details["problems"]


async def test_fault_24_strings_stay_strings(start):
    [tool] = (await start(config_yml=CONFIG)).list_tools()
    fields = tool["input_schema"]["properties"]
    assert (fields["country"]["enum"], fields["at"]["enum"]) == (
        ["GB", "NO", "on"],
        ["10:30", "2030-01-11"],
    )
    twice = CONFIG.replace("    request:", "        required: [at]\n    request:")
    assert await problems(config_yml=twice) == ["config_yml:15: The key 'required' is given twice."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", ["yaml", "json"])
async def test_a_file_loads_the_same_however_it_was_saved(start, encoding, newline, form):
    text = CONFIG if form == "yaml" else json.dumps(Document("", CONFIG).value, indent="\t")
    Path("config.yml").write_text(text, encoding, newline=newline)
    saved, clean = await start(config_path="config.yml"), await start(config_yml=CONFIG)
    assert saved.get_config() == clean.get_config()


async def test_all_mistakes_come_at_once_with_line_and_suggestion():
    second = (
        CONFIG.partition("tools:\n")[2]
        .replace("rates\n", "more\n", 1)
        .replace("$.country", "$.contry")
    )
    Path("app.yml").write_text(
        CONFIG.replace("method:", "metod:").replace("  name:", "  nmae:") + second
    )
    assert await problems(config_path="app.yml") == [
        "app.yml:2: assistant.nmae: Unknown key 'nmae'. Did you mean 'name'?",
        "app.yml:16: tools[0].request.metod: Unknown key 'metod'. Did you mean 'method'?",
        "app.yml:32: tools[1].request.map.query.country: "
        "Unknown input of more 'contry'. Did you mean 'country'?",
    ]


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("GET", "POST", "must state behavior.effect"),
        ("https://", "http://", "allow_insecure_http"),
        ("https://api.test", "", "base_url"),
        ("api.test", "{host}.test", "only in its path"),
        ("api.test", "me:secret@api.test", "credentials"),
        ("test/rates", "test/{id}", "Unknown input of rates 'id'"),
        ("query: {country", "path: {country", "has no {country}"),
        ("query: {country", "headers: {Host", "not a header"),
        ("$.country", "GB", "source: constant"),
        (
            "      map:",
            "      auth: {type: api-key, env: UNSET_KEY}\n      map:",
            "UNSET_KEY is not set",
        ),
        (
            "tools:",
            "models: {routing: {provider: openai, model: m, api_key: secret}}\ntools:",
            "$ENV:NAME",
        ),
        (
            "tools:",
            "models: {routing: {provider: opnai, model: m}}\ntools:",
            "Did you mean 'openai'",
        ),
        ("  name:", "  timezone: Europe/Londn\n  name:", "Europe/London"),
        ("  name:", "\tname:", "config_yml:2: This is indented with a tab"),
        ("  name:", "\xa0\xa0name:", "config_yml:2: This has a no-break space"),
        (CONFIG, f"```yaml\n{CONFIG}```\n", "config_yml:1: This is a Markdown fence"),
        ("Exchange rates", "!!python/name:os.getcwd", "tag"),
        (CONFIG, "", "mapping"),
        (CONFIG, CONFIG + CONFIG.partition("tools:\n")[2], "also the id of tools[0]"),
        (CONFIG, '{"tools": [],\n"tools": []}', ":2: The key 'tools' is given twice"),
    ],
)
async def test_a_mistake_is_named(old, new, named):
    [problem] = await problems(config_yml=CONFIG.replace(old, new, 1))
    assert named in problem
    assert "secret" not in problem


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        pytest.param(BOMB, "too large", id="aliases"),
        pytest.param("#" * (10 * 2**20 + 1), "10 MB", id="size"),
        pytest.param("tools: " + "[" * 100_000, "64 deep", id="nesting"),
        pytest.param("[" * 100_000, "64 deep", id="json nesting"),
        pytest.param("tools: &self [*self]", "64 deep", id="cycle"),
    ],
)
async def test_too_much_is_refused(text, named):
    assert named in (await problems(config_yml=text))[0]


async def test_the_options_are_checked():
    assert "exactly one" in (await problems())[0]
    assert "exactly one" in (await problems(config={"tools": []}, config_yml=CONFIG))[0]
    assert "No such file" in (await problems(config_path="absent.yml"))[0]
    assert "provider class" in (await problems(config_yml=CONFIG, model=5))[0]
    assert "provider:name" in (await problems(config_yml=CONFIG, model="gpt"))[0]
    assert "16" in (await problems(config_yml=CONFIG, authentication={"encryption_key": "x"}))[0]
    with pytest.raises(TypeError, match="Did you mean 'session_store'"):
        await AgentRuntime.create(config_yml=CONFIG, sessionStore="sqlite://")


async def test_the_configured_model_is_used_and_its_key_kept_out_of_view(start, server):
    models = "models:\n  routing:\n    {provider: openai, model: m, temperature: 0,"
    models += " api_key: $ENV:K, base_url: $ENV:U}\n"
    env = {"K": "key-very-private", "U": server.url}
    runtime = await start(
        config_yml=models + CONFIG.replace("  name:", "  language: Welsh\n  name:"),
        env=env,
        model=None,
    )
    server.reply(says("Helo"))
    result = await User(runtime).chat("Hi")
    assert (result.message, result.meta.input_tokens, result.meta.output_tokens) == ("Helo", 11, 7)
    assert server.last.headers["authorization"] == "Bearer key-very-private"
    assert server.last.body["temperature"] == 0
    assert "Reply in Welsh" in server.last.body["messages"][0]["content"]
    assert runtime.get_config()["models"]["routing"]["api_key"] == "$ENV:K"


async def test_views_are_copies_and_the_config_loads_again(start):
    runtime = await start(config_path=ROOT / "examples/booking/config.yml")
    runtime.get_config()["tools"].clear()
    runtime.list_tools()[0]["input_schema"].clear()
    assert (await start(config=runtime.get_config())).list_tools() == runtime.list_tools()


def test_the_json_schema_accepts_what_loads_and_no_typo():
    schema, config = (
        Schema(json_schema()),
        Document.read(ROOT / "examples/booking/config.yml").value,
    )
    assert schema.problems(config) == []
    assert schema.problems(config | {"tols": []})


async def test_the_default_store_is_in_the_environment_or_the_working_folder(start):
    await start(config_yml=CONFIG, session_store=None)
    await start(
        config_yml=CONFIG, session_store=None, env={"ONCEWARD_DATABASE_URL": "sqlite:///a/b.db"}
    )
    assert [Path(name).stat().st_mode & 0o777 for name in (".onceward/state.db", "a/b.db")] == [
        0o600
    ] * 2
