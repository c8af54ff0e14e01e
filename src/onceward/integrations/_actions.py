"""`Action`: the options that a developer gives to another framework's tool."""

from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, cast

from onceward.app.typed.base import check_names
from onceward.app.typed.guards import Confirm, Idempotent, Limit, Review
from onceward.app.typed.tools import FunctionTool, options_of

Tool_co = TypeVar("Tool_co", covariant=True)


class ActionOptions(TypedDict, total=False):
    """The options of an `Action`. They mean the same as those of `@onceward.tool`."""

    effect: Literal["side-effect", "destructive"]
    """The default is `side-effect`. A `destructive` action cannot have `confirm=False`."""
    confirm: bool | Confirm
    """Whether the user must approve each call. The default is True."""
    review: bool | Review
    """Whether staff must approve it too. Such a tool cannot take the framework's context."""
    check: Callable[..., Any] | Sequence[Callable[..., Any]]
    """Read-only functions that raise `ToolError` to refuse, before the question and the send."""
    limits: Limit | Sequence[Limit]
    idempotent: bool | Idempotent
    """Whether your backend acts once on calls with the same `Context.idempotency_key`."""
    timeout: timedelta
    """How long one call may take, before its outcome is `unknown`."""
    version: int | str
    """Change it when the code comes to mean something else. Waiting approvals are then void."""


class Action(Generic[Tool_co]):
    """A framework's tool together with Onceward's options for it.

    A tool that is listed without `Action` is a side effect that the user must approve. If its
    function was made with `@onceward.tool`, the options that were given there apply too.

    Args:
        tool: The tool, in any form that the framework's integration accepts.
        **options: See `ActionOptions`.

    Raises:
        TypeError: If an option does not exist.
        ValueError: If `effect` is neither `side-effect` nor `destructive`.
    """

    def __init__(self, tool: Tool_co, /, **options: Unpack[ActionOptions]) -> None:
        check_names("option of an Action", options, list(ActionOptions.__annotations__))
        options = _declared_options(tool) | options
        if options.setdefault("effect", "side-effect") not in ("side-effect", "destructive"):
            raise ValueError(
                "An Action's effect is side-effect or destructive. "
                "Give a tool that only reads straight to the framework."
            )
        self.tool = tool
        self.options = options


def _declared_options(tool: object) -> ActionOptions:
    """Return the options of an `@onceward.tool`, also from inside a framework's wrapper."""
    inner = (getattr(tool, name, None) for name in ("function", "func", "coroutine", "__wrapped__"))
    ours = next((each for each in (tool, *inner) if isinstance(each, FunctionTool)), None)
    declared = options_of(ours).items() if ours else ()
    return cast(ActionOptions, {k: v for k, v in declared if k in ActionOptions.__annotations__})


def as_actions(tools: Iterable[object]) -> list[Action[Any]]:
    """Give the default options to each tool that is listed without any."""
    return [each if isinstance(each, Action) else Action(each) for each in tools]


def timeout_option(options: ActionOptions, seconds: float | None) -> ActionOptions:
    """Return the options with the framework's own timeout, unless they state one."""
    return options if seconds is None else {"timeout": timedelta(seconds=seconds), **options}
