"""The options that every kind of tool has. Python apps and `config.yml` both use them."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from onceward._base.json_values import Json
from onceward._base.strict_model import StrictModel
from onceward.definition import rules
from onceward.definition.business_rules import ActionLimit, Requirement
from onceward.definition.settings import Milliseconds, Name, Version
from onceward.definition.specs import EffectClass

Effect = Literal["read-only", "side-effect", "destructive"]

MAX_STEPS = 50
IN_CODE = "code"
"""Stands for a function in a saved app, since JSON cannot hold one."""
Hook = Callable[..., Any] | Literal["code"]
SavedCheck = Annotated[str, Field(pattern=f"^{IN_CODE}:.")]
"""Stands for a check in a saved app, with its name after the colon."""

_COPIED_TO_SPEC = (
    "name",
    "title",
    "description",
    "input_schema",
    "recovery",
    "handoff",
    "allow_guests",
    "internal",
    "return_direct",
    "pending",
    "run_at",
    "grace_ms",
)


def _listed(given: Any) -> Any:
    return [given] if callable(given) else given


class ToolDeclaration(StrictModel):
    """None means that an option is not given. The guards have the same shape as in `config.yml`."""

    name: Name
    title: str | None = None
    """What the user is asked to approve, as in "Do you approve this transfer?"."""
    description: str | None = None
    """What the model is told about the tool."""
    version: Version | None = None
    """Change it when the code comes to mean something else. Waiting approvals are then void."""
    input_schema: dict[str, JsonValue] | None = None
    effect: Effect | None = None
    """What a call does to the world. A side effect is confirmed, and runs at most once."""
    confirm: bool | None = None
    """Whether the user must approve each call. The default follows from `effect`."""
    idempotent: bool | None = None
    """Whether running it again with the same idempotency key does nothing more."""
    timeout: Annotated[float, Field(gt=0, le=86_400)] | None = None
    """The seconds that one call may take."""
    return_direct: bool | None = None
    """Whether the result goes straight to the user, and not to the model first."""
    internal: bool | None = None
    """Whether the tool is kept from the model, so that only guards and your own code call it."""
    trigger_hints: list[str] | None = None
    """Requests that should find this tool, when an agent has too many to be offered all."""
    keywords: dict[str, list[str] | str] | None = None
    """More words to find it by, in groups."""
    preview: rules.Mapping | None = None
    """The labelled values that the user is shown for approval."""
    confirmation_ttl_ms: Milliseconds | None = None
    """How long the user has to approve."""
    idempotency_window_ms: Milliseconds | None = None
    """How long the backend remembers an idempotency key. Nothing is sent again after that."""
    retry: rules.Retry | None = None
    recovery: rules.Recovery | None = None
    depends_on: list[rules.Dependency] | None = None
    selection: rules.Selection | None = None
    navigates_to: rules.Navigation | None = None
    references: rules.References | None = None
    response: rules.Response | None = None
    binds: dict[str, rules.Path] | None = None
    """Fields of the result that the session keeps, by the name that each is kept under."""
    bound: dict[rules.InputPath, str] | None = None
    """Inputs that are filled from such values, and that the model never sees."""
    prepare: Hook | None = None
    """A read-only function that runs before a proposal. The user approves what it returns."""
    review: bool | rules.Review | Hook | None = None
    """Whether staff must approve too: always, above a threshold, or if a function says so."""
    review_ttl_ms: Milliseconds | None = None
    """How long staff have to decide."""
    check: Annotated[list[Callable[..., Any] | SavedCheck], BeforeValidator(_listed)] | None = None
    """Read-only functions that raise `ToolError` to refuse, before the proposal and the send."""
    require: list[Requirement] | None = None
    """Checks without code, each of the result of a read-only tool."""
    limits: list[ActionLimit] | None = None
    handoff: bool | None = None
    """Whether a person takes over the conversation once the tool has run."""
    allow_guests: bool | None = None
    """Whether guests may use it, although it is not read-only."""
    pending: bool | rules.PendingReply | None = None
    """How to read a reply that may only be an acceptance. True if the code returns `Pending`."""
    reconcile: rules.Reconcile | Hook | None = None
    """A read-only tool or function that finds out what became of a pending or unknown action."""
    run_at: str | None = None
    """The input that holds the time at which the action is to run."""
    grace_ms: Milliseconds | None = None
    """How long after that time the action may still start."""
    steps: Annotated[list[rules.SagaStep], Field(min_length=1, max_length=MAX_STEPS)] | None = None
    """The steps of a saga."""

    def spec_fields(self) -> Json:
        """Return the fields of a `ToolSpec` that do not depend on how the tool runs."""
        confirmation = given(
            required=self.confirm, ttl_ms=self.confirmation_ttl_ms, preview=self.preview
        )
        guards = given(**{name: getattr(self, name) for name in rules.Rules.model_fields})
        return given(
            **{name: getattr(self, name) for name in _COPIED_TO_SPEC},
            version=None if self.version is None else str(self.version),
            effect=EffectClass(self.effect or "undeclared"),
            confirmation=rules.Confirmation(**confirmation),
            rules=rules.Rules(**guards),
            hints=tuple(self._hints()),
            review=self._review(),
            reconcile_by=self.reconcile if isinstance(self.reconcile, rules.Reconcile) else None,
            require=tuple(self.require or ()),
            limits=tuple(self.limits or ()),
            saga=tuple(self.steps or ()),
        )

    def ignored_options(self, *, is_idempotent: bool) -> Iterator[str]:
        """Yield a warning for each option that has no effect on this tool."""
        default_ttl = rules.Confirmation.model_fields["ttl_ms"].default
        reasons = {}
        if self.effect == "read-only" and self.preview:
            reasons["preview"] = "a read-only tool is never confirmed"
        if self.effect == "read-only" and self.confirmation_ttl_ms not in (None, default_ttl):
            reasons["confirmation_ttl_ms"] = "a read-only tool is never confirmed"
        if self.idempotency_window_ms and not is_idempotent:
            reasons["idempotency_window_ms"] = "the tool is not declared idempotent"
        if self.review_ttl_ms and not self.review:
            reasons["review_ttl_ms"] = "the tool has no review"
        if self.effect == "read-only" and self.allow_guests is False:
            reasons["allow_guests"] = "guests can use every read-only tool"
        if self.grace_ms and not self.run_at:
            reasons["grace_ms"] = "the tool has no run_at"
        for option, reason in reasons.items():
            yield f"Tool {self.name}: {option} is not used, because {reason}."

    def _hints(self) -> Iterator[str]:
        yield from self.trigger_hints or ()
        for group, words in (self.keywords or {}).items():
            yield from (group, words) if isinstance(words, str) else (group, *words)

    def _review(self) -> rules.Review | None:
        if not self.review:
            return None
        rule = self.review if isinstance(self.review, rules.Review) else rules.Review()
        return rule.model_copy(update=given(ttl_ms=self.review_ttl_ms))


def given(**fields: Any) -> Json:
    """Return the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}
