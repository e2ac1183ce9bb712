"""Recovering the side of k-space that a partial Fourier scan left out, by the symmetry that a smooth phase gives.

An image x with the phase φ equals its mirror e^{2iφ} x*, whose k-space is that of x turned about the echo. So the
mirror predicts the missing band from the measured one. The prediction is wrong where the phase has fine detail, and it
is noise where the image has none. Zero-filling errs less in both places, so each voxel takes only the share of the
prediction that its own neighbourhood bears out.

Reference: Noll, Nishimura and Macovski, IEEE Trans Med Imaging 10:154, 1991, for the symmetry.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from coil2coil.coils.fourier import power

Band = tuple[float, float]
"""The lowest and the highest frequency measured along an axis, in cycles per voxel."""


@dataclass(frozen=True)
class Settings:
    fewest_samples: int = 5
    """On the echo's short side. With fewer, the phase is unknown."""
    fewest_missing: int = 3
    most_symmetric: float = 0.85
    """The short side over the long one. Above this, there is too little to recover."""
    edge_blur: float = 1.5
    """Samples. Combining the coils blurs the band's edge by about this much."""
    trial_start: float = 0.7
    """The trial predicts the short side's samples beyond this share of it, from those within."""
    least_agreement: float = 0.5
    """Of the trial's prediction with the measurement. The weight grows from 0 here, to 1 at full agreement."""
    agreement_window: float = 8
    """The standard deviation, in voxels, of the Gaussian over which the agreement is taken."""
    power_window: float = 2.5
    """The same for the power of the prediction, which gathers at edges."""
    noise_margin: float = 2
    """A prediction counts only where its power is this many times that of its noise, since the power is uncertain."""


SETTINGS = Settings()


