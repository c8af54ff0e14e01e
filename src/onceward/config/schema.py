"""The shape of `config.yml`. The JSON Schema for editors is generated from these models."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from onceward._base.json_values import Json
from onceward.agents.providers import PROVIDERS, provider_name
from onceward.definition.built_in_guardrails import BuiltInGuardrail
from onceward.definition.business_rules import ActionLimit, Requirement
from onceward.definition.declaration import MAX_STEPS, Effect, ToolDeclaration
from onceward.definition.rules import (
    AnyReview,
    Confirmation,
    PendingReply,
    Reconcile,
    Recovery,
    Rules,
    SagaStep,
)
from onceward.definition.settings import (
    Budgets,
    Count,
    Declared,
    EffectSettings,
    JsonSchema,
    Milliseconds,
    Name,
    Price,
    ProfileOverrides,
    RateLimits,
    Repairs,
    RoutingSettings,
    SessionSettings,
    TimeZone,
    Version,
)
from onceward.definition.specs import Presentation
from onceward.definition.variables import REFERENCE
from onceward.tools.http.operation import Defaults, Operation

_WORDS = ("trigger_hints", "keywords")


def _reference(value: str) -> str:
    if not re.fullmatch(REFERENCE, value):
        raise ValueError("a key is never written here. Name its variable, as $ENV:NAME")
    return value


class Assistant(Declared):
    """The assistant's name and instructions, and the form of its answers."""

    id: Name | None = Field(
        default=None, description="The key of the app's stored data. The default is `name`."
    )
    name: Name = Field(default="assistant", description="What the assistant is called.")
    system_prompt: str = Field(default="", description="The assistant's instructions.")
    presentation: Presentation = Field(
        default="raw",
        description="`raw` returns a tool's data, `ai` the model's words for it, and `both` both.",
    )
    language: str = Field(
        default="auto", description="The language of replies. `auto` is the user's."
    )
    timezone: TimeZone = Field(
        default="UTC",
        description="The zone of the date that the model is told, such as Europe/Paris.",
    )
    output_schema: JsonSchema | None = Field(
        default=None, description="A JSON Schema that the assistant's answers must fit."
    )
    max_repairs: Repairs = Field(
        default=2, description="How often the model may correct an answer that does not fit."
    )


class ModelEntry(Declared):
    """A language model, and how to reach it."""

    provider: Annotated[str, AfterValidator(provider_name), Field(examples=list(PROVIDERS))] = (
        Field(description="Who serves the model, such as `openai`.")
    )
    model: str = Field(default="", description="The model's name. Only `offline` needs none.")
    api_key: Annotated[str, AfterValidator(_reference)] | None = Field(
        default=None, description="`$ENV:NAME`. The default is the provider's own variable."
    )
    base_url: str | None = Field(
        default=None, description="Another address for the provider's API."
    )
    temperature: Annotated[float, Field(ge=0, le=2)] | None = Field(
        default=None, description="How random the replies are."
    )
    timeout_ms: Milliseconds = Field(default=30_000, description="How long one request may take.")
    max_tokens: Count | None = Field(default=None, description="The most tokens in one reply.")
    profile: ProfileOverrides | None = Field(
        default=None, description="Overrides the built-in profile of the model's capabilities."
    )
    price: Price | None = None
    fallbacks: tuple["ModelEntry", ...] = Field(
        default=(), description="The models to try when this one is unavailable."
    )

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not self.model and self.provider != "offline":
            raise ValueError("the key 'model' is missing")
        return self


class Models(Declared):
    """The models to use. `routing` reads the user's messages and chooses tools."""

    routing: ModelEntry | None = Field(
        default=None, description="The model that holds the conversation."
    )
    presentation: ModelEntry | None = Field(
        default=None, description="The model that puts tool results into words."
    )


class About(Declared):
    """What the tool is called, what it is for, and which inputs it takes."""

    title: str | None = Field(default=None, description="The tool's name for people.")
    description: str = Field(description="Tells the model when to use the tool.")
    version: Version | None = Field(
        default=None, description="Change this to void the tool's pending approvals and reviews."
    )
    input_schema: dict[str, JsonValue] = Field(
        default={"type": "object", "properties": {}},
        description="The JSON Schema of the tool's inputs.",
    )
    internal: bool = Field(default=False, description="Whether to hide the tool from the model.")


