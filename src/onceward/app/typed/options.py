"""The typed options of a tool, and their translation into the fields of a `Tool`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

from pydantic import BaseModel

from onceward._base.json_values import Json
from onceward.app.typed import guards as g
from onceward.app.typed.base import milliseconds, texts
from onceward.definition.declaration import Effect, given
from onceward.definition.rules import SIGNED_IN_USER
from onceward.tools.annotations import InputGuard

NameOf = Callable[[g.ToolReference], str]
"""Returns the name of a tool that a guard refers to, and notes that the app needs that tool."""


class _Listing(TypedDict, total=False):
    description: str
    """What the model is told about the tool."""
    title: str
    """The tool's name for people."""
    response: g.Response
    internal: bool
    """Keeps the tool from the model, so that only guards and your own code call it."""
    return_direct: bool
    """Gives the result straight to the user, and not to the model first."""
    trigger_hints: Sequence[str]
    """Requests that should find this tool, when an agent has too many to be offered all."""


class BasicOptions(_Listing, total=False):
    """The options that every kind of tool takes, other than a `Saga`."""

    timeout: timedelta
    """How long one call may take."""
    retry: g.Retry


class SagaOptions(_Listing, total=False):
    """The options of a `Saga`. Any other tool that can act takes them too."""

    effect: Effect
    """`read-only` tools just run. A `side-effect` is confirmed unless `confirm` is False, and a
    `destructive` one always is. A tool that states no effect runs without approval, unless it is
    a saga or one of its steps."""
    confirm: bool | g.Confirm
    review: bool | g.Review
    check: Callable[..., Any] | Sequence[Callable[..., Any]]
    """A read-only function, or several, that raises `ToolError` to refuse an action. It takes any
    of the tool's inputs by name, and a `Context`. It runs before the proposal, and again just
    before the action is sent."""
    limits: g.Limit | Sequence[g.Limit]
    allow_guests: bool
    """Whether guests may use it, although it is not read-only."""
    version: int | str
    """Change it when the code comes to mean something else. Waiting approvals are then void."""
    guards: Mapping[str, InputGuard]
    """Guards by the name or path of an input, for inputs that you cannot annotate."""
    run_at: str
    """The input that holds the time at which the action is to run. It is `scheduled` until then."""
    grace: timedelta
    """How long after that time it may still start, before it expires. The default is an hour."""


class ToolOptions(BasicOptions, SagaOptions, total=False):
    """The options of `@tool`, `HttpTool`, `McpTool` and `InlineTool`."""

    idempotent: bool | g.Idempotent
    pending: g.PendingReply
    reconcile: Callable[..., Any]
    """A read-only function that finds out what became of a `pending` or `unknown` action. It takes
    the `EffectRecord`, and a `Context` if it wants one. It returns `Succeeded`, `Failed`, or None
    if the backend cannot tell yet."""
    binds: Mapping[str, str]
    """Paths in the result to keep for the session, by the name that `Bound` finds each under."""
    offer: g.Offer
    handoff: bool
    """A person takes over the conversation once the tool has run."""
    namespaces: Sequence[str]
    """The namespaces whose variables the tool sees, besides the default ones."""


_UNCHANGED = (
    "description",
    "title",
    "internal",
    "return_direct",
    "effect",
    "version",
    "handoff",
    "allow_guests",
    "reconcile",
    "check",
    "run_at",
)


