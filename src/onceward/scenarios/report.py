"""The results of scenario runs, the figures that sum them up, and the comparison of two reports."""

from collections.abc import Iterable, Sequence
from math import comb
from pathlib import Path
from statistics import mean
from textwrap import indent
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError

from onceward.errors import config_error
from onceward.results import Meta


class Run(BaseModel):
    """One run of a scenario. It has passed if it has neither `failure` nor `skipped`."""

    failure: str | None = None
    skipped: str | None = None
    wrong_actions: int | None = None
    """How many actions happened that `expect.actions` does not list. None if no step has that."""
    is_replay: bool = False
    turns: int = 0
    tokens: int | None = None
    cost: float | None = None
    transcript: list[str] = Field(default_factory=list)

    def count(self, meta: Meta) -> None:
        """Add a turn of the app, with what it used."""
        self.turns += 1
        if meta.input_tokens is not None:
            self.tokens = (self.tokens or 0) + meta.input_tokens + (meta.output_tokens or 0)
        if meta.cost is not None:
            self.cost = (self.cost or 0) + meta.cost

    def explained(self) -> str:
        """Return why the run failed, followed by its transcript."""
        transcript = indent("\n".join(self.transcript), "  | ", lambda _: True)
        return "\n".join(filter(None, [self.failure, transcript]))


class Report(BaseModel):
    """Every run of each scenario, as `--report` saves them."""

    version: Literal[1] = 1
    scenarios: dict[str, list[Run]] = Field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            report = cls.model_validate_json(path.read_text("utf-8-sig"))
        except OSError as error:
            raise config_error([f"{path}: {error.strerror}."]) from None
        except (ValidationError, UnicodeError):
            report = cls()
        if not report.scenarios:
            raise config_error([f"{path} is not a file that --report has written."])
        return report

    def write(self, path: Path) -> None:
        path.write_text(f"{self.model_dump_json(indent=2)}\n", "utf-8")

    def summary(self) -> str:
        """Return the figures, one on each line."""
        return _table(_figures(list(self._played().values())).items())

    def compared_with(self, earlier: "Report") -> str:
        """Return a table of both reports. Its figures are of the scenarios that both have run."""
        sides = earlier._played(), self._played()
        rows = [("", "Before", "Now")]
        for name in sides[1] | sides[0]:
            before, now = (_passed(side[name]) if name in side else "-" for side in sides)
            rows.append((name, before, now))
        shared = sides[0].keys() & sides[1].keys()
        old, new = (_figures([side[name] for name in shared]) for side in sides)
        return _table([*rows, *((k, old.get(k, "-"), new.get(k, "-")) for k in new | old)])

    def _played(self) -> dict[str, list[Run]]:
        return {name: runs for name, runs in self.scenarios.items() if runs and not runs[0].skipped}


def pass_k(runs: Sequence[Run], k: int) -> float:
    """Estimate, without bias, the chance that `k` runs of a scenario in a row all pass."""
    return comb(sum(not run.failure for run in runs), k) / comb(len(runs), k)


def _figures(scenarios: list[list[Run]]) -> dict[str, str]:
    if not scenarios:
        return {}
    runs, most = [run for each in scenarios for run in each], min(map(len, scenarios))
    figures = {"Runs passed": _passed(runs)}
    if replays := sum(run.is_replay for run in runs):
        figures["Replayed, with no model asked"] = f"{replays} of {len(runs)}"
    for k in sorted({most, *(2**power for power in range(most.bit_length()))}):
        figures[f"pass^{k}"] = f"{mean(pass_k(each, k) for each in scenarios):.2f}"
    if wrong := [run.wrong_actions for run in runs if run.wrong_actions is not None]:
        figures["Wrong actions"] = f"{sum(wrong)} in {len(wrong)} runs"
    figures["Turns per run"] = f"{mean(run.turns for run in runs):.1f}"
    if tokens := [run.tokens for run in runs if run.tokens is not None]:
        figures["Tokens per run"] = f"{mean(tokens):,.0f}"
    if costs := [run.cost for run in runs if run.cost is not None]:
        figures["Cost per run"] = f"{mean(costs):.6f}"
    return figures


def _passed(runs: list[Run]) -> str:
    return f"{sum(not run.failure for run in runs)} of {len(runs)}"


def _table(rows: Iterable[Sequence[str]]) -> str:
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
