"""A second import path for `onceward.tracing`."""

from onceward.tracing import Trace, Tracing, model_span, tool_span, within_agent

__all__ = ["Trace", "Tracing", "model_span", "tool_span", "within_agent"]
