"""Typed guards: what must happen before a tool runs, and what follows from its result.

A path is a field's name, such as `"id"` or `"address.city"`, or any JSONPath.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import timedelta
from decimal import Decimal
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, JsonValue, ValidationError

from onceward.app.typed.base import Options, milliseconds
from onceward.definition.business_rules import ActionLimit
from onceward.tools.annotations import InputGuard


class Named(Protocol):
    @property
    def name(self) -> str: ...


ToolReference = Named | Callable[..., Any] | str
"""A tool, or the name of one that the app lists."""


@dataclass(frozen=True, eq=False)
class Constant(Options):
    """A fixed value, where a string would name one of the tool's inputs."""

    value: JsonValue


@dataclass(frozen=True, eq=False)
class FromContext(Options):
    """The value at a path in the session's `context`, where a string would name an input."""

    path: str


@dataclass(frozen=True, eq=False)
class FromStep(Options):
    """In a `Saga`, the value at a path in the result of the earlier step with this tool's name."""

    tool: str
    path: str


Value = str | Constant | FromContext | FromStep
"""Where a value comes from. A string is the name of one of the tool's inputs, or a path in them."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Confirm(Options):
    """The user must approve each call. The tool then runs at most once, exactly as approved.

    Args:
        title: What the question calls the action, as in "Do you approve this transfer?".
        prepare: A read-only function that runs first, such as a price quote. It takes any of the
            tool's inputs by name, and a `Context`. The user approves what it returns, and the tool
            reads that as `Context.prepared`.
        preview: The values to show, by their labels. The default is the visible arguments.
        expires: How long the user has to answer. The default is five minutes.
    """

    title: str | None = None
    prepare: Callable[..., Any] | None = None
    preview: Mapping[str, Value] | None = None
    expires: timedelta | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Review(Options):
    """Staff must approve the action too, after the user.

    Args:
        when: A function that returns whether this call needs a review. It takes any of the tool's
            inputs by name, and a `Context`. Without one, every call does.
        expires: How long staff have to decide. The default is three days.
    """

    when: "Callable[..., Any] | Threshold | None" = None
    expires: timedelta | None = None

    @classmethod
    def above(cls, path: str, limit: float | Decimal, *, expires: timedelta | None = None) -> Self:
        """Review the calls in which a number is above a limit, is absent, or is not a number.

        Args:
            path: An input, or a field of what `prepare` returns.
            limit: The largest value that needs no review.
            expires: How long staff have to decide.
        """
        return cls(when=Threshold(path, limit), expires=expires)


@dataclass(frozen=True, eq=False, kw_only=True)
class Limit(Options):
    """A cap on a tool's actions in a sliding window. Give either `count`, or `total` and `of`.

    An action takes room when it is first sent, and gives it back only if it has `failed`.

    Args:
        per: The length of the window.
        count: How many actions may be sent in it.
        total: How much they may add up to.
        of: The input to add up, or a field of what `prepare` returns.
        scope: Whether each user has a limit of their own, or all of the app's users share one.
        name: The rule's name. Tools whose limits have the same name count together.

    Raises:
        ValueError: If an option is wrong.
    """

    per: timedelta
    count: int | None = None
    total: float | Decimal | None = None
    of: str | None = None
    scope: Literal["user", "app"] = "user"
    name: str | None = None

    def __post_init__(self) -> None:
        try:
            ActionLimit.model_validate(self.fields)
        except ValidationError as error:
            (first, *_) = error.errors()
            option = "".join(f"{each}: ".replace("per_ms", "per") for each in first["loc"][:1])
            problem = first["msg"].removeprefix("Value error, ")
            raise ValueError(f"This Limit is wrong: {option}{problem}.") from None

    @property
    def fields(self) -> dict[str, Any]:
        """The limit as `config.yml` would write it."""
        written = {k: v for k, v in vars(self).items() if k != "per" and v is not None}
        return written | {"per_ms": milliseconds("per", self.per)}


@dataclass(frozen=True)
class Threshold:
    path: str
    limit: float | Decimal


@dataclass(frozen=True, eq=False)
class Retry(Options):
    """Try again after a passing failure. Only a read-only or idempotent tool may.

    Args:
        attempts: How many tries there are in all, up to ten. An action is sent three times at most.
        backoff: The wait before the second try. The default is half a second.
        multiplier: How much longer each later wait is.
    """

    attempts: int = 3
    _: KW_ONLY
    backoff: timedelta | None = None
    multiplier: float = 2


@dataclass(frozen=True, eq=False)
class Idempotent(Options):
    """Your backend acts once on calls with the same `Context.idempotency_key`.

    Onceward may then send an action whose outcome is unknown again, to find out.

    Args:
        window: How long the backend remembers a key. The default is ten minutes.
    """

    window: timedelta | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class PendingReply(Options):
    """The backend's reply may only say that it has accepted the action, which is then `pending`.

    This is for tools that are not Python functions. A function returns `Pending` instead.

    Args:
        ref: The path of the backend's own id for the action.
        status: The path of its status. Without one, every reply is an acceptance.
        succeeded: The statuses which say that it has already succeeded.
        failed: The statuses which say that nothing happened, and nothing will.
        expires: How long to wait for the outcome, before it is `unknown`. The default is one day.
    """

    ref: str | None = None
    status: str | None = None
    succeeded: Sequence[str | int] = ()
    failed: Sequence[str | int] = ()
    expires: timedelta | None = None


@dataclass(frozen=True, eq=False)
class Bound(Options, InputGuard):
    """Fills a parameter with a value that the session holds. The model cannot see or set it.

    Args:
        name: `"user_id"` for the signed-in user, or a name in another tool's `binds`.
    """

    name: str


@dataclass(frozen=True, eq=False)
class From(Options, InputGuard):
    """Fills a parameter from the result of a read-only tool, which runs first.

    If another parameter has `Choose` on the same tool, this reads the item that the user chose.

    Args:
        tool: The read-only tool.
        path: Where the value is in its result. The default is the whole result.
        arguments: That tool's arguments, by their names.
        cache: How long its result may be used again. The default is five minutes.
        if_missing: Whether to skip the look-up when your own `invoke` gives the parameter.
    """

    tool: ToolReference
    path: str = "$"
    _: KW_ONLY
    arguments: Mapping[str, Value] | None = None
    cache: timedelta | None = None
    if_missing: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class _Listing(Options):
    id: str
    label: str
    items: str = "$"
    facts: Mapping[str, str] = field(default_factory=dict[str, str])
    many: bool = False
    hide_ids: bool = False


@dataclass(frozen=True, eq=False)
class Choose(_Listing, InputGuard):
    """The user picks this parameter's value from a read-only tool's result. The model cannot.

    A lone option is taken without asking.

    Args:
        tool: The read-only tool that lists the options.
        id: The path of an item's id. The parameter gets this value.
        label: The path of the text that the user sees for an item.
        items: The path of the list in the result. The default is the whole result.
        facts: More to show about each option: paths, by their labels.
        many: Whether the user may choose several. The parameter must then be a list.
        hide_ids: Whether clients get made-up option ids in place of the backend's.
        match: Another parameter, which the model fills with what the user called the item. If that
            matches exactly one label, the user is not asked.
        match_on: The path in an item that `match` is compared with. The default is `label`.
        arguments: The listing tool's arguments, by their names.
        cache: How long the options stay valid. The default is five minutes.
        if_missing: Whether to skip the question when your own `invoke` gives the parameter.
        refresh_on: Statuses, such as 409, with which the tool says that the chosen item is gone.
            The options are then fetched again, and the user is asked again.
    """

    tool: ToolReference
    _: KW_ONLY
    match: str | None = None
    match_on: str | None = None
    arguments: Mapping[str, Value] | None = None
    cache: timedelta | None = None
    if_missing: bool = False
    refresh_on: Sequence[int] = ()


@dataclass(frozen=True, eq=False)
class Recall(Options, InputGuard):
    """Fills a parameter with the value that an earlier choice saved with `Remember`.

    Args:
        name: The name that it was saved under.
    """

    name: str


@dataclass(frozen=True, eq=False)
class Remember(Options):
    """Saves a field of the chosen item, for the parameters of other tools that `Recall` it.

    Args:
        name: The name to save it under.
        path: Where the value is in the item.
        expires: How long it is kept. The default is ten minutes.
    """

    name: str
    path: str
    _: KW_ONLY
    expires: timedelta | None = None


@dataclass(frozen=True, eq=False)
class Navigate(Options):
    """Starts another tool with the item that the user has chosen.

    Args:
        tool: The tool to start.
        fills: Paths in the chosen item, by the name of the input that each fills.
        arguments: More arguments for that tool, by their names.
    """

    tool: ToolReference
    fills: Mapping[str, str]
    _: KW_ONLY
    arguments: Mapping[str, Value] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Offer(_Listing):
    """Offers a tool's own result to the user as options. Give `then`, `remember` or both.

    Args:
        id: As for `Choose`, as are `label`, `items`, `facts`, `many` and `hide_ids`.
        then: The tool to start with the chosen item.
        remember: What to save of the chosen item.
    """

    then: Navigate | None = None
    remember: Remember | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Response(Options):
    """What the user and the model see of a tool's result.

    Args:
        private: Fields that neither may see. A bare name is removed at every depth.
        schema: A Pydantic model or a JSON Schema that the result must fit.
        instructions: How the model should present the result.
        path: The part of the result that the model reads.
        include: The only fields of that part which the model reads.
        max_items: How many items of each list the model reads. The default is 20.
        max_chars: How many characters it reads. The default is 12,000.
    """

    private: Sequence[str] = ()
    schema: type[BaseModel] | Mapping[str, Any] | None = None
    instructions: str | None = None
    path: str | None = None
    include: Sequence[str] | None = None
    max_items: int | None = None
    max_chars: int | None = None