class Behavior(Declared):
    """What the tool does to the world, and who must approve its calls."""

    effect: Effect | None = Field(
        default=None, description="GET and HEAD are read-only. Other methods must state it."
    )
    confirmation: Confirmation = Field(default_factory=Confirmation)
    recovery: Recovery | None = None
    review: AnyReview = None
    require: list[Requirement] | None = Field(
        default=None, description="What must hold before the proposal, and again before the send."
    )
    limits: list[ActionLimit] | None = Field(
        default=None, description="Caps on how often and how much the tool may act."
    )
    handoff: bool = Field(
        default=False, description="Whether a person takes over once the tool has run."
    )
    allow_guests: bool | None = Field(
        default=None, description="Whether guests may use it, although it is not read-only."
    )
    pending: PendingReply | None = None
    reconcile: Reconcile | None = None
    run_at: str | None = Field(
        default=None, description="The input that holds the time at which the action is to run."
    )
    grace_ms: Milliseconds | None = Field(
        default=None,
        description="How long after that time it may still start. One hour by default.",
    )


class ToolEntry(Rules):
    """A tool that makes one HTTP request, or a saga of such tools, with its guards."""

    id: Name = Field(description="The tool's name, which must be unique in the file.")
    tool: About
    trigger_hints: tuple[str, ...] = Field(
        default=(), description="Requests that should find this tool."
    )
    keywords: dict[str, tuple[str, ...] | str] = Field(
        default={}, description="More words that should find this tool, in named groups."
    )
    request: Operation | None = None
    steps: Annotated[list[SagaStep], Field(min_length=1, max_length=MAX_STEPS)] | None = Field(
        default=None, description="The tools that a saga runs in order, in place of a request."
    )
    behavior: Behavior = Field(default_factory=Behavior)

    @model_validator(mode="after")
    def _states_its_effect(self) -> Self:
        if not (self.request or self.steps):
            raise ValueError("the key 'request' is missing")
        if self.request and self.steps:
            raise ValueError("a tool has either a request or steps")
        if self.request and not self.behavior.effect and not self.request.is_safe:
            choice = "read-only, side-effect or destructive"
            raise ValueError(f"a {self.request.method} must state behavior.effect: {choice}")
        return self

    def declaration(self) -> ToolDeclaration:
        """Return the entry's options, apart from its request, in the form that all tools share."""
        fields: Json = dict(self.tool) | dict(self.behavior)
        confirmation = fields.pop("confirmation")
        fields |= {name: getattr(self, name) for name in (*Rules.model_fields, *_WORDS)}
        fields["input_schema"] = {"type": "object"} | self.tool.input_schema
        fields["effect"] = self.behavior.effect or ("side-effect" if self.steps else "read-only")
        return ToolDeclaration(
            name=self.id,
            steps=self.steps,
            confirm=confirmation.required,
            confirmation_ttl_ms=confirmation.ttl_ms,
            preview=confirmation.preview,
            **fields,
        )


class Config(Declared):
    """An assistant whose tools are HTTP requests."""

    version: Literal["2", 2] = Field(default="2", description="The version of this file's format.")
    assistant: Assistant = Field(default_factory=Assistant)
    http: Defaults | None = None
    models: Models = Field(default_factory=Models)
    routing: RoutingSettings = Field(default_factory=RoutingSettings)
    session: SessionSettings = Field(default_factory=SessionSettings)
    effects: EffectSettings = Field(default_factory=EffectSettings)
    rate_limits: RateLimits = Field(default_factory=RateLimits)
    budgets: Budgets = Field(default_factory=Budgets)
    guardrails: tuple[BuiltInGuardrail, ...] = Field(
        default=(), description="Checks on messages, calls, results and answers."
    )
    schemas: dict[str, JsonValue] = Field(
        default={},
        exclude=True,
        description="JSON Schemas that any tool's input_schema can refer to, as #/$defs/NAME.",
    )
    tools: tuple[ToolEntry, ...] = Field(description="What the assistant can do.")


def json_schema() -> Json:
    """Return the JSON Schema of `config.yml`, for editors."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | Config.model_json_schema() | {"title": "Onceward config.yml"}
