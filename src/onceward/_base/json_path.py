"""Reads and edits JSON values by paths such as `$.a.b`. The leading `$.` may be left out.

A path of plain keys is followed directly. Any other path is evaluated by the JSONPath library.
"""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from onceward._base.json_values import Json, copied, dumps

if TYPE_CHECKING:
    from jsonpath import JSONPath

Keys = tuple[str, ...]

_KEY = r"[^.\[\]*?@()'\"\s]+"
_PLAIN = re.compile(rf"\$(\.{_KEY})*")
_BRACKETS_OR_KEY = re.compile(rf"""(\[(?:'[^']*'|"[^"]*"|[^\]])*\])|(\.\.?)({_KEY})""")


@lru_cache(maxsize=4096)
def parse(path: str) -> "Keys | JSONPath":
    """Return the keys of a plain path, or else a compiled query. Raise ValueError if invalid."""
    rooted = path if path.startswith("$") else f"$.{path}"
    if _PLAIN.fullmatch(rooted):
        return tuple(rooted.split(".")[1:])
    import jsonpath

    try:
        query = jsonpath.compile(_BRACKETS_OR_KEY.sub(_quoted, rooted))
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{path!r} is not a path such as $.a.b: {error.args[0]}") from None
    if not isinstance(query, jsonpath.JSONPath):
        raise ValueError(f"{path!r} must be one path")
    names = [getattr(segment.selectors[0], "name", None) for segment in query.segments]
    return tuple(map(str, names)) if query.singular_query() and None not in names else query


def _quoted(piece: re.Match[str]) -> str:
    """Rewrite `.key` as `['key']`. After a dot, the library accepts only some Unicode scripts."""
    return piece[1] or f"{'..' if piece[2] == '..' else ''}[{piece[3]!r}]"


def keys(path: str) -> Keys:
    """Return the keys of a path. Raise ValueError unless the path names exactly one field."""
    parsed = parse(path)
    if not isinstance(parsed, tuple) or not parsed:
        raise ValueError(f"{path!r} must name one field, such as $.slot_id")
    return parsed


def of(*along: str) -> str:
    """Return the path that consists of these keys."""
    return "$" + "".join(
        f".{key}" if re.fullmatch(_KEY, key) else f"[{dumps(key)}]" for key in along
    )


def read(path: str, value: Any) -> Any:
    """Return the value at `path`, or None. A wildcard or filter returns a list of all matches."""
    parsed = parse(path)
    if isinstance(parsed, tuple):
        for key in parsed:
            value = value.get(key) if isinstance(value, dict) else None
        return value
    found = parsed.findall(value) if isinstance(value, dict | list) else []
    return next(iter(found), None) if parsed.singular_query() else found


def put(document: Json, along: Keys, value: Any) -> Json:
    """Return a copy of `document` with `value` set at the key path `along`."""
    if len(along) > 1:
        inner = document.get(along[0])
        value = put(inner if isinstance(inner, dict) else {}, along[1:], value)
    return {**document, along[0]: value}


def omit(document: Any, along: Keys) -> Any:
    """Return `document` without the field at the key path `along`, leaving the original as is.

    Where the path meets a list, the rest of the path applies to every item.
    """
    if isinstance(document, list):
        return [omit(item, along) for item in document]
    if not isinstance(document, dict) or along[0] not in document:
        return document
    if len(along) > 1:
        return {**document, along[0]: omit(document[along[0]], along[1:])}
    return {key: value for key, value in document.items() if key != along[0]}


def only(value: Any, wanted: Collection[Keys]) -> Any:
    """Return `value` with only the fields at the `wanted` key paths, leaving the original as is.

    Where a path meets a list, the rest of the path applies to every item.
    """
    if isinstance(value, list):
        return [only(item, wanted) for item in value]
    if not isinstance(value, dict) or () in wanted:
        return value
    inner = {key: [along[1:] for along in wanted if along[0] == key] for key in value}
    return {key: only(item, inner[key]) for key, item in value.items() if inner[key]}


def without(value: Any, fields: Collection[str]) -> Any:
    """Return `value` without the fields at these paths, leaving the original as is.

    A path that does not start with `$` is removed at every depth.
    """
    for field in fields if isinstance(value, dict | list) else ():
        parsed = parse(field if field.startswith("$") else f"$..{field}")
        if isinstance(parsed, tuple):
            value = omit(value, parsed) if parsed else None
            continue
        value = copied(value)
        for match in reversed(list(parsed.finditer(value))):
            holder: Any = match.parent and match.parent.obj
            del holder[match.parts[-1]]
    return value
