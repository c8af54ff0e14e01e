"""Knowledge search, for recall and for time at 20,000 passages, and a warm call of inline code.

python benchmarks/tools.py
"""

import asyncio
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from onceward import Agent, App, InlineTool, KnowledgeTool

GUIDE = Path(__file__).parents[1] / "examples/hotel/knowledge"
QUESTIONS = json.loads(Path(__file__).with_name("knowledge_questions.json").read_bytes())
SETS = ("sampled", "reworded")


async def timed(tool, calls, cache):
    """Each call's data, and the milliseconds that its whole turn took."""
    app = App(name="Benchmark", agents=[Agent(name="A", tools=[tool])])
    results, times = [], []
    env = {"ONCEWARD_CACHE_DIR": str(cache)}
    async with app.open(database="sqlite://", env=env) as runtime:
        for number, arguments in enumerate([calls[0], *calls]):
            began = time.perf_counter()
            result = await runtime.session(f"s{number}").invoke("t", arguments)
            times.append((time.perf_counter() - began) * 1000)
            assert result.status == "completed", result.error
            results.append(result.data)
    return results[1:], times[1:]


async def ask(folder, questions, is_hybrid, cache):
    """How many questions had their passage in the top five, and the times."""
    tool = KnowledgeTool("t", sources=[folder], embeddings=is_hybrid)
    results, times = await timed(tool, [{"query": question} for question in questions], cache)
    headings = ([passage["place"].split(" > ")[-1] for passage in found] for found in results)
    return sum(map(list.__contains__, headings, questions.values())), times


def large_set(folder):
    """20,000 passages of 60 of the guide's words. So few words make each query match many."""
    words = " ".join(page.read_text() for page in sorted(GUIDE.iterdir())).replace("#", "").split()
    choices = random.Random(1).choices
    folder.mkdir()
    for number in range(200):
        sections = (f"# Part {n}\n{' '.join(choices(words, k=60))}\n" for n in range(100))
        (folder / f"{number}.md").write_text("".join(sections))
    return folder


def spread(times):
    return f"median {statistics.median(times):.1f} ms, slowest {max(times):.1f} ms"


async def main(scratch):
    for language in ("javascript", "python"):
        tool = InlineTool("t", effect="read-only", language=language, code="return 1")
        print(f"Inline {language}: {spread((await timed(tool, [{}] * 200, scratch))[1])}")
    large = large_set(scratch / "large")
    for name, is_hybrid in (("Full text", False), ("Hybrid", True)):
        for group in SETS:
            hits, _ = await ask(GUIDE, QUESTIONS[group], is_hybrid, scratch)
            print(f"{name}, {group}: {hits} of {len(QUESTIONS[group])} in the top 5")
        _, times = await ask(large, QUESTIONS["sampled"], is_hybrid, scratch)
        print(f"{name} at 20,000 passages: {spread(times)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
