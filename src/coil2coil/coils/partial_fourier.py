"""Recovering the side of k-space that a partial Fourier scan left out, by the symmetry that a smooth phase gives.

An image x with the phase φ equals its mirror e^{2iφ} x*, whose k-space is that of x turned about the echo. So the
mirror predicts the missing band from the measured one. The prediction is wrong where the phase has fine detail, and it
is noise where the image has none. Zero-filling errs less in both places, so each voxel takes only the share of the
prediction that its own neighbourhood supports.

Reference: Noll, Nishimura and Macovski, IEEE Trans Med Imaging 10:154, 1991, for the symmetry.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from coil2coil.coils.fourier import squared_magnitude


class Band(NamedTuple):
    """The lowest and the highest frequency measured along an axis, in cycles per voxel."""

    low: float
    high: float


@dataclass(frozen=True)
class PartialFourierParameters:
    """The numbers of the recovery. They were tuned against zero-filling, on real and simulated scans cut short."""

    min_short_side: int = 5
    """In samples from the echo. With fewer, the phase is unknown."""
    min_missing: int = 3
    """In samples."""
    max_symmetry: float = 0.85
    """The short side over the long one. Above this, there is too little to recover."""
    edge_blur: float = 1.5
    """In samples. Combining the coils blurs the band's edge by about this much."""
    trial_start: float = 0.7
    """The trial predicts the short side's samples beyond this share of it, from those within."""
    min_agreement: float = 0.5
    """A voxel's weight grows from 0 at this agreement of the trial with the measurement, to 1 at full agreement."""
    agreement_window: float = 8
    """The standard deviation, in voxels, of the Gaussian over which the agreement is taken."""
    power_window: float = 2.5
    """The same for the power of the prediction, which gathers at edges."""
    max_correlation_length: float = 6
    """In voxels. For a narrower band, whose image varies more slowly, both windows widen in proportion."""
    noise_margin: float = 2
    """A prediction counts only where its power is this many times that of its noise, since the power is uncertain."""


PARAMETERS = PartialFourierParameters()


class _EchoDistances(NamedTuple):
    """Distances from the echo along the axis that was cut off, in samples."""

    outward: np.ndarray  # of each frequency, positive towards the missing side
    short: float  # of the measured band's near end
    long: float  # of its far end


