"""One model request: immutable sessions sent through provider, feature and tool plugins."""

from agent_core.core import AgentCore
from agent_core.defaults import ProviderDefaultsAdapter
from agent_core.errors import (
    AgentCoreError,
    ConfigError,
    PluginError,
    ProviderError,
    SessionFormatError,
)
from agent_core.types import Message, MessageRole, Session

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
