"""Makes single model requests: immutable sessions go through provider, feature and tool plugins."""

from onceward.llm.core import AgentCore
from onceward.llm.defaults import ProviderDefaultsAdapter
from onceward.llm.errors import (
    AgentCoreError,
    ConfigError,
    PluginError,
    ProviderError,
    SessionFormatError,
)
from onceward.llm.types import Message, MessageRole, Session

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
