"""Scoring a model on real scans that were acquired twice or more, which puts numbers to the paper's Fig. 5."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.errors import InputError
from coil2coil.evaluation.repeats.discovery import find_repeats
from coil2coil.evaluation.repeats.matching import RepeatPair
from coil2coil.evaluation.repeats.score import denoise_upright, score_repeats
from coil2coil.evaluation.repeats.scorer import prepare_scorers
from coil2coil.raw.layout import Layout
from coil2coil.series.geometry import VoxelSize
from experiments.paper.metrics import Metric, residual_structure
from experiments.paper.results import Scores


@dataclass(frozen=True)
class _Scan:
    """One person's first repeat with the mean of the others, and the noise floor in that mean."""

    person: int
    pair: RepeatPair
    floor: np.ndarray
    voxel_size: VoxelSize | None


class RealRepeats:
    """Repeated scans, which are matched on first use as `coil2coil evaluate --repeats` matches them.

    Args:
        people: For each person, their files. Each file holds the repeats of one scan.
    """

    def __init__(self, people: list[list[Path]]) -> None:
        self._people = people

    @cached_property
    def _scans(self) -> list[_Scan]:
        scans = []
        for person, paths in enumerate(self._people):
            for path in paths:
                try:
                    scorers, _ = prepare_scorers(find_repeats([path], Layout()).groups[0])
                except InputError as error:
                    print(f"skipped a real scan of person {person}: {error}")
                    continue
                matched, floors = scorers[0].matched, scorers[0].floors
                scans.append(_Scan(person, matched.pairs[0], floors[0], matched.voxel_size))
        return scans

    def score(self, model: Path) -> Scores:
        """Denoise each scan as a user would, and return its gain and the structure in its residual, by person."""
        denoiser = Denoiser(load_model(model))
        scores: Scores = {Metric.GAIN: {}, Metric.STRUCTURE: {}}
        for scan in self._scans:
            pair = scan.pair
            result = denoise_upright(pair.input, scan.voxel_size, denoiser)
            values = {
                Metric.GAIN: score_repeats([(pair, scan.floor, result)]).gain_db,
                Metric.STRUCTURE: residual_structure(pair.input, result.image, pair.reference, pair.mask),
            }
            for metric, value in values.items():
                scores[metric].setdefault(str(scan.person), []).append(round(value, metric.decimals + 1))
        return scores
