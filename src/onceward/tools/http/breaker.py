"""A circuit breaker, which pauses calls to a failing backend. Each process counts for itself."""

from onceward._base.clock import Clock
from onceward._base.json_values import Json
from onceward.errors import ErrorCode, OncewardError
from onceward.tools.http.operation import CircuitBreaker


class Breaker:
    """The circuit breaker of one tool."""

    def __init__(self, rule: CircuitBreaker, now: Clock) -> None:
        self._rule = rule
        self._now = now
        self._failures = 0
        self._open_until = 0

    @property
    def state(self) -> str:
        """`closed` if calls pass, `open` if they are refused, or `half-open` if a trial is due."""
        if self._failures < self._rule.threshold:
            return "closed"
        return "open" if self._now() < self._open_until else "half-open"

    def admit(self, tool: str) -> None:
        """Raise `TOOL_CIRCUIT_OPEN` if calls to `tool` are paused."""
        if (state := self.state) == "open":
            wait = max(1, self._open_until - self._now())
            message = f"{tool} was not called: it has failed {self._failures} times in a row."
            raise OncewardError(ErrorCode.TOOL_CIRCUIT_OPEN, message, retryAfterMs=wait)
        if state == "half-open":  # This call is the trial. Others are refused in the meantime.
            self._open_until = self._now() + self._rule.reset_ms

    def note(self, *, is_healthy: bool) -> None:
        """Record the outcome of a call. A healthy call resets the count of failures."""
        self._failures = 0 if is_healthy else self._failures + 1
        self._open_until = self._now() + self._rule.reset_ms

    def report(self) -> Json:
        """Return the state and the number of consecutive failures, for diagnostics."""
        return {"state": self.state, "failures": self._failures}
