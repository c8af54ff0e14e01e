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

# Extend the search path, so that modules in an app's own `plugins` folder can be imported too.
__path__ = extend_path(__path__, __name__)
