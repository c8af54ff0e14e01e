"""An app as the engine sees it: immutable, whether it was written in Python or in YAML."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from onceward._base.json_schema import without_annotations
from onceward._base.json_values import Json, digest
from onceward._base.schemas import Problem
from onceward.definition.guardrails import Check
from onceward.definition.memory_store import StoreSpec
from onceward.definition.prompt_template import Template
from onceward.definition.rules import (
    RESEND_WINDOW_MS,
    Confirmation,
    Recovery,
    Retry,
    Review,
    Rules,
    Source,
)
from onceward.definition.settings import (
    AttachmentLimits,
    Budgets,
    EffectSettings,
    Price,
    RateLimits,
    RoutingSettings,
    SessionSettings,
)

TextOf = Callable[[str, bytes], Awaitable[str]]

Presentation = Literal["raw", "ai", "both"]

LEAD = ""
"""Stands for the agent that hears the user, so that its sessions survive a change of its name."""


class EffectClass(StrEnum):
    READ_ONLY = "read-only"
    UNDECLARED = "undeclared"
    SIDE_EFFECT = "side-effect"
    DESTRUCTIVE = "destructive"


@dataclass(frozen=True)
class Model:
    """An `agent_core` provider class with its config, or a function that gives the config."""

    provider: type
    config: Mapping[str, Any] | Callable[[], Mapping[str, Any]] = field(
        default_factory=dict, repr=False
    )
    fallbacks: tuple["Model", ...] = ()
    """Tried in order, when the one before is unavailable."""
    price: Price | None = None

    def settings(self) -> Mapping[str, Any]:
        return self.config() if callable(self.config) else self.config


Run = Callable[[Json], Awaitable[Any]]


class Parsed(NamedTuple):
    """A call's valid arguments, as the tool's own code will read them."""

    frozen: Json
    """What to send: the arguments, with each default that would differ from one run to the next."""
    shown: Json
    """The same for a person to approve, with all defaults and as validators have changed them."""
    meant: Any
    """The validated Python values, without generated ones. Twins are compared by these."""


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """The one tool shape. The loop never asks where a tool came from."""

    name: str
    description: str
    input_schema: Json
    run: Run
    title: str | None = None
    version: str | None = None
    """The author changes it when the code comes to mean something else, to void what waits."""
    effect: EffectClass = EffectClass.UNDECLARED
    confirmation: Confirmation = field(default_factory=Confirmation)
    rules: Rules = field(default_factory=Rules)
    recovery: Recovery | None = None
    prepare: Run | None = None
    """Reads what the user is to approve, such as a price."""
    review: Review | None = None
    review_if: Run | None = None
    """Takes the place of `review.when`."""
    handoff: bool = False
    retry: Retry = field(default_factory=Retry)
    resend_window_ms: int = RESEND_WINDOW_MS
    timeout: float = 30.0
    """Seconds for one send."""
    internal: bool = False
    return_direct: bool = False
    hints: tuple[str, ...] = ()
    """More words for retrieval."""
    values: Mapping[str, Source] = field(default_factory=dict)
    """What `run` needs besides its arguments. It is frozen with them."""
    check: Callable[[Json], list[Problem]] | None = None
    """Finds what the schema cannot, so that a call that must fail is never proposed."""
    parse: Callable[[Json], Parsed] | None = None
    """For a tool whose code fills in defaults or converts values. Others get what they are sent."""
    admit: Callable[[str | None], None] | None = None
    """Given the user's token, raises an OncewardError if nothing may be sent now."""
    target: Any = None
    """JSON that says where calls go. A confirmation does not survive a change to it."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    open: "Callable[[ToolSpec], Awaitable[ToolSpec]] | None" = None
    """Run as the runtime starts. It gives the tool as it turns out to be, or a ValueError."""
    close: Callable[[], Awaitable[None]] | None = None

    @property
    def is_read_only(self) -> bool:
        return self.effect is EffectClass.READ_ONLY

    @property
    def is_declared_effect(self) -> bool:
        return self.effect in (EffectClass.SIDE_EFFECT, EffectClass.DESTRUCTIVE)

    @property
    def needs_confirmation(self) -> bool:
        required = self.confirmation.required
        return self.is_declared_effect if required is None else required

    @property
    def private_fields(self) -> tuple[str, ...]:
        return self.rules.response.private_fields if self.rules.response else ()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that decides the action. Wording and the result's views are no part of it.

        It is stored, so a change to this formula needs the old one kept in `matches`.
        """
        guards = [
            self.needs_confirmation,
            self.confirmation.model_dump(mode="json", include={"preview"}),
            self.rules.model_dump(mode="json", exclude_defaults=True, exclude={"response"}),
            self.review and self.review.model_dump(mode="json", include={"when"}),
            [bool(self.prepare), bool(self.review_if)],
        ]
        nature = self.name, self.version, self.effect, self.retry.idempotent
        return digest(nature, without_annotations(self.input_schema), guards, self.target)

    def matches(self, fingerprint: str | None) -> bool:
        """Whether something that was stored with this fingerprint was meant for this tool."""
        if fingerprint == self.fingerprint:
            return True
        return self.version is None and fingerprint == self._first_release_fingerprint

    @cached_property
    def _first_release_fingerprint(self) -> str:
        declared = [
            rule.model_dump(mode="json", exclude_defaults=True)
            for rule in (self.confirmation, self.rules)
        ]
        nature = self.name, self.description, self.effect, self.retry.idempotent
        if self.review:
            declared.append({"review": self.review.model_dump(mode="json")["when"]})
        return digest(nature, self.input_schema, declared, self.target)


