"""A second import path for `onceward.llm.plugins`."""

from onceward.llm.plugins import (
    AnthropicProvider,
    AzureOpenAIProvider,
    BedrockAnthropicProvider,
    CalculatorTool,
    FileReferenceFeature,
    GeminiProvider,
    OpenAICompatibleProvider,
    OpenAIResponsesProvider,
    VertexAnthropicProvider,
    VertexGeminiProvider,
    WebSearchFeature,
)

__all__ = [
    "AnthropicProvider",
    "AzureOpenAIProvider",
    "BedrockAnthropicProvider",
    "CalculatorTool",
    "FileReferenceFeature",
    "GeminiProvider",
    "OpenAICompatibleProvider",
    "OpenAIResponsesProvider",
    "VertexAnthropicProvider",
    "VertexGeminiProvider",
    "WebSearchFeature",
]
