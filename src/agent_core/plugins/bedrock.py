"""A second import path for `onceward.llm.plugins.bedrock`."""

from onceward.llm.plugins.bedrock import BedrockAnthropicProvider

__all__ = ["BedrockAnthropicProvider"]
