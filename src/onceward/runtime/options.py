"""What a runtime is created with, besides its definition."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypedDict, get_args

from onceward._base.redaction import secrets_in
from onceward._base.suggestions import unknown_name
from onceward.definition.specs import AgentSpec, Definition, Model, Presentation
from onceward.documents.attachments import check_readers
from onceward.errors import config_error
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

AnyModel = Model | type | tuple[type, Mapping[str, Any]]


class RuntimeOptions(TypedDict, total=False):
    model: AnyModel | None
    presentation_model: AnyModel | None
    session_store: str | Database | None
    rate_limiter: RateLimiter | None
    retriever: Retriever | None
    authentication: Mapping[str, str | bytes] | None
    http_client: "ClientSession | None"
    env: Mapping[str, str] | None
    on_event: Callable[[StreamEvent], object] | None
    presentation: Presentation | None
    debug: bool
    now: Callable[[], datetime] | None
    deps: Any
    guardrails: Sequence[Any] | None
    environment: str | None


def check(options: RuntimeOptions) -> None:
    for name in options.keys() - RuntimeOptions.__annotations__.keys():
        raise TypeError(unknown_name("option", name, RuntimeOptions.__annotations__))
    if (presentation := options.get("presentation")) not in (None, *get_args(Presentation)):
        raise config_error([f"presentation must be raw, ai or both, not {presentation!r}."])


def variables(options: RuntimeOptions) -> Mapping[str, str]:
    env = options.get("env")
    return os.environ if env is None else env


async def database(options: RuntimeOptions, definition: Definition) -> Database:
    store = options.get("session_store") or variables(options).get("ONCEWARD_DATABASE_URL")
    whose = definition.app_id, definition.environment
    if isinstance(store, Database):
        return store.shared(*whose)
    return await open_database(str(store or DEFAULT_URL), *whose)


def tokens(options: RuntimeOptions) -> Tokens:
    if not (authentication := options.get("authentication")):
        return TokensInMemory()
    key = authentication.get("encryption_key") if isinstance(authentication, Mapping) else None
    if isinstance(key, str | bytes) and len(key) >= MIN_KEY_LENGTH and len(authentication) == 1:
        return SealedTokens(key)
    shape = '{"encryption_key": ...}'
    raise config_error([f"authentication must be {shape}, of {MIN_KEY_LENGTH} characters or more."])


def applied(definition: Definition, options: RuntimeOptions) -> Definition:
    """The definition, with what the options replace in it."""
    model, presenter = _model(options.get("model")), _model(options.get("presentation_model"))

    def remodelled(agent: AgentSpec) -> AgentSpec:
        presentation_model = presenter or agent.presentation_model
        return replace(agent, model=model or agent.model, presentation_model=presentation_model)

    check_readers(definition.attachments)
    definition = definition.with_agents(remodelled)
    if definition.budgets.has("cost"):
        for agent in definition.agents.values():
            _check_prices(agent)
    configs = [each.config for each in (model, presenter) if each and not callable(each.config)]
    return replace(
        definition,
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


def _model(given: AnyModel | None) -> Model | None:
    match given:
        case None | Model():
            model = given
        case type():
            model = Model(given)
        case (type() as provider, Mapping() as config):
            model = Model(provider, config)
        case _:
            raise config_error(
                ["A model is an agent_core provider class, or (that class, its config)."]
            )
    try:
        if model:
            check_provider(model.provider)
    except PluginError as error:
        raise config_error([str(error)]) from None
    return model
