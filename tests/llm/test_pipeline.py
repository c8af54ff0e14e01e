"""Plugins of users' own, through every way of sending a request."""

import asyncio
import threading
import time
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_core import AgentCore, ConfigError, PluginError, ProviderError
from agent_core.plugins import OpenAICompatibleProvider
from tests.support.model_server import call, says
from tests.support.wires import asking, config


class Minimal:
    name = "minimal"
    version = "1.0.0"

    def get_config_schema(self):
        return {"api_key": {"type": "string", "required": True}}

    def init(self, config):
        return {"config": config}

    def call_api(self, native_messages, state):
        time.sleep(0.001)
        reply = {"role": "assistant", "content": state["config"]["api_key"], "metadata": {}}
        return [], [reply], [*native_messages, reply], state


class OnlyStreams:
    def stream_api(self, native, state):
        yield from state["config"]["api_key"]


class OnlyStreamsAsync:
    async def stream_api_async(self, native, state):
        for letter in state["config"]["api_key"]:
            await asyncio.sleep(0)
            yield {"content": letter}


class CallsAsync:
    async def call_api_async(self, native, state):
        return Minimal().call_api(native, state)


def core_with(provider, **options):
    core = AgentCore()
    core.register_provider(provider, **options)
    return core


def text_of(events):
    *partials, final = events
    assert {event["type"] for event in partials} == {"partial"}
    assert final["type"] == "final"
    assert final["session"].messages[-1].content == final["messages"][-1]["content"]
    assert "".join(p["message"]["content"] for p in partials) == final["messages"]["content"]
    return final["messages"]["content"]


@pytest.mark.parametrize("provider", [Minimal, OnlyStreams, OnlyStreamsAsync, CallsAsync])
async def test_one_io_hook_serves_every_kind_of_request(provider):
    core, settings, before = core_with(provider), {"api_key": "abc"}, asking()
    after, reply = core.send_request(before, settings)  # blocking, inside a running loop
    assert reply["content"] == reply[-1]["content"] == "abc"
    assert (len(before.messages), len(after.messages)) == (1, 2)
    assert await core.send_request_async(before, settings) == (after, reply)
    assert text_of(core.send_request_stream(before, settings)) == "abc"
    assert text_of([e async for e in core.send_request_stream_async(before, settings)]) == "abc"


@pytest.mark.parametrize("provider", ["minimal", "OnlyStreams", "openai_compatible"])
async def test_a_hundred_concurrent_requests_never_mix(provider, core, server):
    core.register_provider(Minimal)
    core.register_provider(OnlyStreams)
    server.otherwise = lambda request: says(request.headers["authorization"].split()[1])
    keys = [f"key-{n}" for n in range(100)]
    configs = [config(server, provider, api_key=key) for key in keys]

    def from_thread(settings):
        return text_of(core.send_request_stream(asking(), settings))

    with ThreadPoolExecutor(100) as threads:
        blocking = threads.map(from_thread, configs)
        replies = await asyncio.gather(*(core.send_request_async(asking(), c) for c in configs))
        assert list(blocking) == [reply["content"] for _, reply in replies] == keys


async def test_a_blocking_provider_does_not_hold_up_the_loop():
    released = threading.Event()

    class Waits(Minimal):
        def call_api(self, native, state):
            assert released.wait(10)
            return super().call_api(native, state)

    asyncio.get_running_loop().call_later(0.01, released.set)
    _, reply = await core_with(Waits).send_request_async(asking(), {"api_key": "k"})
    assert reply["content"] == "k"


@pytest.mark.parametrize(
    "name",
    [
        "openai_compatible",
        "plugins.openai_provider.OpenAICompatibleProvider",
        "agent_core.plugins.OpenAICompatibleProvider",
    ],
)
def test_a_provider_is_chosen_by_name_or_class_path(core, server, name):
    server.reply(says("Hi"))
    assert core.send_request(asking(), config(server, name))[1]["content"] == "Hi"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "must name one of: anthropic"),
        ({"provider": "antropic"}, "Unknown provider 'antropic'. Did you mean 'anthropic'"),
        ({"provider": "no.such.Class"}, "Unknown provider 'no.such.Class'"),
        ({"provider": "json.JSONDecoder"}, "not registered"),
        ({"provider": "minimal"}, "'minimal' needs the config key 'api_key'"),
        ({"provider": "anthropic"}, "needs the config key 'model'"),
        ({"provider": "anthropic", "model": "m"}, "Set ANTHROPIC_API_KEY"),
        ({"provider": "azure_openai", "model": "m"}, "AZURE_OPENAI_ENDPOINT"),
        ({"provider": "gemini", "model": "m", "base_url": "localhost:1"}, "https://host/path"),
        ({"provider": "minimal", "max_retries": -1}, "max_retries"),
    ],
)
def test_a_wrong_config_names_its_cause(core, settings, cause):
    core.register_provider(Minimal)
    with pytest.raises(ConfigError, match=cause):
        core.send_request(asking(), settings)


