"""`Saga` and `Step`: an action of several steps, under one approval."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Unpack, cast

from onceward._base.json_values import Json
from onceward.app.tool import Tool, ToolType
from onceward.app.typed.base import Options
from onceward.app.typed.guards import ToolReference
from onceward.app.typed.options import NameOf, SagaOptions, ToolOptions, tool_fields
from onceward.app.typed.tools import TypedTool


@dataclass(frozen=True, eq=False)
class Step(Options):
    """One step of a `Saga`.

    Args:
        tool: What to do: a tool of any kind, or a plain function.
        undo: The tool that reverses it if a later step fails. Without one, such a failure leaves
            the saga `partial`.
        optional: Whether the saga succeeds even if this step does not. Optional steps come last.
    """

    tool: ToolReference
    _: KW_ONLY
    undo: ToolReference | None = None
    optional: bool = False


class Saga(TypedTool):
    """A tool that runs a fixed list of steps in order, and undoes them if one fails.

    Its inputs are those of its steps and undos, by name. One approval covers them all, and so does
    one review if any step asks for it. Each step and each undo runs at most once, and reads the
    results of earlier steps from `Context.results`.

    Args:
        name: The tool's name.
        steps: What to do, in order.
        **options: The keys of `SagaOptions`, such as `description`, `confirm` and `run_at`.

    Raises:
        TypeError: For an unknown option, or a step that is not a `Step`.
    """

    def __init__(self, name: str, *, steps: Sequence[Step], **options: Unpack[SagaOptions]) -> None:
        super().__init__(name, cast(ToolOptions, options))
        self._steps = list(steps)
        if not all(isinstance(each, Step) for each in self._steps):
            raise TypeError(f"Write each step of {name} as Step(tool), or Step(tool, undo=...).")

    def _tool(self, name_of: NameOf) -> Tool:
        steps = [
            {"tool": name_of(e.tool), "undo": e.undo and name_of(e.undo), "optional": e.optional}
            for e in self._steps
        ]
        fields: Json = tool_fields(self._options, (), name_of) | {"steps": steps}
        return Tool(name=self.name, type=ToolType.SAGA, **fields)

    def _option_names(self) -> list[str]:
        return list(SagaOptions.__annotations__)

    def __repr__(self) -> str:
        return f"<Saga {self.name}>"
