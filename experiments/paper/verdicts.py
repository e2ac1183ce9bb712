"""From scores to a verdict. The unit is the volume, since the slices of one are not independent."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from experiments.paper.design import Run, Test
from experiments.paper.results import Results

HOLDS, FAILS, OPEN = "holds", "does not hold", "not decidable at this size"

Term = tuple[Run, Test | None]


@dataclass(frozen=True)
class Comparison:
    """States that the scores in `plus`, less those in `minus`, exceed `margin`."""

    label: str
    plus: tuple[Term, ...]
    minus: tuple[Term, ...]
    margin: float = 0.0
    metric: str = "pSNR"
    contrast: str | None = None

    def intervals(self, results: Results) -> list[tuple[float, float, float]]:
        """One for each seed that all the runs have."""
        found = []
        for seed in results.budget.seeds:
            terms = [(replace(run, seed=seed), test) for run, test in self.plus + self.minus]
            if results.missing([run for run, _ in terms]):
                continue
            scores = [results.volumes(run, self.metric, test) for run, test in terms]
            numbers = [n for n in scores[0] if all(n in each for each in scores)]
            numbers = [n for n in numbers if self.contrast in (None, results.corpus["volumes"][n]["contrast"])]
            signs = [1] * len(self.plus) + [-1] * len(self.minus)
            found.append(interval([np.dot(signs, [np.mean(each[n]) for each in scores]) for n in numbers]))
        return found

    def verdict(self, results: Results) -> str:
        return judge(self.intervals(results), self.margin)


def interval(differences: list[float]) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% t interval."""
    if (n := len(differences)) < 2:
        return float(differences[0]) if n else np.nan, -np.inf, np.inf
    mean, reach = float(np.mean(differences)), float(stats.t.ppf(0.975, n - 1) * stats.sem(differences))
    return mean, mean - reach, mean + reach


def judge(intervals: list[tuple[float, float, float]], margin: float) -> str:
    """Decided only if every seed's interval lies on the same side of the margin."""
    sides = {HOLDS if low > margin else FAILS if high < margin else OPEN for _, low, high in intervals}
    return sides.pop() if len(sides) == 1 else OPEN


def overall(verdicts: Iterable[str]) -> str:
    """Of a claim that needs all its comparisons."""
    found = set(verdicts)
    return FAILS if FAILS in found else HOLDS if found == {HOLDS} else OPEN
