"""Decides which of Claude's earlier thinking blocks can be sent back.

The newest Claude models reject a thinking block if the system prompt, the tools or any message
before the block has changed. Each reply is therefore stored with a hash of the request that
produced it, and its thinking is sent back only while that hash still matches.
"""

import hashlib

import orjson

from onceward._base.json_values import Json


class BoundThinking:
    """Tracks each thinking block with the hash of the request that produced the block."""

    def __init__(self) -> None:
        self._prefixes: dict[str | None, str | None] = {}
        self.prefix: str | None = None
        """The hash of this request, once `valid` has been called."""

    def note(self, blocks: list[Json], provider_data: Json) -> None:
        """Record the thinking blocks of an earlier reply, with the hash stored with that reply."""
        if provider_data.get("restarts_thinking"):  # the provider rejected all earlier thinking
            self._prefixes.clear()
        prefix = provider_data.get("prefix")
        self._prefixes |= {_id_of(b): prefix for b in blocks if _is_thinking(b)}

    def forget(self) -> None:
        """Treat all the thinking blocks recorded so far as stale."""
        self._prefixes.clear()

    def valid(self, head: object, messages: list[Json]) -> list[Json]:
        """Return the messages without stale thinking. `head` is the system prompt and the tools."""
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
