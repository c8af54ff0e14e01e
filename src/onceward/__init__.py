"""Onceward: conversational agents that act for people. An approved action runs at most once.

The names here are the public interface, with those of `onceward.testing`, `onceward.server` and
`onceward.llm`. Each name is imported when it is first used, so `import onceward` loads nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onceward.app.agent import Agent, AgentConfig, AgentMeta
    from onceward.app.app import App
    from onceward.app.custom.agent import AbstractAgent
    from onceward.app.custom.messages import ErrorMessage, MessageItem, ToolCall
    from onceward.app.custom.orchestrator import AbstractOrchestrator
    from onceward.app.features import (
        AppConfigurations,
        DynamicConfig,
        FillerMessageMode,
        FillerMessages,
        StaticConfig,
    )
    from onceward.app.guardrail import Guardrail
    from onceward.app.memory_store import (
        MemoryStore,
        Namespace,
        NamespaceType,
        RetentionPeriod,
        RetentionPolicy,
        Scope,
    )
    from onceward.app.namespace import AppNamespace
    from onceward.app.typed.guards import (
        Bound,
        Choose,
        Confirm,
        Constant,
        From,
        FromContext,
        FromStep,
        Idempotent,
        Limit,
        Navigate,
        Offer,
        PendingReply,
        Recall,
        Remember,
        Response,
        Retry,
        Review,
    )
    from onceward.app.typed.model import Model
    from onceward.app.typed.options import ToolOptions
    from onceward.app.typed.saga import Saga, Step
    from onceward.app.typed.tool_kinds import (
        HttpTool,
        InlineTool,
        KnowledgeTool,
        LibraryTool,
        McpTool,
    )
    from onceward.app.typed.tools import FunctionTool, tool
    from onceward.app.variable import AppVariable
    from onceward.definition.built_in_guardrails import BuiltInGuardrail
    from onceward.definition.guardrails import Blocked
    from onceward.definition.settings import (
        Budget,
        Budgets,
        EffectSettings,
        Price,
        RateLimits,
        RoutingSettings,
        SessionSettings,
    )
    from onceward.errors import ErrorCode, OncewardError, ToolError
    from onceward.ledger.findings import Failed, Pending, Succeeded
    from onceward.ledger.ledger import Ledger, SyncLedger
    from onceward.policies.limits import RateLimiter
    from onceward.results import (
        AuditEntry,
        Change,
        Confirmation,
        EffectPage,
        EffectRecord,
        EffectState,
        EffectView,
        InboxItem,
        Question,
        Result,
        Selection,
        SessionUpdate,
        Status,
        StreamEvent,
    )
    from onceward.runtime.blocking import SyncRuntime, SyncSession
    from onceward.runtime.runtime import Runtime
    from onceward.runtime.session import Session
    from onceward.search.tool_retrieval import HybridRetriever, Retriever
    from onceward.tools.context import Context
    from onceward.tools.environment import EnvironmentVariables
    from onceward.tools.http.auth import Auth
    from onceward.tools.http.operation import CircuitBreaker
    from onceward.tracing.tracer import Tracer
    from onceward.turn.request import Attachment

__all__ = [
    "AbstractAgent",
    "AbstractOrchestrator",
    "Agent",
    "AgentConfig",
    "AgentMeta",
    "App",
    "AppConfigurations",
    "AppNamespace",
    "AppVariable",
    "Attachment",
    "AuditEntry",
    "Auth",
    "Blocked",
    "Bound",
    "Budget",
    "Budgets",
    "BuiltInGuardrail",
    "Change",
    "Choose",
    "CircuitBreaker",
    "Confirm",
    "Confirmation",
    "Constant",
    "Context",
    "DynamicConfig",
    "EffectPage",
    "EffectRecord",
    "EffectSettings",
    "EffectState",
    "EffectView",
    "EnvironmentVariables",
    "ErrorCode",
    "ErrorMessage",
    "Failed",
    "FillerMessageMode",
    "FillerMessages",
    "From",
    "FromContext",
    "FromStep",
    "FunctionTool",
    "Guardrail",
    "HttpTool",
    "HybridRetriever",
    "Idempotent",
    "InboxItem",
    "InlineTool",
    "KnowledgeTool",
    "Ledger",
    "LibraryTool",
    "Limit",
    "McpTool",
    "MemoryStore",
    "MessageItem",
    "Model",
    "Namespace",
    "NamespaceType",
    "Navigate",
    "Offer",
    "OncewardError",
    "Pending",
    "PendingReply",
    "Price",
    "Question",
    "RateLimiter",
    "RateLimits",
    "Recall",
    "Remember",
    "Response",
    "Result",
    "RetentionPeriod",
    "RetentionPolicy",
    "Retriever",
    "Retry",
    "Review",
    "RoutingSettings",
    "Runtime",
    "Saga",
    "Scope",
    "Selection",
    "Session",
    "SessionSettings",
    "SessionUpdate",
    "StaticConfig",
    "Status",
    "Step",
    "StreamEvent",
    "Succeeded",
    "SyncLedger",
    "SyncRuntime",
    "SyncSession",
    "ToolCall",
    "ToolError",
    "ToolOptions",
    "Tracer",
    "tool",
]

_NAMES_BY_MODULE = {
    "app.agent": "Agent AgentConfig AgentMeta",
    "app.app": "App",
    "app.custom.agent": "AbstractAgent",
    "app.custom.messages": "ErrorMessage MessageItem ToolCall",
    "app.custom.orchestrator": "AbstractOrchestrator",
    "app.features": (
        "AppConfigurations DynamicConfig FillerMessageMode FillerMessages StaticConfig "
    ),
    "app.guardrail": "Guardrail",
    "app.memory_store": (
        "MemoryStore Namespace NamespaceType RetentionPeriod RetentionPolicy Scope "
    ),
    "app.namespace": "AppNamespace",
    "app.variable": "AppVariable",
    "app.typed.guards": (
        "Bound Choose Confirm Constant From FromContext FromStep Idempotent Limit Navigate "
        "Offer PendingReply Recall Remember Response Retry Review "
    ),
    "app.typed.model": "Model",
    "app.typed.options": "ToolOptions",
    "app.typed.saga": "Saga Step",
    "app.typed.tool_kinds": "HttpTool InlineTool KnowledgeTool LibraryTool McpTool",
    "app.typed.tools": "FunctionTool tool",
    "definition.built_in_guardrails": "BuiltInGuardrail",
    "definition.guardrails": "Blocked",
    "definition.settings": (
        "Budget Budgets EffectSettings Price RateLimits RoutingSettings SessionSettings "
    ),
    "errors": "ErrorCode OncewardError ToolError",
    "ledger.findings": "Failed Pending Succeeded",
    "ledger.ledger": "Ledger SyncLedger",
    "policies.limits": "RateLimiter",
    "results": (
        "AuditEntry Change Confirmation EffectPage EffectRecord EffectState EffectView InboxItem "
        "Question Result Selection SessionUpdate Status StreamEvent"
    ),
    "runtime.blocking": "SyncRuntime SyncSession",
    "runtime.runtime": "Runtime",
    "runtime.session": "Session",
    "search.tool_retrieval": "HybridRetriever Retriever",
    "tools.context": "Context",
    "tools.environment": "EnvironmentVariables",
    "tools.http.auth": "Auth",
    "tools.http.operation": "CircuitBreaker",
    "tracing.tracer": "Tracer",
    "turn.request": "Attachment",
}

__version__: str
"""The installed version. It is looked up on first use, because that is slow."""

if not TYPE_CHECKING:  # type checkers must still report a name that does not exist

    def __getattr__(name):
        if name == "__version__":
            return import_module("onceward._base.distribution").installed_version()
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"onceward.{module}"), name)
                return value
        raise AttributeError(f"module 'onceward' has no attribute {name!r}")

    def __dir__():
        return [*__all__, *globals()]
