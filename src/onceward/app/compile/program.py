"""Compiling an `App` into the definition that the runtime runs, reporting all mistakes at once."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from onceward._base.clock import clock_from
from onceward._base.redaction import redact
from onceward._base.suggestions import unknown_name
from onceward.app.agent import Agent
from onceward.app.app_fields import AppFields
from onceward.app.compile import team
from onceward.app.compile.features import external_of, external_workers, features_of
from onceward.app.compile.saving import spelled_out
from onceward.app.compile.tools import RemoteCode, ToolCompiler
from onceward.app.compile.toolset import Toolset
from onceward.app.compile.variables import Variables
from onceward.app.custom.agent import AnyAgent, built
from onceward.app.custom.messages import ROUTE_TO_USER
from onceward.app.custom.orchestrator import worker_text_of
from onceward.app.custom.responder import Responder
from onceward.app.guardrail import Guardrail
from onceward.app.memory_store import MemoryStore, NamespaceType, RetentionPeriod, Scope
from onceward.definition.declaration import Effect
from onceward.definition.guardrails import Check, Stage
from onceward.definition.memory_store import SESSION_META, NamespaceSpec, StoreSpec
from onceward.definition.prompt_template import Recall
from onceward.definition.specs import AgentSpec, Definition, Respond
from onceward.definition.variables import Env
from onceward.errors import config_error
from onceward.runtime import options as given
from onceward.runtime.options import RuntimeOptions
from onceward.tools.environment import EnvironmentVariables
from onceward.tools.http.tool import Network

_DAYS = {RetentionPeriod.DAY: 1, RetentionPeriod.WEEK: 7, RetentionPeriod.MONTH: 30}


class Hosting(RemoteCode, Protocol):
    """What a platform provides to compile a saved app whose code runs in a sandbox."""

    libraries: Sequence[Path]

    def responders(self) -> tuple[AgentSpec | None, dict[str, Respond]]:
        """Return the orchestrator and the custom agents, each of which calls the sandbox."""

    def check(self, position: int, stage: Stage) -> Check:
        """Return a check that runs one stage of the app's guardrail number `position`."""

    def for_models(self, env: Env) -> Env:
        """Return `env` with the platform's connections added. Only models may read those."""


@dataclass(frozen=True)
class Program:
    """An app, with the custom orchestrator and agents whose code answers in place of a model."""

    app: AppFields
    orchestrator: AnyAgent | None = None
    """The custom orchestrator, if the app has one."""
    agents: Sequence[AnyAgent] = ()
    """The custom agents. Each replaces the model of the app's agent of the same name."""
    root: Path = Path()
    """The folder from which the app's relative paths start."""
    hosting: Hosting | None = None
    """The platform that runs the app's code, if this process does not."""
    allows_absent: bool = False
    """Whether to accept a library tool that is missing here, since the platform may have it."""
    default_effect: Effect | None = None
    """The effect of the tools that declare none."""

    def responders(self, *more: Agent) -> tuple[AgentSpec | None, dict[str, Respond]]:
        """Return the custom orchestrator's spec, if any, and the custom agents by name.

        `more` are workers to tell them about, besides the app's own agents.
        """
        if self.hosting:
            return self.hosting.responders()
        metas = [agent.to_agent_meta() for agent in (*self.app.agents, *more)]
        agents = [built(agent, metas) for agent in self.agents]
        lead = None
        if self.orchestrator:
            leader = built(self.orchestrator, metas)
            streamed_as = worker_text_of(leader)
            lead = AgentSpec(name=leader.name, respond=Responder(leader), worker_text=streamed_as)
        return lead, {agent.name: Responder(agent) for agent in agents}

    def _checks(self) -> Iterator[Check]:
        for position, guardrail in enumerate(self.app.guardrails):
            if self.hosting and isinstance(guardrail, Guardrail):
                yield from (self.hosting.check(position, stage) for stage in guardrail.hooks)
                continue
            try:
                yield from guardrail.checks
            except ValueError as error:
                raise config_error([str(error)]) from None

    def compiled(self, options: RuntimeOptions) -> Definition:
        """Return the app's definition.

        Raises:
            OncewardError: If the app has mistakes. The message lists them.
        """
        env, hosting = given.variables(options), self.hosting
        libraries = hosting.libraries if hosting else ()
        toolset = Toolset(self.app, self.root, libraries=libraries, is_saved=bool(hosting))
        variables = Variables(self.app, env)
        now, client = clock_from(options.get("now")), options.get("http_client")
        compiler = ToolCompiler(
            Network({**env, **variables.values}, now, client), self.root, hosting
        )
        specs, tool_problems = compiler.specs(
            toolset, self.default_effect, self.app.session.host_bindings
        )
        more = external_workers(self.app)
        orchestrator, coded = self.responders(*more)
        if more:
            coded[more[0].name] = external = external_of(self.app, env)
            specs[external.approval.name] = external.approval
        app = self.app.model_copy(update={"agents": [*self.app.agents, *more]})
        model_env = hosting.for_models(env) if hosting else env
        lead, workers = team.team_of(app, model_env, orchestrator, coded, variables.for_prompts)
        if problems := [
            *_clashes(app, coded, {*lead.tools} & {*workers}),
            *team.problems_of(app, bool(orchestrator)),
            *(
                f"{a.name} is a custom agent, so it cannot have an output_type."
                for a in (lead, *workers.values())
                if a.respond and a.output
            ),
            *tool_problems,
            *(() if self.allows_absent else toolset.absent.values()),
            *variables.problems(toolset.tools.values()),
            *_unknown_stores(app, [lead, *workers.values()]),
        ]:
            raise config_error(problems)
        secrets = (*variables.secrets, *(each for tool in specs.values() for each in tool.secrets))
        return Definition(
            app_id=app.id or app.name,
            release=app.versionName,
            agent=lead,
            workers=workers,
            tools=specs,
            stores={store.technical_name: _store(store) for store in app.memory_stores},
            variables=variables.by_tool(toolset.tools.values()),
            lifespan=app.lifespan and partial(app.lifespan, EnvironmentVariables(variables.values)),
            timezone=app.timezone,
            session=team.session_of(app),
            effects=app.effects,
            routing=app.routing,
            rate_limits=app.rate_limits,
            budgets=app.budgets,
            checks=tuple(self._checks()),
            secrets=secrets,
            source=redact(spelled_out(self.app, toolset), secrets),
            diagnostics=compiler.diagnostics,
            ignored_options=(
                *team.ignored_options(app),
                *(
                    warning
                    for name, tool in toolset.tools.items()
                    for warning in tool.ignored_options(is_idempotent=specs[name].retry.idempotent)
                ),
            ),
            **features_of(app, model_env),
        )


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


def _clashes(app: AppFields, coded: Iterable[str], ambiguous: Iterable[str]) -> Iterator[str]:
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


def _unknown_stores(app: AppFields, agents: Iterable[AgentSpec]) -> Iterator[str]:
    known = [SESSION_META, *(store.technical_name for store in app.memory_stores)]
    for agent in agents:
        pieces = (*agent.instructions, *agent.method, *agent.planning)
        for store in dict.fromkeys(piece.store for piece in pieces if isinstance(piece, Recall)):
            if store not in known:
                yield f"The prompt of {agent.name}: {unknown_name('memory store', store, known)}"
