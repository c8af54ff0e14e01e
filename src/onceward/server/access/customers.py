"""What a customer may ask of a conversation and see of it, whichever protocol they use."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from starlette.exceptions import HTTPException

from onceward._base.json_values import Json
from onceward.results import StreamEvent
from onceward.runtime.runtime import Runtime
from onceward.server.access.principals import Principal


def restricted(runtime: Runtime, who: Principal, given: Json) -> Json:
    """Return the arguments of a runtime call as `who` may make it, or raise a 403.

    A customer's call is for themselves, with their token's bindings. It can invoke only what a
    model could, and cannot set what tools and guards trust.
    """
    if not who.is_customer:
        return given
    if given.get("context") is not None or given.get("presentation"):
        raise HTTPException(403, "A request cannot set context or presentation. The server does.")
    has_metadata = given.get("metadata") or given.get("session_metadata")
    if has_metadata and who.expires_at:  # Under `router`, users may send it.
        raise HTTPException(403, "A request with a user's token cannot set metadata.")
    own = {"user_id": who.user(given.get("user_id")), "context": who.context}
    given = given | own | {"bindings": who.bindings}
    if who.expires_at:  # Under `router`, the developer's own front end reads the result.
        given["for_customer"] = True
    if tool := given.get("tool"):
        if not runtime.internal.is_offered(tool):
            raise HTTPException(403, f"{tool} is not a tool that users can invoke.")
        given["arguments"] = runtime.internal.without_hidden_inputs(tool, given["arguments"])
        if runtime.internal.definition.presentation == "ai":  # `invoke` would default to raw
            given["presentation"] = "ai"
    return given


def check_can_delete(runtime: Runtime, who: Principal) -> None:
    """Raise a 403 if the holder of a token wants to delete a session, and the app forbids that."""
    if who.expires_at and not runtime.internal.definition.session.users_can_delete:
        raise HTTPException(403, "This app does not let users delete their conversations.")


async def for_customer(
    events: AsyncGenerator[StreamEvent, None], runtime: Runtime
) -> AsyncGenerator[StreamEvent, None]:
    """Yield the events that a customer may see.

    Log entries are left out, and so are tool results if the app's presentation is `ai`.
    """
    is_withheld = runtime.internal.definition.presentation == "ai"
    async with aclosing(events):
        async for event in events:
            if event.type == "tool_finished" and is_withheld:
                yield replace(event, data=None, text=None)
            elif event.type != "log":
                yield event
