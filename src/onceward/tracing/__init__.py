"""OpenTelemetry spans for turns, agents, model calls and tools.

When tracing is off, no spans are created and OpenTelemetry is not imported.
"""

from onceward.tracing.export import Tracing
from onceward.tracing.spans import Trace, model_span, tool_span, within_agent

__all__ = ["Trace", "Tracing", "model_span", "tool_span", "within_agent"]
