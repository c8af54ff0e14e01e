"""A model with a job and the tools for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, field_serializer

from agent_core.types import Json
from agent_runtime.settings import Count, JsonSchema, Name, Repairs
from agenticai_core.designtime.models.base import Choice, Model
from agenticai_core.designtime.models.builder import Adds, Builder, Sets
from agenticai_core.designtime.models.icon import Icon
from agenticai_core.designtime.models.llm_model import LlmModel
from agenticai_core.designtime.models.prompt import Prompt
from agenticai_core.designtime.models.tool import AnyTool, ListedTool


def _is_output_type(given: Any) -> Any:
    if isinstance(given, dict) or (isinstance(given, type) and issubclass(given, BaseModel)):
        return given
    raise ValueError("give a Pydantic model or a JSON Schema. For a list, use RootModel[list[T]]")


OutputType = Annotated[JsonSchema | type[BaseModel], BeforeValidator(_is_output_type)]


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
    output_type: OutputType | None = None
    """With this, its answers are validated data."""
    max_repairs: Repairs = 2

    @field_serializer("output_type", when_used="json")
    def _as_schema(self, _: object) -> Json | None:
        return self.output_schema

    @property
    def output_schema(self) -> Json | None:
        given = self.output_type
        return given.model_json_schema() if isinstance(given, type) else given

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
    set_output_type = Sets[type[BaseModel] | Json]()
    set_max_history_messages = Sets[int]()
