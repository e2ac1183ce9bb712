"""Repeats made ready for scoring and training: read, matched, masked, and with their noise floor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.errors import InputError
from coil2coil.evaluation.repeats.discovery import RepeatGroup
from coil2coil.evaluation.repeats.matching import THRESHOLDS, MatchedRepeats, Mismatch, match_repeats
from coil2coil.evaluation.repeats.score import RepeatScore, denoise_upright, noise_floor, score_repeats
from coil2coil.formats.classify.values import finding_from_values
from coil2coil.raw.nifti_grid import read_mask_region
from coil2coil.raw.tissue_mask_kind import MaskKind
from coil2coil.series.brain_extraction import brain_mask
from coil2coil.series.series import Series

SHARED_NOISE_RATIO = 3.0
"""Repeats whose difference is this many times smaller than the bundled model's noise map share most of their noise."""


@dataclass(frozen=True)
class RepeatScorer:
    """Scores denoisers on one set of matched repeats.

    Attributes:
        names: Of the repeats, for messages.
        matched: Their pairs.
        floors: Each pair's noise floor, as the bundled model estimates it. Every model meets the same one.
        bundled: The bundled model's score.
    """

    names: tuple[str, ...]
    matched: MatchedRepeats
    floors: tuple[np.ndarray, ...]
    bundled: RepeatScore

    def score(self, denoiser: Denoiser) -> RepeatScore:
        pairs = self.matched.pairs
        results = (denoise_upright(pair.input, self.matched.voxel_size, denoiser) for pair in pairs)
        return score_repeats(zip(pairs, self.floors, results, strict=True))

    def describe(self) -> str:
        """The repeats, and how well they agree."""
        return (
            f"{len(self.names)} repeats: {'; '.join(self.names)}. They moved by {self.matched.motion_voxels:.1f} "
            f"voxels, and {self.matched.changed_share:.0%} of the tissue was left out as changed"
        )


def prepare_scorers(group: RepeatGroup, mask: str | Path = MaskKind.OBJECT) -> tuple[list[RepeatScorer], list[str]]:
    """The sets of true repeats in a group, and notes on what was left out. `mask` is "object", "brain" or a file."""
    series, volumes = group.read()
    if finding := finding_from_values(volumes[0]):
        raise InputError(f"{finding.kind}, going by {finding.evidence}; give magnitude images")
    region = _region(mask, series, volumes[0])
    sets, left_out = match_repeats(volumes, series.slicing.voxel_size)
    if not sets:
        cause = Mismatch.COPY if Mismatch.COPY in left_out.values() else left_out[0]
        raise InputError(f"no two of its {len(volumes)} volumes are repeats: {cause}")
    names = [candidate.name for candidate in group.candidates]
    notes = [f"left out {names[index]}: {cause}" for index, cause in sorted(left_out.items())]
    if group.n_unused:
        notes.append(f"took the first {len(names)} of {len(names) + group.n_unused} volumes")
    return [_scorer(matched, names, region) for matched in sets], notes


def _scorer(matched: MatchedRepeats, names: list[str], region: np.ndarray | bool) -> RepeatScorer:
    """Mask one set of repeats, and denoise each with the bundled model to estimate its noise floor."""
    pairs = tuple(replace(pair, mask=pair.mask & region) for pair in matched.pairs)
    if min(pair.mask.sum() for pair in pairs) < THRESHOLDS.min_voxels:
        raise InputError("too little tissue in the mask is the same in all the repeats")
    denoiser = Denoiser(load_model())
    floors = []

    def denoised() -> Iterator[tuple]:
        for pair in pairs:
            result = denoise_upright(pair.input, matched.voxel_size, denoiser)
            floors.append(noise_floor(result))
            yield pair, floors[-1], result

    score = score_repeats(denoised())
    if (score.noise_map_ratio or 0) > SHARED_NOISE_RATIO:
        raise InputError(
            "the volumes differ by far less than their noise, so they are copies or reconstructions of one "
            "acquisition; give separate acquisitions"
        )
    return RepeatScorer(tuple(names[n] for n in matched.members), replace(matched, pairs=pairs), tuple(floors), score)


def _region(mask: str | Path, series: Series, stack: np.ndarray) -> np.ndarray | bool:
    """Turn the `mask` option into a mask of the upright `stack`, or into True if it restricts nothing."""
    if mask == MaskKind.OBJECT:
        return True
    if mask == MaskKind.BRAIN:
        return brain_mask(np.nan_to_num(stack), series.slicing.voxel_size)
    return series.upright(read_mask_region(Path(mask)).on_grid_of(series))
