"""The plugins that ship with Onceward."""

from agent_core.plugins.openai_chat import OpenAICompatibleProvider

__all__ = ["OpenAICompatibleProvider"]
