"""The immutable specs of an app and its agents, tools and models, which the runtime runs."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Literal, NamedTuple

from onceward._base import json_path
from onceward._base.json_schema import without_annotations
from onceward._base.json_values import Json, digest
from onceward._base.schemas import Problem
from onceward.definition.business_rules import ActionLimit, Requirement, RuleCheck
from onceward.definition.guardrails import Check
from onceward.definition.memory_store import StoreSpec
from onceward.definition.prompt_template import Template
from onceward.definition.rules import (
    GRACE_MS,
    RESEND_WINDOW_MS,
    Confirmation,
    PendingReply,
    Reconcile,
    Recovery,
    Retry,
    Review,
    Rules,
    SagaStep,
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

TOOL_TIMEOUT = 30.0
"""The seconds that a call of a tool may take, unless the tool says."""

TextOf = Callable[[str, bytes], Awaitable[str]]
"""Extracts the text of a document, given its type and its bytes."""

TextEvent = Literal["text", "draft"]
Presentation = Literal["raw", "ai", "both"]
"""Whether tool results are given as data (`raw`), in a model's words (`ai`), or as both."""

LEAD = ""
"""The key of the agent that talks to the user. Sessions survive a change of its real name."""


class EffectClass(StrEnum):
    """What a tool's calls do to the world, which decides how they are approved and recorded."""

    READ_ONLY = "read-only"
    UNDECLARED = "undeclared"
    SIDE_EFFECT = "side-effect"
    DESTRUCTIVE = "destructive"


@dataclass(frozen=True)
class Model:
    """A language model, as the runtime uses it.

    Attributes:
        provider: The provider plugin's class, such as `AnthropicProvider`.
        config: The provider's configuration, or a function that returns it.
        fallbacks: The models to try, in order, when this one is unavailable.
        price: The price of a million tokens. Budgets that limit cost need it.
    """

    provider: type
    config: Mapping[str, Any] | Callable[[], Mapping[str, Any]] = field(
        default_factory=dict, repr=False
    )
    fallbacks: tuple["Model", ...] = ()
    price: Price | None = None

    def settings(self) -> Mapping[str, Any]:
        """Return the provider's configuration, calling `config` if it is a function."""
        return self.config() if callable(self.config) else self.config


Run = Callable[[Json], Awaitable[Any]]
"""Runs a tool or a hook: takes the arguments, and returns the result."""


class Parsed(NamedTuple):
    """A call's valid arguments, as the tool's own code will read them."""

    frozen: Json
    """The arguments to send, including each default that could differ between runs."""
    shown: Json
    """The arguments for a person to approve, with all defaults and validators applied."""
    meant: Any
    """The validated Python values, without generated ones. Twins are compared by these."""


class StepSpec(NamedTuple):
    """One step of a saga."""

    tool: "ToolSpec"
    undo: "ToolSpec | None"
    is_optional: bool


