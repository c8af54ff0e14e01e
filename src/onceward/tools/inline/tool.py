"""Runs inline code within its limits, and decides whether a failed run may have had an effect."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from textwrap import dedent

from onceward._base.json_schema import Shapes
from onceward._base.json_values import Json
from onceward.context import current
from onceward.errors import ErrorCode, ToolError, ToolFault, ToolRaised
from onceward.tools.inline.host import Host, Stopped, UncaughtError
from onceward.tools.inline.job import Interpreter, Job

TIME_TO_REPORT = 1.0
"""Seconds added to the code's time limit, for killing the code and reporting the timeout."""


@dataclass(frozen=True)
class Inline:
    """An inline tool's code and limits. Creating one checks that the code can run."""

    interpreter: Interpreter
    code: str
    schema: Json
    allowed_hosts: Collection[str] = ()
    seconds: float = 10
    megabytes: int = 64

    def __post_init__(self) -> None:
        self.interpreter.check(dedent(self.code))

    async def run(self, arguments: Json) -> object:
        """Run the code, and return its result.

        A failure is a ToolError, which means that nothing happened, in two cases. Either the code
        had not used `fetch` or changed memory, or it threw `ToolError` itself and none of its
        write requests is in doubt. Any other failure is a ToolFault.
        """
        host, fields = Host(current.get(), self.allowed_hosts), self.schema.get("properties", {})
        job = Job(
            dedent(self.code),
            list(fields),
            Shapes(self.schema).defaults() | arguments,
            self.seconds,
            self.megabytes << 20,
        )
        try:
            async with asyncio.timeout(self.seconds):
                return await self.interpreter.run(job, host)
        except TimeoutError:
            reason, code = f"it ran for over {self.seconds:g} s", ErrorCode.TOOL_TIMEOUT
        except Stopped as error:
            reason, code = str(error), ErrorCode.TOOL_FAILED
        except ToolError as error:
            if host.writes_in_doubt:  # the code cannot know that nothing happened
                raise ToolFault(error) from None
            raise
        except UncaughtError as error:
            message = f"The code failed: {error}"
            if host.writes_in_doubt:
                raise ToolFault(message) from None
            raise (ToolRaised if host.has_acted else ToolError)(message) from None
        kind = ToolFault if host.has_acted else ToolError
        raise kind(f"The code was stopped: {reason}.", code=code)
