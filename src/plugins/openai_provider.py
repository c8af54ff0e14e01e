"""A second import path for the OpenAI chat provider."""

from agent_core.plugins import OpenAICompatibleProvider

__all__ = ["OpenAICompatibleProvider"]
