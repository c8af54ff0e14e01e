"""What programs that were written for the original SDK rely on, apart from its Execute API."""

import importlib
import importlib.metadata

import pytest

import onceward
from agenticai_core.designtime import models
from agenticai_core.designtime.models import Agent, App, AppVariable, MemoryStore, Scope, Tool
from agenticai_core.runtime.agents.abstract_orchestrator import AbstractOrchestrator
from agenticai_core.runtime.sessions.request_context import RequestContext
from agenticai_core.testing import call
from onceward.app.app import started
from tests.support.apps import RENT, User, code


class Router(AbstractOrchestrator):
    async def _handle_message(self, conversation):
        return await self.route_to_agent(conversation[-1])


@pytest.fixture
def visit():
    @Tool.register(effect="read-only")
    async def visit(store: str):
        """Count a visit."""
        memory = RequestContext().get_memory()
        count = ((await memory.get_content(store)).data or {}).get("count", 0) + 1
        assert (await memory.set_content(store, {"count": count})).success
        return count

    return visit


async def test_a_store_needs_only_a_name(start, visit):
    stores = [
        MemoryStore(name="Cart", description="What is being bought"),
        MemoryStore(name="Last Page", scope=Scope.SESSION),
        MemoryStore(name="profile", scope=Scope.USER),
    ]
    runtime = await start(visit, memory_stores=stores)
    counts = {
        store: [(await User(runtime, s).invoke("visit", {"store": store})).data for s in "aab"]
        for store in ("Cart", "last_page", "profile")
    }
    assert counts == {"Cart": [1, 2, 1], "last_page": [1, 2, 1], "profile": [1, 2, 3]}


async def test_an_app_needs_no_name_and_takes_the_other_spellings(start, model):
    agent = Agent(name="Helper", metadata={"team": "north"}, is_real_time_enabled=True)
    app = App(agents=[agent], configurations=models.AppConfigurations(streaming=False))
    assert app.configurations is app.app_configuration
    [again] = App.from_dict(app.to_dict()).agents
    assert (again.metadata, again.is_real_time_enabled) == ({"team": "north"}, True)
    model.add("Hello.")
    assert (await User(await start(app)).chat("Hi")).message == "Hello."


async def test_a_nameless_app_with_a_users_store_is_warned_that_it_may_share_it(start):
    with pytest.warns(UserWarning, match="no name"):
        await start(App(memory_stores=[MemoryStore(name="notes", scope=Scope.USER)]))


def test_the_builders_and_registries(bank):
    space, variable = models.AppNamespace(name="db"), AppVariable(name="URL", value="here")
    built = models.AppConfigBuilder().set_app_namespace(space).set_app_variable(variable).build()
    assert (App(**built).app_namespaces, App(**built).app_variables) == ([space], [variable])

    wait = {"type": "text", "value": "One moment."}
    static = models.StaticConfig(**models.StaticConfigBuilder().add_message(wait).build())
    assert static.to_dict()["messages"] == [wait]

    inline = Tool(name="one", type="inlineTool", code_type="python", func="return 1")
    metas = map(models.ToolMeta.from_tool, [bank.tools[0], Tool(name="balance"), inline])
    assert [(meta.name, meta.type, meta.description) for meta in metas] == [
        ("transfer", "MCP", "Send money."),
        ("balance", "MCP", "Show the balance."),
        ("one", "inlineTool", ""),
    ]


async def test_the_memory_registry_maps_names_to_stores(start, visit, monkeypatch):
    monkeypatch.setitem(models.MemoryRegistry, "cart", MemoryStore(name="cart"))
    user = User(await start(visit, memory_stores=list(models.MemoryRegistry.values())))
    assert (await user.invoke("visit", {"store": "cart"})).data == 1


async def test_a_requests_headers_name_it(start):
    @Tool.register(effect="read-only")
    def look():
        """Show the headers."""
        return RequestContext().headers

    assert (await User(await start(look)).invoke("look", request_id="r1")).data == {
        "userId": "u1",
        "sessionId": "s1",
        "appId": "Test",
        "envId": "local",
        "trace_id": "r1",
    }


@pytest.mark.parametrize("arguments", [("127.0.0.2", 9000), ([], "127.0.0.2", 9000)])
def test_start_takes_its_address_by_position_in_both_orders(arguments, monkeypatch):
    served = []

    async def serve(definition, host, port):
        served.append((definition.agent.name, host, port))

    monkeypatch.setattr("onceward.mcp.serving.serve", serve)
    assert started.get(None) is None
    App(name="A", agents=[Agent(name="B")]).start(Router, *arguments)
    assert served == [("Router", "127.0.0.2", 9000)]


async def test_route_to_agent_stays_with_a_worker_until_words_point_to_another(start, model):
    agents = [
        Agent(name=name, description=about, instructions=name)
        for name, about in [("Cards", "Freezes cards"), ("Loans", "Explains mortgages")]
    ]
    user = User(await start(App(name="Bank", agents=agents), orchestrator_cls=Router))
    for said in ("Hello", "About my mortgage", "Yes", "Freeze my card"):
        model.add(lambda request: request.messages[0]["content"][:5])
        assert (await user.chat(said)).status == "completed"
    asked = [request.messages[0]["content"][:5] for request in model.requests]
    assert asked == ["Cards", "Loans", "Loans", "Cards"]


async def test_a_custom_tool_is_its_code_or_else_the_function_of_its_name(start, bank):
    coded = Tool(name="one", type="customTool", code_type="javascript", func="return 1")
    user = User(await start(coded, Tool(name="transfer", type="customTool")))
    assert (await user.invoke("one")).data == 1
    assert ((await user.do("transfer", RENT)).data, len(bank.received)) == ({"sent": 50}, 1)
    with pytest.raises(onceward.OncewardError, match="tool_libraries, or register a function"):
        await start(Tool(name="Absent", type="toolLibrary"))


async def test_a_prompt_reads_variables_but_never_a_secured_one(start, model):
    variables = [
        AppVariable(name="CITY", value="$env.CITY"),
        AppVariable(name="KEY", value="s3cr3t-value", is_secured=True),
    ]
    agent = Agent(name="Guide", instructions="In {{env.CITY}} [{{env.KEY}}] {{env.CTY}}")
    app = App(name="A", agents=[agent], app_variables=variables)
    with pytest.warns(UserWarning, match="env.") as warned:
        runtime = await start(app, env={"CITY": "{{session_id}}"})
    model.add("Hello.")
    await User(runtime).chat("Hi")
    assert model.requests[0].messages[0]["content"].startswith("In {{session_id}} [] {{env.CTY}}")
    text = " ".join(str(each.message) for each in warned)
    assert ("Did you mean 'CITY'" in text, "secured" in text, "s3cr3t" in text) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(("calls", "ending"), [(59, None), (60, "MODEL_STEP_LIMIT")])
async def test_max_iterations_above_the_sessions_default_is_honoured(start, model, calls, ending):
    @Tool.register(effect="read-only")
    def page(number: int):
        """Read a page."""
        return number

    llm = models.LlmModel(provider="openai", model="m", max_iterations=60)
    app = App(name="A", agents=[Agent(name="Reader", llm_model=llm, tools=[page])])
    model.add(*(call("page", number=number) for number in range(calls)), "Read.")
    assert code(await User(await start(app)).chat("Read it all")) == ending
    assert len(model.requests) == 60


@pytest.mark.parametrize("name", ["onceward", "agent_core", "agent_runtime", "agenticai_core"])
def test_each_package_has_the_version(name):
    assert importlib.import_module(name).__version__ == importlib.metadata.version("onceward")
