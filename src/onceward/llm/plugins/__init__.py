"""The plugins that ship with Onceward."""

from onceward.llm.plugins.anthropic import AnthropicProvider
from onceward.llm.plugins.azure import AzureOpenAIProvider
from onceward.llm.plugins.bedrock import BedrockAnthropicProvider
from onceward.llm.plugins.calculator import CalculatorTool
from onceward.llm.plugins.file_reference import FileReferenceFeature
from onceward.llm.plugins.gemini import GeminiProvider
from onceward.llm.plugins.openai_chat import OpenAICompatibleProvider
from onceward.llm.plugins.openai_responses import OpenAIResponsesProvider
from onceward.llm.plugins.vertex import VertexAnthropicProvider, VertexGeminiProvider
from onceward.llm.plugins.web_search import WebSearchFeature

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
