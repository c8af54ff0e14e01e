"""`make simulate`: seeded worlds until enough faults have struck, and then the mutations."""

import argparse
import itertools
import multiprocessing
import sys
from collections import Counter

from tests.simulation.mutations import MUTATIONS, first_violation_without
from tests.simulation.world import simulate


def survive(faults, first_seed):
    """Print what the worlds met, or the first violation. Return whether there was none."""
    struck, endings = Counter(), Counter()
    with multiprocessing.Pool() as pool:
        for first in itertools.count(first_seed, 8):
            for report in pool.imap(simulate, range(first, first + 8)):
                if report.violations:
                    print(f"Seed {report.seed}: {report.violations[0]}")
                    print(f"Replay it with: make simulate REPLAY={report.seed}")
                    return False
                struck += report.faults
                endings += report.endings
            if struck.total() >= faults:
                break
    for name, count in sorted(struck.items()):
        print(f"{count:9,}  {name}")
    print(f"{struck.total():9,}  faults in {report.seed - first_seed + 1:,} worlds, no violation")
    print(
        f"{endings.total():9,}  effects:", ", ".join(f"{n:,} {s}" for s, n in endings.most_common())
    )
    return True


def catch_mutations():
    """Remove each rule in turn. Return whether the simulation noticed every time."""
    found = {rule: first_violation_without(rule) for rule in MUTATIONS}
    for rule, violation in found.items():
        print(f"\nWithout the rule that {rule}:\n    {violation or 'NOTHING WAS NOTICED'}")
    return all(found.values())


def replay(seed):
    report = simulate(seed)
    print(*report.log, sep="\n")
    return not report.violations


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--faults", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0, help="the first world's seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one world's whole log")
    parser.add_argument("--mutations", action="store_true", help="also remove each rule in turn")
    asked = parser.parse_args()
    if asked.replay is not None:
        return replay(asked.replay)
    return survive(asked.faults, asked.seed) and (not asked.mutations or catch_mutations())


if __name__ == "__main__":
    sys.exit(not main())
