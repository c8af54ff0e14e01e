"""How often a real model takes the README's app from a typed request to exactly one payment.

    make model SIZE=3B && python -m benchmarks.real_model [ROUNDS]

The model is SmolLM3-3B under llama-server, with that server's own sampling. The user approves a
proposal only if it is the payment that they asked for, and types nothing more.
"""

import asyncio
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.llama import serving

REQUESTS = [
    ("Pay my landlord 900", "landlord", 900),
    ("Send 40 to the gym", "gym", 40),
    ("Please transfer 12.50 to Mum", "mum", 12.5),
    ("I owe the dentist 75. Can you pay that?", "dentist", 75),
    ("transfer 300 to savings", "savings", 300),
]


def readme_app():
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    source = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    exec(source, names := {"__name__": "readme"})
    return names["app"]


async def ending(runtime, who, request):
    """How one conversation ended, and its last result."""
    said, payee, amount = request
    me = {"session_id": who, "user_id": who}
    result = await runtime.chat(message=said, **me)
    if not (asked := result.confirmation):
        return "no proposal", result
    if asked.arguments["amount"] != amount or payee not in asked.arguments["to"].lower():
        return "wrong proposal", result
    result = await runtime.confirm(confirmation_id=asked.id, **me)
    paid = [each for each in await runtime.effects("succeeded") if each.user_id == who]
    assert len(paid) == 1, paid
    return "paid once" + ", and proposed it again" * bool(result.confirmation), result


async def measure(url, requests):
    endings, env = Counter(), {"OPENAI_BASE_URL": f"{url}/v1"}
    async with await readme_app().runtime(session_store="sqlite://", env=env) as runtime:
        for number, request in enumerate(requests):
            how, result = await ending(runtime, f"u{number}", request)
            print(f"{request[0]!r}: {how}. {result.error or result.message!r}", flush=True)
            endings[how] += 1
    return endings


if __name__ == "__main__":
    rounds = int(sys.argv[1]) if sys.argv[1:] else 4
    with tempfile.TemporaryDirectory() as folder, serving("3B", Path(folder)) as url:
        for how, count in asyncio.run(measure(url, REQUESTS * rounds)).most_common():
            print(f"{how}: {count} of {len(REQUESTS) * rounds}")
