"""Compiling an app's agents into a lead, which talks to the user, and its workers."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from onceward._base.schemas import pointer
from onceward._base.suggestions import unknown_name
from onceward.app.agent import Agent, AgentConfig, AgentRole, AgentSubType
from onceward.app.app_fields import AppFields, OrchestratorType
from onceward.app.memory_store import Scope
from onceward.app.prompt import Prompt
from onceward.definition import prompt_template
from onceward.definition.settings import SessionSettings
from onceward.definition.specs import AgentSpec, Output, Respond
from onceward.definition.variables import Env

_PLANNER = (
    "Write a short numbered plan for the last request, naming the tools that each step needs. "
    "Do not carry it out, and do not answer yet."
)


def team_of(
    app: AppFields,
    env: Env,
    orchestrator: AgentSpec | None,
    coded: Mapping[str, Respond],
    for_prompts: Mapping[str, str],
) -> tuple[AgentSpec, dict[str, AgentSpec]]:
    """Return the lead, and its workers by name.

    `coded` holds the custom agents, for which the app's own code answers in place of a model.
    `for_prompts` holds the text of each `{{env.NAME}}`.
    """
    constants = {f"env.{name}": value for name, value in for_prompts.items()}
    constants |= {"app_name": app.name, "app_description": app.description or ""}

    def spec(agent: Agent) -> AgentSpec:
        return _spec(agent, app, env, coded.get(agent.name), constants)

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
        if (_own_limit(agent, app) or 0) > (most := session_of(app).max_steps):
            yield f"{agent.name} cannot reach its max_iterations, as session.max_steps is {most}."
    is_nameless = not app.id and "name" not in app.model_fields_set
    if is_nameless and any(store.scope is not Scope.SESSION_LEVEL for store in app.memory_stores):
        yield "The app has no name, so any other such app in its database shares its memory."
    secured = {each.name: each.is_secured for each in app.app_variables}
    prompts = [app.prompt, *(each for a in app.agents for each in (a.prompt, a.agent_config))]
    written = " ".join(each.to_json() for each in prompts if each)
    for name in prompt_template.variables_in(written):
        if name not in secured:
            yield f"{{{{env.{name}}}}} is not filled in. {unknown_name('variable', name, secured)}"
        elif secured[name]:
            yield f"{{{{env.{name}}}}} is left empty, because no model is shown a secured variable."


def session_of(app: AppFields) -> SessionSettings:
    """Return the app's session settings.

    Unless the app sets `max_steps`, its agents' own limits are added to that default.
    """
    agents = app.agents if (lead := _lead(app)) in app.agents else [lead, *app.agents]
    more = sum(_own_limit(agent, app) or 0 for agent in agents)
    if not more or "max_steps" in app.session.model_fields_set:
        return app.session
    return app.session.model_copy(update={"max_steps": app.session.max_steps + more})


def _own_limit(agent: Agent, app: AppFields) -> int | None:
    llm = agent.llm_model or app.ai_model
    return int(llm.max_iterations) if llm and llm.max_iterations else None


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


def _spec(
    agent: Agent, app: AppFields, env: Env, respond: Respond | None, constants: dict[str, str]
) -> AgentSpec:
    names = constants | {"agent_name": agent.name}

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
        max_steps=_own_limit(agent, app),
        max_history_messages=agent.max_history_messages,
    )
