"""Measuring a model's gain on held-out data, through the `Denoiser` and with the scores of `coil2coil evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import open_model
from coil2coil.evaluation.null_space_score import NullSpaceScorer
from coil2coil.evaluation.repeats.matching import RepeatPair
from coil2coil.evaluation.repeats.score import denoise_upright, score_repeats
from coil2coil.series.geometry import VoxelSize
from coil2coil.training.data.cache_entry import LabelImage
from coil2coil.training.data.split import ScanPart

MAX_SLICES = 8
"""Of each held-out scan, only this many slices in the middle are scored."""
CONTEXT_SLICES = 3
"""Held-out slices of repeats are denoised amid this many of their neighbours on each side, as they are in use."""


@dataclass(frozen=True)
class _HeldOutCoils:
    """Held-out slices of a multi-coil scan, with the noise from their null space."""

    scorer: NullSpaceScorer
    voxel_size: VoxelSize | None

    @classmethod
    def load(cls, part: ScanPart) -> "_HeldOutCoils":
        slices = map(part.scan.slice, _middle_slices(part))
        scorer = NullSpaceScorer.of_slices(replace(coils, mask=coils.mask & part.columns) for coils in slices)
        return cls(scorer, part.scan.voxel_size)

    def gain(self, denoiser: Denoiser) -> float:
        def denoise(stack: np.ndarray) -> np.ndarray:
            return denoise_upright(stack, self.voxel_size, denoiser).image

        return self.scorer.score(denoise, complex=denoiser.model.info.complex).gain_db


@dataclass(frozen=True)
class _HeldOutRepeat:
    """Held-out slices of one repeat, with the mean of the other repeats and the noise floor in that."""

    pair: RepeatPair
    floor: np.ndarray
    voxel_size: VoxelSize | None

    @classmethod
    def load(cls, part: ScanPart) -> "_HeldOutRepeat":
        scan = part.scan
        scored = _middle_slices(part)
        span = range(max(0, scored.start - CONTEXT_SLICES), min(scan.n_slices, scored.stop + CONTEXT_SLICES))
        pair = RepeatPair(
            np.stack([scan.slice(index).images[0].real for index in span]),
            np.stack([scan.label(LabelImage.REFERENCE, index) for index in span]),
            np.stack([scan.slice(index).mask & part.columns & (index in scored) for index in span]),
            scan.noise_ratio,
        )
        floor = np.stack([scan.label(LabelImage.FLOOR, index) for index in span])
        return cls(pair, floor, scan.voxel_size)

    def gain(self, denoiser: Denoiser) -> float:
        result = denoise_upright(self.pair.input, self.voxel_size, denoiser)
        return score_repeats([(self.pair, self.floor, result)]).gain_db


class Validation:
    """The held-out data of a run, in memory. Every model that is scored on them meets the same noise."""

    def __init__(self, parts: Sequence[ScanPart], *, are_repeats: bool) -> None:
        load = _HeldOutRepeat.load if are_repeats else _HeldOutCoils.load
        self._scans = [load(part) for part in parts]

    def gain(self, model_file: bytes) -> float:
        """Return the mean over the held-out scans of the noise variance over the model's squared error, in dB."""
        denoiser = Denoiser(open_model(model_file, "the model in training"))
        return float(np.mean([scan.gain(denoiser) for scan in self._scans]))


def _middle_slices(part: ScanPart) -> range:
    middle = part.indices[len(part.indices) // 2]
    first = max(part.indices[0], middle - MAX_SLICES // 2)
    return range(first, min(first + MAX_SLICES, part.indices[-1] + 1))
