"""The options that a runtime is opened with, and applying them to an app's definition."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, get_args, runtime_checkable

from onceward._base.redaction import secrets_in
from onceward._base.suggestions import unknown_name
from onceward.agents.model_names import DEFAULT_CONNECTION, split_model_name
from onceward.agents.providers import model_for
from onceward.definition.specs import AgentSpec, Definition, Model, Presentation
from onceward.definition.variables import Env
from onceward.documents.attachments import check_readers
from onceward.errors import config_error
from onceward.ledger.deliveries import OnChange
from onceward.ledger.webhook import Webhook
from onceward.llm import PluginError
from onceward.llm.plugins.wire import WireProvider
from onceward.llm.registry import check_provider
from onceward.policies.limits import RateLimiter
from onceward.results import StreamEvent
from onceward.search.tool_retrieval import Retriever
from onceward.store.connect import DEFAULT_URL, open_database
from onceward.store.database import Database
from onceward.store.tokens import SealedTokens, Tokens, TokensInMemory

if TYPE_CHECKING:
    from aiohttp import ClientSession

MIN_KEY_LENGTH = 16


@runtime_checkable
class DescribedModel(Protocol):
    """A description of a model, such as `onceward.Model`, that reads its key from variables."""

    def resolve(self, env: Env) -> Model: ...


AnyModel = str | DescribedModel | Model | type | tuple[type, Mapping[str, Any]]


class RuntimeOptions(TypedDict, total=False):
    """The options of `App.open`, `App.open_sync`, `App.start` and `Runtime.create`."""

    database: str | Database | None
    """`sqlite:///PATH`, `sqlite://` for memory only, or `postgresql://...`. The default is
    `ONCEWARD_DATABASE_URL`, or else a SQLite file in `.onceward`."""
    session_store: str | Database | None
    """Another name for `database`."""
    deps: Any
    """What tools get as `Context.deps`, such as your pools and clients."""
    model: AnyModel | None
    """Replaces every agent's model: `"provider:name"`, a `Model` or a `ScriptedModel`."""
    presentation_model: AnyModel | None
    """A model that takes over once there are tool results to put into words."""
    presentation: Presentation | None
    """Whether tool results come back as data (`raw`), in the model's words (`ai`), or as both."""
    environment: str | None
    """Keeps this runtime's data apart from that of the app's other environments."""
    env: Mapping[str, str] | None
    """The variables to read in place of `os.environ`."""
    authentication: Mapping[str, str | bytes] | None
    """`{"encryption_key": ...}` stores users' tokens encrypted, where all processes find them."""
    guardrails: Sequence[Any] | None
    """Guardrails to apply besides the app's own."""
    rate_limiter: RateLimiter | None
    """Counts uses for the app's `rate_limits`, in place of the database."""
    retriever: Retriever | None
    """Chooses which tools to offer, when an agent has too many to offer at once."""
    http_client: "ClientSession | None"
    """An aiohttp session for HTTP tools. The runtime does not close it."""
    on_event: Callable[[StreamEvent], object] | None
    """Called with every event of every turn. It may be async."""
    on_change: OnChange | None
    """Called at least once with each `Change`: a move of an action, a hand-off or an act of staff.
    It may be async. If it raises, it is given the change again later."""
    debug: bool
    """Shows users and models the text of unexpected errors, and fills `meta.trace`."""
    worker: bool | None
    """Whether this process does the work that is due, such as schedules and resends. `App.open` and
    servers do by default. `App.runtime` and `Runtime.create` do if there can be any."""
    now: Callable[[], datetime] | None
    """The clock, for tests."""


def check(options: RuntimeOptions) -> None:
    """Raise a TypeError for an unknown option, and an OncewardError for a wrong value."""
    for name in options.keys() - RuntimeOptions.__annotations__.keys():
        raise TypeError(unknown_name("option", name, RuntimeOptions.__annotations__))
    if options.get("database") and options.get("session_store"):
        raise config_error(["database and session_store are one option. Give only database."])
    if (presentation := options.get("presentation")) not in (None, *get_args(Presentation)):
        raise config_error([f"presentation must be raw, ai or both, not {presentation!r}."])
    if not isinstance(worker := options.get("worker"), bool | None):
        raise config_error([f"worker must be True or False, not {worker!r}."])
    if not ((on_change := options.get("on_change")) is None or callable(on_change)):
        raise config_error([f"on_change must be a function, not {on_change!r}."])
    if not isinstance(environment := options.get("environment"), str | None):
        raise config_error([f"environment must be a name, not {environment!r}."])