def tool_fields(
    options: ToolOptions, guards: Iterable[tuple[str, InputGuard]], name_of: NameOf
) -> Json:
    """Return the fields of a `Tool`. `guards` are those in the annotations of its parameters."""
    if SIGNED_IN_USER in options.get("binds", {}):
        raise ValueError(f"{SIGNED_IN_USER!r} is the signed-in user. Use another name in binds.")
    timeout_ms = milliseconds("timeout", options.get("timeout"))
    fields = given(
        **{name: options.get(name) for name in _UNCHANGED},
        timeout=timeout_ms and timeout_ms / 1000,
        limits=_limits(options.get("limits", ())) or None,
        grace_ms=milliseconds("grace", options.get("grace")),
        trigger_hints=texts("trigger_hints", options.get("trigger_hints")),
        namespaces=texts("namespaces", options.get("namespaces")),
        binds={name: _path(path) for name, path in options.get("binds", {}).items()} or None,
    )
    for name, (kind, convert) in _CONVERTERS.items():
        value = options.get(name)
        if isinstance(value, kind):
            fields |= convert(value)
        elif isinstance(value, bool) and name in ("confirm", "review", "idempotent"):
            fields[name] = value
        elif value is not None:
            raise TypeError(f"{name} must be {kind.__name__}(...), not {type(value).__name__}.")
    inputs = _input_guards([*guards, *options.get("guards", {}).items()], name_of)
    offer = _offer(options["offer"], name_of) if "offer" in options else {}
    references = inputs.pop("references", {}) | offer.pop("references", {})
    return fields | inputs | offer | given(references=references or None)


def sources(values: Mapping[str, g.Value] | None) -> Json:
    return {name: _source(value) for name, value in (values or {}).items()}


def json_schema(described: type[BaseModel] | Mapping[str, Any]) -> Json:
    return dict(described) if isinstance(described, Mapping) else described.model_json_schema()


def _source(value: g.Value) -> Json:
    match value:
        case g.Constant():
            return {"source": "constant", "value": value.value}
        case g.FromContext():
            return {"source": "session", "path": _path(value.path)}
        case g.FromStep():
            return {"source": "result", "tool": value.tool, "path": _path(value.path)}
        case str():
            return {"source": "tool-input", "path": _path(value)}
    raise TypeError(f"Name one of the tool's inputs, or write Constant({value!r}).")


def _path(path: str) -> str:
    return path if path.startswith("$") else f"$.{path}"


def _confirm(confirm: g.Confirm) -> Json:
    return given(
        confirm=True,
        title=confirm.title,
        prepare=confirm.prepare,
        preview=sources(confirm.preview) or None,
        confirmation_ttl_ms=milliseconds("expires", confirm.expires),
    )


def _review(review: g.Review) -> Json:
    rule: Any = review.when or True
    if isinstance(review.when, g.Threshold):
        rule = {"when": {"path": _path(review.when.path), "above": review.when.limit}}
    return given(review=rule, review_ttl_ms=milliseconds("expires", review.expires))


def _limits(limits: g.Limit | Sequence[g.Limit]) -> list[Json]:
    listed = [limits] if isinstance(limits, g.Limit) else list(limits)
    if wrong := [each for each in listed if not isinstance(each, g.Limit)]:
        raise TypeError(f"limits must list Limit(...), not {type(wrong[0]).__name__}.")
    return [each.fields for each in listed]


def _idempotent(idempotent: g.Idempotent) -> Json:
    return given(idempotent=True, idempotency_window_ms=milliseconds("window", idempotent.window))


def _pending(reply: g.PendingReply) -> Json:
    rule = given(
        ref=reply.ref and _path(reply.ref),
        status=reply.status and _path(reply.status),
        succeeded=reply.succeeded,
        failed=reply.failed,
        expires_ms=milliseconds("expires", reply.expires),
    )
    return {"pending": rule}


def _retry(retry: g.Retry) -> Json:
    backoff_ms = milliseconds("backoff", retry.backoff)
    rule = given(attempts=retry.attempts, backoff_ms=backoff_ms, multiplier=retry.multiplier)
    return {"retry": rule}


def _response(response: g.Response) -> Json:
    view = given(
        path=response.path,
        include=texts("include", response.include),
        max_items=response.max_items,
        max_chars=response.max_chars,
    )
    rule = given(
        private_fields=texts("private", response.private),
        output_schema=None if response.schema is None else json_schema(response.schema),
        instructions=response.instructions,
        model_view=view,
    )
    return {"response": rule}


_CONVERTERS: dict[str, tuple[type, Callable[[Any], Json]]] = {
    "confirm": (g.Confirm, _confirm),
    "review": (g.Review, _review),
    "idempotent": (g.Idempotent, _idempotent),
    "pending": (g.PendingReply, _pending),
    "retry": (g.Retry, _retry),
    "response": (g.Response, _response),
}


