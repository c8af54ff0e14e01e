"""The models that an app is defined with."""

from agenticai_core.designtime.models.agent import (
    Agent,
    AgentBuilder,
    AgentConfig,
    AgentConfigBuilder,
    AgentMeta,
    AgentRole,
    AgentSubType,
    AgentType,
)
from agenticai_core.designtime.models.app import App, AppBuilder, AppConfigBuilder, OrchestratorType
from agenticai_core.designtime.models.app_configuration import (
    AppConfigurations,
    AppConfigurationsBuilder,
    DynamicConfig,
    FillerMessageMode,
    FillerMessages,
    FillerMessagesBuilder,
    StaticConfig,
    StaticConfigBuilder,
)
from agenticai_core.designtime.models.app_namespace import AppNamespace, AppNamespaceBuilder
from agenticai_core.designtime.models.app_variable import AppVariable, AppVariableBuilder
from agenticai_core.designtime.models.guardrail import Blocked, Guardrail
from agenticai_core.designtime.models.icon import Icon, IconBuilder
from agenticai_core.designtime.models.llm_model import (
    LlmModel,
    LlmModelBuilder,
    LlmModelConfig,
    LlmModelConfigBuilder,
)
from agenticai_core.designtime.models.memory_store import (
    MemoryRegistry,
    MemoryStore,
    MemoryStoreBuilder,
    Namespace,
    NamespaceType,
    RetentionPeriod,
    RetentionPolicy,
    Scope,
)
from agenticai_core.designtime.models.prompt import Prompt, PromptBuilder
from agenticai_core.designtime.models.tool import (
    Tool,
    ToolBuilder,
    ToolError,
    ToolMeta,
    ToolsRegistry,
    ToolType,
)

__all__ = [
    "Agent",
    "AgentBuilder",
    "AgentConfig",
    "AgentConfigBuilder",
    "AgentMeta",
    "AgentRole",
    "AgentSubType",
    "AgentType",
    "App",
    "AppBuilder",
    "AppConfigBuilder",
    "AppConfigurations",
    "AppConfigurationsBuilder",
    "AppNamespace",
    "AppNamespaceBuilder",
    "AppVariable",
    "AppVariableBuilder",
    "Blocked",
    "DynamicConfig",
    "FillerMessageMode",
    "FillerMessages",
    "FillerMessagesBuilder",
    "Guardrail",
    "Icon",
    "IconBuilder",
    "LlmModel",
    "LlmModelBuilder",
    "LlmModelConfig",
    "LlmModelConfigBuilder",
    "MemoryRegistry",
    "MemoryStore",
    "MemoryStoreBuilder",
    "Namespace",
    "NamespaceType",
    "OrchestratorType",
    "Prompt",
    "PromptBuilder",
    "RetentionPeriod",
    "RetentionPolicy",
    "Scope",
    "StaticConfig",
    "StaticConfigBuilder",
    "Tool",
    "ToolBuilder",
    "ToolError",
    "ToolMeta",
    "ToolType",
    "ToolsRegistry",
]
