"""A second import path for `onceward`'s runtime, results and errors, with their older names."""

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
