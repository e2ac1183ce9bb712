"""Detecting channels that are no longer as measured, so that one covariance does not describe their noise.

GRAPPA makes the noise of every n-th line differ from the rest. Geometric coil compression mixes the channels with a
different matrix at each readout position.

References: Griswold et al., Magn Reson Med 47:1202, 2002; Zhang et al., Magn Reson Med 69:571, 2013.
"""

from dataclasses import dataclass

import numpy as np

from coil2coil.coils.fourier import squared_magnitude, to_images
from coil2coil.coils.sampling import Sampling, echo_centre
from coil2coil.coils.whitening import correlation, covariance_power, is_singular, mix_channels, sample_covariance
from coil2coil.raw.checks.problem import Problem


@dataclass(frozen=True)
class MixingThresholds:
    """The numbers of the two tests, all empirical."""

    max_period: int = 6
    """The highest GRAPPA acceleration that is looked for."""
    max_samples: int = 8000
    """The noise is taken from the outer third of k-space, up to so many samples."""
    chance_sigmas: float = 4
    """The heterogeneity that chance allows is about its mean plus so many standard deviations."""
    max_periodicity: float = 4.0
    """As a multiple of what chance allows."""

    min_energy_range: float = 2
    """Compressed channels fall in energy, and the first has at least this many times that of the last."""
    n_leading_channels: int = 3
    """The correlation is measured among these, where signal and not noise decides it."""
    max_local_correlation: float = 0.05
    """Below this at each readout position, the channels were decorrelated position by position."""
    max_global_correlation: float = 0.2
    """Below this over all of k-space, one matrix decorrelated them."""
    min_aligned_channels: int = 6
    min_aligned_energy_range: float = 20
    """So many channels that fall by this factor are compressed, even if alignment has correlated them again."""


THRESHOLDS = MixingThresholds()
_REMEDY = "give the channels as measured"
_FILLED_IN = Problem("some lines were filled in from others, as by GRAPPA, so their noise is unknown", _REMEDY)
_COMPRESSED = Problem(
    "the channels were compressed differently from place to place, so their noise is unknown", _REMEDY
)


def check_mixed_channels(kspace: np.ndarray, sampling: Sampling) -> Problem | None:
    """Find why one covariance would not describe the noise of fully sampled `kspace`, (n_coils, rows, cols)."""
    if sampling.acceleration > 1 or len(kspace) == 1:
        return None
    if _noise_periodicity(kspace, sampling) > THRESHOLDS.max_periodicity:
        return _FILLED_IN
    if _is_compressed_locally(kspace / np.abs(kspace).max()):
        return _COMPRESSED
    return None


def _noise_periodicity(kspace: np.ndarray, sampling: Sampling) -> float:
    """Measure how much the covariance of the outer samples differs between every n-th line and the rest.

    At a high SNR the signal reaches these samples, and an object may be periodic too. Signal shows itself by fading
    outwards, so the heterogeneity between the inner and the outer half of the samples is subtracted.
    """
    rows, cols = np.nonzero(sampling.measured)
    echo = echo_centre(kspace)
    distance = (np.abs(rows - echo.row) + 1) * (np.abs(cols - echo.col) + 1)  # largest in the corners
    outer = np.argsort(distance)[-min(len(distance) // 3, THRESHOLDS.max_samples) :]
    rows, cols = rows[outer], cols[outer]
    samples = kspace[:, rows, cols]
    by_period = [index % period for index in (rows, cols) for period in range(2, THRESHOLDS.max_period + 1)]
    by_distance = np.arange(len(outer)) >= len(outer) / 2
    return _covariance_heterogeneity(samples, by_period) - _covariance_heterogeneity(samples, [by_distance])


def _covariance_heterogeneity(samples: np.ndarray, groupings: list[np.ndarray]) -> float:
    """Measure how much the covariance differs between groups of samples, as a multiple of what chance allows.

    After whitening, the statistic is Σ n_g ‖C_g − I‖² over the G groups, with their sizes n_g and covariances C_g. If
    all have one distribution, its expected value is (G − 1) · E‖y yᴴ − I‖² = (G − 1) (E|y|⁴ − n_coils).

    Args:
        samples: (n_coils, n_samples).
        groupings: Each gives every sample a group's label, (n_samples,). The largest result is returned.
    """
    covariance = sample_covariance(samples)
    if is_singular(covariance):
        return 0.0
    n_coils = len(samples)
    whitened = mix_channels(covariance_power(covariance, -0.5), samples.astype(complex))
    expected_per_group = np.mean(squared_magnitude(whitened).sum(0) ** 2) - n_coils
    ratios = [0.0]
    for labels in groupings:
        groups = [whitened[:, labels == label] for label in np.unique(labels)]
        freedom = len(groups) - 1
        if not freedom:
            continue
        statistic = sum(
            group.shape[1] * squared_magnitude(sample_covariance(group) - np.eye(n_coils)).sum() for group in groups
        )
        allowed = expected_per_group * (freedom + THRESHOLDS.chance_sigmas * freedom**0.5 / n_coils)
        ratios.append(statistic / allowed)
    return float(max(ratios))


def _is_compressed_locally(kspace: np.ndarray) -> bool:
    """Tell whether the channels are virtual ones from a different matrix at each readout position.

    Virtual channels come in the order of their energy, and are uncorrelated over the samples that they were fitted to.
    One matrix for all samples does no harm. One for each position does, whether or not they were aligned afterwards.
    """
    n_coils = len(kspace)
    energy = squared_magnitude(kspace).sum((1, 2), dtype=float)
    if energy[0] < THRESHOLDS.min_energy_range * energy[1:].min() or (np.diff(energy) > 0).any():
        return False
    leading = kspace[: THRESHOLDS.n_leading_channels]
    for readout_axis, phase_axis in (1, 2), (2, 1):
        hybrid = to_images(leading, (readout_axis,))
        products = np.abs(np.sum(hybrid[:1] * hybrid[1:].conj(), phase_axis))
        norms = squared_magnitude(hybrid).sum(phase_axis) ** 0.5
        if n_coils > 2 and products.sum() < THRESHOLDS.max_local_correlation * (norms[0] * norms[1:]).sum():
            return True
    global_correlation = correlation(sample_covariance(leading.reshape(len(leading), -1))).max()
    is_one_matrix = global_correlation < THRESHOLDS.max_global_correlation
    falls_steeply = energy[0] > THRESHOLDS.min_aligned_energy_range * energy[-1]
    return bool(n_coils >= THRESHOLDS.min_aligned_channels and falls_steeply and not is_one_matrix)
