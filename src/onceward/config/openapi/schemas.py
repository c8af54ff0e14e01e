"""Converts OpenAPI's schemas into self-contained JSON Schema."""

import re
from collections import Counter
from typing import Any

from onceward._base.json_values import Json, dumps
from onceward.config.openapi import keywords
from onceward.config.openapi.keywords import required_in
from onceward.config.openapi.references import References

INLINE_DEPTH = 6
"""Nested references are inlined to this depth. Deeper ones are put in `$defs`."""
MAX_OWN = 20
"""A tool that reaches more schemas than this shares them with other tools, and has no copies."""


class Schemas:
    """Reads the schemas of one API description."""

    def __init__(self, references: References) -> None:
        self.follow = references.follow
        self._references = references
        self.shared: Json = {}
        """The converted schemas that tools share, by their names."""
        self._shared_names: dict[str, str] = {}

    def flattened(self, written: Any, depth: int = 0) -> Json:
        """Return a schema with its `allOf` parts merged, provided that they are plain objects."""
        schema = self.follow(written)
        if depth > INLINE_DEPTH or not schema.get("allOf"):
            return schema
        parts = [self.flattened(part, depth + 1) for part in schema["allOf"]]
        parts.append({key: value for key, value in schema.items() if key != "allOf"})
        if any(part.get(key) for part in parts for key in keywords.LISTS):
            return schema
        merged: Json = {key: value for part in parts for key, value in part.items()}
        fields: Json = {}
        for name, field in (pair for part in parts for pair in _fields(part).items()):
            fields[name] = {"allOf": [fields[name], field]} if name in fields else field
        required = [name for part in parts for name in required_in(part)]
        return merged | {"properties": fields, "required": required} if fields else merged

    def writable(self, schema: Json) -> Json:
        """Return an object's schema without the `readOnly` fields, which only the server sets."""
        whole = self.flattened(schema) if "allOf" in schema else schema
        fields = _fields(whole)
        if not (read_only := {name for name in fields if self._is_read_only(fields[name])}):
            return schema
        return whole | {
            "properties": {name: field for name, field in fields.items() if name not in read_only},
            "required": [name for name in required_in(whole) if name not in read_only],
        }

    def kinds(self, schema: Any) -> set[str]:
        """Return the JSON types that a schema allows, in any `anyOf` or `oneOf` branch too."""
        kinds: set[str] = set()
        for each in self.branches(schema):
            kinds.update([said] if isinstance(said := each.get("type", ()), str) else said)
            kinds.update(["object"] if each.keys() & {"properties", "additionalProperties"} else [])
        return kinds

    def branches(self, schema: Any) -> list[Json]:
        """Return a schema, and each branch of its `anyOf`, `oneOf` or unmerged `allOf`."""
        known = self.flattened(schema)
        inner = [each for key in ("anyOf", "oneOf", "allOf") for each in known.get(key) or ()]
        return [known, *map(self.flattened, inner)]

    def standalone(self, schema: Json, ignored: set[str]) -> Json:
        """Return a schema that refers only to its own `$defs`, or else to those in `shared`.

        Keywords with an invalid value are left out, and added to `ignored`.
        """
        if len(uses := self._uses(schema)) <= MAX_OWN:
            once = {reference for reference, count in uses.items() if count == 1}
            result, definitions = self._converted(schema, once, {}, ignored)
            return result | {"$defs": definitions} if definitions else result
        result, definitions = self._converted(
            schema, set(), names := {**self._shared_names}, ignored
        )
        self._shared_names, self.shared = names, self.shared | definitions
        return result

    def _converted(
        self, schema: Json, inlined: set[str], names: dict[str, str], ignored: set[str]
    ) -> tuple[Json, Json]:
        """Return a converted schema, and a definition for each name that it adds to `names`."""
        waiting: list[str] = []
        taken = {*names.values()}

        def convert(node: Any, depth: int) -> Any:
            if not isinstance(node, dict):
                return node if isinstance(node, bool) else {}
            own = self._modern(node, is_inputs=node is schema)
            own = keywords.with_subschemas(own, lambda inner: convert(inner, depth))
            invalid = keywords.invalid_keywords(own)
            ignored.update(f"{key} {dumps(own[key])[:60]}" for key in invalid)
            own = {key: value for key, value in own.items() if key not in invalid}
            if isinstance(reference := own.pop("$ref", None), str):
                own = _beside(referred(reference, depth), own)
            return keywords.or_null(own) if keywords.is_nullable(node) else own

        def referred(reference: str, depth: int) -> Any:
            if reference in inlined and depth < INLINE_DEPTH:
                return convert(self._references.target(reference), depth + 1)
            if reference not in names:
                name = re.sub(r"[^A-Za-z0-9_.-]", "_", reference.rstrip("#").rpartition("/")[2])
                names[reference] = f"{name}_{len(names)}" if name in taken else name
                taken.add(names[reference])
                waiting.append(reference)
            return {"$ref": f"#/$defs/{names[reference]}"}

        result, definitions = convert(schema, 0), {}
        for reference in waiting:  # `convert` appends to this list during the loop.
            definitions[names[reference]] = convert(self._references.target(reference), 0)
        return result, definitions

    def _modern(self, schema: Json, *, is_inputs: bool) -> Json:
        """A parameter stays an input even if its schema is `readOnly`, as that of an id may be."""
        return keywords.modern(schema if is_inputs else self.writable(schema))

    def _is_read_only(self, field: Any) -> bool:
        known = self.follow(field)
        return any(self.follow(each).get("readOnly") for each in (known, *known.get("allOf", ())))

    def _uses(self, schema: Json) -> Counter[str]:
        """Count the uses of each reference that `schema` reaches, until there are too many."""
        uses: Counter[str] = Counter()
        waiting = [schema]
        for node in waiting:
            if isinstance(node, dict) and len(uses) <= MAX_OWN:
                own = self._modern(node, is_inputs=node is schema)
                keywords.with_subschemas(own, waiting.append)
                if isinstance(reference := own.get("$ref"), str):
                    uses[reference] += 1
                    waiting += [self._references.target(reference)] if uses[reference] == 1 else []
        return uses


def _fields(schema: Json) -> Json:
    return schema.get("properties") or {}


def _beside(target: Any, own: Json) -> Json:
    """Return a schema that says what a reference's target and the keywords beside it both say."""
    if not isinstance(target, dict):
        return own if target else {"not": {}}
    is_clash = target.keys() & own.keys() & {"properties", "required", "items", *keywords.LISTS}
    return {"allOf": [target, own]} if is_clash else target | own
