"""The one file that the tables and charts are rebuilt from."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from experiments.paper.budgets import Budget
from experiments.paper.design import Design, Run, Test


@dataclass
class Results:
    budget: Budget
    corpus: dict
    """Its identity, a description, and each test volume's contrast and person, by number."""
    data: dict[str, dict] = field(default_factory=dict)
    """For each simulation, what its training volumes came out as."""
    runs: dict[str, dict] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            stored = json.loads(path.read_text())
            settings = {name: tuple(v) if isinstance(v, list) else v for name, v in stored.pop("budget").items()}
            return cls(Budget(**settings), **stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path} is missing or not a results file; give a results.json of this script") from error

    def save(self, path: Path) -> None:
        with atomic_write(path) as stream:
            stream.write(json.dumps(asdict(self), separators=(",", ":")).encode())

    @property
    def design(self) -> Design:
        return Design(self.budget)

    def missing(self, runs: list[Run]) -> list[Run]:
        return [run for run in runs if str(run) not in self.runs]

    def volumes(self, run: Run | str, metric: str, test: Test | None = None) -> dict[str, list[float]]:
        """Each volume's slices, by default on the test people with the noise that the run was trained on."""
        return self.runs[str(run)]["scores"][str(test or Test(run.noise))][metric]

    def slices(self, run: Run | str, metric: str, test: Test | None = None) -> np.ndarray:
        return np.concatenate(list(self.volumes(run, metric, test).values()))

    def best_rate(self, run: Run) -> float:
        trials = self.design.search(run)
        return max(trials, key=lambda trial: self.slices(trial, "pSNR", Test(people="validation")).mean()).trial_rate
