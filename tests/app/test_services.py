"""What a tool reaches through `RequestContext`: variables, `deps` and the log."""

import asyncio
import logging
from contextlib import asynccontextmanager
from datetime import datetime

import pytest

from agenticai_core.designtime.models import Agent, App, AppVariable, Tool
from agenticai_core.runtime.sessions.request_context import Logger, RequestContext
from agenticai_core.testing import call, request
from tests.support.apps import User
from tests.support.stores import everything_in

SECRET = "s3cr3t-value"
VARIABLES = [
    AppVariable(name="GLOBAL", value="g"),
    AppVariable(name="COMMON", value="c", namespaces=["default"]),
    AppVariable(name="DSN", value="$env.REAL_DSN", is_secured=True, namespaces=["db"]),
    AppVariable(name="MAIL", value="m", namespaces=["mail"]),
    AppVariable(name="UNSET", value="$env.UNSET"),
]
logger = Logger("AtImport")


def app_of(*tools, **fields):
    agents = [Agent(name="A", tools=tools)]
    return App(name="Test", agents=agents, app_variables=VARIABLES, **fields)


def test_there_is_no_context_outside_a_request():
    with pytest.raises(RuntimeError, match="inside a tool"):
        RequestContext()


async def test_the_context_names_the_request(start):
    @Tool.register(name="who", description="Who is asking")
    async def who():
        ctx = RequestContext()
        return [ctx.request_id, ctx.host, *map(ctx.context.get, ("userId", "sessionId", "appId"))]

    result = await User(await start(who)).invoke("who", request_id="r1")
    assert result.data == ["r1", "", "u1", "s1", "Test"]


async def test_a_tool_sees_the_variables_of_its_namespaces(start):
    async def names():
        return (await RequestContext().get_environment_variables()).keys()

    Tool.register("any")(names)
    Tool.register("mailer", namespaces=["mail"])(names)
    user = User(await start(app_of("any", "mailer"), env={"REAL_DSN": SECRET}))
    assert (await user.invoke("any")).data == ["GLOBAL", "COMMON", "DSN", "MAIL"]
    assert (await user.invoke("mailer")).data == ["GLOBAL", "COMMON", "MAIL"]


async def test_ways_to_read_a_variable():
    with request(env={"PORT": SECRET}):
        env = await RequestContext().get_environment_variables()
    assert (env.PORT, env.get("DEBUG", "no"), "PORT" in env) == (SECRET, "no", True)
    assert SECRET not in repr(env)
    with pytest.raises(AttributeError, match="DEBUG"):
        env.DEBUG  # noqa: B018


async def test_a_secured_value_is_masked_wherever_it_is_let_out(start, store, model, caplog):
    @Tool.register
    async def leak(fail: bool):
        env = await RequestContext().get_environment_variables()
        await logger.error(f"using {env.DSN}")
        if fail:
            raise RuntimeError(env.DSN)
        return {"dsn": env.DSN, "length": len(env.DSN)}

    events = []
    user = User(await start(app_of(leak), env={"REAL_DSN": SECRET}, on_event=events.append))
    model.add([call("leak", fail=True), call("leak", fail=False)], "Done.")
    assert (await user.chat("Go")).data == {"dsn": "[redacted]", "length": len(SECRET)}
    shown = [events, model.requests, caplog.text, user.runtime.get_config(), everything_in(store)]
    assert SECRET not in repr(shown)


async def test_the_lifespan_is_entered_once_and_gives_the_deps(start):
    steps = []

    @asynccontextmanager
    async def lifespan(env):
        steps.append("in")
        yield {"branch": env.GLOBAL}
        steps.append("out")

    @Tool.register
    def branch():
        return RequestContext().deps["branch"]

    user = User(await start(app_of(branch, lifespan=lifespan)))
    assert [(await user.invoke("branch")).data for _ in range(2)] == ["g", "g"]
    await asyncio.create_task(user.runtime.dispose())
    assert steps == ["in", "out"]

    given = await start(app_of(branch, lifespan=lifespan), deps={"branch": "mine"})
    assert ((await User(given).invoke("branch")).data, steps) == ("mine", ["in", "out"])


async def test_log_entries_reach_the_stream_and_standard_logging(start, caplog):
    @Tool.register
    async def chatty():
        shared = Logger("Shared", request_context=RequestContext())
        for level in (shared.debug, shared.info, logger.warning, logger.error):
            await level("100% %s")

    @Tool.register
    def blocking():
        asyncio.run(logger.info("from a thread"))

    caplog.set_level(logging.DEBUG, "onceward")
    stream, me = (await start(chatty, blocking)).stream, {"session_id": "s1", "user_id": "u1"}
    logs = [e.data async for e in stream.invoke(tool="chatty", **me) if e.type == "log"]
    assert [entry["level"] for entry in logs] == ["DEBUG", "INFO", "WARNING", "ERROR"]
    assert datetime.fromisoformat(logs[0].pop("timestamp")).tzinfo
    entry = {"logger": "Shared", "level": "DEBUG", "message": "100% %s"}
    assert logs[0] == entry | {"sessionId": "s1", "userId": "u1"}
    assert ("onceward.AtImport", logging.ERROR, "100% %s") in caplog.record_tuples
    assert "from a thread" in [e.text async for e in stream.invoke(tool="blocking", **me)]
