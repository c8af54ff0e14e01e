"""Describes one run of inline code, and the interface of the interpreters that run it."""

from typing import NamedTuple, Protocol

from onceward._base.json_values import Json
from onceward.tools.inline.host import Host


class Job(NamedTuple):
    """The code, arguments and limits of one run."""

    code: str
    parameters: list[str]
    """The names of all the tool's inputs. One that has no argument is defined, but empty."""
    arguments: Json
    seconds: float
    memory: int
    """The memory limit, in bytes."""


class Interpreter(Protocol):
    """Runs the inline code of one language. Any event loop may call its methods."""

    def check(self, code: str) -> None:
        """Raise a ValueError if the code cannot run, or an OncewardError for a missing library."""

    async def run(self, job: Job, host: Host) -> object:
        """Run a job, and return what its code returns.

        Raises:
            ToolError: The code threw `ToolError`, to say that nothing happened.
            ToolFault: The code returned a value that JSON cannot hold.
            UncaughtError: The code raised anything else.
            Stopped: The code ran out of memory, or the interpreter crashed.
        """

    async def close(self) -> None:
        """Stop the interpreter's worker processes."""
