"""Serializes sessions. Every later release must be able to read what this release writes."""

import json

from onceward._base.suggestions import unknown_name
from onceward.llm.errors import SessionFormatError
from onceward.llm.types import Session

FORMAT_VERSION = 1


def export_session(session: Session, format: str) -> str:
    """Return a session as versioned JSON text, or raise `SessionFormatError`."""
    _check_format(format)
    try:
        return json.dumps({"format_version": FORMAT_VERSION, **session.to_dict()}, indent=2)
    except (TypeError, ValueError) as error:
        raise SessionFormatError(f"The session's metadata cannot be exported: {error}") from None


def import_session(data: str | bytes, format: str) -> Session:
    """Parse the output of `export_session`, or raise `SessionFormatError`."""
    _check_format(format)
    try:
        document = json.loads(data.removeprefix("\ufeff") if isinstance(data, str) else data)
        version = document.get("format_version", 1) if isinstance(document, dict) else 1
        if version != FORMAT_VERSION:
            raise SessionFormatError(
                f"its format_version is {version!r}, and this release reads {FORMAT_VERSION}"
            )
        return Session.from_dict(document)
    except SessionFormatError as error:
        raise SessionFormatError(f"The session cannot be imported: {error}") from None
    except RecursionError:
        raise SessionFormatError("The session cannot be imported: it nests too deeply") from None
    except (TypeError, ValueError) as error:
        raise SessionFormatError(f"The session is not valid JSON: {error}") from None


def _check_format(format: str) -> None:
    if format != "json":
        raise SessionFormatError(unknown_name("session format", format, ["json"]))
