"""Inline code with its limits, and what each way of ending says about its effect."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from textwrap import dedent

from onceward._base.json_values import Json
from onceward.context import current
from onceward.errors import ErrorCode, ToolError, ToolFault, ToolRaised
from onceward.tools.inline.host import Host, Stopped, Threw
from onceward.tools.inline.job import Interpreter, Job

TIME_TO_REPORT = 1.0
"""Seconds on top of the code's own, in which it is killed and that is told."""


@dataclass(frozen=True)
class Inline:
    interpreter: Interpreter
    code: str
    schema: Json
    allowed_hosts: Collection[str] = ()
    seconds: float = 10
    megabytes: int = 64

    def __post_init__(self) -> None:
        self.interpreter.check(dedent(self.code))

    async def run(self, arguments: Json) -> object:
        host, fields = Host(current.get(), self.allowed_hosts), self.schema.get("properties", {})
        defaults = {k: v["default"] for k, v in fields.items() if v is not True and "default" in v}
        job = Job(
            dedent(self.code),
            list(fields),
            defaults | arguments,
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
            if host.writes_in_doubt:  # the code says that nothing happened, which it cannot know
                raise ToolFault(error) from None
            raise
        except Threw as error:
            message = f"The code failed: {error}"
            if host.writes_in_doubt:
                raise ToolFault(message) from None
            raise (ToolRaised if host.has_acted else ToolError)(message) from None
        kind = ToolFault if host.has_acted else ToolError
        raise kind(f"The code was stopped: {reason}.", code=code)
