"""From an `App` to the definition that the runtime runs. All mistakes are reported at once."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agent_core.errors import unknown_name
from agent_core.redaction import redact
from agent_core.types import Json
from agent_runtime import options as given
from agent_runtime.clock import clock_from
from agent_runtime.definition import AgentSpec, Definition, Respond
from agent_runtime.errors import config_error
from agent_runtime.memory import SESSION_META, NamespaceSpec, StoreSpec
from agent_runtime.options import RuntimeOptions
from agent_runtime.templates import Recall
from agent_runtime.tools.http.tool import Network
from agenticai_core.designtime import team
from agenticai_core.designtime.features import external_of, features_of, with_worker, without_key
from agenticai_core.designtime.kinds import Kinds
from agenticai_core.designtime.models import App, MemoryStore, NamespaceType, RetentionPeriod, Scope
from agenticai_core.designtime.toolset import Toolset
from agenticai_core.designtime.variables import Variables, without_secret
from agenticai_core.runtime.agents.abstract_agent import AnyAgent, built
from agenticai_core.runtime.agents.responder import ROUTE_TO_USER, Responder
from agenticai_core.runtime.environment import EnvironmentVariables

_DAYS = {RetentionPeriod.DAY: 1, RetentionPeriod.WEEK: 7, RetentionPeriod.MONTH: 30}


@dataclass(frozen=True)
class Program:
    """An app, with the code that takes a model's place in it."""

    app: App
    orchestrator: AnyAgent | None = None
    agents: Sequence[AnyAgent] = ()
    root: Path = Path()
    """The folder that its paths start from."""

    def compiled(self, options: RuntimeOptions) -> Definition:
        app, env = self.app, given.variables(options)
        toolset, variables = Toolset(app, self.root), Variables(app, env)
        now, client = clock_from(options.get("now")), options.get("http_client")
        tools = Kinds(
            toolset, Network(ChainMap(variables.values, dict(env)), now, client), self.root
        )
        try:
            external = external_of(app, env)
        except ValueError as error:
            raise config_error([str(error)]) from None
        if external:
            app, tools.specs[external.approval.name] = with_worker(app, external), external.approval
        metas = [agent.to_agent_meta() for agent in app.agents]
        coded: dict[str, Respond] = {
            each.name: Responder(each) for each in (built(a, metas) for a in self.agents)
        }
        coded |= {external.name: external} if external else {}
        orchestrator = None
        if self.orchestrator:
            leader = built(self.orchestrator, metas)
            orchestrator = AgentSpec(name=leader.name, respond=Responder(leader))
        lead, workers = team.team_of(app, env, orchestrator, coded)
        if problems := [
            *_clashes(app, coded, {*lead.tools} & {*workers}),
            *team.problems_of(app, bool(orchestrator)),
            *tools.problems,
            *variables.problems(toolset.tools.values()),
            *_unknown_stores(app, [lead, *workers.values()]),
        ]:
            raise config_error(problems)
        secrets = (*variables.secrets, *(each for t in tools.specs.values() for each in t.secrets))
        return Definition(
            app_id=app.id or app.name,
            agent=lead,
            workers=workers,
            tools=tools.specs,
            stores={store.technical_name: _store(store) for store in app.memory_stores},
            variables=variables.by_tool(toolset.tools.values()),
            lifespan=app.lifespan and partial(app.lifespan, EnvironmentVariables(variables.values)),
            timezone=app.timezone,
            session=app.session,
            routing=app.routing,
            rate_limits=app.rate_limits,
            secrets=secrets,
            source=redact(_spelled_out(self.app, toolset), secrets),
            diagnostics=tools.diagnostics,
            **features_of(app, env),
        )


def saved(app: App, root: Path = Path()) -> Json:
    """The app as one who lacks its code must know it."""
    if problems := (tools := Toolset(app, root)).problems:
        raise config_error(problems)
    return _spelled_out(app, tools)


def _spelled_out(app: App, tools: Toolset) -> Json:
    agents = [
        agent.model_copy(update={"tools": [tools.tools.get(t.name, t) for t in agent.tools]})
        for agent in app.agents
    ]
    listed = {tool.name for agent in agents for tool in agent.tools}
    known = {tool.name: tool for tool in app.tools} | tools.tools
    others = [tool for name, tool in known.items() if name not in listed]
    variables = list(map(without_secret, app.app_variables))
    update = {"agents": agents, "tools": others, "app_variables": variables}
    config = without_key(app.app_configuration)
    return app.model_copy(update=update | {"app_configuration": config}).to_dict()


def _store(store: MemoryStore) -> StoreSpec:
    policy, is_personal = store.retention_policy, store.scope is Scope.USER_SPECIFIC
    is_shared = store.scope is Scope.APPLICATION_WIDE
    days = _DAYS.get(policy.type)
    return StoreSpec(
        name=store.technical_name,
        scope="user" if is_personal else "application" if is_shared else "session",
        namespaces=tuple(
            NamespaceSpec(each.name, each.value, each.type is NamespaceType.DYNAMIC)
            for each in store.namespaces
        ),
        retention_ms=days and days * policy.value * 86_400_000,
        schema=store.schema_definition if store.strict_schema else None,
    )


def _clashes(app: App, coded: Iterable[str], ambiguous: Iterable[str]) -> Iterator[str]:
    agents = [agent.name for agent in app.agents]
    names = {
        "agents": agents,
        "memory stores": [store.technical_name for store in app.memory_stores],
        "namespaces": [namespace.name for namespace in app.app_namespaces],
        "variables": [variable.name for variable in app.app_variables],
    }
    for kind, group in names.items():
        yield from (
            f"Two {kind} are named {n!r}." for n, uses in Counter(group).items() if uses > 1
        )
    yield from (f"The supervisor has a tool and a worker named {name!r}." for name in ambiguous)
    for name in (name for name in coded if name not in agents):
        yield f"A custom agent takes the place of the app's. {unknown_name('agent', name, agents)}"
    if ROUTE_TO_USER in agents:
        yield f"No agent can be named {ROUTE_TO_USER}, since that ends a turn."


def _unknown_stores(app: App, agents: Iterable[AgentSpec]) -> Iterator[str]:
    known = [SESSION_META, *(store.technical_name for store in app.memory_stores)]
    for agent in agents:
        pieces = (*agent.instructions, *agent.method, *agent.planning)
        for store in dict.fromkeys(piece.store for piece in pieces if isinstance(piece, Recall)):
            if store not in known:
                yield f"The prompt of {agent.name}: {unknown_name('memory store', store, known)}"
