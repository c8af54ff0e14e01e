"""Building a runtime's parts from a definition. This is where the layers are wired together."""

from dataclasses import dataclass

from onceward._base.background import BackgroundTasks
from onceward._base.clock import clock_from
from onceward._base.json_values import Json
from onceward.agents.dispatch import AgentDispatcher
from onceward.agents.guarded_step import GuardedStep
from onceward.context import Services
from onceward.definition.specs import Definition
from onceward.guards.pipeline import GuardPipeline
from onceward.ledger import effects
from onceward.ledger.resources import LedgerResources
from onceward.memory.records import StoredMemory
from onceward.policies.admission import Admission
from onceward.policies.attachments import AttachmentService
from onceward.policies.budgets import StoredSpending
from onceward.policies.guardrails import Guardrails
from onceward.policies.limits import Limits
from onceward.runtime.options import RuntimeOptions
from onceward.runtime.own_actions import with_own_actions
from onceward.runtime.toolbox import GuardedTools
from onceward.search.tool_retrieval import LexicalRetriever
from onceward.session import sessions
from onceward.session.store import SessionStore
from onceward.session.stream import SessionStreams
from onceward.store import runs
from onceward.store.database import Database
from onceward.store.heartbeat import Heartbeat
from onceward.store.rates import StoredRateLimiter
from onceward.store.tokens import Tokens
from onceward.turn.engine import Engine


@dataclass(frozen=True, kw_only=True)
class RuntimeParts:
    engine: Engine
    options: RuntimeOptions
    attachments: AttachmentService
    offered: dict[str, Json]
    """The input schema that a model sees, for each tool that a model may call."""
    checks_answers: bool
    """Whether a guardrail must see an answer before the user does."""


def assemble(
    definition: Definition, database: Database, tokens: Tokens, options: RuntimeOptions
) -> RuntimeParts:
    database.set_release(definition.release)
    now, background = clock_from(options.get("now")), BackgroundTasks()
    definition = with_own_actions(definition, database, now)
    guards, guardrails = GuardPipeline(definition), Guardrails(definition.checks)
    limiter = options.get("rate_limiter") or StoredRateLimiter(database, now)
    limits = Limits(definition.rate_limits, limiter)
    retriever = options.get("retriever") or LexicalRetriever()
    offered, attachments = guards.offered(), AttachmentService(definition, database, now)
    agents = AgentDispatcher(definition, offered, retriever, limits, attachments, database, now)
    leases = sessions.renew, effects.renew, runs.renew
    heartbeat = Heartbeat(database, definition.session.lease_ms, leases)
    admission = Admission(limits, attachments, guardrails)
    is_budgeted = definition.budgets.has("tokens", "cost")
    ledger = LedgerResources(
        app_id=definition.app_id,
        environment=definition.environment,
        toolbox=GuardedTools(definition, guards, admission),
        database=database,
        now=now,
        heartbeat=heartbeat,
        background=background,
        presentation=definition.presentation,
    )
    engine = Engine(
        definition=definition,
        guards=guards,
        agent_step=GuardedStep(agents, guardrails, definition) if definition.checks else agents,
        admission=admission,
        database=database,
        sessions=SessionStore(definition, database, heartbeat, background, now),
        streams=SessionStreams(ledger),
        ledger=ledger,
        tokens=tokens,
        services=Services(
            memory=StoredMemory(database, definition.stores, now),
            attachment=attachments.original,
            variables=definition.variables,
            secrets=definition.secrets,
            deps=options.get("deps"),
            environment=definition.environment,
            timezone=definition.timezone,
            debug=options.get("debug", False),
            spending=StoredSpending(definition, database, now) if is_budgeted else None,
            now=now,
        ),
        background=background,
        now=now,
    )
    return RuntimeParts(
        engine=engine,
        options=options,
        attachments=attachments,
        offered=offered,
        checks_answers="answer" in guardrails.stages,
    )
