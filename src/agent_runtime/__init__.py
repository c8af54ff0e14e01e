"""A second import path for `onceward`'s runtime, results and errors, with their older names."""

import onceward
from onceward.definition.guardrails import Blocked
from onceward.definition.specs import Model
from onceward.errors import ErrorCode, ToolError
from onceward.errors import OncewardError as AgentRuntimeError
from onceward.policies.limits import RateLimiter
from onceward.results import EffectRecord, EffectState, Result, Status, StreamEvent
from onceward.runtime.runtime import Runtime as AgentRuntime
from onceward.search.tool_retrieval import HybridRetriever, Retriever
from onceward.turn.request import Attachment

__all__ = [
    "AgentRuntime",
    "AgentRuntimeError",
    "Attachment",
    "Blocked",
    "EffectRecord",
    "EffectState",
    "ErrorCode",
    "HybridRetriever",
    "Model",
    "RateLimiter",
    "Result",
    "Retriever",
    "Status",
    "StreamEvent",
    "ToolError",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return onceward.__version__
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
