"""Measuring a denoiser's gain on one multi-coil scan, with no clean image and no repeat.

The denoiser f is given the input x̂ + a·z, where z is noise from the coils' null space. The label x̂ − z/a has the same
signal and independent noise, so the mean squared error against the unknown truth is

    error = mean(|f(input) − label|² − |z|²/a² − σ²)        gain = 10 log₁₀((1 + a²) σ² / error)

where σ² is the noise variance of x̂. For magnitudes, the terms are real parts along the image's phase, and σ² is halved.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.null_space import real_label, recorrupt
from coil2coil.coils.training_pairs import draw_noise
from coil2coil.errors import InputError

RECORRUPTION = 0.5
"""The weight a of the added noise. The input is then √(1 + a²) = 1.12 times as noisy as the scan."""
BLOCK_SIZE = 16
"""The side, in voxels, of the blocks that count as independent in the error bar."""
MAX_DRAWS = 4
ENOUGH_VOXELS = 200_000
"""Noise is drawn again until so many voxels have been scored over all draws, up to `MAX_DRAWS` times."""

StackFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Score:
    """How much error a denoiser removes from a scan.

    Attributes:
        gain_db: The input's noise variance over the output's mean squared error, in tissue, in decibels.
        gain_db_error: One standard error of the gain.
        n_voxels: The number of voxels that were scored.
        at_least: Whether the error that is left is too small to measure, so that the true gain may be higher.
    """

    gain_db: float
    gain_db_error: float
    n_voxels: int
    at_least: bool = False

    @property
    def averages(self) -> float:
        """How many averages of the scan would have as small an error as the denoised image."""
        return 10 ** (self.gain_db / 10)


def n_draws(n_voxels: int) -> int:
    """Choose how many times to draw the noise for a mask of so many voxels."""
    return min(math.ceil(ENOUGH_VOXELS / max(n_voxels, 1)), MAX_DRAWS)


class NullSpaceScorer:
    """Scores denoisers on one image, by adding noise z that is independent of the image's own.

    Every denoiser meets the same draws of z, so differences between them are precise.

    Args:
        image: The coil-combined complex image x̂, (n_slices, rows, cols). All other arrays have this shape too.
        expected_variance: The complex noise variance of x̂, according to the channels' noise covariance Ψ.
        null_energy: The null space's energy over what Ψ predicts. It corrects that variance voxel by voxel.
        mask: The voxels to score.
        noises: Draws of z.
        summed_covariance_error: The relative standard error of Ψ, summed over the voxels of the mask.
    """

    def __init__(
        self,
        image: np.ndarray,
        expected_variance: np.ndarray,
        null_energy: np.ndarray,
        mask: np.ndarray,
        noises: Sequence[np.ndarray],
        summed_covariance_error: float,
    ) -> None:
        self.n_voxels = int(mask.sum())
        if not self.n_voxels:
            raise InputError("no tissue with a null space of pure noise, so nothing to score; see coil2coil inspect")
        self.image = image
        self.expected_variance = expected_variance
        self.mask = mask
        self.noises = noises
        self.variance = expected_variance * null_energy
        # Where the null space and the covariance disagree about the noise level, the truth may lie with either.
        disagreement = null_energy[mask].mean(dtype=float) - 1
        self.level_error = math.hypot(summed_covariance_error / self.n_voxels, disagreement / 2)

    @classmethod
    def of_slices(cls, slices: Iterable[CoilSlice], *, seed: int = 0, draws: int | None = None) -> "NullSpaceScorer":
        """Prepare the images that training takes its pairs from, with so many `draws` of the noise."""
        images, variances, null_energies, masks, noises = [], [], [], [], []
        summed_covariance_error = 0.0
        for slice in slices:
            unfolding = slice.unfolding()
            images.append(unfolding.image)
            variances.append(unfolding.variance)
            null_energies.append(unfolding.tile(unfolding.null_energy))
            masks.append(np.array(slice.mask))
            # All slices share a draw's random vector, so that z keeps the noise's correlation between slices too.
            generators = [np.random.default_rng((seed, draw)) for draw in range(draws or MAX_DRAWS)]
            noises.append([draw_noise(unfolding, rng) for rng in generators])
            summed_covariance_error += slice.covariance_error * slice.mask.sum()
        mask = np.stack(masks)
        by_draw = [np.stack([own[draw] for own in noises]) for draw in range(draws or n_draws(mask.sum()))]
        return cls(
            np.stack(images), np.stack(variances), np.stack(null_energies), mask, by_draw, summed_covariance_error
        )

    def score(self, denoise: StackFunction, *, complex: bool = False, with_phase: bool = False) -> Score:
        """Measure the gain of a denoiser. Each draw is used as z and as −z, which cancels the terms that are odd in z.

        Args:
            denoise: Maps a stack of magnitudes, (n_slices, rows, cols), to denoised ones.
            complex: Give it complex images, and score the complex images that it returns.
            with_phase: Give it complex images, but score the magnitude of what it returns.
        """
        summed_error = np.zeros(self.mask.shape)
        summed_variance = np.zeros(self.mask.shape)
        for noise in (sign * z for z in self.noises for sign in (1, -1)):
            pair = recorrupt(self.image, noise, RECORRUPTION)
            if complex:
                residual = denoise(pair.input) - pair.label
                mask, variance = self.mask, self.variance
            else:
                label = real_label(pair.input, pair.label, (1 + RECORRUPTION**2) * self.expected_variance)
                noise = real_label(self.image, noise, self.expected_variance).values  # along a phase free of z
                output = np.abs(denoise(pair.input)) if with_phase else denoise(np.abs(pair.input))
                residual = output - label.values
                mask, variance = self.mask & label.valid, self.variance / 2
            added_variance = np.abs(noise).astype(float) ** 2 / RECORRUPTION**2
            error = np.abs(residual).astype(float) ** 2 - added_variance - variance
            summed_error += np.where(mask, error, 0)
            summed_variance += np.where(mask, variance, 0)
        return score_of_sums(
            summed_error,
            summed_variance,
            self.n_voxels,
            input_variance=1 + RECORRUPTION**2,
            level_error=self.level_error,
        )


def score_of_sums(
    error: np.ndarray, variance: np.ndarray, n_voxels: int, *, input_variance: float = 1.0, level_error: float = 0.0
) -> Score:
    """Compute the gain from the ratio r = Σ error / Σ variance, and its standard error from the scatter over blocks.

    With the sums e and v of each of n blocks, the standard error of r is √(n / (n − 1) · Σ (e − r v)²) / Σ v. A ratio
    below its own standard error cannot be measured, so the gain is then given as a lower bound.

    Args:
        error: An unbiased estimate of each voxel's squared error, (n_slices, rows, columns), with 0 outside the mask.
        variance: The same for its noise variance.
        n_voxels: How many voxels count.
        input_variance: The noise variance of the denoiser's input, as a multiple of `variance`.
        level_error: The relative standard error of `variance`, beyond what the scatter shows.
    """
    if not (np.isfinite(error).all() and np.isfinite(variance).all()):
        raise InputError("the denoiser returned NaN or infinity; the model is broken")
    error, variance = _block_sums(error), _block_sums(variance)
    has_tissue = variance > 0
    error, variance = error[has_tissue], variance[has_tissue]
    n_blocks = len(error)
    if n_blocks < 2:
        raise InputError("too little usable tissue to score; see coil2coil inspect")
    ratio = error.sum() / variance.sum()
    scatter = math.sqrt(np.sum((error - ratio * variance) ** 2) * n_blocks / (n_blocks - 1)) / variance.sum()
    uncertainty = math.hypot(scatter, level_error)
    measurable = max(ratio, uncertainty)
    return Score(
        gain_db=10 * math.log10(input_variance / measurable),
        gain_db_error=float(10 / math.log(10) * uncertainty / measurable),
        n_voxels=n_voxels,
        at_least=bool(ratio < uncertainty),
    )


def _block_sums(values: np.ndarray) -> np.ndarray:
    """Sum each slice of (n_slices, rows, columns) over square blocks."""
    for axis in (1, 2):
        values = np.add.reduceat(values, range(0, values.shape[axis], BLOCK_SIZE), axis)
    return values
