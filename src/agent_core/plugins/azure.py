"""A second import path for `onceward.llm.plugins.azure`."""

from onceward.llm.plugins.azure import AzureOpenAIProvider

__all__ = ["AzureOpenAIProvider"]
