"""Compiling `config.yml` to a definition, with every check that needs no call to be made."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from onceward._base.clock import clock_from
from onceward._base.json_values import Json
from onceward._base.redaction import redact
from onceward.agents.providers import model_for, with_fallbacks
from onceward.config import shared_schemas
from onceward.config.document import Document
from onceward.config.mistakes import Mistakes
from onceward.config.schema import Config, ModelEntry, ToolEntry
from onceward.definition import sagas, validation
from onceward.definition.specs import AgentSpec, Definition, Model, Output, ToolSpec
from onceward.definition.variables import Env, expanded, secret
from onceward.errors import config_error
from onceward.runtime.options import RuntimeOptions, variables
from onceward.tools.http.operation import Defaults
from onceward.tools.http.tool import HttpBackend, Network, diagnostics_of


def load(
    values: Mapping[str, Any] | None,
    text: str | bytes | None,
    path: str | PathLike[str] | None,
    options: RuntimeOptions,
) -> Definition:
    """Return the definition of a config, given as a path, as YAML text or as parsed values."""
    if path is not None:
        return definition_of(Document.read(path), options)
    name, source = ("config", values) if text is None else ("config_yml", text)
    return definition_of(Document(name, source), options)


def definition_of(document: Document, options: RuntimeOptions) -> Definition:
    """Compile a config document, or raise one `OncewardError` that lists all its mistakes."""
    mistakes, env, written = Mistakes(document), variables(options), _mapping(document)
    # Each tool is read by itself, so that a mistake in one does not hide those in the others.
    listed = written["tools"] if isinstance(written.get("tools"), list) else []
    entries = [mistakes.read(ToolEntry, each, "tools", at) for at, each in enumerate(listed)]
    config = mistakes.read(Config, written | {"tools": []} if listed else written)
    http = mistakes.read(Defaults, written["http"], "http") if written.get("http") else None
    network = Network(env, clock_from(options.get("now")), options.get("http_client"), http)
    is_usable = http or not written.get("http")
    bindings = config.session.host_bindings if config else ()
    tools, backends = (
        _tools(entries, listed, network, mistakes, bindings) if is_usable else ({}, {})
    )
    secrets = [each for tool in tools.values() for each in tool.secrets]
    models: dict[str, Model] = {}
    for role, option in (("routing", "model"), ("presentation", "presentation_model")):
        if config and (entry := getattr(config.models, role)) and not options.get(option):
            with mistakes.at("models", role):
                models[option] = _model(entry, env, secrets)
    mistakes.raise_any()
    assert config

    assistant = config.assistant
    schema = assistant.output_schema
    language = "the user's language" if assistant.language == "auto" else assistant.language
    instructions = f"{assistant.system_prompt.strip()}\n\nReply in {language}.".strip()
    source = config.model_copy(update={"tools": tuple(entries)}).model_dump(mode="json")
    return Definition(
        app_id=assistant.id or assistant.name,
        agent=AgentSpec(
            name=assistant.name,
            instructions=(instructions,),
            tools=tuple(tools),
            model=models.get("model"),
            presentation_model=models.get("presentation_model"),
            output=Output(schema, assistant.max_repairs) if schema else None,
        ),
        tools=tools,
        # Under `raw` a tool would end the turn before any typed answer.
        presentation="both"
        if schema and assistant.presentation == "raw"
        else assistant.presentation,
        timezone=assistant.timezone,
        session=config.session,
        effects=config.effects,
        routing=config.routing,
        rate_limits=config.rate_limits,
        budgets=config.budgets,
        checks=tuple(check for each in config.guardrails for check in each.checks),
        secrets=tuple(dict.fromkeys(secrets)),
        ignored_options=tuple(
            warning
            for entry in filter(None, entries)
            for warning in entry.declaration().ignored_options(is_idempotent=True)
        ),
        source=redact(source, set(secrets)),
        diagnostics=lambda: diagnostics_of(backends),
    )


def entries_of(document: Document) -> tuple[tuple[ToolEntry, ...], Defaults | None]:
    """Return a config's tool entries and HTTP defaults, uncompiled, for use as a tool library."""
    mistakes = Mistakes(document)
    config = mistakes.read(Config, _mapping(document))
    mistakes.raise_any()
    assert config
    return config.tools, config.http


def _mapping(document: Document) -> Json:
    if not isinstance(document.value, dict):
        raise config_error([f"{document.name}: A config is a mapping, with a list of tools."])
    return shared_schemas.linked(document.value)


def _tools(
    entries: list[ToolEntry | None],
    listed: list[Any],
    network: Network,
    mistakes: Mistakes,
    host_bindings: tuple[str, ...],
) -> tuple[dict[str, ToolSpec], dict[str, HttpBackend]]:
    """Return every tool that could be built, and the backends of those that make a request."""
    tools: dict[str, ToolSpec] = {}
    backends: dict[str, HttpBackend] = {}
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries):
        if entry and (first := positions.setdefault(entry.id, position)) != position:
            mistakes.add(
                ("tools", position, "id"), f"{entry.id!r} is also the id of tools[{first}]."
            )
        elif entry and entry.request:
            with mistakes.at("tools", position, "request"):
                declared = entry.declaration().spec_fields()
                backends[entry.id] = HttpBackend(entry.request, network, **declared)
                tools[entry.id] = backends[entry.id].spec
        elif entry:
            tools[entry.id] = ToolSpec(run=sagas.not_sent, **entry.declaration().spec_fields())
    unread = {str(each.get("id")) for each in listed if isinstance(each, dict)} - tools.keys()
    flaws = validation.flaws(tools := sagas.linked(tools), unread, host_bindings)
    for flaw in (*flaws, *(flaw for each in backends.values() for flaw in each.flaws())):
        mistakes.add(("tools", positions[flaw.tool], *flaw.place), flaw.message)
    return tools, backends


def _model(entry: ModelEntry, env: Env, secrets: list[str]) -> Model:
    key = entry.api_key and secret(entry.api_key, env)
    secrets += filter(None, [key])
    config: Json = {
        "model": entry.model,
        "api_key": key,
        "base_url": entry.base_url and expanded(entry.base_url, env),
        "temperature": entry.temperature,
        "max_tokens": entry.max_tokens,
        "profile": entry.profile,
    }
    # A reasoning model is given more than the default timeout, but a stated one is exact.
    is_stated = "timeout_ms" in entry.model_fields_set
    config["timeout" if is_stated else "default_timeout"] = entry.timeout_ms / 1000
    others = [_model(each, env, secrets) for each in entry.fallbacks]
    return with_fallbacks(model_for(entry.provider, config, env), entry.price, others)
