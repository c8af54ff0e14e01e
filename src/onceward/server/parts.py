"""A message as OpenAI's and AG-UI's clients write it. A file in it is passed on or refused."""

import base64
import binascii
from typing import Any

from fastapi import HTTPException
from pydantic import BaseModel

from onceward._base.json_values import Json
from onceward.documents.attachments import name_for
from onceward.llm.plugins.portable import inline_data
from onceward.turn.request import Attachment


class ClientMessage(BaseModel):
    role: str
    content: Any = None
    """Text or a list of parts. Messages that are not read may hold anything."""
    tool_call_id: str | None = ""

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content if isinstance(self.content, str) else ""
        texts = (part.get("text") for part in self.content if isinstance(part, dict))
        return "\n".join(text for text in texts if text and isinstance(text, str))

    @property
    def files(self) -> list[Attachment]:
        """Raises an HTTPException at a part that is neither text nor a file given in full."""
        parts = self.content if isinstance(self.content, list) else []
        return [_file(part) for part in parts if not (isinstance(part, dict) and "text" in part)]

    def as_chat(self) -> Json:
        """The arguments of the `chat` that says this. A file may come with no words."""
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
