"""The table in docs/frameworks.md: races and kills of real processes, without and with a ledger."""

import asyncio
import json
import re
import signal
import sys

import pytest

from tests.integrations.resume import shop
from tests.support.programs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

REFUND = ("refund", {"order": "A7"})
TITLES = {
    "PydanticAI": "Pydantic AI",
    "OpenAIAgents": "OpenAI Agents SDK",
    "LangChain": "LangChain",
}


class Trial:
    """One refund that waits for approval, in a folder of its own."""

    def __init__(self, framework, folder, mode):
        self.setting = (framework, folder, mode)
        self.folder = folder

    async def pause(self):
        self.folder.mkdir()
        async with shop(*self.setting) as agent:
            (self.folder / "paused").write_text((await agent.ask(REFUND)).stored)
        assert self.refunds() == 0
        return self

    def refunds(self):
        return len((self.folder / "refunds").read_text().splitlines())

    async def approve_in_a_process(self, fault):
        command = [
            sys.executable,
            "-m",
            "tests.integrations.resume",
            *map(str, self.setting),
            fault,
        ]
        process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=-1)
        try:
            printed, _ = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        assert process.returncode == (0 if fault == "race" else -signal.SIGKILL)
        return printed and json.loads(printed)

    async def kill_and_resume(self, moment):
        await self.approve_in_a_process(moment)
        assert self.refunds() == 1
        async with shop(*self.setting) as agent:
            return await agent.resume((self.folder / "paused").read_text(), True)

    async def ask_again(self, after):
        before = self.refunds()
        async with shop(*self.setting) as agent:
            await agent.resume((await agent.ask(REFUND, after=after)).stored, True)
        return self.refunds() - before


def documented(framework, mode):
    title = TITLES[framework] + (", with Onceward" if mode == "ledger" else "")
    page = (ROOT / "docs/frameworks.md").read_text()
    return re.search(rf"^\| {title} \| (\d.*) \|$", page, re.M)[1].split(" | ")


@pytest.mark.parametrize("mode", ["alone", "ledger"])
@pytest.mark.parametrize("framework", TITLES)
async def test_how_often_one_approved_refund_is_paid(framework, mode, tmp_path):
    race, inside, after = [await Trial(framework, tmp_path / n, mode).pause() for n in "abc"]
    first, second = await asyncio.gather(*(race.approve_in_a_process("race") for _ in range(2)))
    killed_inside = await inside.kill_and_resume("in the tool")
    killed_after = await after.kill_and_resume("after the tool")
    counts = [
        race.refunds(),
        inside.refunds(),
        after.refunds(),
        await after.ask_again(killed_after),
    ]
    assert [cell.split(",")[0] for cell in documented(framework, mode)] == list(map(str, counts))
    if mode == "ledger":
        assert counts == [1, 1, 1, 1]
        assert first == second
        assert (first["told"], [state for _, state in first["effects"]]) == (
            ["Refunded."],
            ["succeeded"],
        )
        assert [each.state for each in killed_inside.effects] == ["unknown"]
        assert "may or may not have taken effect" in killed_inside.told[0]
        assert [each.state for each in killed_after.effects] == ["succeeded"]
        assert killed_after.told == ["Refunded."]


@pytest.mark.parametrize("framework", ["PydanticAI", "OpenAIAgents", "LangGraph"])
async def test_an_idempotent_tool_finds_out_what_the_killed_process_did(framework, tmp_path):
    trial = await Trial(framework, tmp_path / "trial", "idempotent").pause()
    turn = await trial.kill_and_resume("in the tool")
    assert [(each.state, each.sends) for each in turn.effects] == [("succeeded", 2)]
    assert (trial.refunds(), turn.told) == (1, ["Refunded."])
