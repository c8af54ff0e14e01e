"""One conversation turn: the loop, tools, questions to the user, effects and their storage."""

from agent_runtime.attachments import Attachment
from agent_runtime.checks import Blocked
from agent_runtime.definition import Model
from agent_runtime.errors import AgentRuntimeError, ErrorCode, ToolError
from agent_runtime.policies.limits import RateLimiter
from agent_runtime.policies.retrieval import HybridRetriever, Retriever
from agent_runtime.results import EffectRecord, EffectState, Result, Status, StreamEvent
from agent_runtime.runtime import AgentRuntime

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
