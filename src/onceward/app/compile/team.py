"""Compiling an app's agents into a lead, which talks to the user, and its workers."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from onceward._base.schemas import pointer
from onceward.app.agent import Agent, AgentConfig, AgentRole, AgentSubType
from onceward.app.app_fields import AppFields, OrchestratorType
from onceward.app.prompt import Prompt
from onceward.definition import prompt_template
from onceward.definition.specs import AgentSpec, Output, Respond
from onceward.definition.variables import Env

_PLANNER = (
    "Write a short numbered plan for the last request, naming the tools that each step needs. "
    "Do not carry it out, and do not answer yet."
)


def team_of(
    app: AppFields, env: Env, orchestrator: AgentSpec | None, coded: Mapping[str, Respond]
) -> tuple[AgentSpec, dict[str, AgentSpec]]:
    """Return the lead, and its workers by name.

    `coded` holds the custom agents, for which the app's own code answers in place of a model.
    """

    def spec(agent: Agent) -> AgentSpec:
        return _spec(agent, app, env, coded.get(agent.name))

    if orchestrator:
        return orchestrator, {agent.name: spec(agent) for agent in app.agents}
    lead = _lead(app)
    prompted = lead.model_copy(update={"prompt": lead.prompt or app.prompt})
    return spec(prompted), {agent.name: spec(agent) for agent in app.agents if agent is not lead}


def problems_of(app: AppFields, has_orchestrator: bool) -> Iterator[str]:
    """Yield a message for each conflict over who leads the app."""
    if has_orchestrator and app.orchestrationType is OrchestratorType.SUPERVISOR:
        yield "An orchestrator class was given, so orchestrationType must be CUSTOM_SUPERVISOR."
    if not has_orchestrator and len(named := [agent.name for agent in _supervisors(app)]) > 1:
        yield f"Only one agent can have the role SUPERVISOR, not {' and '.join(named)}."


def ignored_options(app: AppFields) -> Iterator[str]:
    """Yield a warning for each agent's option that has no effect."""
    for agent in app.agents:
        if agent.agent_config and agent.agent_config.executor_prompt and not plans(agent):
            yield f"{agent.name} writes no plan, so its executor_prompt is not used."


def plans(agent: Agent) -> bool:
    """Return whether the agent writes a plan before it works on a request."""
    has_prompt = agent.agent_config and agent.agent_config.planner_prompt
    return bool(has_prompt) or agent.sub_type is AgentSubType.PLAN_EXECUTE


def _output(agent: Agent) -> Output | None:
    def converted(value: Any) -> Any:
        assert isinstance(agent.output_type, type)
        try:
            return agent.output_type.model_validate(value).model_dump(mode="json", by_alias=True)
        except ValidationError as error:
            found = (f"{pointer(each['loc'])}: {each['msg']}" for each in error.errors())
            raise ValueError("; ".join(found)) from None

    schema, is_class = agent.output_schema, isinstance(agent.output_type, type)
    return Output(schema, agent.max_repairs, converted if is_class else None) if schema else None


def _supervisors(app: AppFields) -> list[Agent]:
    return [agent for agent in app.agents if agent.role is AgentRole.SUPERVISOR]


def _lead(app: AppFields) -> Agent:
    """Return the agent that talks to the user, making up a supervisor if the app needs one."""
    if supervisors := _supervisors(app):
        return supervisors[0]
    if len(app.agents) == 1 and app.orchestrationType is not OrchestratorType.SUPERVISOR:
        return app.agents[0]
    models = filter(None, (app.ai_model, *(agent.llm_model for agent in app.agents)))
    return Agent(name="Supervisor" if app.agents else app.name, llm_model=next(models, None))


def _spec(agent: Agent, app: AppFields, env: Env, respond: Respond | None) -> AgentSpec:
    names = {
        "app_name": app.name,
        "app_description": app.description or "",
        "agent_name": agent.name,
    }

    def template(*paragraphs: str | None) -> prompt_template.Template:
        return prompt_template.parsed("\n\n".join(filter(None, paragraphs)), names)

    llm, prompt = agent.llm_model or app.ai_model, agent.prompt or Prompt()
    config = agent.agent_config or AgentConfig()
    return AgentSpec(
        name=agent.name,
        description=agent.description or "",
        instructions=template(prompt.system, prompt.custom, *prompt.instructions),
        method=template(config.react_prompt, config.executor_prompt if plans(agent) else None),
        planning=template(config.planner_prompt or _PLANNER) if plans(agent) else (),
        tools=tuple(dict.fromkeys(tool.name for tool in agent.tools)),
        model=llm.resolve(env) if llm else None,
        respond=respond,
        output=_output(agent),
        max_steps=int(llm.max_iterations) if llm and llm.max_iterations else None,
        max_history_messages=agent.max_history_messages,
    )
