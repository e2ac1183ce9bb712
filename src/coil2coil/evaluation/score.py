"""A denoiser's gain on one multi-coil scan, with no clean image and no repeat. See docs/method.md."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from coil2coil.coils.null import real_label, recorrupt
from coil2coil.coils.pairs import draw_noise
from coil2coil.coils.slices import CoilSlice
from coil2coil.errors import InputError

A = 0.5
_BLOCK = 16  # voxels on a side; blocks count as independent in the error bar
_MOST_DRAWS = 4
_ENOUGH_VOXELS = 200_000  # over all draws

StackFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Score:
    gain_db: float  # the input's noise variance over the output's mean squared error, in tissue
    gain_db_error: float  # one standard error
    n_voxels: int
    at_least: bool = False  # the error that is left is too small to measure, so the true gain may be higher

    @property
    def averages(self) -> float:
        """How many averages of the scan would have as small an error as the denoised image."""
        return 10 ** (self.gain_db / 10)


def n_draws(n_voxels: int) -> int:
    return min(math.ceil(_ENOUGH_VOXELS / max(n_voxels, 1)), _MOST_DRAWS)


class Trial:
    """A scan made ready for scoring. Every denoiser meets the same noise, so differences are precise.

    Arrays are (n_slices, rows, cols): the complex image, its `expected` noise variance, the null space's `level` over
    what that expects, and draws of independent noise. `error` is the covariance's, summed over the mask.
    """

    def __init__(
        self,
        image: np.ndarray,
        expected: np.ndarray,
        level: np.ndarray,
        mask: np.ndarray,
        noises: Sequence[np.ndarray],
        error: float,
    ) -> None:
        self.n_voxels = int(mask.sum())
        if not self.n_voxels:
            raise InputError("no tissue with a null space of pure noise, so nothing to score; see coil2coil inspect")
        self.image, self.expected, self.mask, self.noises = image, expected, mask, noises
        self.variance = expected * level  # σ², taken locally from the null space
        # Where the null space and the covariance disagree about the noise level, the truth may lie with either.
        self.level_error = math.hypot(error / self.n_voxels, (level[mask].mean(dtype=float) - 1) / 2)

    @classmethod
    def of_slices(cls, slices: Iterable[CoilSlice], *, seed: int = 0, draws: int | None = None) -> "Trial":
        """On the images that training takes its pairs from."""
        planes, error = [], 0.0
        for slice in slices:
            unfolding = slice.unfolding()
            # All slices share a draw's random vector, so that z keeps the noise's correlation between slices too.
            noises = [
                draw_noise(unfolding, np.random.default_rng((seed, draw))) for draw in range(draws or _MOST_DRAWS)
            ]
            level = unfolding.tile(unfolding.null_energy)
            planes.append((unfolding.image, unfolding.variance, level, np.array(slice.mask), *noises))
            error += slice.covariance_error * slice.mask.sum()
        image, expected, level, mask, *noises = map(np.stack, zip(*planes, strict=True))
        return cls(image, expected, level, mask, noises[: draws or n_draws(mask.sum())], error)

    def score(self, denoise: StackFunction, *, complex: bool = False, with_phase: bool = False) -> Score:
        """`denoise` maps a stack of magnitudes, or of `complex` images, to the like.

        `with_phase` gives it complex images, and scores the magnitude of what it returns.
        """
        sums = np.zeros((2, *self.mask.shape))  # squared error, and noise variance
        for noise in (sign * z for z in self.noises for sign in (1, -1)):  # ±z cancels the terms that are odd in z
            input, label = recorrupt(self.image, noise, A)
            mask, variance = self.mask, self.variance
            if not complex:
                label, valid = real_label(input, label, (1 + A**2) * self.expected)
                noise = real_label(self.image, noise, self.expected)[0]  # along a phase that z has no part in
                input, mask, variance = input if with_phase else np.abs(input), mask & valid, variance / 2
            output = np.abs(denoise(input)) if with_phase and not complex else denoise(input)
            error = np.abs(output - label).astype(float) ** 2 - np.abs(noise).astype(float) ** 2 / A**2 - variance
            sums += np.where(mask, [error, variance], 0)
        return score_of_sums(sums, self.n_voxels, input_variance=1 + A**2, level_error=self.level_error)


def score_of_sums(sums: np.ndarray, n_voxels: int, *, input_variance: float = 1.0, level_error: float = 0.0) -> Score:
    """The gain and its standard error, from the scatter of the ratio Σ error / Σ variance over blocks of voxels.

    Args:
        sums: (2, n_slices, rows, columns): unbiased estimates of each voxel's squared error and of its noise variance,
            with zeros outside the mask.
        n_voxels: How many voxels count.
        input_variance: The noise variance of the denoiser's input, as a multiple of the one in `sums`.
        level_error: The relative standard error of that variance, beyond what the scatter shows.
    """
    if not np.isfinite(sums).all():
        raise InputError("the denoiser returned NaN or infinity; the model is broken")
    for axis in (2, 3):
        sums = np.add.reduceat(sums, range(0, sums.shape[axis], _BLOCK), axis)
    error, variance = sums[:, sums[1] > 0]
    if len(error) < 2:
        raise InputError("too little usable tissue to score; see coil2coil inspect")
    ratio = error.sum() / variance.sum()
    scatter = math.sqrt(np.sum((error - ratio * variance) ** 2) * len(error) / (len(error) - 1)) / variance.sum()
    uncertainty = math.hypot(scatter, level_error)
    measurable = max(ratio, uncertainty)
    gain = 10 * math.log10(input_variance / measurable)
    return Score(gain, float(10 / math.log(10) * uncertainty / measurable), n_voxels, bool(ratio < uncertainty))
