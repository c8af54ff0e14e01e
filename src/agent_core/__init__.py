"""A second import path for `onceward.llm`."""

from onceward.llm import (
    AgentCore,
    AgentCoreError,
    ConfigError,
    Message,
    MessageRole,
    PluginError,
    ProviderDefaultsAdapter,
    ProviderError,
    Session,
    SessionFormatError,
)

__all__ = [
    "AgentCore",
    "AgentCoreError",
    "ConfigError",
    "Message",
    "MessageRole",
    "PluginError",
    "ProviderDefaultsAdapter",
    "ProviderError",
    "Session",
    "SessionFormatError",
]