def measured_band(measured: np.ndarray) -> Band | None:
    """Find the band from one flag for each sample of a centred axis. Returns None if neither end is cut off."""
    ends = (np.flatnonzero(measured)[[0, -1]] - len(measured) // 2) / len(measured)
    return None if measured[0] and measured[-1] else Band(float(ends[0]), float(ends[1]))


@dataclass(frozen=True)
class Recovery:
    """A map, linear over the reals, that fills one axis's missing band from the mirror image of what was measured.

    It returns x + weight · F⁻¹(fill · F(e^{2iφ} x* − x)), where F is the Fourier transform along `axis`.

    Attributes:
        axis: The axis of (n_slices, rows, cols) that was cut off.
        phase: e^{iφ} of each voxel.
        fill: The weight of each frequency: 1 in the missing band, and 0 in the measured one.
        weight: The share of the prediction that each voxel takes, from 0 to 1.
        noise_gain: The factor by which each voxel's noise variance along its phase grows.
    """

    axis: int
    phase: np.ndarray
    fill: np.ndarray
    weight: np.ndarray
    noise_gain: np.ndarray

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return image + self.weight * _predict_missing(image, self.phase, self.fill, self.axis)


def find_recovery(image: np.ndarray, variance: np.ndarray, axis: int, band: Band) -> Recovery | None:
    """Fit the recovery to a zero-filled image. Returns None if too little is missing, or too little was measured.

    A voxel's weight is the product of two factors. One is a Wiener gain, (P − 2N) / P, from the local power P of the
    prediction and the power N of its noise. The other grows with the agreement in a trial on measured samples.

    Args:
        image: Complex, (n_slices, rows, cols).
        variance: Of its complex noise, with the same shape.
        axis: The one along which k-space was cut off.
        band: What was measured along it.
    """
    scale = np.abs(image).max()
    image = image / scale
    variance = variance / scale / scale
    distances = _distances_from_echo(image, axis, band)
    outward, short, long = distances.outward, distances.short, distances.long
    n_missing = np.count_nonzero((outward > short + 0.5) & (outward < long + 0.5))
    is_nearly_whole = n_missing < PARAMETERS.min_missing or short > PARAMETERS.max_symmetry * long
    if short < PARAMETERS.min_short_side or is_nearly_whole:
        return None
    n_measured = short + long + 1
    sample_variance = variance / n_measured  # what each frequency along the axis adds to a voxel's

    phase = _smooth_phase(image, axis, outward, short + 1)
    fill = np.clip((outward - short + 0.5) / PARAMETERS.edge_blur + 1, 0, 1) * (outward < long + 0.5)
    predicted = _predict_missing(image, phase, fill, axis)
    predicted_power = _local_mean(squared_magnitude(predicted), PARAMETERS.power_window, axis, n_missing)
    noise_power = sample_variance * np.float32(np.sum(fill**2))
    wiener = _ratio(np.maximum(predicted_power - PARAMETERS.noise_margin * noise_power, 0), predicted_power)

    agreement = _trial_agreement(image, sample_variance, axis, outward, short)
    weight = wiener * np.clip((agreement - PARAMETERS.min_agreement) / (1 - PARAMETERS.min_agreement), 0, 1)
    noise_gain = 1 + ((1 + weight) ** 2 - 1) * np.float32(n_missing / n_measured)
    return Recovery(axis, phase, fill, weight, noise_gain)


def _distances_from_echo(image: np.ndarray, axis: int, band: Band) -> _EchoDistances:
    """Find the echo, as the peak of the image's spectrum along `axis`, and measure the band from there."""
    n = image.shape[axis]
    frequency = fft.fftshift(fft.fftfreq(n))
    others = tuple(other for other in range(3) if other != axis)
    profile = fft.fftshift(np.abs(fft.fft(image, axis=axis)).sum(others, float))
    echo = frequency[ndimage.gaussian_filter1d(profile, 1).argmax()]
    short, long = sorted([echo - band.low, band.high - echo])
    long_side = np.sign(band.low + band.high - 2 * echo)
    return _EchoDistances(-n * (frequency - echo) * long_side, float(n * short), float(n * long))


def _trial_agreement(
    image: np.ndarray, sample_variance: np.ndarray, axis: int, outward: np.ndarray, short: float
) -> np.ndarray:
    """Test in each voxel how well conjugate symmetry predicts samples that were measured, from 0 to 1.

    The outermost samples on the side of k-space that was cut short are withheld. Let m be their image, p the image of
    their prediction from the opposite side, and σ² the noise variance of each. The agreement is the ratio of local
    means 2 Re(p* m) / (|p|² + |m|² − 2σ²). A neighbourhood holds few independent samples and may agree by chance, so
    its agreement is multiplied by that of the whole image.
    """
    inner = PARAMETERS.trial_start * short
    withheld = (outward > inner) & (outward <= short - PARAMETERS.edge_blur + 1)
    mirror = _smooth_phase(image, axis, outward, inner + 1) ** 2 * _filter(image, outward <= inner, axis).conj()
    measured, predicted = _filter(image, withheld, axis), _filter(mirror, withheld, axis)
    n_withheld = np.count_nonzero(withheld)
    product = _local_mean((predicted.conj() * measured).real, PARAMETERS.agreement_window, axis, n_withheld)
    total = _local_mean(
        squared_magnitude(predicted) + squared_magnitude(measured), PARAMETERS.agreement_window, axis, n_withheld
    )
    signal = total - 2 * sample_variance * np.float32(n_withheld)
    local = _ratio(2 * product, np.maximum(signal, total / 2))  # where noise prevails, the difference is unreliable
    overall = _ratio(2 * product.sum(keepdims=True), np.maximum(signal.sum(), total.sum() / 2))
    return local.clip(0, 1) * overall.clip(0, 1)


def _predict_missing(image: np.ndarray, phase: np.ndarray, fill: np.ndarray, axis: int) -> np.ndarray:
    """Return the image of what the mirror adds to the missing band, F⁻¹(fill · F(e^{2iφ} x* − x))."""
    return _filter(phase**2 * image.conj() - image, fill, axis)


def _smooth_phase(image: np.ndarray, axis: int, outward: np.ndarray, reach: float) -> np.ndarray:
    """Estimate e^{iφ} from a Hann window that reaches `reach` samples to each side of the echo."""
    coarse = _filter(image, np.cos(np.pi / 2 * np.minimum(np.abs(outward) / reach, 1)) ** 2, axis)
    return np.sign(ndimage.gaussian_filter(coarse, 1, axes=[other for other in (1, 2) if other != axis]))


def _local_mean(values: np.ndarray, window: float, axis: int, bandwidth: int | np.integer) -> np.ndarray:
    """Take a Gaussian mean within each slice and along `axis`, of an image with `bandwidth` samples along that axis."""
    sigma = [0, window, window]
    sigma[axis] = max(window, window * values.shape[axis] / max(bandwidth, 1) / PARAMETERS.max_correlation_length)
    return ndimage.gaussian_filter(values, sigma)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)


def _filter(image: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    """Multiply the image's spectrum along `axis` by `weights`, which have the zero frequency in their middle."""
    shaped = fft.ifftshift(weights).astype(np.float32).reshape([-1 if each == axis else 1 for each in range(3)])
    return fft.ifft(fft.fft(image, axis=axis) * shaped, axis=axis)
