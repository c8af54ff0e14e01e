"""Reads uploaded files, without taking in much more than the app's limits allow."""

from fastapi import UploadFile

from onceward.definition.settings import AttachmentLimits
from onceward.server.wire import MAX_BODY
from onceward.turn.request import Attachment


def max_body(limits: AttachmentLimits, files: int) -> int:
    """Return the most bytes in a request that uploads this many files."""
    return files * limits.max_file_bytes * limits.enabled + MAX_BODY


async def read(file: UploadFile, limits: AttachmentLimits) -> Attachment:
    # One byte past the limit is enough for the runtime to refuse a file that is too large.
    return Attachment(file.filename or "", await file.read(limits.max_file_bytes + 1))
