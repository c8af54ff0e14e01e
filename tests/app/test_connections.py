import pytest

from agenticai_core.designtime.models import LlmModel, LlmModelConfig
from tests.support.apps import RENT, User, code
from tests.support.model_server import call, says, unused_port, whole
from tests.support.stores import everything_in


@pytest.fixture
def connected(start, bank):
    async def connected(env, provider="Open AI", **fields):
        llm = LlmModel(model="m", provider=provider, connection_name="Team Key", **fields)
        return User(await start(*bank.tools, ai_model=llm, model=None, env=env))

    return connected


async def test_a_connections_own_variables_win_whole(connected, server):
    server.otherwise = says("Hello")
    usual = {"OPENAI_API_KEY": "usual-key", "OPENAI_BASE_URL": f"{server.url}/usual"}
    own = {"CONNECTION_TEAM_KEY_BASE_URL": f"{server.url}/own"}
    for env in (usual, usual | own, usual | own | {"CONNECTION_TEAM_KEY_API_KEY": "own-key"}):
        await (await connected(env)).chat("Hi")
    assert [(r.path.split("/")[1], r.headers.get("authorization")) for r in server.requests] == [
        ("usual", "Bearer usual-key"),
        ("own", None),
        ("own", "Bearer own-key"),
    ]


@pytest.mark.parametrize(
    ("provider", "variable"),
    [
        ("Open AI", "OPENAI_API_KEY or CONNECTION_TEAM_KEY_API_KEY"),
        ("openai responses", "OPENAI_API_KEY"),
        ("ANTHROPIC", "ANTHROPIC_API_KEY"),
        ("Gemini", "GEMINI_API_KEY"),
        ("Azure OpenAI", "AZURE_OPENAI_ENDPOINT"),
    ],
)
async def test_a_missing_key_names_the_variable(connected, provider, variable):
    result = await (await connected({}, provider)).chat("Hi")
    assert code(result) == "MODEL_NOT_CONFIGURED"
    assert variable in result.error.message


@pytest.mark.heavy
async def test_the_session_goes_on_after_each_failure(connected, server, store):
    user = await connected(env := {})
    asked = await user.invoke("transfer", RENT)
    assert code(await user.chat("One")) == "MODEL_NOT_CONFIGURED"
    env |= {
        "OPENAI_API_KEY": "sk-very-private",
        "OPENAI_BASE_URL": f"http://127.0.0.1:{unused_port()}",
    }
    unreachable = await user.chat("Two")
    assert (code(unreachable), unreachable.meta.retries) == ("MODEL_UNAVAILABLE", 2)
    assert env["OPENAI_BASE_URL"] in unreachable.error.message
    env["OPENAI_BASE_URL"] = server.url
    server.reply(
        whole({"error": {"message": "Bad key sk-very-private"}}, 401),
        *[says("")] * 3,
        says("Hello"),
    )
    assert code(await user.chat("Three")) == "MODEL_NOT_CONFIGURED"
    assert "empty" in (await user.chat("Four")).error.message
    assert (await user.chat("Five")).confirmation == asked.confirmation
    assert b"very-private" not in everything_in(store)


async def test_the_models_settings_are_used(connected, server):
    server.otherwise = says(None, call("balance", {}))
    settings = LlmModelConfig(temperature=0.2, max_tokens=99)
    user = await connected(
        {"OLLAMA_BASE_URL": server.url}, "Ollama", modelConfig=settings, max_iterations="2"
    )
    assert code(await user.chat("Hi")) == "MODEL_STEP_LIMIT"
    assert [(r.body["temperature"], r.body["max_tokens"]) for r in server.requests] == [
        (0.2, 99)
    ] * 2


async def test_reasoning_is_carried_back_and_never_shown(connected, server):
    server.reply(
        says(None, call("balance", {}), reasoning_content="Private thought"), says("Plenty")
    )
    user = await connected({"OPENAI_BASE_URL": server.url})
    events = [event async for event in user.runtime.stream.chat(message="Hi", **user.options)]
    assert "".join(event.text for event in events if event.type == "text") == "Plenty"
    assert "Private" not in f"{events} {await user.runtime.history('s1')}"
    assert server.last.body["messages"][2]["reasoning_content"] == "Private thought"