Respond = Callable[[list[Json]], Awaitable[Json]]
"""An app's own code in a model's place: from the messages so far to the next one."""


@dataclass(frozen=True)
class Output:
    """The type of an agent's answers."""

    schema: Json
    max_repairs: int = 2
    convert: Callable[[Any], Any] | None = None
    """Gives valid data its defaults, or a ValueError for what the schema cannot say."""


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    name: str
    description: str = ""
    instructions: Template = ()
    method: Template = ()
    """Replaces what the runtime says about using tools."""
    planning: Template = ()
    """With this, the agent first writes a plan for each request."""
    tools: tuple[str, ...] = ()
    model: Model | None = None
    presentation_model: Model | None = None
    """Takes over from `model` once there are tool results to put into words."""
    respond: Respond | None = None
    output: Output | None = None
    max_steps: int | None = None
    """Its model calls in one turn, if that is to be fewer than the session allows."""
    max_history_messages: int | None = None


@dataclass(frozen=True, kw_only=True)
class Fillers:
    initial_delay_ms: int
    interval_ms: int
    max_count: int
    messages: tuple[str, ...] = ()
    """With none, a model writes them: this one, or else the lead's."""
    model: Model | None = None
    model_timeout: float = 1.0
    context_window: int = 10


@dataclass(frozen=True, kw_only=True)
class Definition:
    app_id: str
    environment: str = "local"
    agent: AgentSpec
    """The lead, which hears the user. With workers, it is their orchestrator."""
    workers: Mapping[str, AgentSpec] = field(default_factory=dict)
    tools: Mapping[str, ToolSpec]
    stores: Mapping[str, StoreSpec] = field(default_factory=dict)
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    """What each tool can read, by its name. Under the empty name are all of them."""
    lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    """Entered while the runtime lives. Its value is the tools' `deps`."""
    presentation: Presentation = "both"
    timezone: str = "UTC"
    streaming: bool = True
    fillers: Fillers | None = None
    attachments: AttachmentLimits = field(default_factory=AttachmentLimits)
    text_of: TextOf | None = None
    """Parses an attached document somewhere else than on this machine, such as in a sandbox."""
    session: SessionSettings = field(default_factory=SessionSettings)
    effects: EffectSettings = field(default_factory=EffectSettings)
    routing: RoutingSettings = field(default_factory=RoutingSettings)
    rate_limits: RateLimits = field(default_factory=RateLimits)
    budgets: Budgets = field(default_factory=Budgets)
    checks: tuple[Check, ...] = ()
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Values that are masked wherever a tool lets them out."""
    source: Json = field(default_factory=dict)
    """The definition as it was written, without secrets."""
    diagnostics: Callable[[], Json] = dict
    ignored_options: tuple[str, ...] = ()
    """A warning for each option that was given and has no effect."""

    @cached_property
    def agents(self) -> dict[str, AgentSpec]:
        return {LEAD: self.agent, **self.workers}

    def with_agents(self, change: Callable[[AgentSpec], AgentSpec]) -> "Definition":
        workers = {name: change(worker) for name, worker in self.workers.items()}
        return replace(self, agent=change(self.agent), workers=workers)

    def history_limit(self, agent: str) -> int:
        spec = self.agents.get(agent)
        return (spec and spec.max_history_messages) or self.session.max_history_messages

    def messages_kept(self, agent: str) -> int:
        """Where the journal's fold trims. Messages that are to be summarised must last longer."""
        spec = self.agents.get(agent)
        is_summarized = self.session.summarize and spec and not spec.respond
        return self.history_limit(agent) * (2 if is_summarized else 1)
