"""From an `App` to the definition that the runtime runs. All mistakes are reported at once."""

from agent_runtime.definition import AgentSpec, Definition, Model
from agent_runtime.errors import config_error
from agent_runtime.options import RuntimeOptions, variables
from agent_runtime.providers import Env, model_for
from agenticai_core.designtime.models import Agent, App, LlmModel, Prompt
from agenticai_core.designtime.models.llm_model import seconds
from agenticai_core.designtime.toolset import Toolset


def compiled(app: App, options: RuntimeOptions) -> Definition:
    tools = Toolset(app.agents)
    problems = tools.problems
    if len(app.agents) != 1:
        problems.append(f"The app must have one agent, not {len(app.agents)}.")
    if problems:
        raise config_error(problems)
    return Definition(
        app_id=app.id or app.name,
        agent=_agent(app.agents[0], app, variables(options)),
        tools=tools.specs,
        timezone=app.timezone,
        session=app.session,
        routing=app.routing,
        rate_limits=app.rate_limits,
        source=app.to_dict(),
    )


def _agent(agent: Agent, app: App, env: Env) -> AgentSpec:
    llm = agent.llm_model or app.ai_model
    return AgentSpec(
        name=agent.name,
        instructions=(_instructions(agent.prompt or Prompt()),),
        tools=tuple(dict.fromkeys(tool.name for tool in agent.tools)),
        model=model_of(llm, env) if llm else None,
        max_steps=int(llm.max_iterations) if llm and llm.max_iterations else None,
    )


def _instructions(prompt: Prompt) -> str:
    return "\n\n".join(filter(None, (prompt.system, prompt.custom, *prompt.instructions)))


def model_of(llm: LlmModel, env: Env) -> Model:
    config = {"model": llm.model, "timeout": llm.max_timeout and seconds(llm.max_timeout)}
    return model_for(llm.provider, config | dict(llm.modelConfig or ()), env, llm.connection_name)
