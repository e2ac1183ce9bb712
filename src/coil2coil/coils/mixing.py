"""Telling that channels are no longer as measured, so that one covariance does not describe their noise."""

import numpy as np

from coil2coil.coils.fourier import power, to_images
from coil2coil.coils.sampling import Sampling, echo_centre
from coil2coil.coils.whitening import correlation, covariance_power, is_singular, mix, sample_covariance

_REMEDY = "so their noise is unknown; give the channels as measured"
_HIGHEST = 6
_UNCORRELATED = 0.05
_PLAIN = 4.0


def find_mixing(kspace: np.ndarray, sampling: Sampling) -> str | None:
    if sampling.acceleration > 1 or len(kspace) == 1:
        return None
    if _periodicity(kspace, sampling) > _PLAIN:
        return f"some lines were filled in from others, as by GRAPPA, {_REMEDY}"
    if _is_compressed_locally(kspace / np.abs(kspace).max()):
        return f"the channels were compressed differently from place to place, {_REMEDY}"
    return None


def _periodicity(kspace: np.ndarray, sampling: Sampling) -> float:
    """How much the noise differs between every n-th line and the rest, over how much it does by chance.

    At a high SNR the signal reaches these samples, and an object may be periodic too. Signal shows by fading outwards.
    """
    places = np.array(np.nonzero(sampling.measured))
    offsets = np.abs(places.T - echo_centre(kspace))
    places = places[:, np.argsort(np.prod(offsets + 1, axis=1))[-min(len(offsets) // 3, 8000) :]]
    samples, is_outer = kspace[:, *places], np.arange(places.shape[1]) >= places.shape[1] / 2
    periodic = _difference(samples, [axis % step for axis in places for step in range(2, _HIGHEST + 1)])
    return periodic - _difference(samples, [is_outer])


def _is_compressed_locally(kspace: np.ndarray) -> bool:
    """Virtual channels come in the order of their strength, and are uncorrelated over what they were fitted to.

    One matrix for all samples does no harm. One for each readout position does, be they aligned afterwards or not.
    """
    energy = power(kspace).sum((1, 2), dtype=float)
    if energy[0] < 2 * energy[1:].min() or (np.diff(energy) > 0).any():
        return False
    for axis in (1, 2):
        hybrid = to_images(kspace[:3], (axis,))
        shared, sizes = np.abs(np.sum(hybrid[0] * hybrid[1:].conj(), 3 - axis)), power(hybrid).sum(3 - axis) ** 0.5
        if len(energy) > 2 and shared.sum() < _UNCORRELATED * (sizes[0] * sizes[1:]).sum():
            return True
    is_one_matrix = correlation(sample_covariance(kspace[:3].reshape(len(energy[:3]), -1))).max() < 4 * _UNCORRELATED
    return bool(len(energy) >= 6 and energy[0] > 20 * energy[-1] and not is_one_matrix)


def _difference(samples: np.ndarray, groupings: list[np.ndarray]) -> float:
    """The most that the covariances of any grouping spread, over what chance gives."""
    if is_singular(covariance := sample_covariance(samples)):
        return 0.0
    samples, n_coils = mix(covariance_power(covariance, -0.5), samples.astype(complex)), len(samples)
    chance, spreads = np.mean(power(samples).sum(0) ** 2) - n_coils, [0.0]
    for groups in groupings:
        parts = [samples[:, groups == number] for number in np.unique(groups)]
        if freedom := len(parts) - 1:
            spread = sum(part.shape[1] * power(sample_covariance(part) - np.eye(n_coils)).sum() for part in parts)
            spreads.append(spread / (chance * (freedom + 4 * freedom**0.5 / n_coils)))
    return float(max(spreads))
