"""A denoiser's gain on repeated scans, and its noise map beside the noise that the repeats show."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.joint.rician_floor import expected_magnitude
from coil2coil.evaluation.null_space_score import Score, score_of_sums
from coil2coil.evaluation.repeats.matching import RepeatPair
from coil2coil.series.geometry import VoxelSize
from coil2coil.series.series import Result, Series, Volume

GAUSSIAN_SNR = 3.0
"""Above this SNR a magnitude's standard deviation is within 3.5% of σ, so the noise map can be held against it."""
MIN_GAUSSIAN_VOXELS = 200


@dataclass(frozen=True)
class RepeatScore(Score):
    """A score from repeats.

    Attributes:
        noise_map_ratio: The model's noise map over the noise in the repeats' difference, as root mean squares in bright
            tissue. None if the model gives no noise map, or no tissue is bright enough.
    """

    noise_map_ratio: float | None = None


def denoise_upright(stack: np.ndarray, voxel_size: VoxelSize | None, denoiser: Denoiser) -> Result:
    """Denoise one volume that `Series.upright` has turned already, with a noise map if the model gives one."""
    steps = None if voxel_size is None else -np.diag(voxel_size[::-1])  # an upright stack runs against RAS
    series = Series(stack.shape, [Volume()], lambda _: stack, steps)
    return next(denoiser(series, noise_map="noise" in denoiser.model.outputs))


def noise_floor(result: Result) -> np.ndarray:
    """By how much the mean magnitude exceeds the signal, E|s + n| − s, for the s and σ that a denoiser estimated.

    Averaging magnitudes leaves this floor in. A reference must lose it, or it would count the floor's removal as an
    error, and teach a network to keep it. The estimate comes from the input, so the reference stays independent.

    Reference: Gudbjartsson and Patz, Magn Reson Med 34:910, 1995.
    """
    assert result.noise is not None
    snr = np.divide(result.image, result.noise, out=np.zeros(result.noise.shape), where=result.noise > 0).clip(0)
    return ((expected_magnitude(snr) - snr) * result.noise).astype(np.float32)


def score_repeats(denoised: Iterable[tuple[RepeatPair, np.ndarray, Result]]) -> RepeatScore:
    """The input's noise variance over the output's mean squared error, with no clean image.

    If an input has the noise variance σ² and its reference r has ρσ², their difference d has (1 + ρ)σ². So σ² is the
    mean of d² / (1 + ρ), and the error of the denoised input f is the mean of (f + floor − r)² − ρσ². Whatever else
    differs between the repeats, such as pulsation, counts as noise that the denoiser left, so the gain reads low.

    Args:
        denoised: For some or all of the repeats: the pair, its noise floor, and the denoiser's result for its input.
    """
    summed_error, summed_variance = np.zeros(1), np.zeros(1)
    counted = np.zeros(1, bool)
    claimed_power, measured_power = 0.0, 0.0
    n_bright = 0
    for pair, floor, result in denoised:
        difference = np.where(pair.mask, pair.input - pair.reference, 0).astype(float)
        residual = np.where(pair.mask, result.image + floor - pair.reference, 0).astype(float)
        variance = difference**2 / (1 + pair.noise_ratio)
        # The repeats share their noise with each other's references, so they are summed before the error bar is taken.
        summed_error = summed_error + (residual**2 - pair.noise_ratio * variance)
        summed_variance = summed_variance + variance
        counted = counted | pair.mask
        if result.noise is not None:
            bright = pair.mask & (result.noise > 0) & (result.image > GAUSSIAN_SNR * result.noise)
            claimed_power += np.square(result.noise[bright], dtype=float).sum()
            measured_power += variance[bright].sum()
            n_bright += int(bright.sum())
    ratio = float(np.sqrt(claimed_power / measured_power)) if n_bright >= MIN_GAUSSIAN_VOXELS else None
    score = score_of_sums(summed_error, summed_variance, int(counted.sum()))
    return RepeatScore(**asdict(score), noise_map_ratio=ratio)
