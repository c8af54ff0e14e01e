"""The design-time models: where they are imported from, their builders and their JSON."""

import importlib
import json

import pytest
from pydantic import ValidationError

from agent_runtime import AgentRuntimeError
from agenticai_core.designtime import models
from agenticai_core.designtime.models import (
    Agent,
    AgentBuilder,
    AgentConfig,
    AgentRole,
    AgentSubType,
    AgentType,
    App,
    AppBuilder,
    AppConfigurations,
    AppNamespace,
    AppVariable,
    DynamicConfig,
    FillerMessageMode,
    FillerMessages,
    Icon,
    LlmModel,
    LlmModelBuilder,
    LlmModelConfig,
    LlmModelConfigBuilder,
    MemoryStore,
    Namespace,
    NamespaceType,
    OrchestratorType,
    Prompt,
    RetentionPeriod,
    RetentionPolicy,
    Scope,
    StaticConfig,
    Tool,
    ToolBuilder,
)
from agenticai_core.designtime.models.builder import Sets
from agenticai_core.testing import call
from tests.support.apps import User

HOMES = {
    "app": "App OrchestratorType AppBuilder",
    "agent": "Agent AgentRole AgentSubType AgentType AgentBuilder AgentConfig AgentMeta",
    "tool": "Tool ToolBuilder ToolError ToolsRegistry",
    "llm_model": "LlmModel LlmModelConfig LlmModelBuilder LlmModelConfigBuilder",
    "prompt": "Prompt",
    "memory_store": "MemoryStore Namespace RetentionPolicy Scope RetentionPeriod NamespaceType",
    "app_configuration": "AppConfigurations FillerMessages FillerMessageMode StaticConfig "
    "DynamicConfig",
    "app_namespace": "AppNamespace",
    "app_variable": "AppVariable",
    "icon": "Icon",
}


def llm(provider="Open AI", **config):
    return LlmModel(
        model="m",
        provider=provider,
        connection_name="Default Connection",
        max_timeout="60 Secs",
        max_iterations="25",
        modelConfig=LlmModelConfig(**config),
    )


def loans(**fields):
    return MemoryStore(
        **{
            "name": "Loans",
            "technical_name": "loans",
            "description": "Books that are out",
            "schema_definition": {"type": "object", "properties": {"titles": {"type": "array"}}},
            "scope": Scope.USER_SPECIFIC,
            "retention_policy": RetentionPolicy.WEEK,
        }
        | fields
    )


@pytest.fixture
def library():
    @Tool.register(name="Renew_Loan", description="Renew a loan", effect="side-effect")
    def renew(title: str):
        return {"renewed": title}

    clerk = Agent(
        name="Clerk",
        description="Renews loans",
        role=AgentRole.WORKER,
        sub_type=AgentSubType.REACT,
        type=AgentType.AUTONOMOUS,
        icon=Icon(name="avatar2", color="#AABBCC", type="human"),
        llm_model=llm("Anthropic", temperature=1.0, max_tokens=500, top_p=0.5, top_k=3),
        prompt=Prompt(system="Be kind.", custom="{{memory.loans.titles}}", instructions=["No."]),
        agent_config=AgentConfig(react_prompt="Think first."),
        tools=[Tool(name="Renew_Loan", type="MCP")],
    )
    by_session = Namespace(name="session_id", type=NamespaceType.DYNAMIC, value="{session_id}")
    fillers = FillerMessages(
        enabled=True,
        initial_delay=900,
        interval_duration=1500,
        max_message_count=2,
        mode=FillerMessageMode.STATIC,
        static_config=StaticConfig(messages=[{"type": "text", "value": "One moment."}]),
    )
    return App(
        name="Library",
        description="A lending desk",
        orchestrationType=OrchestratorType.CUSTOM_SUPERVISOR,
        ai_model=llm("Azure OpenAI", temperature=0.2),
        app_icon=Icon(name="logo3", color="linear-gradient(red, blue)", type="logo"),
        agents=[clerk],
        memory_stores=[
            loans(),
            loans(
                technical_name="basket",
                type="hotpath",
                strict_schema=True,
                namespaces=[by_session],
                scope=Scope.SESSION_LEVEL,
                retention_policy=RetentionPolicy(type=RetentionPeriod.SESSION, value=1),
            ),
        ],
        app_namespaces=[AppNamespace(name="catalogue", description="The book database")],
        app_variables=[
            AppVariable(name="BRANCH", is_secured=False, value="Central", namespaces=[]),
            AppVariable(name="PIN", is_secured=True, value="written-in-code"),
            AppVariable(
                name="DSN", is_secured=True, hint="?", value="$env.DSN", namespaces=["catalogue"]
            ),
        ],
        app_configuration=AppConfigurations(streaming=True, filler_messages=fillers),
    )


@pytest.mark.parametrize("module", HOMES)
def test_each_name_is_in_its_module_and_in_the_package(module):
    home = importlib.import_module(f"agenticai_core.designtime.models.{module}")
    for name in HOMES[module].split():
        assert getattr(home, name) is getattr(models, name)


