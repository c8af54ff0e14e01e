"""Spans of an app's own."""

from agenticai_core.runtime.trace._langfuse_tracer import Tracer

__all__ = ["Tracer"]
