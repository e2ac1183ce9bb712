"""From true signal to a coil pair that looks like a scanner's export.

Linear steps act on both halves of the pair, which keeps their noise independent. Other steps act on the input alone.
"""

from dataclasses import dataclass, replace

import numpy as np
from anatomy import log_uniform
from scipy import fft, ndimage

from coil2coil.coils.arrays import complex_noise, loop_array, smooth_phase
from coil2coil.coils.null import null_noise, recorrupt

A = 8.0
"""The pair's a. The simulated scan is made this much cleaner than the wanted input, so the label is nearly clean."""


@dataclass(frozen=True)
class Export:
    """All (slices, rows, columns)."""

    input: np.ndarray
    label: np.ndarray
    noise: np.ndarray
    """Deviation of one real component of the input's noise."""
    emphasis: np.ndarray
    """How much each voxel's error counts."""


def smooth_field(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Random hills of unit deviation, (rows, columns)."""
    n = rng.integers(2, 5)
    field = fft.idctn(rng.standard_normal((n, n), np.float32), s=shape)
    return (field - field.mean()) / field.std()


def g_factor(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Noise amplification (rows, columns) with a mean of 1: smooth, and with steps where folds end."""
    field = np.exp(rng.uniform(0.05, 0.3) * smooth_field(shape, rng))
    if rng.random() < 0.5:
        edge = smooth_field(shape, rng) if rng.random() < 0.5 else np.linspace(-2, 2, shape[1])[None]
        field *= np.where(np.abs(edge - rng.normal()) < rng.uniform(0.3, 1.2), rng.uniform(1.1, 1.5), 1)
    return field / field.mean()


def uneven_air(signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise amplification (rows, columns), 1 on average in tissue, under which the air says little about the tissue.

    High acceleration makes the middle of the object several times noisier than the air. Ratio images do the reverse.
    """
    body = ndimage.binary_fill_holes(ndimage.gaussian_filter(signal.mean(axis=0), 1.5) > 0.25)
    if not body.any():
        return np.ones(body.shape, np.float32)
    if rng.random() < 0.1:
        return np.where(body, 1, rng.uniform(2, 6)).astype(np.float32)
    depth = ndimage.gaussian_filter(body.astype(np.float32), log_uniform(rng, 2, 14))
    field = 1 + log_uniform(rng, 1, 9) * (depth / depth.max()) ** rng.uniform(1.5, 5)
    return field / field[body].mean()


def coil_pair(signal: np.ndarray, deviation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Scan `signal` with a simulated array, already whitened. Returns the complex input and label, stacked."""
    maps = loop_array(signal.shape[1:], 4, rng)[:, None]
    maps /= np.linalg.norm(maps, axis=0)
    coils = complex_noise((len(maps), *signal.shape), rng)
    coils *= deviation / np.float32(np.hypot(1, A))
    coils += maps * (signal * smooth_phase(signal.shape[1:], rng))
    return np.stack(recorrupt(np.sum(maps.conj() * coils, axis=0), null_noise(coils, maps, rng), A))


def kspace_window(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Filters and partial Fourier, (rows, columns) with the centre in the middle."""
    y, x = np.meshgrid(*(2 * fft.fftshift(fft.fftfreq(n)) for n in shape), indexing="ij")
    window = np.ones(shape)
    if rng.random() < 0.22:
        strength = rng.uniform(0.15, 1.2)
        window *= np.exp(-strength * (y**2 + rng.choice([1, 1, rng.random()]) * x**2))
    if rng.random() < 0.12:
        radius = np.hypot(y, x) if rng.random() < 0.7 else np.maximum(abs(y), abs(x))
        window /= 1 + np.exp((radius - rng.uniform(0.85, 1.05)) / rng.uniform(0.02, 0.1))
    if rng.random() < 0.18:
        window *= y > -rng.uniform(0.25, 0.8)
        if rng.random() < 0.2:
            window *= x > -rng.uniform(0.4, 0.8)
    return window.astype(np.float32)


def reconstruct(images: np.ndarray, window: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Filter the k-space of complex images (..., rows, columns) and zero-fill it to `shape`."""
    if shape == window.shape and window.min() == 1:
        return images
    kspace = fft.fftshift(fft.fft2(images, norm="forward"), (-2, -1)) * window
    # The centre of k-space lands off the origin, which only adds a phase ramp that the magnitude drops.
    return fft.ifft2(kspace, shape, norm="forward")


def acquire(
    signal: np.ndarray,
    noise: np.ndarray | float,
    emphasis: np.ndarray,
    shape: tuple[int, ...],
    rng: np.random.Generator,
) -> Export:
    """Scan and reconstruct to magnitude images whose in-plane size is `shape`. `noise` may vary in plane."""
    plane = signal.shape[1:]
    deviation = np.float32(noise) * (g_factor(plane, rng) if rng.random() < 0.4 else np.ones(plane, np.float32))
    images = coil_pair(signal, deviation, rng)
    n_others = round(log_uniform(rng, 1, 15)) if rng.random() < 0.15 else 0
    if n_others:
        images = np.concatenate([images, complex_noise((n_others, *signal.shape), rng) * deviation])
    if len(signal) > 3 and rng.random() < 0.04:
        kept = np.abs(fft.fftfreq(len(signal))) < rng.uniform(0.25, 0.45)
        images = fft.ifft(fft.fft(images, axis=1) * kept[:, None, None], axis=1)
        deviation = deviation * np.float32(kept.mean() ** 0.5)
    window = kspace_window(plane, rng)
    power = np.abs(reconstruct(images, window, shape)) ** 2
    deviation = ndimage.zoom(deviation, np.divide(shape, plane), order=1, mode="nearest") * np.mean(window**2) ** 0.5
    # A sum of squares keeps the other coils' floor. No patch of tissue shows how high it is, so the label keeps it too.
    label = np.sqrt(power[1] + 2 * n_others * deviation**2)
    rows, columns = (
        np.rint(np.arange(new) * old / new).astype(int) % old for old, new in zip(plane, shape, strict=True)
    )
    magnitude = np.sqrt(power[0] + power[2:].sum(axis=0))
    return Export(magnitude, label, np.broadcast_to(deviation, label.shape), emphasis[:, rows][:, :, columns])


def interpolate(export: Export, axis: int, factor: float, rng: np.random.Generator) -> Export:
    """Linear resampling of the magnitude, after which neighbours share their noise."""
    n = export.input.shape[axis]
    places = (np.arange(n) + rng.choice([0, 0.5, rng.random()])) / factor
    places = places[places <= n - 1]
    weights = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(n))).astype(np.float32)

    def apply(image: np.ndarray) -> np.ndarray:
        return np.moveaxis(np.tensordot(weights, image, (1, axis)), 0, axis)

    kept = np.mean(np.sum(weights**2, axis=1)) ** 0.5
    return Export(apply(export.input), apply(export.label), apply(export.noise) * kept, apply(export.emphasis))


def shade(export: Export, rng: np.random.Generator) -> Export:
    """Shading correction, which scales signal and noise alike."""
    gain = np.exp(rng.uniform(0.05, 0.3) * smooth_field(export.input.shape[1:], rng))
    return Export(export.input * gain, export.label * gain, export.noise * gain, export.emphasis)


def mask(export: Export, rng: np.random.Generator) -> Export:
    """Zero the air, all but the inner tissue, or a corner."""
    kind = rng.random()
    if kind < 0.8:
        bright = ndimage.gaussian_filter(export.label, 1.5, axes=(1, 2)) > rng.uniform(0.15, 0.4)
        kept = ndimage.maximum_filter(bright, 9, axes=(1, 2))
        kept = ndimage.minimum_filter(kept, rng.integers(3, 24), axes=(1, 2))
    else:
        kept = np.ones(export.label.shape, bool)
        kept[tuple(slice(rng.integers(n // 3, n), None) for n in kept.shape)] = False
    return replace(export, input=export.input * kept, label=export.label * kept)


def post_process(export: Export, rng: np.random.Generator) -> Export:
    """What happens to magnitude images on the scanner and after it."""
    if len(export.input) > 3 and rng.random() < 0.13:
        export = interpolate(export, 0, 2.0 if rng.random() < 0.4 else rng.uniform(1.2, 2.5), rng)
    if rng.random() < 0.06:
        export = interpolate(interpolate(export, 1, rng.uniform(1, 1.3), rng), 2, rng.uniform(1, 1.3), rng)
    if rng.random() < 0.3:
        export = shade(export, rng)
    if rng.random() < 0.25:
        export = mask(export, rng)
    if rng.random() < 0.3:
        step = export.noise.mean() * np.float32(log_uniform(rng, 0.05, 1.0))
        export = replace(export, input=np.round(export.input / step) * step)
    return export
