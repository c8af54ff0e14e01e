"""Validates and stores a message's attachments, and loads them for the agent that reads it."""

import base64
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from onceward._base.clock import Clock
from onceward._base.json_values import Json
from onceward._base.memo import any_has
from onceward.context import File, TurnContext
from onceward.definition.specs import Definition
from onceward.documents import attachments
from onceward.documents.parsing import text_of
from onceward.errors import ErrorCode, OncewardError
from onceward.store import attachments as stored
from onceward.store.attachments import Attached
from onceward.store.database import Database, Sql
from onceward.turn.request import Attachment

Screen = Callable[[str], Awaitable[str]]
"""Applies the message guardrails to the text of a file."""


class AttachmentService:
    """The attachments of one app. Messages hold only references: each file's `id` and `name`."""

    def __init__(self, definition: Definition, database: Database, now: Clock) -> None:
        self._limits = definition.attachments
        self._text_of = definition.text_of or text_of
        self._keeps_files = any(tool.sends_files for tool in definition.tools.values())
        self._database = database
        self._now = now

    async def upload(
        self, files: Sequence[Attachment], session_id: str, user_id: str | None, screen: Screen
    ) -> list[Json]:
        """Store files for a later message of this session and user, and return their references."""
        read = await self._accepted(files, screen)
        if session_id == stored.ANY_SESSION:
            read = [replace(f, id=f.id.replace("att_", stored.ANY_SESSION_PREFIX)) for f in read]
        await self._database.write(lambda q: stored.add(q, read, session_id, user_id, self._now()))
        return [each.reference for each in read]

    async def take(
        self, given: Sequence[Attachment | str], scope: TurnContext, screen: Screen
    ) -> list[Json]:
        """Attach new files and earlier uploads to the session, and return their references.

        A string in `given` is the id of an upload. Raises `INPUT_INVALID` if an upload is unknown
        or has expired, or if the files break the app's limits.
        """
        attachments.check_count(len(given), self._limits)
        files = [each for each in given if isinstance(each, Attachment)]
        read = await self._accepted(files, screen)
        fresh, whose = iter(read), (scope.session_id, scope.user_id)
        ids = [each if isinstance(each, str) else next(fresh).id for each in given]

        def claim(sql: Sql) -> list[Json]:
            stored.add(sql, read, *whose, now := self._now())
            found = [stored.claim(sql, id, *whose, scope.session_uid, now) for id in ids]
            if None in found:
                message = (
                    f"This session has no upload {ids[found.index(None)]!r}. It may have expired."
                )
                raise OncewardError(ErrorCode.INPUT_INVALID, message)
            attachments.check_tokens(filter(None, found), self._limits)
            return [each.reference for each in found if each]

        return await self._database.write(claim)

    async def original(self, id: str) -> File | None:
        """Return an attachment as the user sent it, or None if it has been deleted."""
        if not (found := await self._database.read(lambda sql: stored.original(sql, id))):
            return None
        name, data = found
        return File(name, attachments.media_type_of(name), base64.b64decode(data))

    async def _accepted(self, files: Sequence[Attachment], screen: Screen) -> list[Attached]:
        read = await attachments.accepted(files, self._limits, self._text_of, self._keeps_files)
        return [f if f.is_image else replace(f, content=await screen(f.content)) for f in read]

    async def spelled_out(self, messages: list[Json]) -> list[Json]:
        """Return the messages with each attachment's content loaded into `multipart_content`."""
        if not any_has(messages, "attachments"):
            return messages
        ids = [each["id"] for message in messages for each in message.get("attachments", ())]
        found = await self._database.read(lambda sql: stored.find(sql, ids))
        return [
            {
                **{key: value for key, value in message.items() if key != "attachments"},
                "multipart_content": [p for a in message["attachments"] for p in _parts(a, found)],
            }
            if "attachments" in message
            else message
            for message in messages
        ]


def _parts(reference: Json, found: dict[str, Attached]) -> list[Json]:
    if not reference.get("is_left_out"):
        return found[reference["id"]].parts
    text = (
        f"[The attached file {reference['name']!r} is left out: it is too large for you to read.]"
    )
    return [{"type": "text", "text": text}]
