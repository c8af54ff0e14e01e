"""The plugins that ship with Onceward."""

from agent_core.plugins.anthropic import AnthropicProvider
from agent_core.plugins.azure import AzureOpenAIProvider
from agent_core.plugins.bedrock import BedrockAnthropicProvider
from agent_core.plugins.calculator import CalculatorTool
from agent_core.plugins.file_reference import FileReferenceFeature
from agent_core.plugins.gemini import GeminiProvider
from agent_core.plugins.openai_chat import OpenAICompatibleProvider
from agent_core.plugins.openai_responses import OpenAIResponsesProvider
from agent_core.plugins.vertex import VertexAnthropicProvider, VertexGeminiProvider
from agent_core.plugins.web_search import WebSearchFeature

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
