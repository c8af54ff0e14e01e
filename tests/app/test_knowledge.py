import logging
from pathlib import Path

import pytest

from agent_runtime import AgentRuntimeError, HybridRetriever
from agenticai_core.designtime.models import Tool
from benchmarks.tools import GUIDE, QUESTIONS, ask
from onceward.search.tool_retrieval import Candidate
from tests.support import documents
from tests.support.apps import User
from tests.support.programs import onceward

TOOL = Tool(name="search", type="KNOWLEDGE")


@pytest.fixture
def folder(caplog):
    caplog.set_level(logging.INFO, "agent_runtime.knowledge")
    Path("knowledge").mkdir()
    return Path("knowledge")


async def found(runtime, query):
    return (await User(runtime).invoke("search", {"query": query})).data


@pytest.mark.heavy
async def test_each_format_gives_passages_with_their_place(start, folder):
    (folder / "a.md").write_text(
        "# Fruit\n## Red\nCherries.\n```\n# no heading\n```\n## Blue\nSloes."
    )
    (folder / "b.TXT").write_text("Crème brûlée.\r\nTurnips.", "utf-16")
    (folder / "c.html").write_text(
        "<script>sloes</script><h1>Nuts</h1><p>Wal<b>nut</b>s &amp; pecans"
    )
    (folder / "d.pdf").write_bytes(documents.pdf("Cover", "Rhubarb is sour."))
    (folder / "e.docx").write_bytes(documents.word("Herbs", "Parsley.", ["Thyme", "2 kg"]))
    runtime = await start(TOOL)
    for query, file, place, text in [
        ("sloe", "a.md", "Fruit > Blue", "Sloes."),
        ("cherry", "a.md", "Fruit > Red", "Cherries.\n```\n# no heading\n```"),
        ("creme", "b.TXT", "", "Crème brûlée.\nTurnips."),
        ('"pecans" OR (', "c.html", "Nuts", "Walnuts & pecans"),
        ("rhubarb", "d.pdf", "page 2", "Rhubarb is sour."),
        ("thyme", "e.docx", "Herbs", "Parsley.\n\nThyme | 2 kg"),
    ]:
        passage = {"file": f"knowledge/{file}", "place": place, "text": text}
        assert await found(runtime, query) == [passage]


async def test_a_long_text_is_cut_and_nothing_is_lost(start, folder):
    text = "Word " * 500 + "x" * 2000 + ". " + "A sentence. " * 200
    (folder / "long.txt").write_text(text)
    passages = await found(await start(TOOL.model_copy(update={"top_k": 50})), "long")
    assert max(len(each["text"]) for each in passages) <= 900
    assert sorted("".join(p["text"] for p in passages).replace(" ", "")) == sorted(
        text.replace(" ", "")
    )


async def test_unreadable_files_are_named_and_skipped(start, folder, caplog):
    (folder / "scan.pdf").write_bytes(documents.pdf(None))
    (folder / "locked.pdf").write_bytes(documents.pdf("Secret", password="pw"))
    (folder / "torn.pdf").write_bytes(documents.pdf("Torn")[:200])
    (folder / "good.md").write_text("Apples.")
    for _ in range(2):
        caplog.clear()
        assert await found(await start(TOOL), "apples")
        locked, scan, torn = (r.message for r in caplog.records if r.levelname == "WARNING")
        assert locked == "Skipped knowledge/locked.pdf: it is encrypted."
        assert scan == "Skipped knowledge/scan.pdf: it has no text, so it may be a scan."
        assert torn.startswith("Skipped knowledge/torn.pdf: it is damaged")


async def test_only_changed_files_are_indexed_again(start, folder, caplog):
    for name in ("apple", "pear", "plum"):
        (folder / f"{name[:2]}.md").write_text(name)
    await start(TOOL)
    caplog.clear()
    (folder / "pe.md").write_text("quince")
    (folder / "pl.md").unlink()
    runtime = await start(TOOL)
    assert caplog.messages == ["Indexing knowledge/pe.md (1 of 1)"]
    assert {p["text"] for p in await found(runtime, "apple pear plum quince")} == {
        "apple",
        "quince",
    }


async def test_a_missing_source_is_refused(start):
    with pytest.raises(AgentRuntimeError, match="source knowledge does not exist"):
        await start(TOOL)


@pytest.mark.parametrize(
    ("is_hybrid", "share"), [(False, 0.8), pytest.param(True, 0.9, marks=pytest.mark.slow)]
)
async def test_the_right_passage_is_usually_in_the_top_five(is_hybrid, share, tmp_path):
    questions = QUESTIONS["sampled"] | QUESTIONS["reworded"]
    assert (await ask(GUIDE, questions, is_hybrid, tmp_path))[0] >= share * len(questions)


@pytest.mark.slow
async def test_tools_can_be_retrieved_by_meaning():
    tools = [Candidate("a", "Book a taxi"), Candidate("b", "Forecast rain"), Candidate("c", "Pay")]
    assert await HybridRetriever().retrieve("do I need an umbrella", tools, 1) == ["b"]


@pytest.mark.heavy
def test_the_hotel_example():
    done = onceward("chat", GUIDE.parent, typed="pets?\ndog\nquote a price\n7")
    assert "Indexing knowledge/rooms.md (7 of 7)" in done.stderr
    assert "Dogs are welcome" in done.stdout
    assert "pounds: 714" in done.stdout
