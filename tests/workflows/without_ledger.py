"""Run a workflow example with its step calling the tool directly, as with the engine alone.

python without_ledger.py EXAMPLE WORKFLOW_ID ORDER
"""

import importlib
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

from onceward import EffectState


class NoLedger:
    """Takes the place of `Ledger`. It stores nothing, and ignores the key."""

    @staticmethod
    def open(url, tools):
        async def run(name, arguments, **_):
            return call(tools, arguments)

        return nullcontext(SimpleNamespace(run=run))

    @staticmethod
    def open_sync(url, tools):
        return nullcontext(SimpleNamespace(run=lambda name, arguments, **_: call(tools, arguments)))


def call(tools, arguments):
    [tool] = tools
    return SimpleNamespace(id="", state=EffectState.SUCCEEDED, summary=tool(**arguments))


if __name__ == "__main__":
    path, *arguments = sys.argv[1:]
    sys.path.insert(0, str(Path(path).parent))
    example = importlib.import_module(Path(path).stem)
    example.Ledger = NoLedger
    example.main(*arguments)