@dataclass(frozen=True, kw_only=True)
class ToolSpec:
    """A tool of any kind. The turn loop uses only this, and never asks where a tool came from."""

    name: str
    description: str
    input_schema: Json
    run: Run
    title: str | None = None
    version: str | None = None
    """The author changes this when the code's meaning changes, which voids pending approvals."""
    effect: EffectClass = EffectClass.UNDECLARED
    confirmation: Confirmation = field(default_factory=Confirmation)
    rules: Rules = field(default_factory=Rules)
    recovery: Recovery | None = None
    prepare: Run | None = None
    """A read-only hook that fetches what the user is to approve, such as a price."""
    review: Review | None = None
    review_if: Run | None = None
    """A hook that decides whether staff must review a call, in place of `review.when`."""
    checks: tuple[RuleCheck, ...] = ()
    require: tuple[Requirement, ...] = ()
    limits: tuple[ActionLimit, ...] = ()
    """Checks and limits are not in the fingerprint, so a waiting action meets the newest ones."""
    handoff: bool = False
    allow_guests: bool = False
    pending: PendingReply | bool = False
    """How to read a reply that may only be an acceptance. True if the code returns `Pending`."""
    reconcile: Run | None = None
    """A read-only hook that takes an effect's record, and finds out what became of it."""
    reconcile_by: Reconcile | None = None
    """A read-only tool that does the same."""
    run_at: str | None = None
    """The input that holds the time for which a call is scheduled."""
    grace_ms: int = GRACE_MS
    saga: tuple[SagaStep, ...] = ()
    """A saga's steps as they were declared. `sagas.linked` makes `steps` from them."""
    steps: tuple[StepSpec, ...] = ()
    unlinked: "ToolSpec | None" = field(default=None, repr=False)
    """A saga's spec as it was before its steps were linked."""
    retry: Retry = field(default_factory=Retry)
    resend_window_ms: int = RESEND_WINDOW_MS
    timeout: float = TOOL_TIMEOUT
    """The seconds that one send may take."""
    internal: bool = False
    return_direct: bool = False
    hints: tuple[str, ...] = ()
    """Extra words by which tool retrieval can find the tool."""
    values: Mapping[str, Source] = field(default_factory=dict)
    """The sources of what `run` needs besides its arguments. The values are frozen with them."""
    check: Callable[[Json], list[Problem]] | None = None
    """Finds problems that the schema cannot, so that a call bound to fail is never proposed."""
    parse: Callable[[Json], Parsed] | None = None
    """Applies the defaults and conversions of the tool's own code, if it has any."""
    convert: Callable[[str, Any], Any] | None = None
    """Takes an input's name and a value that the schema refuses, and returns the value as the
    tool's own types read it. A tool that has this also takes times with no offset."""
    as_first_released: Callable[[], list[tuple[str, Json]]] = list
    """Returns each other description and schema that the first release may have given the tool."""
    was_first_released_as_idempotent: bool = False
    """The first release ignored `idempotent=False` on a request that declares `idempotency`."""
    admit: Callable[[str | None], None] | None = None
    """Takes the user's token, and raises `OncewardError` if the tool cannot be called now."""
    needs_token: bool = False
    """Whether each call is sent with the user's token."""
    target: Any = None
    """JSON that says where calls go. A confirmation does not survive a change to it."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    open: "Callable[[ToolSpec], Awaitable[ToolSpec]] | None" = None
    """Runs when the runtime starts, and returns the completed spec or raises `ValueError`."""
    close: Callable[[], Awaitable[None]] | None = None

    @property
    def is_open_to_guests(self) -> bool:
        """Whether a guest may call the tool. One that declares no effect could have one."""
        return self.is_read_only or self.allow_guests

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

    @cached_property
    def has_checks(self) -> bool:
        return any(each.checks or each.require for each in (self, *(s.tool for s in self.steps)))

    @cached_property
    def has_rules(self) -> bool:
        """Whether the tool, or a step of it, has any check or limit."""
        return self.has_checks or any(t.limits for t in (self, *(s.tool for s in self.steps)))

    @property
    def sends_files(self) -> bool:
        return any(each.source == "attachment" for each in self.values.values())

    @property
    def private_fields(self) -> tuple[str, ...]:
        return self.rules.response.private_fields if self.rules.response else ()

    @property
    def can_reconcile(self) -> bool:
        return bool(self.reconcile or self.reconcile_by)

    @property
    def outlasts_a_turn(self) -> bool:
        """Whether a call can go on after its request has ended, and so needs the worker."""
        return bool(self.pending or self.can_reconcile or self.run_at or self.saga)

    @property
    def step_names(self) -> list[str]:
        """The names of a saga's steps and undos."""
        return [name for each in self.saga for name in (each.tool, each.undo) if name]

    @property
    def review_ttl_ms(self) -> int:
        """How long staff have to decide. For a saga, the shortest time that a step gives them."""
        reviews = self.review, *(step.tool.review for step in self.steps)
        return min((each.ttl_ms for each in reviews if each), default=Review().ttl_ms)

    def values_from(self, results: Json) -> Json:
        """Return those of `values` that come from the results of a saga's earlier steps."""
        return {
            name: json_path.read(source.path, results.get(source.tool))
            for name, source in self.values.items()
            if source.source == "result"
        }

    def hook_as_tool(self, hook: Run) -> "ToolSpec":
        """Return a read-only tool that runs one of this tool's hooks."""
        return replace(self, run=hook, effect=EffectClass.READ_ONLY, retry=Retry(), pending=False)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that decides what a call does. An approval is tied to it.

        Descriptions and the result's views are left out. Fingerprints are stored, so if this
        formula changes, `matches` must still accept the old one.
        """
        guards = [
            self.needs_confirmation,
            self.confirmation.model_dump(mode="json", include={"preview"}),
            self.rules.model_dump(mode="json", exclude_defaults=True, exclude={"response"}),
            self.review and self.review.model_dump(mode="json", include={"when"}),
            [bool(self.prepare), bool(self.review_if)],
            *([{"run_at": self.run_at}] if self.run_at else []),
        ]
        nature = self.name, self.version, self.effect, self.retry.idempotent
        return digest(nature, without_annotations(self.input_schema), guards, self.target)

    def matches(self, fingerprint: str | None) -> bool:
        """Return whether a stored fingerprint belongs to this definition of the tool."""
        return fingerprint == self.fingerprint or fingerprint in self.fingerprints

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """Every stored fingerprint that `matches` accepts."""
        if self.version is None and not (self.run_at or self.saga):
            return self.fingerprint, *self._first_release_fingerprints
        return (self.fingerprint,)

    @cached_property
    def _first_release_fingerprints(self) -> set[str]:
        declared = [
            rule.model_dump(mode="json", exclude_defaults=True)
            for rule in (self.confirmation, self.rules)
        ]
        if self.review:
            declared.append({"review": self.review.model_dump(mode="json")["when"]})
        idempotent = self.retry.idempotent or self.was_first_released_as_idempotent
        return {
            digest((self.name, text, self.effect, idempotent), schema, declared, self.target)
            for text, schema in [(self.description, self.input_schema), *self.as_first_released()]
        }


Respond = Callable[[list[Json]], Awaitable[Json]]
"""An app's own code in place of a model: takes the messages so far, and returns the next."""


