"""The seeded source of every choice in one simulated world, with its clock and its log."""

import asyncio
import random
from collections import Counter
from datetime import UTC, datetime

from tests.simulation.scheduler import current_process

START_MS = 1_900_000_000_000


class Chance(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.faults = Counter()
        self.log = []
        self.is_calm = False
        # Each world has its own mix, because a fault that is always frequent hides the others.
        self._weights = {}

    def now_ms(self):
        return START_MS + round(asyncio.get_running_loop().time() * 1000)

    def now(self):
        return datetime.fromtimestamp(self.now_ms() / 1000, UTC)

    def note(self, text):
        self.log.append(f"{(self.now_ms() - START_MS) / 1000:9.3f}  {text}")

    def strikes(self, fault, likelihood, subject=""):
        """Decide whether a fault happens now, and count it if so."""
        if fault not in self._weights:
            self._weights[fault] = self.choice([0, 0.5, 1, 1, 3])
        if self.is_calm or self.random() >= likelihood * self._weights[fault]:
            return False
        self.count(fault, subject)
        return True

    def count(self, fault, subject=""):
        self.faults[fault] += 1
        self.note(f"FAULT: {fault} {subject}")

    def a_while(self, longest):
        """Seconds, spread evenly over the orders of magnitude from a hundredth up."""
        return 0.01 * (longest / 0.01) ** self.random()

    def may_stop(self, where, likelihood):
        """Perhaps kill or freeze the process that is running."""
        process = current_process()
        if process.is_stopped:
            return
        if self.strikes(f"crash {where}", likelihood, process.name):
            process.kill()
        elif self.strikes(f"freeze {where}", likelihood, process.name):
            process.freeze(self.choice([self.a_while(15), self.uniform(5, 150)]))
