"""A second import path for `onceward.llm.plugins.anthropic`."""

from onceward.llm.plugins.anthropic import AnthropicProvider

__all__ = ["AnthropicProvider"]