def with_worker(options: RuntimeOptions) -> RuntimeOptions:
    """Return the options with the worker switched on, unless they switch it off."""
    return {**options, "worker": True} if options.get("worker") is None else options


def variables(options: RuntimeOptions) -> Mapping[str, str]:
    env = options.get("env")
    return os.environ if env is None else env


async def database(options: RuntimeOptions, definition: Definition) -> Database:
    """Open the database, or share the connections of one that is open already."""
    store = options.get("database") or options.get("session_store")
    store = store or variables(options).get("ONCEWARD_DATABASE_URL")
    whose = definition.app_id, definition.environment
    if isinstance(store, Database):
        return store.shared(*whose)
    return await open_database(str(store or DEFAULT_URL), *whose)


def tokens(options: RuntimeOptions) -> Tokens:
    """Return where users' tokens are kept: encrypted in the database, or else only in memory."""
    if not (authentication := options.get("authentication")):
        return TokensInMemory()
    key = authentication.get("encryption_key") if isinstance(authentication, Mapping) else None
    if isinstance(key, str | bytes) and len(key) >= MIN_KEY_LENGTH and len(authentication) == 1:
        return SealedTokens(key)
    shape = '{"encryption_key": ...}'
    raise config_error([f"authentication must be {shape}, of {MIN_KEY_LENGTH} characters or more."])


def targets_of_changes(options: RuntimeOptions) -> dict[str, OnChange]:
    """Return what is to be told of each change, by name."""
    webhook = Webhook.from_env(variables(options))
    targets = {"webhook": webhook.post if webhook else None, "on_change": options.get("on_change")}
    return {name: target for name, target in targets.items() if target}


def applied(definition: Definition, options: RuntimeOptions) -> Definition:
    """Return the definition with the models, guardrails and settings that the options give."""
    env = variables(options)
    model = resolved_model(options.get("model"), env)
    presenter = resolved_model(options.get("presentation_model"), env)

    def remodelled(agent: AgentSpec) -> AgentSpec:
        presentation_model = presenter or agent.presentation_model
        return replace(agent, model=model or agent.model, presentation_model=presentation_model)

    check_readers(definition.attachments)
    definition = definition.with_agents(remodelled)
    if definition.budgets.has("cost"):
        for agent in definition.agents.values():
            _check_prices(agent)
    configs = [each.config for each in (model, presenter) if each and not callable(each.config)]
    ignored = definition.ignored_options
    limits = definition.rate_limits
    if options.get("rate_limiter") and not (
        limits.messages or limits.ai_calls or limits.tool_calls
    ):
        ignored += ("The rate_limiter is not used, because the app sets no rate_limits.",)
    return replace(
        definition,
        ignored_options=ignored,
        environment=options.get("environment") or definition.environment,
        checks=(
            *definition.checks,
            *(c for each in options.get("guardrails") or () for c in each.checks),
        ),
        presentation=options.get("presentation") or definition.presentation,
        secrets=(*definition.secrets, *(key for each in configs for key in secrets_in(each))),
    )


def _check_prices(agent: AgentSpec) -> None:
    for first in filter(None, (agent.model, agent.presentation_model)):
        for model in (first, *first.fallbacks):
            if not model.price and issubclass(model.provider, WireProvider):
                raise config_error([f"A cost budget needs a price for each model of {agent.name}."])


def resolved_model(given: AnyModel | None, env: Env) -> Model | None:
    """Return the model that is given in any of the forms that `model=` takes."""
    match given:
        case None | Model():
            model = given
        case str():
            try:
                provider_name, name = split_model_name(given)
            except ValueError as error:
                raise config_error([str(error)]) from None
            model = model_for(provider_name, {"model": name}, env, DEFAULT_CONNECTION)
        case type():
            model = Model(given)
        case (type() as provider, Mapping() as config):
            model = Model(provider, config)
        case DescribedModel():
            model = given.resolve(env)
        case _:
            forms = '"provider:name", a Model, a provider class, or (that class, its config)'
            raise config_error([f"A model is {forms}."])
    try:
        if model:
            check_provider(model.provider)
    except PluginError as error:
        raise config_error([str(error)]) from None
    return model
