"""Another framework's tool, in the form in which the ledger validates and runs it."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from onceward._base.json_values import Json
from onceward._base.strict_model import problems_in
from onceward._base.threads import despite_cancellation
from onceward.app.standalone import foreign_tool
from onceward.app.typed.options import ToolOptions
from onceward.definition.specs import ToolSpec
from onceward.errors import input_error
from onceward.integrations._actions import ActionOptions


@dataclass(frozen=True, kw_only=True)
class ForeignTool:
    """What the ledger needs to know about another framework's tool."""

    name: str
    description: str
    schema: Json
    options: ActionOptions
    validate: Callable[[Json], Json]
    """Returns the Python values that the tool gets for some JSON arguments, or raises."""
    run: Callable[[Json, Any], Coroutine[Any, Any, Any]]
    """Calls the tool with JSON arguments and the framework's context, which is None in a review.
    It must let the tool's exceptions through."""
    is_blocking: bool = False
    """Whether the tool runs in a thread, which cannot be stopped."""

    @property
    def needs_approval(self) -> bool:
        return self.options.get("confirm", True) is not False

    def refuse_to_drop(self, own_setting: str) -> None:
        """Refuse `confirm=False`, for a tool that asks its framework for approval."""
        if not self.needs_approval:
            raise ValueError(f"{self.name} has both {own_setting} and confirm=False. Remove one.")

    def spec(self, context: Any) -> ToolSpec:
        """Return the tool as the ledger knows it, to run with this context of the framework's."""

        async def run(arguments: Json) -> Any:
            running = asyncio.create_task(self.run(arguments, context))
            return await (despite_cancellation(running) if self.is_blocking else running)

        options = cast(ToolOptions, self.options)
        return foreign_tool(self.name, self.description, self.schema, run, **options)

    def arguments_to_freeze(self, given: Json, values: Json | None) -> Json:
        """Return JSON arguments from which the tool gets exactly the values that were validated.

        The values' own JSON is preferred, since it shows defaults and has one spelling. It will not
        do where validating it again would change it, as with a validator that converts a unit.
        """
        try:
            values = self.validate(given) if values is None else values
        except ValidationError as error:
            raise input_error(f"Invalid arguments: {'; '.join(problems_in(error))}") from None
        dumped = to_jsonable_python(values, serialize_unknown=True)
        if len(dumped) == 1 and not dumped.keys() & self.schema.get("properties", {}):
            (lone,) = dumped.values()  # A framework may offer a lone model's fields as the inputs.
            dumped = lone if isinstance(lone, dict) else dumped
        for arguments in (dumped, given):
            with suppress(ValidationError):
                if self.validate(arguments) == values:
                    return cast(Json, arguments)
        raise input_error("Its arguments change each time that they are validated.")