def _selection(listing: g.Choose | g.Offer) -> Json:
    return {
        "items_path": _path(listing.items),
        "id_path": _path(listing.id),
        "label_path": _path(listing.label),
        "facts": {label: _path(path) for label, path in listing.facts.items()},
        "id_sensitive": listing.hide_ids,
        "many": listing.many,
    }


def _offer(offer: g.Offer, name_of: NameOf) -> Json:
    if not (offer.then or offer.remember):
        raise ValueError("An Offer needs `then` or `remember`, or nothing would come of a choice.")
    fields: Json = {"selection": _selection(offer)}
    if then := offer.then:
        fields["navigates_to"] = {
            "tool": name_of(then.tool),
            "map": {name: _path(path) for name, path in then.fills.items()},
            "arguments": sources(then.arguments),
        }
    if saved := offer.remember:
        ttl_ms = milliseconds("expires", saved.expires)
        publish = given(name=saved.name, path=_path(saved.path), ttl_ms=ttl_ms)
        fields["references"] = {"publish": publish}
    return fields


def _input_guards(guards: list[tuple[str, InputGuard]], name_of: NameOf) -> Json:
    names = [name for name, _ in guards]
    for name, guard in guards:
        if not isinstance(guard, g.Bound | g.Recall | g.Choose | g.From):
            raise TypeError(f"The guard of {name} must be Bound, Choose, From or Recall.")
        if names.count(name) > 1:
            raise ValueError(f"{name} has two guards, and only one can fill it.")
    recalled = {name: guard.name for name, guard in guards if isinstance(guard, g.Recall)}
    lookups = [(name, guard) for name, guard in guards if isinstance(guard, g.Choose | g.From)]
    refreshed = [each for _, each in lookups if isinstance(each, g.Choose) and each.refresh_on]
    if len(refreshed) > 1:
        raise ValueError("Only one of a tool's choices can have refresh_on.")
    fields: Json = {
        "bound": {name: guard.name for name, guard in guards if isinstance(guard, g.Bound)},
        "references": recalled and {"consume": recalled},
        "depends_on": _dependencies(lookups, name_of),
        "recovery": refreshed
        and {"refresh_dependency": name_of(refreshed[0].tool), "statuses": refreshed[0].refresh_on},
    }
    return {name: value for name, value in fields.items() if value}


def _dependencies(lookups: list[tuple[str, g.Choose | g.From]], name_of: NameOf) -> list[Json]:
    """Return the dependencies in the order of the parameters. Each `Choose` is one question."""
    made: dict[str, Json] = {}
    for name, guard in sorted(lookups, key=lambda pair: isinstance(pair[1], g.From)):
        tool, arguments = name_of(guard.tool), sources(guard.arguments)
        ttl = given(ttl_ms=milliseconds("cache", guard.cache))
        when = "missing" if guard.if_missing else "always"
        own = {"tool": tool, "arguments": arguments, "when": when, **ttl}
        if isinstance(guard, g.Choose):
            if guard.match_on and not guard.match:
                raise ValueError(f"The match_on of {name} needs match.")
            label = _path(guard.match_on or guard.label)
            match = guard.match and {"input_path": _path(guard.match), "item_path": label}
            selection = _selection(guard) | given(match=match)
            made[name] = own | {"select": selection, "map": {name: _path(guard.id)}}
            continue
        same_call = [
            each
            for each in made.values()
            if each["tool"] == tool and (each["arguments"] == arguments or _joins(guard, each))
        ]
        if len(same_call) > 1:
            raise ValueError(f"It is unclear which of the choices from {tool} fills {name}.")
        shared = same_call[0] if same_call else made.setdefault(name, own | {"map": {}})
        if shared["when"] != when:
            raise ValueError(f"The inputs that {tool} fills together must agree on if_missing.")
        shared["map"][name] = _path(guard.path)
        shared |= ttl
    return [made[name] for name, _ in lookups if name in made]


def _joins(guard: g.From, dependency: Json) -> bool:
    """Whether a `From` reads a chosen item, without repeating the arguments of its `Choose`."""
    return guard.arguments is None and "select" in dependency
