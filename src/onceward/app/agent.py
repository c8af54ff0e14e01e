"""A model with a job and the tools for it."""

import builtins
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PrivateAttr,
    field_serializer,
    model_validator,
)

from onceward._base.json_values import Json
from onceward.app.base import AppModel, LenientEnum
from onceward.app.icon import Icon
from onceward.app.llm_model import LlmModel
from onceward.app.prompt import Prompt
from onceward.app.shorthands import SHORTHANDS, expanded
from onceward.app.tool_list import AnyTool, ListedTool
from onceward.app.typed.model import Model
from onceward.definition.settings import Count, JsonSchema, Name, Repairs


def _is_output_type(given: Any) -> Any:
    if isinstance(given, dict) or (isinstance(given, type) and issubclass(given, BaseModel)):
        return given
    raise ValueError("give a Pydantic model or a JSON Schema. For a list, use RootModel[list[T]]")


OutputType = Annotated[JsonSchema | type[BaseModel], BeforeValidator(_is_output_type)]


class AgentRole(LenientEnum):
    """An agent's place in its app.

    Attributes:
        SUPERVISOR: Talks to the user, and gives tasks to the other agents.
        WORKER: Carries out a supervisor's tasks. An app's only agent normally talks to the user
            itself.
    """

    SUPERVISOR = "SUPERVISOR"
    WORKER = "WORKER"


class AgentSubType(LenientEnum):
    """How an agent works through a request.

    Attributes:
        REACT: Calls tools and reads their results, step by step, until it can answer.
        PLAN_EXECUTE: Writes a plan first, and then works through it.
    """

    REACT = "REACT"
    PLAN_EXECUTE = "PLAN_EXECUTE"


class AgentType(LenientEnum):
    """The kind of agent. `AUTONOMOUS` is the only kind: the agent chooses its own steps."""

    AUTONOMOUS = "AUTONOMOUS"


class AgentConfig(AppModel):
    """Prompts that replace the runtime's own for one agent."""

    react_prompt: str | None = None
    """Replaces the runtime's instructions on how to use tools."""
    planner_prompt: str | None = None
    """The prompt for writing a plan. Setting it makes the agent plan for each request."""
    executor_prompt: str | None = None
    """Instructions for working through the plan. Only an agent that plans uses them."""


class AgentMeta(AppModel):
    """What an orchestrator knows about an agent that it can give tasks to.

    Attributes:
        id: The agent's id. `Agent.to_agent_meta` uses the name if the agent has no id.
        name: The name by which the orchestrator addresses the agent.
        description: What the agent is for.
    """

    id: str = ""
    name: str
    description: str = ""


class Agent(AppModel):
    """A model with a job, and the tools for that job.

    Args:
        name: The agent's name, which is unique in its app.
        instructions: The system prompt. It may hold variables such as `{{memory.store.field}}`.
        model: `"provider:name"` or a `Model`. The default is the app's.
        tools: Tools from `@tool`, `HttpTool` and the like, or plain functions.
        description: What the agent is for. A supervisor hands out tasks by this.
        role: A `SUPERVISOR` hears the user, and gives tasks to the other agents.
        sub_type: With `PLAN_EXECUTE`, the agent writes a plan before it works on a request.
        output_type: A Pydantic model or a JSON Schema. The agent's answers are then validated data.
        max_repairs: How often the model may correct an answer that does not fit `output_type`.
        max_history_messages: How many messages the agent is shown. The default is the app's.
        agent_config: Prompts that replace the runtime's own.
        prompt: A longer form of `instructions`, which is stored here.
        llm_model: A longer form of `model`, which is stored here.
        metadata: Any JSON of your own. It is only stored, as is `is_real_time_enabled`.
        icon: How the console pictures the agent.

    Raises:
        pydantic.ValidationError: If an argument is unknown or wrong.
    """

    name: Name
    id: str | None = None
    app_id: str | None = None
    description: str | None = None
    role: AgentRole = AgentRole.WORKER
    sub_type: AgentSubType = AgentSubType.REACT
    type: AgentType = AgentType.AUTONOMOUS
    icon: Icon | None = None
    llm_model: LlmModel | None = None
    prompt: Prompt | None = None
    agent_config: AgentConfig | None = None
    tools: list[ListedTool] = Field(default=[])
    max_history_messages: Count | None = None
    output_type: OutputType | None = None
    max_repairs: Repairs = 2
    metadata: Json | None = None
    is_real_time_enabled: bool = False

    _shorthands = SHORTHANDS
    _was_given_model: bool = PrivateAttr(default=False)

    if TYPE_CHECKING:  # the arguments are wider than the fields that they become

        def __init__(
            self,
            *,
            name: str,
            instructions: str | None = None,
            model: str | Model | None = None,
            tools: Sequence[AnyTool] = (),
            description: str | None = None,
            role: AgentRole | Literal["SUPERVISOR", "WORKER"] = "WORKER",
            sub_type: AgentSubType | Literal["REACT", "PLAN_EXECUTE"] = "REACT",
            output_type: builtins.type[BaseModel] | Mapping[str, Any] | None = None,
            max_repairs: int = 2,
            max_history_messages: int | None = None,
            agent_config: AgentConfig | None = None,
            prompt: Prompt | None = None,
            llm_model: LlmModel | None = None,
            id: str | None = None,
            app_id: str | None = None,
            type: AgentType | Literal["AUTONOMOUS"] = "AUTONOMOUS",
            icon: Icon | None = None,
            metadata: Mapping[str, Any] | None = None,
            is_real_time_enabled: bool = False,
        ) -> None: ...

    @model_validator(mode="wrap")
    @classmethod
    def _expand_shorthands(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        agent = validate(expanded(data, "llm_model"))
        if isinstance(data, dict) and data.get("model"):
            agent._was_given_model = True
        return agent

    @field_serializer("output_type", when_used="json")
    def _as_schema(self, _: object) -> Json | None:
        return self.output_schema

    @property
    def output_schema(self) -> Json | None:
        given = self.output_type
        return given.model_json_schema() if isinstance(given, type) else given

    def to_agent_meta(self) -> AgentMeta:
        about = self.description or ""
        return AgentMeta(id=self.id or self.name, name=self.name, description=about)
