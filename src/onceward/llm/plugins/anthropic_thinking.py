"""Thinking blocks that are bound to their conversation.

The newest Claude models refuse a thinking block if the system prompt, the tools or any message
before it has changed. So each reply is stored with a hash of the request that led to it, and its
thinking is sent back only while that hash still matches.
"""

import hashlib

import orjson

from onceward._base.json_values import Json


class BoundThinking:
    """The thinking blocks of one request, each with the hash of the request that it answered."""

    def __init__(self) -> None:
        self._prefixes: dict[str | None, str | None] = {}
        self.prefix: str | None = None
        """The hash of this request, once `valid` has been called."""

    def note(self, blocks: list[Json], marks: Json) -> None:
        """Take an earlier reply's blocks, and what was stored with that reply."""
        if marks.get("restarts_thinking"):  # the provider had refused all that came before
            self._prefixes.clear()
        self._prefixes |= {_id_of(b): marks.get("prefix") for b in blocks if _is_thinking(b)}

    def forget(self) -> None:
        self._prefixes.clear()

    def valid(self, head: object, messages: list[Json]) -> list[Json]:
        """The messages without their stale thinking. `head` is the system prompt and the tools."""
        so_far, kept = hashlib.sha256(orjson.dumps(head)), []
        for message in messages:
            if any(map(_is_thinking, blocks := message["content"])):
                prefix = so_far.hexdigest()[:16]
                blocks = [b for b in blocks if not _is_thinking(b) or self._follows(b, prefix)]
            if blocks:
                kept.append(message | {"content": blocks})
                so_far.update(orjson.dumps(kept[-1]))
        self.prefix = so_far.hexdigest()[:16]
        return kept

    def _follows(self, block: Json, prefix: str) -> bool:
        return self._prefixes.get(_id_of(block)) == prefix


def _is_thinking(block: object) -> bool:
    return isinstance(block, dict) and block.get("type") in ("thinking", "redacted_thinking")


def _id_of(block: Json) -> str | None:
    return block.get("signature") or block.get("data")
