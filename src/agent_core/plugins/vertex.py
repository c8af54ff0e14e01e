"""A second import path for `onceward.llm.plugins.vertex`."""

from onceward.llm.plugins.vertex import VertexAnthropicProvider, VertexGeminiProvider

__all__ = ["VertexAnthropicProvider", "VertexGeminiProvider"]
