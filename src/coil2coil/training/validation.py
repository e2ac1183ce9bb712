"""The gain on held-out data, measured on magnitudes as `coil2coil evaluate` does, and through the same runtime."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import open_model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.evaluation.repeats.matching import RepeatPair
from coil2coil.evaluation.repeats.score import denoise_upright, score_repeats
from coil2coil.evaluation.score import Trial
from coil2coil.training.split import Part

MOST_SLICES = 8
CONTEXT_SLICES = 3
"""Held-out slices of repeats are denoised amid this many of their neighbours on each side, as they are in use."""


def _middle_slices(part: Part) -> range:
    middle = part.indices[len(part.indices) // 2]
    first = max(part.indices[0], middle - MOST_SLICES // 2)
    return range(first, min(first + MOST_SLICES, part.indices[-1] + 1))


class Validation:
    """On coil data, with noise from the null space."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.trials = []
        for part in parts:
            slices = map(part.scan.slice, _middle_slices(part))
            trial = Trial.of_slices(replace(coils, mask=coils.mask & part.columns) for coils in slices)
            self.trials.append((trial, part.scan.voxel_size))

    def gain(self, model_file: bytes) -> float:
        """The mean gain in dB over the held-out scans."""
        model = open_model(model_file, "the model in training")
        scores = (
            trial.score(partial(denoise_stack, model=model, voxel_size=voxel_size), complex=model.info.complex)
            for trial, voxel_size in self.trials
        )
        return float(np.mean([score.gain_db for score in scores]))


class RepeatValidation:
    """On repeats, each against the mean of the others."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.trials = []
        for part in parts:
            scan, held = part.scan, _middle_slices(part)
            span = range(max(0, held.start - CONTEXT_SLICES), min(scan.n_slices, held.stop + CONTEXT_SLICES))
            pair = RepeatPair(
                np.stack([scan.slice(index).images[0].real for index in span]),
                np.stack([scan.reference(index) for index in span]),
                np.stack([scan.slice(index).mask & part.columns & (index in held) for index in span]),
                scan.noise_ratio,
            )
            self.trials.append((scan, pair, np.stack([scan.floor(index) for index in span])))

    def gain(self, model_file: bytes) -> float:
        """The mean gain in dB over the held-out repeats."""
        denoiser, gains = Denoiser(open_model(model_file, "the model in training")), []
        for scan, pair, floor in self.trials:
            result = denoise_upright(pair.input, scan.voxel_size, denoiser)
            gains.append(score_repeats([(pair, floor, result)]).gain_db)
        return float(np.mean(gains))
