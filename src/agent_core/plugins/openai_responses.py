"""A second import path for `onceward.llm.plugins.openai_responses`."""

from onceward.llm.plugins.openai_responses import OpenAIResponsesProvider

__all__ = ["OpenAIResponsesProvider"]
