"""The models that an app is defined with."""

from agenticai_core.designtime.models.agent import Agent
from agenticai_core.designtime.models.app import App
from agenticai_core.designtime.models.llm_model import LlmModel, LlmModelConfig
from agenticai_core.designtime.models.prompt import Prompt
from agenticai_core.designtime.models.tool import Tool, ToolError, ToolsRegistry, ToolType

__all__ = [
    "Agent",
    "App",
    "LlmModel",
    "LlmModelConfig",
    "Prompt",
    "Tool",
    "ToolError",
    "ToolType",
    "ToolsRegistry",
]