@pytest.mark.parametrize("name", [name for name in models.__all__ if name.endswith("Builder")])
def test_every_setter_sets_a_field_of_its_model(name):
    setters = [each for each in vars(getattr(models, name)).values() if isinstance(each, Sets)]
    assert setters
    built = getattr(models, getattr(models, name).__name__.removesuffix("Builder"))
    assert {each.field for each in setters} <= {*built.model_fields}


def test_builders_give_what_the_constructors_do():
    config = LlmModelConfigBuilder().set_temperature(0.1).set_max_tokens(9).set_top_p(0.5).build()
    model = LlmModelBuilder().set_model("m").set_provider("Open AI").set_connection_name("Mine")
    model = LlmModel(**model.set_model_config(LlmModelConfig(**config)).build())
    assert model.modelConfig == LlmModelConfig(temperature=0.1, max_tokens=9, top_p=0.5)

    tool = ToolBuilder().set_name("T").set_description("d").set_type("inlineTool")
    tool = Tool(
        **tool.set_code_type("javascript").set_func("return 1").set_return_direct(False).build()
    )
    assert (tool.type, tool.code_type, tool.func) == ("inlineTool", "javascript", "return 1")

    agent = AgentBuilder().set_name("A").set_description("d").set_role(AgentRole.WORKER)
    agent = agent.set_sub_type(AgentSubType.REACT).set_type(AgentType.AUTONOMOUS)
    agent = Agent(**agent.set_llm_model(model).set_prompt(Prompt()).set_tools([tool]).build())
    assert agent == Agent(name="A", description="d", llm_model=model, prompt=Prompt(), tools=[tool])
    assert agent.to_agent_meta().to_dict() == {"id": "A", "name": "A", "description": "d"}

    app = AppBuilder().set_name("B").set_description("d").set_agents([agent])
    app = app.set_orchestrator_type(OrchestratorType.CUSTOM_SUPERVISOR).set_memory_stores([loans()])
    app = App(**app.set_memory_store(loans(technical_name="more")).build())
    assert [store.technical_name for store in app.memory_stores] == ["loans", "more"]
    assert (app.agents, app.orchestrationType) == ([agent], "CUSTOM_SUPERVISOR")


def test_json_round_trips(library):
    assert App.from_json(library.to_json()) == library == App.from_dict(library.to_dict())
    written = library.to_dict()["appVariables"][2]
    assert (written["isSecured"], written["value"]) == (True, "$env.DSN")
    dynamic = DynamicConfig(llm_model=llm(), llm_timeout="1s", context_window=50)
    assert DynamicConfig.from_json(dynamic.to_json()) == dynamic


def test_aliases_and_enums_by_name():
    assert RetentionPolicy(type="week", value=1) == RetentionPolicy.WEEK
    assert Agent(name="A", role="supervisor").role is AgentRole.SUPERVISOR
    assert Prompt(content="x").custom == Prompt(custom="x").content == "x"
    assert LlmModel(name="m", provider="openai").model == llm().name == "m"


async def test_a_saved_app_has_each_schema_and_no_secret_and_runs(library, start, model, tmp_path):
    path = library.save(tmp_path / "bin/app.json", {"build": 7}, {"DSN": "postgres://hunter22"})
    text = path.read_text()
    assert "hunter22" not in text
    assert "written-in-code" not in text
    [tool] = json.loads(text)["agents"][0]["tools"]
    assert (tool["effect"], tool["inputSchema"]["required"]) == ("side-effect", ["title"])

    user = User(await start(App.from_json(text)))
    model.add(call("Renew_Loan", title="Emma"), "Done.")
    assert (await user.confirm(await user.chat("Renew it"))).data == {"renewed": "Emma"}


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: LlmModelConfig(temperature=2.5), "less than or equal to 2"),
        (lambda: LlmModel(model="m", provider="Antropic"), "Did you mean 'anthropic'"),
        (lambda: LlmModel(model="m", provider="Gemini", max_timeout="soon"), "60 Secs"),
        (lambda: Agent(name="A", tool=[]), "Extra inputs"),
        (lambda: loans(technical_name="a.b"), "without spaces, dots"),
        (lambda: loans(schema_definition={"type": "list"}), "not a valid JSON Schema"),
        (lambda: FillerMessages(mode="DYNAMIC"), "needs dynamic_config"),
    ],
)
def test_a_wrong_field_is_named(make, complaint):
    with pytest.raises(ValidationError, match=complaint):
        make()


async def test_mistakes_across_models_are_reported_together():
    app = App(
        name="Muddle",
        agents=[
            Agent(name="A", tools=[Tool(name="nowhere", type="MCP")]),
            Agent(name="A", prompt=Prompt(custom="{{memory.laons.titles}}")),
        ],
        memory_stores=[loans()],
        app_namespaces=[AppNamespace(name="db")],
        app_variables=[AppVariable(name="V", value="1", namespaces=["bd"])],
    )
    with pytest.raises(AgentRuntimeError) as raised:
        await app.runtime()
    assert len(raised.value.details["problems"]) == 4
    for part in ("Two agents", "'nowhere'", "Did you mean 'loans'", "namespace 'bd'"):
        assert part in str(raised.value)