@dataclass(frozen=True)
class Output:
    """The type of an agent's answers."""

    schema: Json
    max_repairs: int = 2
    convert: Callable[[Any], Any] | None = None
    """Fills in defaults, and raises `ValueError` for problems that the schema cannot express."""


@dataclass(frozen=True, kw_only=True)
class AgentSpec:
    """An agent: its prompts, its tools, and the model or code that speaks for it."""

    name: str
    description: str = ""
    instructions: Template = ()
    method: Template = ()
    """Replaces the runtime's own instructions on how to use tools."""
    planning: Template = ()
    """If set, the prompt with which the agent first writes a plan for each request."""
    tools: tuple[str, ...] = ()
    model: Model | None = None
    presentation_model: Model | None = None
    """Takes over from `model` once there are tool results to put into words."""
    respond: Respond | None = None
    worker_text: TextEvent | None = None
    """For an orchestrator in code: the event by which its workers' words are streamed, if any."""
    output: Output | None = None
    max_steps: int | None = None
    """The most model calls by this agent in one turn. The session's limit applies too."""
    max_history_messages: int | None = None


@dataclass(frozen=True, kw_only=True)
class Fillers:
    """The settings for filler messages, which are shown to a waiting user during a slow turn."""

    initial_delay_ms: int
    interval_ms: int
    max_count: int
    messages: tuple[str, ...] = ()
    """Fixed messages. If there are none, `model` writes them, or else the lead's model does."""
    model: Model | None = None
    model_timeout: float = 1.0
    context_window: int = 10


@dataclass(frozen=True, kw_only=True)
class Definition:
    """A whole app. Python apps, `config.yml` files and deployed archives all compile to this."""

    app_id: str
    environment: str = "local"
    release: str | None = None
    """The app's running version, which the audit trail records with each move."""
    agent: AgentSpec
    """The lead, which talks to the user. If there are workers, it is their orchestrator."""
    workers: Mapping[str, AgentSpec] = field(default_factory=dict)
    tools: Mapping[str, ToolSpec]
    stores: Mapping[str, StoreSpec] = field(default_factory=dict)
    variables: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    """The variables that each tool can read, by tool name. The empty name has all of them."""
    lifespan: Callable[[], AbstractAsyncContextManager[Any]] | None = None
    """Entered while the runtime lives. Its value is the tools' `deps`."""
    presentation: Presentation = "both"
    timezone: str = "UTC"
    streaming: bool = True
    fillers: Fillers | None = None
    attachments: AttachmentLimits = field(default_factory=AttachmentLimits)
    text_of: TextOf | None = None
    """Parses attached documents somewhere other than this machine, such as in a sandbox."""
    session: SessionSettings = field(default_factory=SessionSettings)
    effects: EffectSettings = field(default_factory=EffectSettings)
    routing: RoutingSettings = field(default_factory=RoutingSettings)
    rate_limits: RateLimits = field(default_factory=RateLimits)
    budgets: Budgets = field(default_factory=Budgets)
    checks: tuple[Check, ...] = ()
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Values that are masked in whatever is stored or shown, such as a tool's output."""
    source: Json = field(default_factory=dict)
    """The definition as it was written, without secrets."""
    diagnostics: Callable[[], Json] = dict
    ignored_options: tuple[str, ...] = ()
    """A warning for each option that was given and has no effect."""

    @cached_property
    def agents(self) -> dict[str, AgentSpec]:
        """All the agents: the lead under `LEAD`, and the workers under their names."""
        return {LEAD: self.agent, **self.workers}

    @cached_property
    def binding_names(self) -> set[str]:
        """The bindings that a tool sets, or that the app expects from its host."""
        of_tools = (name for tool in self.tools.values() for name in tool.rules.binds)
        return {*of_tools, *self.session.host_bindings}

    def with_agents(self, change: Callable[[AgentSpec], AgentSpec]) -> "Definition":
        """Return a copy in which `change` has been applied to every agent."""
        workers = {name: change(worker) for name, worker in self.workers.items()}
        return replace(self, agent=change(self.agent), workers=workers)

    def history_limit(self, agent: str) -> int:
        """Return the most messages that an agent's model is shown."""
        spec = self.agents.get(agent)
        return (spec and spec.max_history_messages) or self.session.max_history_messages

    @cached_property
    def fewest_messages_kept(self) -> int:
        """The length up to which no history needs trimming."""
        return min([self.session.max_history_messages, *map(self.messages_kept, self.agents)])

    def messages_kept(self, agent: str) -> int:
        """Return how many of an agent's messages the session's state keeps.

        With summaries this is twice the history limit, so that old messages last until they have
        been summarised.
        """
        spec = self.agents.get(agent)
        is_summarized = self.session.summarize and spec and not spec.respond
        return self.history_limit(agent) * (2 if is_summarized else 1)
