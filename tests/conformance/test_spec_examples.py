"""Every Python example in the specification that the compatibility packages implement.

An example is named by its page and its first line. It runs unchanged, with the imports of its page,
and gets a name from `scaffolding` only if it reads one that it does not define. Then what it has
made is put to use: a tool is called, and an agent is asked.
"""

import ast
import builtins
import inspect

import pytest

from agent_core import AgentCore, Session
from agenticai_core.designtime import models
from agenticai_core.designtime.models import Agent, App, LlmModel, MemoryStore, Tool
from agenticai_core.runtime.sessions.request_context import Logger, RequestContext
from agenticai_core.runtime.trace._langfuse_tracer import Tracer
from agenticai_core.testing import call
from plugins import CalculatorTool, OpenAICompatibleProvider
from tests.support.apps import User, code
from tests.support.model_server import says
from tests.support.programs import conformance_data
from tests.support.spec_examples import examples_in, imports_in

CORE, GUIDE, REFERENCE = "core-sdk", "sdk-architecture", "sdk-api-reference"


def on(page, *lines):
    return [(page, line) for line in lines]


def by_name(cases):
    return [pytest.param(*case, id=f"{case[0]}:{case[1]}") for case in cases]


NOT_PYTHON = on(CORE, 236, 251, 404)  # two headings and shell commands, which happen to parse
CANNOT_RUN = {
    (
        CORE,
        480,
    ): "It shows an API that the specification has itself replaced, and `{...}` is a set.",
}
CORE_PROGRAMS = on(CORE, 41, 71, 107, 126, 143, 272, 290, 303, 313, 497)
DEFINITIONS = [
    *on(GUIDE, 439, 462),
    *on(REFERENCE, 16, 105, 123, 137, 181, 207, 335, 346, 355, 364, 401, 410, 422, 439, 454),
    *on(REFERENCE, 492, 528, 557, 580, 602, 637, 663, 710),
]
INSIDE_A_TOOL = [*on(GUIDE, 520, 547, 555), *on(REFERENCE, 820, 907, 987, 998)]
TOOLS = [
    (GUIDE, 495, {}, "Hello Ada Lovelace!"),
    (GUIDE, 588, {"param1": "x"}, "Result"),
    (REFERENCE, 35, {}, {"success": True}),
    (REFERENCE, 248, {"param1": "x", "param2": 1}, "done"),
    (REFERENCE, 255, {"location": "Oslo"}, {"temp": 72, "condition": "sunny"}),
    (REFERENCE, 772, {}, {"user_id": "u1", "session_id": "s1"}),
    (REFERENCE, 801, {}, {"api_url": "here", "timeout": 30}),
    (REFERENCE, 853, {"action": "delete_profile"}, {"success": True}),
    (REFERENCE, 874, {"data": {"profile": 1}}, {"success": True}),
    (REFERENCE, 888, {}, {"currency": "NOK"}),
    (REFERENCE, 951, {"operation": "x"}, {"success": True, "data": "processed"}),
    (REFERENCE, 970, {}, {"success": True}),
    (REFERENCE, 1043, {"account_id": "a"}, {"account_id": "a", "balance": 5, "currency": "USD"}),
]
INLINE_TOOLS = on(REFERENCE, 263, 290)
ONE_OF_A_KIND = [(CORE, 165), *on(REFERENCE, 277, 749, 993, 1056, 1072)]

STORES = ["user_preferences", "user_profile", "user_data", "shopping_cart"]
RECORD = {"firstname": "Ada", "lastname": "Lovelace", "preferred_currency": "NOK", "ssn": "1"}


def text_of(page):
    return conformance_data(f"../spec/{page}.txt").read_text()


def core():
    made = AgentCore()
    made.register_provider(OpenAICompatibleProvider)
    return made


async def five(_):
    return 5


