"""Loads an app inside the sandbox, and runs one piece of its code for each call."""

import asyncio
import base64
import os
import traceback
from pathlib import Path
from typing import Any

from onceward._base.clock import clock_from
from onceward._base.json_values import Json, plain
from onceward._base.lifespan import Lifespan
from onceward.app.compile.program import Program
from onceward.app.compile.tools import ToolCompiler
from onceward.app.compile.toolset import Toolset
from onceward.app.loading import load_file
from onceward.definition.specs import Respond, Run, ToolSpec
from onceward.documents import parsing
from onceward.errors import ErrorCode, OncewardError, ToolError, ToolFault
from onceward.ledger.tool_output import output_of
from onceward.tools import lifecycle
from onceward.tools.environment import EnvironmentVariables
from onceward.tools.http.tool import Network


class Executor:
    """Implements the tools `open`, `run`, `respond` and `read` for the app in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.is_open = False
        self.deps: Any = None
        self._folder = folder
        self._lifespan = Lifespan()
        self._tools: dict[str, ToolSpec] = {}
        self._code: dict[tuple[str, str], Run] = {}
        self._agents: dict[str, Respond] = {}

    async def open(self, entry: str | None, tools: list[str], variables: Json) -> Json:
        """Import the app from `entry`, prepare the named tools, and enter the app's lifespan.

        `entry` is None for a `config.yml` app, which has no Python file. A failure is raised as a
        ToolError with a message for the app's developer.

        Returns:
            Each tool's `as_first_released`, which the platform cannot work out without the code.
        """
        try:
            if entry:
                os.chdir(self._folder)
                await self._load(load_file(self._folder / entry), tools, variables)
        except OncewardError as error:
            raise ToolError(error.message) from None
        except (Exception, SystemExit) as error:
            raise ToolError(_app_traceback(error, self._folder)) from None
        self.is_open = True
        return {name: tool.as_first_released() for name, tool in self._tools.items()}

    async def _load(self, program: object, wanted: list[str], variables: Json) -> None:
        assert isinstance(program, Program)
        declared = Toolset(program.app, self._folder).tools
        compiler = ToolCompiler(Network(os.environ, clock_from(None)), self._folder)
        for name in wanted:
            if name not in declared:
                raise ValueError(f"The code has no tool {name}. Package the app again.")
            self._tools[name] = compiler.spec(declared[name])
        self._tools = dict(await lifecycle.opened(self._tools, is_whole=False))
        self._code = {(name, "run"): tool.run for name, tool in self._tools.items()}
        self._code |= {
            (n, kind): run for n, t in declared.items() for kind, run in compiler.hooks(t).items()
        }
        for position, guardrail in enumerate(program.app.guardrails):
            self._code |= {(f"\0{position}", check.stage): check.run for check in guardrail.checks}
        orchestrator, self._agents = program.responders()
        if orchestrator and orchestrator.respond:
            self._agents[""] = orchestrator.respond
        if lifespan := program.app.lifespan:
            self.deps = await self._lifespan.enter(lifespan(EnvironmentVariables(variables)))

    async def run(self, tool: str, part: str, arguments: Any, timeout: float) -> Any:
        """Run a tool, a hook or a guardrail within `timeout` seconds, and return its output.

        `part` is `run` for the tool itself, or else the name of a hook or a guardrail's stage. For
        a guardrail, `tool` is a NUL character followed by the guardrail's position.
        """
        try:
            async with asyncio.timeout(timeout) as deadline:
                result = await self._code[tool, part](arguments)
        except TimeoutError:
            if not deadline.expired():
                raise
            raise ToolFault(
                f"The app's code gave no answer within {timeout:g} s.", code=ErrorCode.TOOL_TIMEOUT
            ) from None
        return output_of(result)

    async def respond(self, agent: str, messages: list[Json]) -> Any:
        """Return a custom agent's next message. The orchestrator has the empty name."""
        return plain(await self._agents[agent](messages))

    async def read(self, kind: str, data: str) -> str:
        """Return the text of a document of the type `kind`, given as Base64."""
        try:
            return await parsing.text_of(kind, base64.b64decode(data))
        except ValueError as error:
            raise ToolError(error) from None

    async def close(self) -> None:
        """Close the tools and leave the app's lifespan."""
        await lifecycle.close(self._tools)
        await self._lifespan.leave()


def _app_traceback(error: BaseException, folder: Path) -> str:
    """Format a traceback from the app's first frame on, with paths relative to the app's folder."""
    frames = error.__traceback__
    while frames and not frames.tb_frame.f_code.co_filename.startswith(str(folder)):
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    return text.replace(f"{folder}{os.sep}", "").rstrip()
