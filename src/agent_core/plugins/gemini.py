"""A second import path for `onceward.llm.plugins.gemini`."""

from onceward.llm.plugins.gemini import GeminiProvider

__all__ = ["GeminiProvider"]
