"""Follows docs/tutorial.md: writes its files, types its commands, and clicks what it says."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.model_server import unused_port
from tests.support.programs import ROOT, program

pytestmark = pytest.mark.heavy

PROMPT = r"^(?:> |Approve\? \[y/n\] )(.*)$"
OPENING = r"\ANo language model is in use.*\n/attach .*\n"


def as_script(page, ports):
    """Return the page as one shell script, and the output that it shows for each command.

    Blocks marked `shell` are left out. They install Onceward, and stop the servers.
    """
    lines, shown, ports = ["set -e"], [], iter(ports)
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
        if language == "console":
            for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                typed = "".join(f"{line}\n" for line in re.findall(PROMPT, output, re.M))
                lines += [
                    f"{command} >../{len(shown)}.out 2>&1 < <(printf %s {shlex.quote(typed)})"
                ]
                shown += [output]
        elif language == "sh":
            lines += [text]
            if text.endswith("&\n"):
                lines += [f"until curl -so /dev/null 127.0.0.1:{next(ports)}; do sleep 0.2; done"]
        elif language != "shell":
            path = Path(text.splitlines()[0].removeprefix("# "))
            lines += [f"mkdir -p {path.parent}", f"printf %s {shlex.quote(text)} >{path}"]
    return "\n".join([*lines, "echo", "wait"]), shown


@contextmanager
def running(script, folder):
    """Run the script up to its first line of output, and keep its servers until the block ends."""
    folder.mkdir()
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    options = {"cwd": folder, "env": env, "stdout": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([program("bash"), "-c", script], text=True, **options) as shell:
        try:
            yield shell.stdout.readline()
        finally:
            os.killpg(shell.pid, signal.SIGTERM)
            shell.stdout.read()  # ends when every server has


async def test_the_tutorial_from_an_empty_folder_to_a_reviewed_refund(console, tmp_path):
    program("curl")
    platform, website = unused_port(), unused_port()
    ports = {"8800": str(platform), "8000": str(website)}
    page = re.sub("8800|8000", lambda old: ports[old[0]], (ROOT / "docs/tutorial.md").read_text())
    script, shown = as_script(page, [platform, website])
    shop_url, inbox_url = re.findall(r"<(http://.*?)>", page)

    async with console.beside(running(script, tmp_path / "shop")) as new_reviewer:
        for number, expected in enumerate(shown):
            printed = (tmp_path / f"{number}.out").read_text()
            pattern = ".+".join(map(re.escape, re.split("(?:5d0c)?…", expected)))
            if not re.match(OPENING, expected):
                printed = re.sub(OPENING, "", printed)
            assert re.fullmatch(pattern, printed), printed

        console.expects("404")  # the shop has no icon
        await console.open(shop_url)
        await console.go("Sign in")
        await console.say("Cancel an order")
        await console.button("Oak table").click()
        await console.button("Confirm").click()
        await console.shows("Under review", ".action")

        staff = await console.tab()
        staff.expects("401")
        await staff.open(inbox_url, re.search(r'"key":"(.*?)"', new_reviewer)[1])
        await staff.go("Cancellation: 900")
        await staff.button("Approve and run").click()
        await console.shows("Done", ".action")
        await console.shows("$900 is on its way back", ".action")
