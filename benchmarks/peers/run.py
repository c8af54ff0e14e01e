"""Measure Onceward beside its peers, each in an environment of its own, and print a table."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
FOLDER = Path(os.environ.get("PEERS_DIR") or ROOT / ".tools/peers")
UV = os.environ.get("UV", "uv")  # `uv run` sets it

PEERS = ("pydantic_ai", "openai_agents", "langgraph", "agno")
PACKAGES = {  # NAME_sqlite is for the stored turns only, so that it burdens no other figure
    "onceward": [f"onceward @ {ROOT.as_uri()}"],
    "floor": ["aiohttp", "orjson"],
    "floor_commits": ["aiohttp", "orjson"],
    "pydantic_ai": ["pydantic-ai-slim[openai]"],
    "pydantic_ai_sqlite": ["pydantic-ai-slim[openai]", "pydantic-ai-harness>=0.81"],
    "openai_agents": ["openai-agents"],
    "langgraph": ["langgraph", "langchain", "langchain-openai", "langgraph-checkpoint-sqlite"],
    "agno": ["agno", "openai"],
    "agno_sqlite": ["agno[sqlite]", "openai"],
    "agno_server": ["agno[os,sqlite]", "openai", "httptools", "uvloop"],  # for `make load`
}
# The drivers' whole environment, so that no key, proxy or tracing setting is inherited.
# After a peer has been upgraded, check it for new telemetry.
QUIET = {
    "AGNO_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
ROUND = ("sqlite", "cold") * 3 + ("approval", "stream")  # the short measurements vary the most
FIGURES = {
    "sqlite_ms": "Stored turn, ms",
    "sqlite_long_ms": "The same at 200 messages, ms",
    "approved_ms": "Approved action, ms",
    "chunk_burst_us": "Chunk, back to back, µs",
    "chunk_paced_us": "Chunk, 1 ms apart, µs",
    "cold_ms": "Import and construct, ms",
    "cold_rss_mb": "Memory then, MB",
    "first_turn_ms": "With the first turn, ms",
    "first_turn_rss_mb": "Memory after it, MB",
}


def python(name):
    return FOLDER / name / "bin/python"


def install(name):
    """A peer stays at the version that it was first installed at. Ours is always this checkout."""
    if not python(name).exists():
        subprocess.run([UV, "venv", "-q", "--python", sys.executable, FOLDER / name], check=True)
    options = ["-q", "--compile-bytecode", "--reinstall-package=onceward", "--python", python(name)]
    subprocess.run([UV, "pip", "install", *options, *PACKAGES[name]], check=True, cwd=FOLDER)


def version(name):
    package = re.match(r"[\w-]+", PACKAGES[name][0])[0]
    code = f"from importlib.metadata import version; print(version({package!r}))"
    return subprocess.check_output([python(name), "-c", code], text=True).strip()


@contextmanager
def model_server(*arguments):
    """Its base URL."""
    command = [sys.executable, HERE / "server.py", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.terminate()


def measure(name, mode, base_url):
    is_stored = mode in ("sqlite", "approval")
    home = f"{name}_sqlite" if is_stored and f"{name}_sqlite" in PACKAGES else name
    command = [python(home), HERE / "measure.py", name, mode, base_url]
    env = {**QUIET, "OPENAI_BASE_URL": base_url}
    return json.loads(subprocess.check_output(command, env=env, timeout=300))


def print_table(medians):
    peers = [name for name in medians if name in PEERS] if "onceward" in medians else []
    heads = [name if name.startswith("floor") else f"{name} {version(name)}" for name in medians]
    heads += ["best peer / onceward"] * bool(peers)
    print("| Median |", " | ".join(heads), "|\n|---" + "|--:" * len(heads) + "|")
    for key, label in FIGURES.items():
        cells = [f"{figures[key]:.1f}" for figures in medians.values()]
        if peers:
            cells.append(f"{min(medians[p][key] for p in peers) / medians['onceward'][key]:.1f}")
        print(f"| {label} |", " | ".join(cells), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["onceward", *PEERS, "floor", "floor_commits"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write every sample here")
    args = parser.parse_args()

    for home in PACKAGES:
        if home.removesuffix("_sqlite") in args.names:
            install(home)
    samples = {name: defaultdict(list) for name in args.names}
    with model_server() as base_url:
        for mode in ROUND * args.rounds:
            for name in args.names:  # interleaved, so that noise hits all alike
                for key, value in measure(name, mode, base_url).items():
                    samples[name][key].append(value)
    if args.json:
        args.json.write_text(json.dumps(samples, indent=1))
    print_table({n: {k: statistics.median(v) for k, v in s.items()} for n, s in samples.items()})


if __name__ == "__main__":
    main()
