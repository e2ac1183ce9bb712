"""The gain on held-out data, measured on magnitudes as `coil2coil evaluate` does, and through the same runtime."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from coil2coil.denoising.model import open_model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.evaluation.score import Trial
from coil2coil.training.split import Part

MOST_SLICES = 8


class Validation:
    def __init__(self, parts: Sequence[Part]) -> None:
        self.trials = []
        for part in parts:
            middle = part.indices[len(part.indices) // 2]
            first = max(part.indices[0], middle - MOST_SLICES // 2)
            slices = map(part.scan.slice, range(first, min(first + MOST_SLICES, part.indices[-1] + 1)))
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
