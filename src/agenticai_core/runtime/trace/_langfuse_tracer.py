"""A second import path for `onceward.tracing.tracer`."""

from onceward.tracing.tracer import Tracer

__all__ = ["Tracer"]
