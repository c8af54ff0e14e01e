"""Model names, the two vocabularies as one set of models, and options that have no effect."""

import subprocess
import sys
from datetime import timedelta

import pytest

import onceward
from agenticai_core.designtime import models
from onceward import (
    Agent,
    AgentConfig,
    App,
    Model,
    OncewardError,
    RateLimits,
    Runtime,
    SessionSettings,
)
from onceward.testing import ScriptedModel
from tests.support.model_server import says, whole


def test_importing_the_package_loads_nothing_else():
    script = "import sys; a = set(sys.modules); import onceward; print(*set(sys.modules) - a)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert [name for name in loaded if name.split(".")[0] not in sys.stdlib_module_names] == [
        "onceward"
    ]


def test_both_vocabularies_make_the_same_app():
    short = Agent(name="A", instructions="Be kind.", model="ollama:qwen3:8b")
    llm = models.LlmModel(provider="ollama", model="qwen3:8b")
    long = models.Agent(name="A", prompt=models.Prompt(system="Be kind."), llm_model=llm)
    assert (onceward.App, short.to_dict()) == (models.App, long.to_dict())
    with pytest.raises(ValueError, match="Give model or llm_model, and not both"):
        Agent(name="A", model="offline", llm_model=llm)


def test_only_apps_that_use_model_summarise_unasked():
    llm, off = models.LlmModel(provider="offline"), SessionSettings(summarize=False)
    apps = [
        App(name="A", model="offline"),
        App(name="A", agents=[Agent(name="B", model="offline")], session={"max_steps": 3}),
        App(name="A", model="offline", session=off),
        App(name="A", ai_model=llm, agents=[Agent(name="B", llm_model=llm)]),
    ]
    reloaded = [App.from_dict(app.to_dict()) for app in apps]
    assert [app.session.summarize for app in apps + reloaded] == [True, True, False, False] * 2


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("gpt-5.4", 'Write the model as "provider:name"'),
        ("opnai:gpt-5.4", "Did you mean 'openai'"),
        (ScriptedModel(), r"give it to app.open\(model=...\)"),
    ],
)
def test_a_wrong_model_is_refused_where_it_is_written(model, said):
    with pytest.raises(ValueError, match=said):
        App(name="A", model=model)


@pytest.mark.parametrize("place", ["app", "agent", "runtime"])
async def test_a_model_has_its_settings_and_fallbacks(server, place):
    model = Model(
        "openai:first",
        timeout=timedelta(seconds=20),
        settings={"temperature": 0.5},
        fallbacks=["openai:second"],
    )
    busy = whole({"error": {"message": "busy"}}, 503, **{"retry-after": "0"})
    server.otherwise = lambda request: busy if request.body["model"] == "first" else says("Hi.")
    given = {
        each: {"model": model} if each == place else {} for each in ("app", "agent", "runtime")
    }
    app = App(name="A", agents=[Agent(name="B", **given["agent"])], **given["app"])
    env = {"OPENAI_BASE_URL": server.url}
    async with app.open(database="sqlite://", env=env, **given["runtime"]) as runtime:
        assert (await runtime.session("s").chat("Hello")).message == "Hi."
    assert (server.requests[0].body["temperature"], server.last.body["model"]) == (0.5, "second")


async def test_a_config_takes_a_model_name_and_a_database(server):
    server.reply(says("Hi."))
    options = {"model": "openai:small", "env": {"OPENAI_BASE_URL": server.url}}
    async with await Runtime.create(config={"tools": []}, database="sqlite://", **options) as app:
        assert (await app.session("s").chat("Hello")).message == "Hi."
    with pytest.raises(OncewardError, match="Give only database"):
        await App(name="A").open(database="sqlite://", session_store="sqlite://")


def declared(**options):
    return {"tools": [models.Tool.register("t", **options)(lambda a=1: a)]}


@pytest.mark.parametrize(
    ("agent", "options", "said"),
    [
        (lambda: {"agent_config": AgentConfig(executor_prompt="Go.")}, {}, "executor_prompt is"),
        (lambda: declared(effect="read-only", preview={"A": "$.a"}), {}, "preview is"),
        (lambda: declared(effect="read-only", confirmation_ttl_ms=9), {}, "confirmation_ttl_ms is"),
        (lambda: declared(effect="side-effect", idempotency_window_ms=9), {}, "window_ms is"),
        (dict, {"rate_limiter": object()}, "rate_limiter is"),
    ],
)
async def test_an_option_without_effect_is_warned_of_and_the_app_starts(agent, options, said):
    app = App(name="A", agents=[Agent(name="B", **agent())])
    with pytest.warns(UserWarning, match=f"{said} not used"):
        runtime = await app.open(database="sqlite://", model=ScriptedModel("Hi."), **options)
    async with runtime:
        assert (await runtime.session("s").chat("Hello")).message == "Hi."


async def test_a_config_is_warned_too_and_options_with_effect_are_not():
    entry = {
        "id": "t",
        "tool": {"description": "Read."},
        "request": {"method": "GET", "url": "https://a.test"},
        "behavior": {"confirmation": {"ttl_ms": 9}},
    }
    with pytest.warns(UserWarning, match="confirmation_ttl_ms is not used"):
        await (await Runtime.create(config={"tools": [entry]}, database="sqlite://")).dispose()
    used = declared(effect="side-effect", idempotent=True, idempotency_window_ms=9)
    app = App(name="A", agents=[Agent(name="B", **used)], rate_limits=RateLimits(messages=1))
    await (await app.open(database="sqlite://", rate_limiter=object())).dispose()


async def test_a_guardrail_can_take_the_context():
    def sign(ctx: onceward.Context[str], text: str):
        return f"{text} {ctx.deps} {ctx.user_id}"

    app = App(name="A", guardrails=[onceward.Guardrail(on_answer=sign)])
    async with app.open(database="sqlite://", deps="for", model=ScriptedModel("Hi")) as runtime:
        assert (await runtime.session("s", user_id="u1").chat("Hello")).message == "Hi for u1"


def test_fillers_take_a_model_name():
    assert onceward.DynamicConfig(model="openai:small").llm_model.model == "small"
