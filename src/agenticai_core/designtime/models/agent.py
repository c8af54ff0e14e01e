"""A model with a job and the tools for it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field

from agent_runtime.settings import Name
from agenticai_core.designtime.models.base import Model
from agenticai_core.designtime.models.llm_model import LlmModel
from agenticai_core.designtime.models.prompt import Prompt
from agenticai_core.designtime.models.tool import Tool, ToolsRegistry


def _listed(given: Any) -> Any:
    """A registered function, or its name, stands for its tool."""
    if callable(given):
        names = [name for name, tool in ToolsRegistry.items() if tool.function is given]
        if not names:
            raise ValueError(f"decorate {getattr(given, '__name__', given)} with @Tool.register")
        given = names[0]
    return Tool(name=given) if isinstance(given, str) else given


class Agent(Model):
    name: Name
    description: str | None = None
    llm_model: LlmModel | None = None
    """Without one, the app's."""
    prompt: Prompt | None = None
    tools: list[Annotated[Tool, BeforeValidator(_listed)]] = Field(default=[])

    if TYPE_CHECKING:

        def __init__(
            self, *, tools: Sequence[Tool | Callable[..., Any] | str] = (), **fields: Any
        ): ...