scaffolding = {
    "core": core,
    "session": lambda: core().create_session(),
    "config": lambda: {"provider": "openai_compatible", "model": "m"},
    "CalculatorTool": lambda: CalculatorTool,
    "agent1": lambda: Agent(name="One"),
    "agent2": lambda: Agent(name="Two"),
    "tool1": lambda: Tool(name="one", type="inlineTool", code_type="python", func="return 1"),
    "tool2": lambda: Tool(name="two", type="inlineTool", code_type="python", func="return 2"),
    "llm_model": lambda: LlmModel(provider="Open AI", model="m"),
    "prompt": lambda: models.Prompt(system="Help."),
    "memory_store": lambda: MemoryStore(name="Notes"),
    "user_preferences_store": lambda: MemoryStore(name="Notes"),
    "result": lambda: "done",
    "fetch_balance_from_db": lambda: five,
    "logger": lambda: Logger("Example"),
    "memory": lambda: RequestContext().get_memory(),
    "env": lambda: RequestContext().env,
    "store_name": lambda: STORES[0],
    "projections": lambda: {"firstname": 1},
    "content": lambda: {"theme": "dark"},
    "debug_enabled": lambda: True,
    "expensive_debug_info": lambda: lambda: "details",
}


class Names(dict):
    """An example's globals. What it reads without defining comes from `given`."""

    def __init__(self, given):
        # A class body does not call `__missing__`.
        super().__init__(__name__="example", tracer=Tracer())
        self.given = given

    def __missing__(self, name):
        return self.given[name] if name in self.given else scaffolding[name]()


