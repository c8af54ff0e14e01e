"""Servers under load, on loopback. Each part prints its own figures, and any error ends the run."""

import argparse
import resource
import tempfile
from pathlib import Path

from benchmarks.load.conversations import capacity, cpu, latency, memory
from benchmarks.load.database import postgres
from benchmarks.load.waiting import queue, streams

parts = {part.__name__: part for part in (latency, cpu, memory, capacity, streams, queue, postgres)}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default, all")
_, most = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65_536), most))
for name in parser.parse_args().parts or parts:
    with tempfile.TemporaryDirectory() as folder:
        parts[name](Path(folder))
