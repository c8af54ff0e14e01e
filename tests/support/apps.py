"""Small apps for tests, and a user to talk to them."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from agent_runtime import AgentRuntime
from agent_runtime.testing import ScriptedModel
from agenticai_core.designtime.models import Agent, App, Tool, ToolsRegistry
from agenticai_core.runtime.sessions.request_context import RequestContext

_APP_FIELDS = ("session", "routing", "rate_limits", "timezone", "ai_model", "name")
_APP_FIELDS += ("app_configuration", "app_variables", "memory_stores", "tool_libraries", "budgets")
_APP_FIELDS += ("effects",)


class Clock:
    def __init__(self):
        self.time = datetime(2030, 1, 7, 23, 30, tzinfo=UTC)

    def __call__(self):
        return self.time

    def advance(self, **duration):
        self.time += timedelta(**duration)


class User:
    """One user's calls in one session. `confirm` and `select` take the result that asked."""

    def __init__(self, runtime, session_id="s1", user_id="u1", **options):
        self.runtime = runtime
        self.options = {"session_id": session_id, "user_id": user_id, **options}

    def chat(self, message, **options):
        return self.runtime.chat(message=message, **self.options | options)

    def invoke(self, tool, arguments=None, **options):
        return self.runtime.invoke(tool=tool, arguments=arguments, **self.options | options)

    def confirm(self, asked, **options):
        assert asked.confirmation, asked
        return self.runtime.confirm(confirmation_id=asked.confirmation.id, **self.options | options)

    def select(self, asked, choice, **options):
        """`choice` is a label, or else is sent as it is."""
        assert asked.selection, asked
        choice = next((o.id for o in asked.selection.options if o.label == choice), choice)
        options = self.options | options
        return self.runtime.select(selection_id=asked.selection.id, choice=choice, **options)

    def cancel(self, **options):
        return self.runtime.cancel(**self.options | options)

    async def do(self, tool, arguments=None, **options):
        """Propose an action and approve it."""
        return await self.confirm(await self.invoke(tool, arguments), **options)


class Bank:
    """`transfer` and `balance`. Each of `then` runs inside one transfer, after it has arrived."""

    def __init__(self, **declared):
        self.received, self.keys, self.then = [], [], []

        @Tool.register(**{"effect": "side-effect"} | declared)
        async def transfer(to: str, amount: float):
            """Send money."""
            self.received.append((to, amount))
            self.keys.append(RequestContext().idempotency_key)
            if self.then:
                step = self.then.pop(0)
                if isinstance(step, BaseException):
                    raise step
                await step()
            return {"sent": amount}

        @Tool.register(effect="read-only")
        async def balance():
            """Show the balance."""
            return 1000 - sum(amount for _, amount in self.received)

        self.tools = [transfer, balance]


class Hold:
    """Keeps a tool or a model inside its call until it is let go."""

    def __init__(self, result=None):
        self.reached, self.released, self._result = asyncio.Event(), asyncio.Event(), result

    async def __call__(self, *_):
        self.reached.set()
        await self.released.wait()
        return self._result


RENT = {"to": "Landlord", "amount": 50}


def code(result):
    return result.error and result.error.code


def labels(result):
    assert result.selection, result
    return [option.label for option in result.selection.options]


def states(result):
    return [(effect.tool, effect.state) for effect in result.effects]


async def until(condition):
    """Wait for something that happens in the background."""
    async with asyncio.timeout(20):
        while not (await found if asyncio.iscoroutine(found := condition()) else found):
            await asyncio.sleep(0.01)


def assert_valid(messages):
    """In a request to a model, each call is followed by exactly one result."""
    waiting = []
    for message in messages:
        metadata = message.get("metadata") or {}
        if message["role"] == "tool":
            assert waiting, messages
            assert metadata["tool_call_id"] == waiting.pop(0), messages
        else:
            assert not waiting, messages
            waiting = [call["id"] for call in metadata.get("tool_calls") or ()]
    assert not waiting, messages
    assert [m["role"] for m in messages[:2]] == ["system", "user"], messages


@pytest.fixture(autouse=True)
def _own_registry():
    before = dict(ToolsRegistry)
    yield
    mine = [name for name, tool in ToolsRegistry.items() if before.get(name) is not tool]
    for name in mine:
        if not ToolsRegistry[name].function.__module__.startswith(("onceward", "examples")):
            del ToolsRegistry[name]


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def model():
    scripted = ScriptedModel()
    yield scripted
    for request in scripted.requests:
        assert_valid(request.messages)


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
async def start(request, clock, model):
    """Makes runtimes from an app, a config or some tools, on the test's `store` if it has one."""
    made = []

    async def start(*parts, **options):
        url = request.getfixturevalue("store") if "store" in request.fixturenames else "sqlite://"
        fields = {name: options.pop(name) for name in _APP_FIELDS if name in options}
        options = {"session_store": url, "now": clock, "model": model} | options
        if any(name.startswith("config") for name in options):
            made.append(await AgentRuntime.create(**options))
        elif parts and isinstance(parts[0], App):
            made.append(await parts[0].runtime(**options))
        else:
            app = App(**{"name": "Test"} | fields, agents=[Agent(name="Helper", tools=parts)])
            made.append(await app.runtime(**options))
        return made[-1]

    yield start
    for runtime in made:
        await runtime.dispose()