def band_of(measured: np.ndarray) -> Band | None:
    """From one flag for each sample of a centred axis. None where nothing is cut off."""
    ends = (np.flatnonzero(measured)[[0, -1]] - len(measured) // 2) / len(measured)
    return None if measured[0] and measured[-1] else (float(ends[0]), float(ends[1]))


@dataclass(frozen=True)
class Recovery:
    """A map, linear over the reals, that fills one axis's missing band with the mirror image of what was measured."""

    axis: int
    phase: np.ndarray  # e^{iφ} of each voxel
    fill: np.ndarray  # each frequency's weight
    weight: np.ndarray  # each voxel's
    noise_gain: np.ndarray  # of each voxel's variance along the phase

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return image + self.weight * _predicted(image, self.phase, self.fill, self.axis)


def find_recovery(image: np.ndarray, variance: np.ndarray, axis: int, band: Band) -> Recovery | None:
    """The recovery for a zero-filled image, or None where too little is missing or too little measured.

    Args:
        image: Complex, (n_slices, rows, cols).
        variance: Of its complex noise, with the same shape.
        axis: The one along which k-space was cut off.
        band: What was measured along it.
    """
    scale = np.abs(image).max()
    image, variance = image / scale, variance / scale / scale
    outward, short, long = _distances_from_echo(image, axis, band)
    n_missing = np.count_nonzero((outward > short + 0.5) & (outward < long + 0.5))
    if short < SETTINGS.fewest_samples or n_missing < SETTINGS.fewest_missing or short > SETTINGS.most_symmetric * long:
        return None
    n_measured = short + long + 1
    sample_variance = variance / n_measured  # what each frequency along the axis adds to a voxel's

    phase = _smooth_phase(image, axis, outward, short + 1)
    fill = np.clip((outward - short + 0.5) / SETTINGS.edge_blur + 1, 0, 1) * (outward < long + 0.5)
    predicted_power = _local_mean(power(_predicted(image, phase, fill, axis)), SETTINGS.power_window, axis, n_missing)
    noise_power = sample_variance * np.float32(np.sum(fill**2))
    wiener = _ratio(np.maximum(predicted_power - SETTINGS.noise_margin * noise_power, 0), predicted_power)

    agreement = _trial_agreement(image, sample_variance, axis, outward, short)
    weight = wiener * np.clip((agreement - SETTINGS.least_agreement) / (1 - SETTINGS.least_agreement), 0, 1)
    noise_gain = 1 + ((1 + weight) ** 2 - 1) * np.float32(n_missing / n_measured)
    return Recovery(axis, phase, fill, weight, noise_gain)


def _distances_from_echo(image: np.ndarray, axis: int, band: Band) -> tuple[np.ndarray, float, float]:
    """In samples: of each frequency, growing towards the missing side; of the band's near end; and of its far end."""
    n = image.shape[axis]
    frequency = fft.fftshift(fft.fftfreq(n))
    others = tuple(other for other in range(3) if other != axis)
    profile = fft.fftshift(np.abs(fft.fft(image, axis=axis)).sum(others, float))
    echo = frequency[ndimage.gaussian_filter1d(profile, 1).argmax()]
    short, long = sorted([echo - band[0], band[1] - echo])
    return -n * (frequency - echo) * np.sign(band[0] + band[1] - 2 * echo), float(n * short), float(n * long)


def _trial_agreement(
    image: np.ndarray, sample_variance: np.ndarray, axis: int, outward: np.ndarray, short: float
) -> np.ndarray:
    """How well the mirror's prediction p meets samples m that were in fact measured, apart from their noise.

    This is 2 Re(p* m) / (|p|² + |m|² − 2σ²), from 0 to 1. A neighbourhood holds few independent samples and may agree
    by chance, so its agreement is multiplied by that of the whole image.
    """
    inner = SETTINGS.trial_start * short
    withheld = (outward > inner) & (outward <= short - SETTINGS.edge_blur + 1)
    mirror = _smooth_phase(image, axis, outward, inner + 1) ** 2 * _filtered(image, outward <= inner, axis).conj()
    measured, predicted = _filtered(image, withheld, axis), _filtered(mirror, withheld, axis)
    product, total = (
        _local_mean(values, SETTINGS.agreement_window, axis, np.count_nonzero(withheld))
        for values in ((predicted.conj() * measured).real, power(predicted) + power(measured))
    )
    signal = total - 2 * sample_variance * np.float32(np.count_nonzero(withheld))
    local = _ratio(2 * product, np.maximum(signal, total / 2))  # where noise prevails, the difference is unreliable
    overall = _ratio(2 * product.sum(keepdims=True), np.maximum(signal.sum(), total.sum() / 2))
    return local.clip(0, 1) * overall.clip(0, 1)


def _predicted(image: np.ndarray, phase: np.ndarray, fill: np.ndarray, axis: int) -> np.ndarray:
    """What the mirror adds to the missing band."""
    return _filtered(phase**2 * image.conj() - image, fill, axis)


def _smooth_phase(image: np.ndarray, axis: int, outward: np.ndarray, reach: float) -> np.ndarray:
    """e^{iφ} from a Hann window that reaches `reach` samples to each side of the echo."""
    coarse = _filtered(image, np.cos(np.pi / 2 * np.minimum(np.abs(outward) / reach, 1)) ** 2, axis)
    return np.sign(ndimage.gaussian_filter(coarse, 1, axes=[other for other in (1, 2) if other != axis]))


def _local_mean(values: np.ndarray, window: float, axis: int, bandwidth: int | np.integer) -> np.ndarray:
    """A Gaussian mean within each slice and along `axis`. There it widens for a narrow band, which varies slowly."""
    sigma = [0, window, window]
    sigma[axis] = max(window, window * values.shape[axis] / max(bandwidth, 1) / 6)
    return ndimage.gaussian_filter(values, sigma)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


def _filtered(image: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """`weights` has the zero frequency in its middle."""
    shaped = fft.ifftshift(weights).astype(np.float32).reshape([-1 if each == axis else 1 for each in range(3)])
    return fft.ifft(fft.fft(image, axis=axis) * shaped, axis=axis)
