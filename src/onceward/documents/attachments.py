"""Checks the files that come with a message, and converts them to what a model can read.

Attachments are stored apart from the journal, which holds only references to them.
"""

import base64
import mimetypes
from collections.abc import Iterable, Sequence
from hashlib import sha256

from onceward.definition.settings import AttachmentLimits
from onceward.definition.specs import TextOf
from onceward.documents.parsing import FORMATS, extension, require_reader
from onceward.errors import ErrorCode, OncewardError
from onceward.store.attachments import Attached, new_id
from onceward.turn.request import Attachment

BYTES_PER_TOKEN = 4
_IMAGES = {
    "image/png": b"\x89PNG\r\n\x1a\n",
    "image/jpeg": b"\xff\xd8\xff",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}
_IMAGE_KINDS = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "gif": "gif", "webp": "webp"}
_DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_MEDIA = {"docx": _DOCX, "md": "text/markdown", "markdown": "text/markdown"}
_MEDIA |= {kind: f"image/{name}" for kind, name in _IMAGE_KINDS.items()}


def name_for(media_type: str) -> str:
    """Return a name for a file that came with only its media type."""
    media = media_type.partition(";")[0].strip().lower()
    family, _, subtype = media.partition("/")
    kind = next((each for each in (*FORMATS, *_IMAGE_KINDS) if _media_type(each) == media), subtype)
    return f"{'image' if family == 'image' else 'file'}.{kind}"


def is_image(name: str) -> bool:
    return extension(name) in _IMAGE_KINDS


def check_readers(limits: AttachmentLimits) -> None:
    """Raise an OncewardError if `supported_types` names a type whose library is not installed.

    A type that is allowed only by default, or by a family such as `text/*`, is checked when such a
    file arrives, because an app may never be sent one.
    """
    if limits.enabled and limits.supported_types:
        named = {_media_type(each.lower().removeprefix(".")) for each in limits.supported_types}
        for kind in FORMATS:
            if _media_type(kind) in named:
                require_reader(kind)


def check_count(count: int, limits: AttachmentLimits) -> None:
    """Raise an OncewardError if attachments are disabled, or if `count` is too many."""
    if not limits.enabled:
        raise _refusal("This app takes no attachments.", "enabled")
    if count > limits.max_file_count:
        most = limits.max_file_count
        raise _refusal(
            f"There are {count} attachments, and maxFileCount is {most}.", "maxFileCount"
        )


def check_tokens(attached: Iterable[Attached], limits: AttachmentLimits) -> None:
    """Raise an OncewardError if the attached text is estimated to exceed `max_tokens`."""
    tokens = sum(len(a.content.encode()) for a in attached if not a.is_image) // BYTES_PER_TOKEN
    if tokens > limits.max_tokens:
        message = f"The attached text is about {tokens:,} tokens"
        raise _refusal(f"{message}, and maxTokens is {limits.max_tokens:,}.", "maxTokens")


async def accepted(
    files: Sequence[Attachment], limits: AttachmentLimits, text_of: TextOf, keeps: bool = False
) -> list[Attached]:
    """Return each file as text or as an image's data URL, or raise an OncewardError.

    The number, types and sizes of all the files are checked before any file is parsed. `keeps`
    means that a tool can send files. Each is then kept whole, also one that cannot be read.
    """
    check_count(len(files), limits)
    kinds = [kind for kind in (*FORMATS, *_IMAGE_KINDS) if _is_listed(kind, limits)]
    for file in files:
        kind = extension(file.name)
        if kind not in kinds and not (keeps and _is_listed(kind, limits)):
            listed = ", ".join(limits.supported_types or ()) if keeps else ", ".join(kinds)
            message = f"{file.name} is not of one of the supportedTypes: {listed}."
            raise _refusal(message, "supportedTypes")
        if len(file.data) > limits.max_file_bytes:
            message = (
                f"{file.name} is larger than maxFileSize, which is {limits.max_file_size:g} MB."
            )
            raise _refusal(message, "maxFileSize")
    attached: list[Attached] = []
    for file in files:
        try:
            content, is_picture = await _content(file, text_of), is_image(file.name)
        except ValueError as error:
            if not keeps:
                raise _refusal(f"{file.name} cannot be read: {error}.", None) from None
            content, is_picture = f"(It cannot be read: {error}. A tool can still send it.)", False
        whole = (
            (sha256(file.data).hexdigest(), base64.b64encode(file.data).decode()) if keeps else ()
        )
        attached.append(Attached(new_id(), file.name, is_picture, content, *whole))
        check_tokens(attached, limits)
    return attached


async def _content(file: Attachment, text_of: TextOf) -> str:
    if is_image(file.name):
        return _data_url(file.data)
    if (kind := extension(file.name)) not in FORMATS:
        raise ValueError(f"its type is not one of {', '.join(FORMATS)}")
    return (await text_of(kind, file.data)).replace("\0", "")  # PostgreSQL cannot store a NUL


def media_type_of(name: str) -> str:
    media_type = _media_type(extension(name))
    return media_type if "/" in media_type else "application/octet-stream"


def _is_listed(kind: str, limits: AttachmentLimits) -> bool:
    """Return whether a type is allowed by extension, media type, or a family such as `image/*`."""
    if limits.supported_types is None:
        return True
    media = _media_type(kind)
    listed = [each.lower().removeprefix(".") for each in limits.supported_types]
    family = media.partition("/")[0]
    return bool({media, family, f"{family}/*"} & {*listed, *map(_media_type, listed)})


def _media_type(kind: str) -> str:
    return _MEDIA.get(kind) or mimetypes.types_map.get(f".{kind}", kind)


def _data_url(data: bytes) -> str:
    """Return an image as a data URL.

    The media type comes from the image's content and not from its name, because providers refuse
    an image that is labelled with the wrong type.
    """
    for media, signature in _IMAGES.items():
        if data.startswith(signature):
            return f"data:{media};base64,{base64.b64encode(data).decode()}"
    raise ValueError("it is not an image")


def _refusal(message: str, limit: str | None) -> OncewardError:
    return OncewardError(ErrorCode.INPUT_INVALID, message, **{"limit": limit} if limit else {})
