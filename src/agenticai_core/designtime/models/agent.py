"""A second import path for `onceward.app.agent`, with its builders."""

from collections.abc import Sequence

from pydantic import BaseModel

from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from onceward._base.json_values import Json
from onceward.app.agent import Agent, AgentConfig, AgentMeta, AgentRole, AgentSubType, AgentType
from onceward.app.icon import Icon
from onceward.app.llm_model import LlmModel
from onceward.app.prompt import Prompt
from onceward.app.tool_list import AnyTool

__all__ = [
    "Agent",
    "AgentBuilder",
    "AgentConfig",
    "AgentConfigBuilder",
    "AgentMeta",
    "AgentRole",
    "AgentSubType",
    "AgentType",
]


class AgentConfigBuilder(Builder):
    """Collects the arguments for `AgentConfig(**builder.build())`."""

    set_react_prompt = Sets[str]()
    set_planner_prompt = Sets[str]()
    set_executor_prompt = Sets[str]()


class AgentBuilder(Builder):
    """Collects the arguments for `Agent(**builder.build())`."""

    set_name = Sets[str]()
    set_id = Sets[str]()
    set_app_id = Sets[str]()
    set_description = Sets[str]()
    set_role = Sets[AgentRole | str]()
    set_sub_type = Sets[AgentSubType | str]()
    set_type = Sets[AgentType | str]()
    set_icon = Sets[Icon]()
    set_llm_model = Sets[LlmModel]()
    set_prompt = Sets[Prompt]()
    set_agent_config = Sets[AgentConfig]()
    set_tools = Sets[Sequence[AnyTool]]()
    set_tool = Adds[AnyTool]("tools")
    set_output_type = Sets[type[BaseModel] | Json]()
    set_max_history_messages = Sets[int]()
    set_metadata = Sets[Json]()
    set_is_real_time_enabled = Sets[bool]()
