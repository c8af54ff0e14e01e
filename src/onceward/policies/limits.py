"""Rate limits, and a tool's own say in whether it can be called just now."""

from typing import Literal, Protocol

from onceward.context import TurnContext
from onceward.definition.settings import RateLimits
from onceward.definition.specs import ToolSpec
from onceward.errors import ErrorCode, OncewardError


class RateLimiter(Protocol):
    async def allow(self, key: str, limit: int, window_ms: int) -> bool:
        """Count one use under `key`, unless it has had `limit` of them in this window."""


class Limits:
    def __init__(self, limits: RateLimits, limiter: RateLimiter) -> None:
        self._limits = limits
        self._limiter = limiter

    async def message(self, scope: TurnContext) -> None:
        await self._count("messages", scope)

    async def model(self, scope: TurnContext) -> None:
        await self._count("ai_calls", scope)

    async def tool(self, tool: ToolSpec, scope: TurnContext) -> None:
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
