"""Generated scans of the kinds that a site's raw data may lack: other noise, masks, spots, patterns and flat tissue."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from coil2coil.coils.sense import inner
from coil2coil.coils.white_noise import complex_noise
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.simulation.coil_arrays import log_uniform
from coil2coil.training.split import Part

SHAPE = (10, 96, 96)


def _field(width: float, thickness: float, rng: np.random.Generator) -> np.ndarray:
    """Random hills of unit deviation, about `width` pixels wide. A slice is `thickness` pixels thick."""
    z, y, x = np.ix_(fft.fftfreq(SHAPE[0], thickness), fft.fftfreq(SHAPE[1]), fft.rfftfreq(SHAPE[2]))
    spectrum = (1 + (2 * np.pi * width) ** 2 * (x**2 + y**2 + z**2)) ** -rng.uniform(1.3, 3)
    spectrum[:, 0, 0] = 0
    field = fft.irfftn(fft.rfftn(rng.standard_normal(SHAPE, np.float32)) * spectrum.astype(np.float32), SHAPE)
    return field / field.std()


def _seen(part: Part, rng: np.random.Generator) -> np.ndarray:
    """Some of the site's own anatomy, blurred and halved to lower its noise. Only the noise should tell a drill."""
    scan, middle = part.scan, int(rng.choice(part.indices))
    centre = rng.choice(np.argwhere(scan.slice(middle).mask))
    area = [slice(max(0, place - n), place + n) for place, n in zip(centre, SHAPE[1:], strict=True)]
    slices = (scan.slice(index) for index in part.indices if abs(index - middle) <= SHAPE[0] // 2)
    image = np.stack([inner(coils.maps[:, *area], coils.images[:, *area]) for coils in slices])
    image = np.abs(ndimage.gaussian_filter(image, rng.uniform(0.6, 1), axes=(1, 2)))[: SHAPE[0], ::2, ::2]
    image = np.pad(image, [(0, n - m) for n, m in zip(SHAPE, image.shape, strict=True)], "reflect")
    return image / offset_and_scale(image, "scale")[1]


def _invented(rng: np.random.Generator) -> np.ndarray:
    """A test object, folded layers of a few tissues, or one flat tissue."""
    thickness, image = log_uniform(rng, 1, 4), np.ones(SHAPE, np.float32)
    kind = rng.random()
    if kind < 0.3:
        depth = _field(log_uniform(rng, 8, 25), thickness, rng)
        image *= np.where(depth > rng.normal(0.8, 0.4), rng.choice([0, rng.uniform(0.2, 1.5)]), 1)
        image *= np.exp(0.15 * _field(30, thickness, rng) * rng.random())
    elif kind < 0.68:
        depth = _field(log_uniform(rng, 1.5, 7), thickness, rng)
        for level in rng.normal(0, 0.8, rng.integers(1, 5)):
            image *= 1 + rng.uniform(-0.55, 0.4) * (0.5 + 0.5 * np.tanh((depth - level) * log_uniform(rng, 1.5, 8)))
        image *= np.exp(log_uniform(rng, 0.01, 0.1) * _field(log_uniform(rng, 0.4, 2), thickness, rng))
        if rng.random() < 0.5:
            image *= np.clip(8 * _field(15, thickness, rng) + 6, 0, 1)
    return image


def _with_details(image: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Spots and lines, about as faint as can be seen."""
    for _ in range(rng.choice([0, 40, 200])):
        place = tuple(
            slice(n, n + rng.integers(1, most)) for n, most in zip(rng.integers(SHAPE), (2, 4, 4), strict=True)
        )
        image[place] += rng.choice([-1, 1]) * rng.uniform(1, 4) * deviation * (image[place] > 0)
    for _ in range(rng.choice([0, 0, 12])):
        path = rng.uniform(0, SHAPE) + np.outer(np.arange(-80, 80), rng.normal(0, (0.05, 0.4, 0.4)))
        path = path[((path >= 0) & (path < SHAPE)).all(1)].astype(int)
        image[*path.T] += rng.choice([-1, 1]) * rng.uniform(1.5, 4) * deviation
    return np.maximum(image, 0)


def add_pattern(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fine lines or a grid all over the tissue, as from tagging, banding or fibres. No patch of it is flat."""
    plane = np.indices(image.shape[1:], np.float32)
    plane += ndimage.gaussian_filter(rng.standard_normal(plane.shape), 12, axes=(1, 2)) * max(0, rng.uniform(-60, 120))
    angle = rng.choice([0, np.pi / 4, *rng.uniform(0, np.pi, 3)])
    period, sharpness, depth = rng.uniform(2.5, 10), max(1, log_uniform(rng, 0.5, 5)), rng.uniform(0.15, 0.9)
    shifts = np.arange(len(image))[:, None, None] * rng.choice([0, rng.uniform(0, 1.5)])
    for turn in (0, np.pi / 2)[: 1 + (rng.random() < 0.7)]:
        along = plane[0] * np.cos(angle + turn) + plane[1] * np.sin(angle + turn)
        image = image * (1 - depth * (np.cos(np.pi * (along + shifts) / period) ** 2) ** sharpness)
    return image.astype(np.float32)


def _window(rng: np.random.Generator) -> np.ndarray:
    """Zero-filling, a filter, partial Fourier and interpolation between slices."""
    z, y, x = np.ix_(*(2 * fft.fftfreq(n) for n in SHAPE))
    window = np.ones(SHAPE, np.float32)
    if rng.random() < 0.3:
        window *= np.maximum(abs(y), abs(x)) < rng.choice([0.5, rng.uniform(0.45, 0.9)])
    if rng.random() < 0.25:
        window *= np.exp(-rng.uniform(0.2, 1.2) * (y**2 + x**2))
    if rng.random() < 0.2:
        window *= y > -rng.uniform(0.25, 0.8)
    if rng.random() < 0.04:
        window *= abs(z) < 0.7
    return window


def drill(parts: Sequence[Part], rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """A noisy magnitude stack, and the deviation of its noise."""
    deviation = 1 / log_uniform(rng, 3, 50 if rng.random() < 0.9 else 300)
    anatomy = _seen(parts[int(rng.integers(len(parts)))], rng) if rng.random() < 0.45 else _invented(rng)
    if rng.random() < 0.08:
        anatomy = add_pattern(anatomy, rng)
    anatomy, window = _with_details(anatomy, deviation, rng), _window(rng)
    n_coils = int(rng.integers(2, 9)) if rng.random() < 0.12 else 1
    coils = complex_noise((n_coils, *SHAPE), rng) * np.float32(deviation / np.mean(window**2) ** 0.5)
    if rng.random() < 0.4:
        hills = _field(20, 0.01, rng)[0]
        coils *= np.exp(0.2 * hills) * np.where(hills > 0.5, rng.uniform(1, 1.5), 1)
    coils[0] += anatomy
    image = np.linalg.norm(fft.ifftn(fft.fftn(coils, axes=(1, 2, 3)) * window, axes=(1, 2, 3)), axis=0)
    if rng.random() < 0.2:
        image = ndimage.zoom(image, (2 - 1 / len(image), 1, 1), order=1)[: len(image)]
    if rng.random() < 0.25:
        image *= anatomy > 0.1
    return image, deviation