def test_a_class_that_breaks_its_contract_is_refused(core):
    with pytest.raises(PluginError, match=r"needs call_api\(\) or stream_api\(\)"):
        core.register_provider(dict)
    with pytest.raises(PluginError, match="not a Minimal instance"):
        core.register_provider(Minimal())
    with pytest.raises(PluginError, match="get_tool_schemas and execute_tool"):
        core.register_tool(Minimal)


def test_whatever_a_provider_raises_is_a_provider_error():
    class Broken:
        def call_api(self, native, state):
            raise KeyError("choices")

    with pytest.raises(ProviderError, match="Broken failed: KeyError: 'choices'"):
        core_with(Broken).send_request(asking(), {})


def test_each_chain_runs_provider_then_extensions_then_features_by_priority():
    order = []

    def plugin(name, priority=100):
        def hook(hook_name, result):
            return lambda self, *args: order.append(f"{hook_name}:{name}") or result(*args)

        hooks = {
            "init": lambda config, state: state,
            "to_native_messages": lambda messages, native, state: native,
            "initialize_request": lambda *args: args,
            "process_chunk": lambda chunk, *step: step,
            "finalize": lambda *args: args,
            "from_native_messages": lambda native, messages, state: messages,
        }
        return type(name, (), {"priority": priority, **{k: hook(k, v) for k, v in hooks.items()}})

    core = core_with(OnlyStreams, extensions=[plugin("extension", 500)])
    core.register_feature(plugin("late"))
    core.register_feature(plugin("early", 1))
    core.send_request(asking(), {"api_key": "x"})

    def chains(*hooks):
        return [f"{hook}:{name}" for hook in hooks for name in ("extension", "early", "late")]

    assert order == [
        *chains("init", "to_native_messages", "initialize_request"),
        "process_chunk:extension",
        *chains("finalize", "from_native_messages"),
    ]


class Weather:
    name = "weather"

    def get_ui_elements(self, config):
        return [{"type": "text", "key": "unit"}]

    def init(self, config):
        return {"unit": config.get("unit", "C")}

    def get_tool_schemas(self, state):
        city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        return [{"type": "function", "function": {"name": "forecast", "parameters": city}}]

    def execute_tool(self, name, payload, state):
        if payload["city"] == "Atlantis":
            return {"success": False, "error": "No such city"}
        return {"success": True, "result": {"degrees": {"Oslo": 4}[payload["city"]], **state}}


def test_every_tool_call_gets_one_result(core, server):
    core.register_tool(Weather)
    cities = ({"city": "Oslo"}, {"city": "Atlantis"}, {"city": "Rome"}, {"city": 3}, "{", "[]")
    calls = [call("forecast", arguments, f"c{n}") for n, arguments in enumerate(cities)]
    server.reply(says(None, *calls, call("forcast", {}, "c6")))
    _, reply = core.send_request(asking(), config(server))
    assert server.last.body["tools"] == core.get_tool_schemas({})
    good, *bad = core.execute_tool_calls(reply["metadata"]["tool_calls"], {"unit": "K"})
    assert good == {
        "role": "tool",
        "content": '{"degrees":4,"unit":"K"}',
        "metadata": {"tool_call_id": "c0", "tool_name": "forecast", "is_error": False},
    }
    causes = ("No such city", "Rome", "/city", "not valid JSON", "object", "Did you mean")
    for result, cause in zip(bad, causes, strict=True):
        assert result["metadata"]["is_error"]
        assert cause in result["content"]


def test_two_plugins_cannot_offer_one_tool(core):
    core.register_tool(Weather)
    core.register_tool(type("Other", (Weather,), {"name": "other"}))
    with pytest.raises(PluginError, match="'weather' and 'other' both offer the tool 'forecast'"):
        core.get_tool_schemas({})


def test_the_ui_schema_is_flat_and_names_each_plugin(core):
    core.register_tool(Weather)
    elements = core.get_ui_schema({"provider": "gemini"})
    assert {element["plugin"] for element in elements} == {"gemini", "weather"}
    assert {e["key"]: e["type"] for e in elements}["api_key"] == "password"
    assert len(core.get_ui_schema({})) > len(elements)


def test_plugins_are_discovered_in_modules():
    module = types.ModuleType(Minimal.__module__)
    vars(module).update(Minimal=Minimal, Weather=Weather, Imported=OpenAICompatibleProvider)
    core = AgentCore()
    assert core.discover_and_register([module]) == [Minimal, Weather]
    assert core.send_request(asking(), {"api_key": "k"})[1]["content"] == "k"
    assert len(core.discover_and_register(["plugins"])) == 8
    with pytest.raises(PluginError, match="'nowhere' cannot be imported"):
        core.discover_and_register(["nowhere"])


def test_plugins_are_discovered_in_installed_packages(tmp_path, monkeypatch):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(
        "[agent_core.plugins]\ncalculator = agent_core.plugins:CalculatorTool\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    core = AgentCore()
    core.discover_and_register()
    assert [tool["function"]["name"] for tool in core.get_tool_schemas({})] == ["calculator"]
