"""A model with a job and the tools for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pydantic import Field

from agent_runtime.settings import Count, Name
from agenticai_core.designtime.models.base import Choice, Model
from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from agenticai_core.designtime.models.icon import Icon
from agenticai_core.designtime.models.llm_model import LlmModel
from agenticai_core.designtime.models.prompt import Prompt
from agenticai_core.designtime.models.tool import AnyTool, ListedTool


class AgentRole(Choice):
    SUPERVISOR = "SUPERVISOR"
    WORKER = "WORKER"


class AgentSubType(Choice):
    REACT = "REACT"
    PLAN_EXECUTE = "PLAN_EXECUTE"


class AgentType(Choice):
    AUTONOMOUS = "AUTONOMOUS"


class AgentConfig(Model):
    react_prompt: str | None = None
    """Replaces what the runtime says about using tools."""
    planner_prompt: str | None = None
    """Has the agent write a plan for each request."""
    executor_prompt: str | None = None
    """How it works through that plan."""


class AgentMeta(Model):
    """What an orchestrator knows of an agent."""

    id: str = ""
    name: str
    description: str = ""


class Agent(Model):
    name: Name
    id: str | None = None
    app_id: str | None = None
    description: str | None = None
    """A supervisor hands out tasks by this."""
    role: AgentRole = AgentRole.WORKER
    sub_type: AgentSubType = AgentSubType.REACT
    type: AgentType = AgentType.AUTONOMOUS
    icon: Icon | None = None
    llm_model: LlmModel | None = None
    """Without one, the app's."""
    prompt: Prompt | None = None
    agent_config: AgentConfig | None = None
    tools: list[ListedTool] = Field(default=[])
    max_history_messages: Count | None = None

    if TYPE_CHECKING:

        def __init__(self, *, tools: Sequence[AnyTool] = (), **fields: Any): ...

    def to_agent_meta(self) -> AgentMeta:
        about = self.description or ""
        return AgentMeta(id=self.id or self.name, name=self.name, description=about)


class AgentConfigBuilder(Builder):
    set_react_prompt = Sets[str]()
    set_planner_prompt = Sets[str]()
    set_executor_prompt = Sets[str]()


class AgentBuilder(Builder):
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
    set_max_history_messages = Sets[int]()
