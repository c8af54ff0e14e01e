"""Choosing which tools to offer, when an agent has more than a model should be shown at once."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple, Protocol

from onceward._base.json_values import Json
from onceward._base.threads import in_thread
from onceward.llm.calls import tool_calls
from onceward.search.embeddings import DEFAULT_MODEL, embedder
from onceward.search.index import Index, fused

RECENT_MESSAGES = 12


class Candidate(NamedTuple):
    name: str
    description: str
    hints: tuple[str, ...] = ()
    """Its title, trigger hints and keywords."""

    @property
    def text(self) -> str:
        return " ".join((self.name, self.description, *self.hints))


class Retriever(Protocol):
    async def retrieve(self, query: str, tools: Sequence[Candidate], limit: int) -> Iterable[str]:
        """The names of up to `limit` of these tools, best first."""


class LexicalRetriever:
    async def retrieve(self, query: str, tools: Sequence[Candidate], limit: int) -> list[str]:
        hits = index_of(tuple(tools)).search(query, limit)
        return [tools[hit.position].name for hit in hits]


class HybridRetriever:
    """Ranks by meaning as well as by words. It needs the `embeddings` extra."""

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self._embedder = embedder(model)
        self._vectors = lru_cache(maxsize=64)(self._embedder.vectors)

    async def retrieve(self, query: str, tools: Sequence[Candidate], limit: int) -> list[str]:
        vectors = await in_thread(self._vectors, tuple(tool.text for tool in tools))
        by_meaning = await in_thread(self._embedder.nearest, query, vectors, 2 * limit)
        by_words = [hit.position for hit in index_of(tuple(tools)).search(query, 2 * limit)]
        return [tools[position].name for position in fused([by_words, by_meaning])[:limit]]


@lru_cache(maxsize=64)
def index_of(tools: tuple[Candidate, ...]) -> Index:
    return Index(tool.text for tool in tools)


async def shortlist(
    retriever: Retriever,
    tools: Sequence[Candidate],
    limit: int,
    messages: list[Json],
    pending: str | None,
    before: Sequence[str] = (),
) -> list[str]:
    """Up to `limit` names, in the catalogue's order, so that equal lists make equal prompts.

    Another list costs the whole prompt cache. So the one offered `before` stands while it holds
    the pending tool and the best quarter of the matches for the latest message.
    """
    names = {tool.name: position for position, tool in enumerate(tools)}
    recent = messages[-RECENT_MESSAGES:][::-1]
    used = [call["function"]["name"] for message in recent for call in tool_calls(message)]
    kept = list(dict.fromkeys(name for name in used if name in names))[: max(1, limit // 4)]
    chosen = [pending] if pending in names else []
    said = (m["content"] for m in reversed(messages) if m["role"] == "user" and "metadata" not in m)
    is_usable = len(before) == limit and names.keys() >= {*before}
    for query in islice(said, 2):  # "and tomorrow?" says little, so the message before fills up
        found = [name for name in await retriever.retrieve(query, tools, limit) if name in names]
        if is_usable and {*chosen, *found[: max(1, limit // 4)]} <= {*before}:
            return list(before)
        is_usable = False
        chosen = list(dict.fromkeys(chain(chosen, found[:1], kept, found)))
        if len(chosen) >= limit:
            break
    # A request may share no word with its tool, so places that are left go to any others.
    filled = dict.fromkeys(chain(filter(None, chosen), filter(names.__contains__, before), names))
    return sorted(islice(filled, limit), key=names.__getitem__)
