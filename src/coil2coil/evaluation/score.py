"""A denoiser's gain on one multi-coil scan, with no clean image and no repeat. See docs/method.md."""

import math
from collections.abc import Callable, Iterable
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


class Trial:
    """A scan's slices made ready for scoring. Every denoiser meets the same noise, so differences are precise."""

    def __init__(self, slices: Iterable[CoilSlice], *, seed: int = 0, draws: int | None = None) -> None:
        images, variances, levels, masks, noises, errors = [], [], [], [], [], []
        for slice in slices:
            unfolding = slice.unfolding()
            images.append(unfolding.image)
            variances.append(unfolding.variance)
            levels.append(unfolding.tile(unfolding.null_energy))
            masks.append(np.array(slice.mask))
            # All slices share a draw's random vector, so that z keeps the noise's correlation between slices too.
            generators = (np.random.default_rng((seed, draw)) for draw in range(draws or _MOST_DRAWS))
            noises.append([draw_noise(unfolding, rng) for rng in generators])
            errors.append(slice.covariance_error * slice.mask.sum())
        self.n_voxels = int(np.sum(masks))
        if not self.n_voxels:
            raise InputError("no tissue with a null space of pure noise, so nothing to score; see coil2coil inspect")
        self.image, self.expected, self.mask = np.stack(images), np.stack(variances), np.stack(masks)
        self.variance = self.expected * levels  # σ², taken locally from the null space
        self.noises = np.stack(noises, 1)[: draws or math.ceil(_ENOUGH_VOXELS / self.n_voxels)]
        # Where the null space and the covariance disagree about the noise level, the truth may lie with either.
        self.level_error = math.hypot(
            sum(errors) / self.n_voxels, (np.stack(levels)[self.mask].mean(dtype=float) - 1) / 2
        )

    def score(self, denoise: StackFunction, *, complex: bool = False) -> Score:
        """`denoise` maps a stack (n_slices, rows, cols) of magnitudes, or complex images, to the like."""
        sums = np.zeros((2, *self.mask.shape))  # squared error, and noise variance
        for noise in (sign * z for z in self.noises for sign in (1, -1)):  # ±z cancels the terms that are odd in z
            input, label = recorrupt(self.image, noise, A)
            mask, variance = self.mask, self.variance
            if not complex:
                label, valid = real_label(input, label, (1 + A**2) * self.expected)
                noise = real_label(self.image, noise, self.expected)[0]  # along a phase that z has no part in
                input, mask, variance = np.abs(input), mask & valid, variance / 2
            output = denoise(input)
            error = np.abs(output - label).astype(float) ** 2 - np.abs(noise).astype(float) ** 2 / A**2 - variance
            sums += np.where(mask, [error, variance], 0)
        if not np.isfinite(sums).all():
            raise InputError("the denoiser returned NaN or infinity; the model is broken")
        for axis in (2, 3):
            sums = np.add.reduceat(sums, range(0, sums.shape[axis], _BLOCK), axis)
        error, variance = sums[:, sums[1] > 0]
        if len(error) < 2:
            raise InputError("too little usable tissue to score; see coil2coil inspect")
        ratio = error.sum() / variance.sum()
        scatter = math.sqrt(np.sum((error - ratio * variance) ** 2) * len(error) / (len(error) - 1)) / variance.sum()
        uncertainty = math.hypot(scatter, self.level_error)
        measurable = max(ratio, uncertainty)
        gain = 10 * math.log10((1 + A**2) / measurable)
        return Score(
            gain, float(10 / math.log(10) * uncertainty / measurable), self.n_voxels, bool(ratio < uncertainty)
        )


def score(
    denoise: StackFunction,
    slices: Iterable[CoilSlice],
    *,
    complex: bool = False,
    seed: int = 0,
    draws: int | None = None,
) -> Score:
    """The gain of `denoise` on the slices of one scan. It is called twice for each of up to four `draws` of noise."""
    return Trial(slices, seed=seed, draws=draws).score(denoise, complex=complex)
