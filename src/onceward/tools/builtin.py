"""The tools that every app's library has."""

from pydantic import TypeAdapter, ValidationError

from onceward._base.clock import as_datetime, zone
from onceward._base.json_values import Json
from onceward.context import current
from onceward.definition.settings import TimeZone
from onceward.errors import ToolError
from onceward.llm.plugins.calculator import calculate


def calculator(expression: str) -> int | float:
    """Calculate an arithmetic expression.

    Args:
        expression: Such as (2 + 3) * sqrt(16) or 2 ** 10
    """
    try:
        return calculate(expression)
    except ValueError as error:
        raise ToolError(error) from None


async def current_datetime(timezone: str | None = None) -> Json:
    """Tell the current date and time.

    Args:
        timezone: Such as Europe/Paris. The default is the app's.
    """
    services = current.get().request.services
    try:
        name = TypeAdapter(TimeZone).validate_python(timezone or services.timezone)
    except ValidationError as error:
        raise ToolError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    now = as_datetime(services.now()).astimezone(zone(name))
    return {"datetime": now.isoformat(timespec="seconds"), "weekday": f"{now:%A}", "timezone": name}


BUILT_IN = {"calculator": calculator, "current_datetime": current_datetime}
