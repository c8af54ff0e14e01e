"""A second import path for `agent_core.plugins`."""

from pkgutil import extend_path

from agent_core.plugins import (
    AnthropicProvider,
    AzureOpenAIProvider,
    CalculatorTool,
    FileReferenceFeature,
    GeminiProvider,
    OpenAICompatibleProvider,
    OpenAIResponsesProvider,
    WebSearchFeature,
)

__all__ = [
    "AnthropicProvider",
    "AzureOpenAIProvider",
    "CalculatorTool",
    "FileReferenceFeature",
    "GeminiProvider",
    "OpenAICompatibleProvider",
    "OpenAIResponsesProvider",
    "WebSearchFeature",
]

__path__ = extend_path(__path__, __name__)  # so that a folder of yours named `plugins` imports too
