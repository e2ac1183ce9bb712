"""The results file, from which all the tables and charts are rebuilt. It names no person and no file."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from experiments.paper.budgets import Budget
from experiments.paper.design import ON_UNSEEN_VALIDATION, ON_VALIDATION, Design, Run, Test
from experiments.paper.metrics import Metric

FORMAT_VERSION = 2
"""In format 1, the runs of the method that is now "ssdn-local" had names that began with "ssdn"."""
SECONDS_PER_HOUR = 3600

Scores = dict[Metric, dict[str, list[float]]]
"""For each metric and each volume's number, the value of each slice. On real repeats: for each person, each scan's."""


class RunRecord(msgspec.Struct, omit_defaults=True):
    """What one run gave. An untrained reference has only the first two fields.

    Attributes:
        scores: By the name of the test.
        commit: The version of the code.
        rate: The peak learning rate.
        steps: The number of steps.
        seconds: The processor time that they took, summed over the cores.
        slices: The number of training slices.
        parameters: The number of the network's weights.
    """

    scores: dict[str, Scores]
    commit: str = ""
    rate: float = 0.0
    steps: int = 0
    seconds: float = 0.0
    slices: int = 0
    parameters: int = 0

    @property
    def core_hours(self) -> float:
        return self.seconds / SECONDS_PER_HOUR


class TestVolume(msgspec.Struct):
    contrast: str
    person: int


class CorpusRecord(msgspec.Struct):
    """The data: a hash of its files, a description, and the test volumes by their numbers."""

    identity: str = ""
    about: str = ""
    volumes: dict[str, TestVolume] = {}


class Results(msgspec.Struct):
    """The runs of one budget that have finished so far.

    Attributes:
        data: For each noise setting, the lowest and the highest value of each `SimulationFacts` field in training.
        runs: By the run's name.
    """

    budget: Budget
    corpus: CorpusRecord
    data: dict[str, dict[str, tuple[float, float]]] = {}
    runs: dict[str, RunRecord] = {}
    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: Path) -> "Results":
        """Read a results file of any format, and give its runs today's names."""
        try:
            stored = {"format_version": 1} | msgspec.json.decode(path.read_bytes(), type=dict)
            results = msgspec.convert(stored, cls)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(f"{path} is missing or not a results file; give a results.json of this script") from error
        if results.format_version == 1:
            results.runs = {name_since_format_2(name): record for name, record in results.runs.items()}
        return results

    def save(self, path: Path) -> None:
        with atomic_write(path) as stream:
            stream.write(msgspec.json.encode(msgspec.structs.replace(self, format_version=FORMAT_VERSION)))

    @property
    def design(self) -> Design:
        return Design(self.budget)

    def missing(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if str(run) not in self.runs]

    def core_hours(self, runs: Iterable[Run]) -> float:
        """Return what those of these runs that have finished cost together."""
        return sum(self.runs[str(run)].core_hours for run in runs if str(run) in self.runs)

    def longest_common_length(self, runs: list[Run]) -> int:
        """Return the most doublings at which all of these runs have finished, or 0 if there are none."""
        lengths = range(self.budget.max_doublings + 1)
        return max((n for n in lengths if not self.missing(run.doubled(n) for run in runs)), default=0)

    def by_volume(self, run: Run | str, metric: Metric, test: Test | str | None = None) -> dict[str, list[float]]:
        """Return each volume's scores, or nothing if they have not been measured.

        Args:
            run: A run, or the name of an untrained reference.
            test: By default, the test people under the noise that the run was trained on.
        """
        if str(run) not in self.runs:
            return {}
        return self.runs[str(run)].scores.get(str(test or Test(run.noise)), {}).get(metric, {})

    def slices(self, run: Run | str, metric: Metric, test: Test | str | None = None) -> np.ndarray:
        """Return the same scores as one array."""
        return np.array([value for values in self.by_volume(run, metric, test).values() for value in values])

    def mean(self, run: Run | str, metric: Metric = Metric.PSNR, test: Test | str | None = None) -> float:
        """Return their mean, or NaN if they have not been measured."""
        values = self.slices(run, metric, test)
        return float(values.mean()) if values.size else np.nan

    def learning_rate(self, run: Run) -> float:
        """Return a run's peak rate. Unless it is a trial, that is the rate whose trial did best in validation."""
        if run.trial_rate:
            return run.trial_rate
        best = max(self.design.rate_trials(run), key=lambda trial: self.mean(trial, test=ON_VALIDATION))
        return best.trial_rate * run.tuning.rate_factor if run.tuning else best.trial_rate

    def chosen_fine_tuning(self) -> Run:
        """Return the fine-tuning that did best on the validation volumes of the unseen contrast.

        While the sweep is unfinished, a run that is still missing is returned, so that no verdict rests on a part.
        """
        candidates = self.design.fine_tunings
        if missing := self.missing(candidates):
            return missing[0]
        return max(candidates, key=lambda run: self.mean(run, test=ON_UNSEEN_VALIDATION))


def name_since_format_2(name: str) -> str:
    """Return today's name for a run of format 1, or for one of its files."""
    return name.replace("ssdn_", "ssdn-local_", 1) if name.startswith("ssdn_") else name
