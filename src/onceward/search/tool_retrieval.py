"""Chooses which tools to offer when an agent has more than a model should be shown at once."""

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
    """The searchable description of one tool."""

    name: str
    description: str
    hints: tuple[str, ...] = ()
    """The tool's title, trigger hints and keywords."""

    @property
    def text(self) -> str:
        """The name, description and hints, joined for indexing."""
        return " ".join((self.name, self.description, *self.hints))


class Retriever(Protocol):
    """Ranks an agent's tools by their relevance to a user's message.

    To use your own ranking, pass an object with this method as the runtime's `retriever` option.
    """

    async def retrieve(self, query: str, tools: Sequence[Candidate], limit: int) -> Iterable[str]:
        """Find the tools that best match a message.

        Args:
            query: The text of a user's message.
            tools: The tools to choose from, each with a `name`, a `description` and `hints`.
            limit: The largest number of names to return.

        Returns:
            Tool names, best match first. Unknown names are ignored. If there are fewer than
            `limit`, the runtime fills the remaining places with other tools.
        """


class LexicalRetriever:
    """The default retriever. Ranks tools by the words that they share with the query (BM25)."""

    async def retrieve(self, query: str, tools: Sequence[Candidate], limit: int) -> list[str]:
        """Return the names of up to `limit` tools that share a word with `query`, best first."""
        hits = index_of(tuple(tools)).search(query, limit)
        return [tools[hit.position].name for hit in hits]


class HybridRetriever:
    """A retriever that combines ranking by words with ranking by meaning (embeddings).

    The embedding model runs on this machine, and is loaded when the retriever is created.

    Args:
        model: A folder or a Hugging Face repository that holds `tokenizer.json` and
            `onnx/model.onnx`. A repository is downloaded once and then cached.

    Raises:
        OncewardError: The `embeddings` extra is not installed.
    """

    def __init__(self, model: str = DEFAULT_MODEL) -> None:
        self._embedder = embedder(model)
        self._vectors = lru_cache(maxsize=64)(self._embedder.vectors)

    async def retrieve(self, query: str, tools: Sequence[Candidate], limit: int) -> list[str]:
        """Return the names of up to `limit` of `tools`, with the best match for `query` first."""
        vectors = await in_thread(self._vectors, tuple(tool.text for tool in tools))
        by_meaning = await in_thread(self._embedder.nearest, query, vectors, 2 * limit)
        by_words = [hit.position for hit in index_of(tuple(tools)).search(query, 2 * limit)]
        return [tools[position].name for position in fused([by_words, by_meaning])[:limit]]


@lru_cache(maxsize=64)
def index_of(tools: tuple[Candidate, ...]) -> Index:
    """Return the cached full-text index of these tools."""
    return Index(tool.text for tool in tools)


async def shortlist(
    retriever: Retriever,
    tools: Sequence[Candidate],
    limit: int,
    messages: list[Json],
    pending: str | None,
    before: Sequence[str] = (),
) -> list[str]:
    """Return the names of up to `limit` tools to offer in the next model request.

    The names are in catalogue order, so that the same selection always gives the same prompt.
    Changing the selection invalidates the provider's whole prompt cache. The previous selection is
    therefore kept while it contains the pending tool and the top `limit // 4` matches (at least
    one) for the latest user message.

    Args:
        retriever: Ranks the tools for a message.
        tools: The agent's whole catalogue.
        limit: The largest number of tools to offer.
        messages: The conversation so far. Tools that it used recently are preferred.
        pending: The tool whose call is waiting for the user, if any. This tool is always offered.
        before: The names that were offered in the previous request.
    """
    names = {tool.name: position for position, tool in enumerate(tools)}
    recent = messages[-RECENT_MESSAGES:][::-1]
    used = [call["function"]["name"] for message in recent for call in tool_calls(message)]
    kept = list(dict.fromkeys(name for name in used if name in names))[: max(1, limit // 4)]
    chosen = [pending] if pending in names else []
    queries = (
        m["content"] for m in reversed(messages) if m["role"] == "user" and "metadata" not in m
    )
    is_usable = len(before) == limit and names.keys() >= {*before}
    # A follow-up such as "and tomorrow?" matches little, so the message before it is also used.
    for query in islice(queries, 2):
        found = [name for name in await retriever.retrieve(query, tools, limit) if name in names]
        if is_usable and {*chosen, *found[: max(1, limit // 4)]} <= {*before}:
            return list(before)
        is_usable = False
        chosen = list(dict.fromkeys(chain(chosen, found[:1], kept, found)))
        if len(chosen) >= limit:
            break
    # A request may share no word with the tool it needs, so other tools fill the remaining places.
    filled = dict.fromkeys(chain(filter(None, chosen), filter(names.__contains__, before), names))
    return sorted(islice(filled, limit), key=names.__getitem__)
