"""Tries one feature that may need an extra, and prints `works` or the OncewardError that it gave.

python optional_features.py FEATURE [KIND]

Only `onceward` is imported, because `onceward-slim` has no compatibility packages.
"""

import asyncio
import importlib
import os
import sys
from pathlib import Path

from onceward.app.agent import Agent
from onceward.app.app import App
from onceward.app.features import AppConfigurations
from onceward.app.tool import Tool
from onceward.errors import OncewardError
from onceward.runtime.runtime import Runtime
from onceward.testing import ScriptedModel


def app_with(*tools, **fields):
    return App(name="Trial", agents=[Agent(name="A", tools=list(tools))], **fields)


async def create(app, **options):
    await (await app.runtime(**options)).dispose()


async def invoke(creation, tool, **arguments):
    async with await creation as runtime:
        result = await runtime.invoke(tool=tool, arguments=arguments, session_id="s")
    assert result.data or result.error, result
    return result.error


async def attach(path):
    model = ScriptedModel("Read.")
    async with await app_with().runtime(model=model) as runtime:
        result = await runtime.chat(
            message="Read this", attachments=[path], session_id=path.suffix[1:]
        )
    assert result.error or "at three" in str(model.requests[0].messages)
    return result.error


def attempt(feature, kind=""):
    """Return the error in the feature's result, if there is one."""
    match feature:
        case "config":
            work = invoke(Runtime.create(config_path=f"config.{kind}"), "get_order")
        case "inline":
            tool = Tool(name="t", type="inlineTool", code_type=kind, func="return 42")
            work = invoke(app_with(tool).runtime(), "t")
        case "knowledge" | "embeddings":
            sources = [f"guide.{kind or 'txt'}"]
            tool = Tool(name="t", type="KNOWLEDGE", sources=sources, embeddings=not kind)
            work = invoke(app_with(tool).runtime(), "t", query="check-in")
        case "mcp":
            server = Path(__file__).with_name("mcp_server.py")
            command = [os.environ["MCP_PYTHON"], server, "stdio", "ledger"]
            work = invoke(
                app_with(Tool(name="whoami", type="MCP", server=command)).runtime(), "whoami"
            )
        case "attach":
            work = attach(Path(f"guide.{kind}"))
        case "supported_type":
            config = AppConfigurations(attachments={"supportedTypes": [kind]})
            work = create(app_with(app_configuration=config))
        case "encryption":
            work = create(app_with(), authentication={"encryption_key": "k" * 32})
        case "postgres":
            work = create(app_with(), session_store="postgresql:///x?host=" + str(Path.cwd()))
        case "tracing":
            work = create(app_with(), env={"OTEL_EXPORTER_OTLP_ENDPOINT": os.environ["BACKEND"]})
        case "router":
            assert importlib.import_module("onceward.server").router
            return None
        case "start":
            return app_with().start(port=0)
    return asyncio.run(work)


try:
    error = attempt(*sys.argv[1:])
    print(f"result {error.code}: {error.message}" if error else "works")
except OncewardError as error:
    print(f"raised {error.code}: {error.message}")
