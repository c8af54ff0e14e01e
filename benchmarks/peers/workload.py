"""What every driver is given, and the interface it implements."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Protocol

MODEL = "gpt-4o-mini"
API_KEY = "unused"
SYSTEM = "You are a helpful assistant."
tool_runs: list[tuple[int, int]] = []


class Driver(Protocol):
    """`drivers/<name>.py` defines `async def build(base_url, db, approvals=False) -> Driver`.

    With `approvals`, the tool `add` needs the user's approval.
    """

    async def turn(self, prompt: str, session: str) -> str:
        """Run one turn in a session that is stored in `db`, and return the final text."""

    async def propose(self, prompt: str, session: str) -> Any:
        """Run a turn up to its question, store it, and return what a client would hold on to."""

    async def approve(self, question: Any, session: str) -> str:
        """Approve, as a later request would, and return the final text."""

    def stream(self, prompt: str) -> AsyncIterator[str]:
        """Run one turn, yielding each text delta."""

    async def close(self) -> None: ...


async def add(a: int, b: int) -> str:
    """Add two integers."""
    tool_runs.append((a, b))
    return str(a + b)


async def get_weather(city: str, unit: str) -> str:
    """Get the weather in a city."""
    raise NotImplementedError


async def search_docs(query: str, limit: int) -> str:
    """Search the documentation."""
    raise NotImplementedError


async def send_email(to: str, body: str) -> str:
    """Send an email."""
    raise NotImplementedError


async def get_order(order_id: int, verbose: bool) -> str:
    """Look up an order."""
    raise NotImplementedError


TOOLS: list[Callable[..., Awaitable[Any]]] = [add, get_weather, search_docs, send_email, get_order]
