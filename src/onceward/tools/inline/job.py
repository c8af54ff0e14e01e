"""One run of inline code, and what an interpreter must offer to make it."""

from typing import NamedTuple, Protocol

from onceward._base.json_values import Json
from onceward.tools.inline.host import Host


class Job(NamedTuple):
    code: str
    parameters: list[str]
    arguments: Json
    seconds: float
    memory: int


class Interpreter(Protocol):
    def check(self, code: str) -> None:
        """Raise a ValueError at code that cannot run."""

    async def run(self, job: Job, host: Host) -> object: ...

    async def close(self) -> None: ...
