"""From scores to a verdict. The unit of the statistics is the person, since the slices of one are not independent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import stats

from experiments.paper.design import Run, Test
from experiments.paper.metrics import Metric
from experiments.paper.results import Results

CONFIDENCE = 0.95
MAX_PEOPLE = 1000
"""The largest study that `people_needed` considers."""


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "does not hold"
    UNDECIDED = "not decidable at this size"
    NOT_MEASURED = "not measured"


class Interval(NamedTuple):
    """A mean, and the ends of its confidence interval."""

    mean: float
    low: float
    high: float


class Term(NamedTuple):
    """One run's scores on one test, by default on the noise that it was trained on."""

    run: Run
    test: Test | str | None = None


@dataclass(frozen=True)
class Comparison:
    """The statement that the scores in `plus`, less those in `minus`, exceed `margin`.

    Its runs are always compared at equal length: the greatest at which all of them have finished.

    Attributes:
        label: The difference in words.
        contrast: If this is set, only the test volumes of this contrast count.
    """

    label: str
    plus: tuple[Term, ...]
    minus: tuple[Term, ...]
    margin: float = 0.0
    metric: Metric = Metric.PSNR
    contrast: str | None = None

    def doublings(self, results: Results) -> int:
        return results.longest_common_length([term.run for term in self.plus + self.minus])

    def differences(self, results: Results) -> list[list[float]]:
        """Return each person's difference, for each seed with which all the terms have been measured."""
        doublings = self.doublings(results)
        signs = [1] * len(self.plus) + [-1] * len(self.minus)
        by_seed = []
        for seed in results.budget.seeds:
            scores = [
                results.by_volume(replace(term.run, seed=seed, doublings=doublings), self.metric, term.test)
                for term in self.plus + self.minus
            ]
            numbers = [number for number in scores[0] if all(number in of_term for of_term in scores)]
            if self.contrast:
                numbers = [number for number in numbers if results.corpus.volumes[number].contrast == self.contrast]
            if numbers:
                by_seed.append([np.dot(signs, [np.mean(of_term[number]) for of_term in scores]) for number in numbers])
        return by_seed

    def intervals(self, results: Results) -> list[Interval]:
        return [t_interval(differences) for differences in self.differences(results)]

    def verdict(self, results: Results) -> Verdict:
        """Decide only if every seed's interval lies on the same side of the margin."""
        sides = {_side(interval, self.margin) for interval in self.intervals(results)}
        if not sides:
            return Verdict.NOT_MEASURED
        return sides.pop() if len(sides) == 1 else Verdict.UNDECIDED


def _side(interval: Interval, margin: float) -> Verdict:
    if interval.low > margin:
        return Verdict.HOLDS
    return Verdict.FAILS if interval.high < margin else Verdict.UNDECIDED


def _half_width(std: float, n: int | np.ndarray) -> np.ndarray:
    return stats.t.ppf((1 + CONFIDENCE) / 2, n - 1) * std / np.sqrt(n)


def t_interval(differences: Sequence[float]) -> Interval:
    """Return the 95% Student interval of the mean, mean ± t·s/√n. That of a single value is infinite."""
    mean = float(np.mean(differences))
    half_width = float(_half_width(np.std(differences, ddof=1), len(differences))) if len(differences) > 1 else np.inf
    return Interval(mean, mean - half_width, mean + half_width)


def people_needed(differences: Sequence[float], margin: float) -> int | None:
    """Return the fewest people whose interval would clear the margin, if they had this mean and standard deviation.

    A study of that size would decide about half the time. None means more than `MAX_PEOPLE`, or too few to tell.
    """
    if len(differences) < 2:
        return None
    sizes = np.arange(2, MAX_PEOPLE + 1)
    is_enough = _half_width(np.std(differences, ddof=1), sizes) < abs(np.mean(differences) - margin)
    return int(sizes[is_enough][0]) if is_enough.any() else None


def overall(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the verdict on a claim that needs all its comparisons to hold. One that fails is enough to refute it."""
    found = set(verdicts)
    precedence = (Verdict.FAILS, Verdict.NOT_MEASURED, Verdict.UNDECIDED, Verdict.HOLDS)
    return next((verdict for verdict in precedence if verdict in found), Verdict.NOT_MEASURED)
