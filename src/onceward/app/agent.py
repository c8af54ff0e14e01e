"""A model with a job and the tools for it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, field_serializer

from onceward._base.json_values import Json
from onceward.app.base import AppModel, LenientEnum
from onceward.app.icon import Icon
from onceward.app.llm_model import LlmModel
from onceward.app.prompt import Prompt
from onceward.app.tool import AnyTool, ListedTool
from onceward.definition.settings import Count, JsonSchema, Name, Repairs


def _is_output_type(given: Any) -> Any:
    if isinstance(given, dict) or (isinstance(given, type) and issubclass(given, BaseModel)):
        return given
    raise ValueError("give a Pydantic model or a JSON Schema. For a list, use RootModel[list[T]]")


OutputType = Annotated[JsonSchema | type[BaseModel], BeforeValidator(_is_output_type)]


class AgentRole(LenientEnum):
    SUPERVISOR = "SUPERVISOR"
    WORKER = "WORKER"


class AgentSubType(LenientEnum):
    REACT = "REACT"
    PLAN_EXECUTE = "PLAN_EXECUTE"


class AgentType(LenientEnum):
    AUTONOMOUS = "AUTONOMOUS"


class AgentConfig(AppModel):
    react_prompt: str | None = None
    """Replaces what the runtime says about using tools."""
    planner_prompt: str | None = None
    """Has the agent write a plan for each request."""
    executor_prompt: str | None = None
    """How it works through that plan."""


class AgentMeta(AppModel):
    """What an orchestrator knows of an agent."""

    id: str = ""
    name: str
    description: str = ""


class Agent(AppModel):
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
