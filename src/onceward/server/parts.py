"""Reads messages in the formats of OpenAI and AG-UI clients.

A file in a message is either passed on as an attachment or refused. It is never ignored.
"""

import base64
import binascii
from typing import Annotated, Any

from fastapi import HTTPException
from pydantic import BaseModel, WithJsonSchema

from onceward._base.json_values import Json
from onceward.documents.attachments import name_for
from onceward.llm.plugins.portable import inline_data
from onceward.turn.request import Attachment

_TEXT = {"type": "string"}
_PART = {
    "type": "object",
    "description": "Text, or an image or a document that is given in full.",
    "properties": {
        "text": _TEXT,
        "image_url": {"type": "object", "properties": {"url": _TEXT}, "required": ["url"]},
        "file": {"type": "object", "properties": {"file_data": _TEXT, "filename": _TEXT}},
    },
}
_CONTENT = {"anyOf": [_TEXT, {"type": "array", "items": _PART}, {"type": "null"}]}


class ClientMessage(BaseModel):
    role: str
    content: Annotated[Any, WithJsonSchema(_CONTENT)] = None
    """Text or a list of parts. Any value is accepted, because not every message is read."""
    tool_call_id: str | None = ""

    @property
    def text(self) -> str:
        """The message's text, with its text parts joined by line breaks."""
        if not isinstance(self.content, list):
            return self.content if isinstance(self.content, str) else ""
        texts = (part.get("text") for part in self.content if isinstance(part, dict))
        return "\n".join(text for text in texts if text and isinstance(text, str))

    @property
    def files(self) -> list[Attachment]:
        """The attached files. A part that is not text or an inline file raises an HTTPException."""
        parts = self.content if isinstance(self.content, list) else []
        return [_file(part) for part in parts if not (isinstance(part, dict) and "text" in part)]

    def as_chat(self) -> Json:
        """Return the arguments for `chat`.

        A message with only files gets a text that names them.
        """
        files = self.files
        named = ", ".join(file.name for file in files)
        return {"message": self.text or (named and f"[Attached: {named}]"), "attachments": files}


def _file(part: Any) -> Attachment:
    match part:
        case {"image_url": {"url": str(url)} | str(url)} if found := inline_data(url):
            return _decoded(None, *found)
        case {"file": {"file_data": str(data)} as file}:
            return _decoded(file.get("filename"), *inline_data(data) or ("", data))
        case {"source": {"type": "data", "value": str(data), "mimeType": str(media)}}:
            about = part.get("metadata")
            return _decoded(about.get("filename") if isinstance(about, dict) else None, media, data)
        case {"type": "binary", "data": str(data), "mimeType": str(media)}:
            return _decoded(part.get("filename"), media, data)
        case {"source": {"type": "url", "value": str(url)}} if found := inline_data(url):
            return _decoded(None, *found)
    kind = part.get("type") if isinstance(part, dict) else type(part).__name__
    raise HTTPException(
        400,
        f"A part of the type {str(kind)[:40]!r} cannot be read. An image or a document must be "
        "given in full, as base64 or a data: URL.",
    )


def _decoded(name: object, media: str, data: str) -> Attachment:
    try:
        content = base64.b64decode("".join(data.split()), validate=True)
    except (binascii.Error, ValueError):
        raise HTTPException(400, "A file's data is not base64.") from None
    return Attachment(name if isinstance(name, str) and "." in name else name_for(media), content)