async def run(page, line):
    """Run an example, and return the names that it defines."""
    text, imported = text_of(page), {}
    exec("\n".join(imports_in(text)), imported)
    [example] = [each for each in examples_in(text) if each.line == line]
    names = Names(imported)
    program = compile(example.code, f"{page}:{line}", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    if inspect.iscoroutine(running := eval(program, names)):
        await running
    return names


def made(names, kind):
    values = [v for value in names.values() for v in (value if type(value) is list else [value])]
    return [value for value in values if isinstance(value, kind)]


@pytest.fixture
async def call_tool(start):
    """Calls a tool in an app that has the stores and the variable that the examples read."""

    @Tool.register(effect="read-only")
    async def fill():
        """Store a record."""
        for store in STORES:
            await RequestContext().get_memory().set_content(store, RECORD)

    async def call_tool(tool, arguments=None):
        stores = [MemoryStore(name=name) for name in STORES]
        variables = [models.AppVariable(name="API_BASE_URL", value="here")]
        user = User(await start(tool, fill, memory_stores=stores, app_variables=variables))
        await user.invoke("fill")
        [name] = {each["name"] for each in user.runtime.list_tools()} - {"fill"}
        result = await user.invoke(name, arguments)
        return await user.confirm(result) if result.confirmation else result

    return call_tool


def test_no_example_is_left_out():
    found = [(p, each.line) for p in (CORE, GUIDE, REFERENCE) for each in examples_in(text_of(p))]
    listed = [*NOT_PYTHON, *CANNOT_RUN, *CORE_PROGRAMS, *DEFINITIONS, *INSIDE_A_TOOL]
    listed += [*(case[:2] for case in TOOLS), *INLINE_TOOLS, *ONE_OF_A_KIND]
    assert sorted(found) == sorted(listed)


@pytest.mark.parametrize(("page", "line"), by_name(CORE_PROGRAMS))
async def test_a_program_for_the_core(page, line, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    typed = iter(["Hello", "quit"])
    monkeypatch.setattr(builtins, "input", lambda _: next(typed))
    server.otherwise = says("Four.")
    sessions = made(await run(page, line), Session)
    assert sessions
    if server.requests and line != 290:  # that one keeps the results and not their sessions
        assert "Four." in [message.content for each in sessions for message in each.messages]


async def test_a_provider():
    [provider] = [v for v in (await run(CORE, 165)).values() if hasattr(v, "call_api")]
    (pipeline := core()).register_provider(provider)
    session = pipeline.add_message(pipeline.create_session(), "user", "Hello")
    _, replies = pipeline.send_request(session, {"provider": provider.name, "api_key": "k"})
    assert replies[-1]["content"] == "Response"


@pytest.mark.heavy
@pytest.mark.parametrize(("page", "line"), by_name(DEFINITIONS))
async def test_a_definition_is_part_of_an_app_that_answers(page, line, start, model):
    for name in ("MyTool", "Get_Balance"):
        Tool.register(name=name, description="A tool that an example lists.")(lambda: None)
    names = await run(page, line)

    def first(kind):
        return next(iter(made(names, kind)), None)

    agent = first(Agent) or Agent(
        name="Helper",
        llm_model=first(LlmModel),
        prompt=first(models.Prompt),
        icon=first(models.Icon),
    )
    fillers = first(models.FillerMessages)
    parts = {
        "name": "Example",
        "agents": [agent],
        "memory_stores": made(names, MemoryStore) or [MemoryStore(name="accountInfo")],
        "app_variables": made(names, models.AppVariable),
        "app_namespaces": made(names, models.AppNamespace)
        or [models.AppNamespace(name=name) for name in ("default", "database")],
        "app_configuration": first(models.AppConfigurations)
        or models.AppConfigurations(filler_messages=fillers),
    }
    app = first(App) or App(**dict.get(names, "app_config", parts))
    is_custom = app.orchestrationType == models.OrchestratorType.CUSTOM_SUPERVISOR
    orchestrator = (await run(REFERENCE, 1056))["BankingOrchestrator"] if is_custom else None
    runtime = await start(app, orchestrator_cls=orchestrator, env={"DATABASE_URL": "sqlite://"})
    model.add("Hello.")
    assert (await User(runtime).chat("Hi")).message == "Hello."


@pytest.mark.parametrize(("page", "line"), by_name(INSIDE_A_TOOL))
async def test_a_fragment_of_a_tool(page, line, call_tool):
    @Tool.register(effect="read-only")
    async def fragment():
        """Run the example."""
        names = await run(page, line)
        return [result.success for result in names.values() if hasattr(result, "success")]

    result = await call_tool(fragment)
    assert (code(result), all(result.data or ())) == (None, True), result


@pytest.mark.parametrize(("page", "line", "arguments", "expected"), by_name(TOOLS))
async def test_a_registered_tool(page, line, arguments, expected, call_tool):
    [tool] = filter(inspect.isfunction, (await run(page, line)).values())
    result = await call_tool(tool, arguments)
    assert (code(result), result.data) == (None, expected), result


@pytest.mark.parametrize(("page", "line"), by_name(INLINE_TOOLS))
async def test_inline_code_runs_once_it_has_the_functions_that_it_calls(page, line, call_tool):
    [tool] = made(await run(page, line), Tool)
    helpers = "const userId = 7, fetchAccount = async id => id, getAccount = async () => 7;"
    assert (await call_tool(tool.model_copy(update={"func": helpers + tool.func}))).data == 7


async def test_a_library_tool_is_supplied_by_a_function_of_its_name(call_tool):
    [tool] = made(await run(REFERENCE, 277), Tool)

    @Tool.register(name=tool.name, effect="side-effect")
    def transfer(from_account: str, to_account: str, amount: float):
        return f"{amount:g} from {from_account} to {to_account}"

    arguments = {"from_account": "a", "to_account": "b", "amount": 5}
    assert (await call_tool(tool, arguments)).data == "5 from a to b"


@pytest.mark.heavy
async def test_the_examples_of_mistakes_fail_as_they_say():
    with pytest.raises(RuntimeError, match="RequestContext"):
        await run(REFERENCE, 749)
    with pytest.warns(RuntimeWarning, match="never awaited"):
        await run(REFERENCE, 993)


async def test_the_orchestrator_routes_by_what_the_agents_do(start, model, bank):
    orchestrator = (await run(REFERENCE, 1056))["BankingOrchestrator"]
    teller = Agent(name="Teller", description="Knows the balance", tools=bank.tools)
    app = App(name="Bank", agents=[Agent(name="Cards", description="Freezes cards"), teller])
    model.add(call("balance"), "You have 1000.")
    result = await User(await start(app, orchestrator_cls=orchestrator)).chat("What is my balance?")
    assert (result.message, list(model.requests[0].tools)) == (
        "You have 1000.",
        ["transfer", "balance"],
    )


async def test_a_traced_function_runs_without_a_collector():
    [function] = filter(inspect.isfunction, (await run(REFERENCE, 1072)).values())
    assert await function(5.0) is None
