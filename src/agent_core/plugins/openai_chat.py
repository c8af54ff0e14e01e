"""A second import path for `onceward.llm.plugins.openai_chat`."""

from onceward.llm.plugins.openai_chat import OpenAICompatibleProvider

__all__ = ["OpenAICompatibleProvider"]
