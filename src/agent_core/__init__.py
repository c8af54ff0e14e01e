"""A second import path for `onceward.llm`."""

import onceward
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


def __getattr__(name: str) -> str:
    if name == "__version__":
        return onceward.__version__
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
