"""How often the right tool is among those offered, and how long choosing them takes.

    python benchmarks/routing.py FILE

FILE is JSON: `tools`, each with `id` and `description`, and `requests`, each with `message`
and the `tool` that it should reach.
"""

import asyncio
import json
import statistics
import sys
import time
from pathlib import Path

from onceward.search.tool_retrieval import Candidate, LexicalRetriever, shortlist

OFFERED = 20


async def measure(path):
    """The share of requests whose tool was offered, and the milliseconds that each took.

    Each request follows the one before as in a conversation, so an earlier list may be kept.
    """
    data = json.loads(Path(path).read_bytes())
    tools = tuple(Candidate(tool["id"], tool["description"]) for tool in data["tools"])
    hits, times, offered = 0, [], []
    for request in data["requests"]:
        messages, began = [{"role": "user", "content": request["message"]}], time.perf_counter()
        offered = await shortlist(LexicalRetriever(), tools, OFFERED, messages, None, offered)
        times.append((time.perf_counter() - began) * 1000)
        hits += request["tool"] in offered
    return hits / len(times), times


if __name__ == "__main__":
    recall, (first, *rest) = asyncio.run(measure(sys.argv[1]))
    print(f"Right tool among {OFFERED}: {recall:.1%} of {len(rest) + 1} requests")
    print(f"Each request: median {statistics.median(rest):.2f} ms, slowest {max(rest):.2f} ms")
    print(f"The first, which builds the index: {first:.0f} ms")
