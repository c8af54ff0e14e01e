"""Encodes a request's body: as JSON, a form, a multipart form, or one text or file as it is."""

from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from onceward._base.json_values import Json, as_text
from onceward.context import File
from onceward.errors import ToolError
from onceward.tools.http.operation import Encoding, Style
from onceward.tools.http.styles import form, joined


async def encoded(
    body: Any, encoding: Encoding, styles: Mapping[str, Style | None], taken: set[str]
) -> tuple[bytes, str]:
    """Return a body's bytes and media type, or raise a ToolError. `taken` is as for `form`."""
    if encoding == "json":
        return orjson.dumps(body), "application/json"
    if encoding == "raw":
        if isinstance(body, File):
            return body.data, body.media_type
        return as_text(body).encode(), "text/plain; charset=utf-8"
    if not isinstance(body, dict):
        raise ToolError("Nothing was sent: a form's body must be an object.")
    if encoding == "form":
        return form(body, styles, taken).encode(), "application/x-www-form-urlencoded"
    return await _multipart(body, styles)


async def _multipart(fields: Json, styles: Mapping[str, Style | None]) -> tuple[bytes, str]:
    from aiohttp import BytesPayload, MultipartWriter

    writer = MultipartWriter("form-data")
    for name, value in fields.items():
        for part in _parts(value, styles.get(name)):
            names = {"name": name} | ({"filename": part.name} if part.name else {})
            payload = BytesPayload(part.data, content_type=part.media_type)
            escaped: Json = {key: text.translate(_AS_BROWSERS_DO) for key, text in names.items()}
            payload.set_content_disposition("form-data", quote_fields=False, **escaped)
            writer.append_payload(payload)
    return await writer.as_bytes(), writer.content_type


_AS_BROWSERS_DO = {code: f"%{code:02X}" for code in (*range(32), ord('"'), 127)}


def _parts(value: Any, style: Style | None) -> Iterator[File]:
    """Yield the parts of one field. A list repeats its name, and an object is JSON."""
    if isinstance(value, File):
        yield value
    elif isinstance(value, dict) or (style == "json" and value is not None):
        yield File("", "application/json", orjson.dumps(value))
    elif isinstance(value, list) and style in (None, "fields", "indexed"):
        yield from (part for item in value for part in _parts(item, None))
    elif value is not None:
        yield File("", "text/plain; charset=utf-8", joined(value, style).encode())
