"""Enforces rate limits, and lets a tool refuse a call that it cannot serve just now."""

from typing import Literal, Protocol

from onceward.context import TurnContext
from onceward.definition.settings import RateLimits
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, OncewardError


class RateLimiter(Protocol):
    """Counts uses for rate limits.

    By default, the counts are kept in the session store. Pass your own implementation as the
    runtime's `rate_limiter` to keep them elsewhere.
    """

    async def allow(self, key: str, limit: int, window_ms: int) -> bool:
        """Count one use under `key`, unless the key has reached its limit.

        Args:
            key: What is counted and for whom, such as `messages:user:ann`.
            limit: The most uses that one window allows.
            window_ms: The length of the window, in milliseconds.

        Returns:
            True if the use is allowed. False makes the request fail with `RATE_LIMITED`.
        """


class Limits:
    """Counts each user's messages, model calls and tool calls, and raises `RATE_LIMITED`.

    A session with no user has counts of its own.
    """

    def __init__(self, limits: RateLimits, limiter: RateLimiter) -> None:
        self._limits = limits
        self._limiter = limiter

    async def message(self, scope: TurnContext) -> None:
        await self._count("messages", scope)

    async def model(self, scope: TurnContext) -> None:
        await self._count("ai_calls", scope)

    async def tool(self, tool: ToolSpec, scope: TurnContext) -> None:
        """Run the tool's own `admit` check, if it has one, and then count the call."""
        if tool.admit:
            tool.admit(scope.token)
        await self._count("tool_calls", scope)

    async def _count(
        self, kind: Literal["messages", "ai_calls", "tool_calls"], scope: TurnContext
    ) -> None:
        if (limit := getattr(self._limits, kind)) is None:
            return
        who = f"user:{scope.user_id}" if scope.user_id else f"session:{scope.session_id}"
        window = self._limits.window_ms
        if not await self._limiter.allow(f"{kind}:{who}", limit, window):
            message = f"The limit of {limit} {kind} in {window / 1000:g} s is reached. Try later."
            raise OncewardError(ErrorCode.RATE_LIMITED, message, limit=kind, windowMs=window)
