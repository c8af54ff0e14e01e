"""Resolves the references in an API description, which may be spread over local files."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urljoin, urlsplit

from onceward._base.json_schema import keys_of
from onceward._base.json_values import Json
from onceward._base.schemas import pointer
from onceward.config.document import Document
from onceward.errors import OncewardError

MAX_BYTES = 64 * 2**20
"""The most that all the files of one description may hold together."""
MAX_FILES = 10_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_STARTS_A_SCHEMA = ("$id", "$recursiveAnchor", "$defs", "definitions")


class Unsupported(Exception):
    """An operation cannot be imported. The message gives the reason."""


class References:
    """Reads a description's files when they are first referred to.

    Each reference in a file is rewritten to an absolute one, so that any part can be understood
    wherever it came from. No URL is fetched, and no file outside the description's folder and the
    working directory is read.
    """

    def __init__(self, document: Document) -> None:
        path = Path(document.name).resolve()
        self._folders = path.parent, Path.cwd().resolve()
        self._files: dict[str, Any] = {}
        self._named: dict[str, str] = {}
        """Where each schema with an `$id` or an anchor is."""
        self._room = MAX_BYTES
        self.root: Json = self._add(path.as_uri(), document.value)

    def follow(self, value: Any) -> Json:
        """Return the object at the end of a chain of references, or `{}` if there is no object."""
        return found if isinstance(found := self.followed(value), dict) else {}

    def followed(self, value: Any) -> Any:
        """Return the value at the end of a chain of references."""
        seen = set()
        while isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
            if reference in seen:
                raise Unsupported(f"{self._short(reference)} refers only to itself")
            seen.add(reference)
            own = {key: item for key, item in value.items() if key != "$ref"}
            value = target | own if isinstance(target := self.target(reference), dict) else target
        return value

    def target(self, reference: str) -> Any:
        """Return what one reference names."""
        uri, _, fragment = reference.partition("#")
        if uri not in self._files and uri not in self._named:
            self._read(uri)
        if fragment and not fragment.startswith("/"):  # an anchor
            place = self._named.get(reference, reference)
        else:
            place = self._named.get(uri, f"{uri}#") + fragment
        uri, _, fragment = place.partition("#")
        value: Any = self._files.get(uri)
        try:
            if fragment and not fragment.startswith("/"):
                raise LookupError
            for key in keys_of(unquote(fragment)):
                if isinstance(value, dict) and key not in value and "$ref" in value:
                    value = self.followed(value)
                value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            missing = f"it refers to {self._short(reference)}, which is not in the document"
            raise Unsupported(missing) from None
        return value

    def _read(self, uri: str) -> None:
        from urllib.request import url2pathname

        parts, short = urlsplit(uri), self._short(uri)
        if parts.scheme != "file" or parts.netloc:
            raise Unsupported(f"it refers to {uri}, and no URL is fetched. Use a local copy")
        path = Path(url2pathname(parts.path)).resolve()
        if not any(map(path.is_relative_to, self._folders)):
            raise Unsupported(f"it refers to {short}. Run the import in a folder that holds that")
        if path.suffix.lower() not in (".json", ".yaml", ".yml") or not path.is_file():
            raise Unsupported(f"it refers to {short}, where there is no JSON or YAML file")
        self._room -= path.stat().st_size
        if self._room < 0 or len(self._files) >= MAX_FILES:
            raise Unsupported(
                f"the description has over {MAX_FILES:,} files or {MAX_BYTES >> 20} MB"
            )
        try:
            self._add(uri, Document.read(path, MAX_BYTES).value)
        except OncewardError as error:
            self._room += path.stat().st_size
            raise Unsupported(error.details["problems"][0].rstrip(".")) from None

    def _add(self, uri: str, value: Any) -> Any:
        self._files[uri] = value
        self._make_absolute(value, uri, (), ((), {}))
        return value

    def _make_absolute(
        self, node: Any, uri: str, keys: tuple[str | int, ...], schema: tuple[tuple[Any, ...], Json]
    ) -> None:
        """Rewrite references in place. `schema` is the nearest schema that is a root of its own."""
        if isinstance(node, dict):
            is_mapping = keys[-1:] == ("properties",)  # its keys are names, and not keywords
            if not is_mapping and not node.keys().isdisjoint(_STARTS_A_SCHEMA):
                schema = keys, node
            for keyword, prefix in (("$id", ""), ("$anchor", "#"), ("$dynamicAnchor", "#")):
                if isinstance(name := node.get(keyword), str):
                    place = f"{uri}#{quote(pointer(keys))}"
                    self._named.setdefault(urljoin(uri, prefix + name), place)
            for keyword in (each for each in _REFERENCES if isinstance(node.get(each), str)):
                node["$ref"] = _absolute(node.pop(keyword), uri, *schema)
        if isinstance(node, dict | list):
            for key, item in node.items() if isinstance(node, dict) else enumerate(node):
                if isinstance(item, dict | list):
                    self._make_absolute(item, uri, (*keys, key), schema)

    def _short(self, reference: str) -> str:
        """Return a reference much as its author wrote it."""
        own = reference.removeprefix(next(iter(self._files)))
        return unquote(own.removeprefix(f"{self._folders[0].as_uri()}/").removeprefix("file://"))


def _absolute(reference: str, uri: str, keys: tuple[Any, ...], schema: Json) -> str:
    if not reference.startswith("#"):
        return urljoin(uri, reference.replace("\\", "/"))
    first = next(iter(keys_of(reference)), None)
    is_within = reference == "#" or (
        first in ("$defs", "definitions", "properties") and first in schema
    )
    return f"{uri}#{quote(pointer(keys)) if is_within else ''}{reference[1:]}"
