"""A client of a deployed environment, with the runtime methods that a conversation needs."""

from collections.abc import AsyncGenerator
from contextlib import closing
from typing import Any

from pydantic.alias_generators import to_camel, to_snake

from onceward._base.json_values import Json
from onceward._base.threads import in_thread
from onceward.results import Result, StreamEvent
from onceward.runtime.conversation import Calls
from onceward.turn.request import Attachment, CallOptions, Chat, Input, checked_attachments
from onceward.workspace.client import Client, environment_path, segment


class Remote(Calls[AsyncGenerator[StreamEvent, None]]):
    """Stands in for a Runtime by calling a deployed environment's HTTP routes.

    Only the streaming form of each conversation call exists, so `stream` is the object itself.
    """

    def __init__(self, client: Client, path: str) -> None:
        self._client = client
        self._path = path
        self.stream = self

    async def pending(self, session_id: str, user_id: str | None = None) -> Result | None:
        """Return the result whose question waits for an answer, or None."""
        found = (await self._session("GET", session_id, user_id))["pending"]
        return Result.model_validate(found) if found else None

    async def clear_session(self, session_id: str, user_id: str | None = None) -> None:
        await self._session("DELETE", session_id, user_id)

    async def dispose(self) -> None:
        """Do nothing, because no connection is held open."""

    async def get(self, route: str, **query: Any) -> Any:
        """Send a GET to one of the environment's routes, and return the decoded reply."""
        return await in_thread(lambda: self._client.call("GET", self._path + route, params=query))

    async def post(self, route: str, body: Json) -> Any:
        """Send a POST to one of the environment's routes, and return the decoded reply."""
        return await in_thread(lambda: self._client.call("POST", self._path + route, body))

    async def _call(self, asked: Input, options: CallOptions) -> AsyncGenerator[StreamEvent, None]:
        """Upload any attachments, send a conversation call, and yield its events."""
        given: Json = {name: getattr(asked, name) for name in asked.__slots__} | dict(options)
        session = given.pop("session_id")
        if isinstance(asked, Chat) and asked.attachments:
            read = checked_attachments(asked.attachments)
            files = [("files", (f.name, f.data)) for f in read if isinstance(f, Attachment)]
            kept = await self._session(
                "POST", session, given.get("user_id"), "/attachments", files=files
            )
            given["attachments"] = [each["id"] for each in kept]
        path = f"{self._path}/v1/sessions/{segment(session)}/{type(asked).__name__.lower()}"
        with closing(
            self._client.events(path, {to_camel(k): v for k, v in given.items()})
        ) as events:
            while event := await in_thread(next, events, None):
                result = event.get("result") and Result.model_validate(event["result"])
                fields: Json = {to_snake(name): value for name, value in event.items()}
                fields["result"] = result
                yield StreamEvent(**fields)

    async def _session(
        self, method: str, id: str, user: str | None, route: str = "", **more: Any
    ) -> Any:
        path = f"{self._path}/v1/sessions/{segment(id)}{route}"
        query = {"userId": user} if user else {}
        return await in_thread(lambda: self._client.call(method, path, params=query, **more))


def deployment(app: str | None = None, environment: str | None = None) -> Remote:
    """Return a client of an environment.

    The default is the environment that was last deployed or published from this workspace.
    """
    return Remote(Client(), environment_path(app, environment))
