"""The parts that every turn of one runtime works with. The runtime builds them."""

from dataclasses import dataclass

from onceward._base.background import BackgroundTasks
from onceward._base.clock import Clock
from onceward.context import Services
from onceward.definition.specs import Definition
from onceward.ledger.resources import LedgerResources
from onceward.session.store import SessionStore
from onceward.session.stream import SessionStreams
from onceward.store.database import Database
from onceward.store.tokens import Tokens
from onceward.turn.ports import AdmissionPolicy, AgentStep, Guards


@dataclass(frozen=True, slots=True, kw_only=True)
class Engine:
    """Only `onceward.turn` and `onceward.runtime` see this. Servers call the runtime instead."""

    definition: Definition
    guards: Guards
    agent_step: AgentStep
    admission: AdmissionPolicy
    database: Database
    sessions: SessionStore
    streams: SessionStreams
    ledger: LedgerResources
    tokens: Tokens
    services: Services
    background: BackgroundTasks
    now: Clock
