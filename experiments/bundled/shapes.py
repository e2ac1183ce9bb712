"""Signal that the anatomy lacks: test objects with no noise of their own, and small lesions."""

from functools import cache

import numpy as np
from scipy import ndimage

from coil2coil.simulation.coil_arrays import log_uniform
from experiments.bundled.anatomy import Slab, crop_kspace


def draw_phantom(shape: tuple[int, int, int], snr: float, rng: np.random.Generator) -> Slab:
    """A vessel of liquid with rods, plates, balls and grids in it."""
    fine = (2 * shape[1], 2 * shape[2])
    z = np.linspace(-1, 1, shape[0], dtype=np.float32)[:, None, None] * log_uniform(rng, 0.05, 0.8)
    y, x = (np.linspace(-1, 1, n, dtype=np.float32) for n in fine)

    def solid(radius: float, spread: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        turn = np.exp(1j * rng.choice([0, rng.uniform(0, np.pi)])).astype(np.complex64)
        plane = (x + 1j * y[:, None] - complex(*rng.uniform(-spread, spread, 2))) * turn
        u, v = plane.real / radius, plane.imag / (radius * (1 if rng.random() < 0.5 else log_uniform(rng, 0.15, 2)))
        distance = u**2 + v**2 if rng.random() < 0.65 else np.maximum(u**2, v**2)
        depth = 0 * z if rng.random() < 0.4 else ((z - rng.uniform(-0.2, 0.2)) / radius) ** 2
        return np.clip((1 - distance - depth) * (radius * fine[0] / 4), 0, 1), plane.real, plane.imag

    vessel = solid(log_uniform(rng, 0.55, 2.0), 0.3)[0]
    image = vessel.copy()
    for _ in range(rng.choice([0, 1, 3, 6, 12])):
        inside, u, v = solid(log_uniform(rng, 0.03, 0.5), 0.7)
        if rng.random() < 0.25:
            pitch = rng.uniform(20, 90)
            inside = inside * (np.cos(pitch * u) + rng.integers(2) * np.cos(pitch * v) > rng.uniform(0, 1))
        image += inside * (vessel * float(rng.choice([0, rng.uniform(0.2, 1.6)])) - image)
    image = np.abs(crop_kspace(image.astype(np.float32), shape[1:]))
    return Slab(image, related=True, snr=snr)


@cache
def spot_shapes() -> list[np.ndarray]:
    """Spots of unit norm, one to five voxels wide, the likelier shapes more often."""
    rng, spots = np.random.default_rng(0), []
    for _ in range(2000):
        width = rng.choice([1, 2, 3, 4], p=[0.2, 0.45, 0.25, 0.1])
        size = (rng.choice([1, 2, 3], p=[0.7, 0.2, 0.1]), width, max(1, width + rng.choice([-1, 0, 0, 1])))
        spot = np.pad(np.ones(size, np.float32), ((0, 0), (1, 1), (1, 1)))
        if rng.random() < 0.5:
            spot = ndimage.gaussian_filter(spot, rng.uniform(0.3, 0.7), axes=(1, 2))
        spots.append(spot / np.linalg.norm(spot))
    return spots


def add_spots(image: np.ndarray, norms: np.ndarray, density: float, rng: np.random.Generator) -> np.ndarray:
    """Bright and dark spots, whose norms lie between the two given."""
    image, shapes, n = image.copy(), spot_shapes(), rng.poisson(density * image.size)
    heights = rng.choice([-1, 1], n) * np.exp(rng.uniform(*np.log(norms), n))
    starts = rng.integers(0, image.shape, (n, 3))
    for number, height, start in zip(rng.choice(len(shapes), n), heights.tolist(), starts.tolist(), strict=True):
        spot = shapes[number]
        place = image[tuple(slice(first, first + size) for first, size in zip(start, spot.shape, strict=True))]
        if place.shape == spot.shape and place.sum() > 0.3 * spot.size:
            np.maximum(place + height * spot, 0, out=place)
    return image


def draw_vessel(shape: tuple[int, ...], steepness: float, rng: np.random.Generator) -> np.ndarray:
    """One winding line, about 1 along its crest. Some are as thin as the grid allows."""
    n = int(log_uniform(rng, 100, 700))
    bends = ndimage.gaussian_filter1d(rng.standard_normal((n, 3)), log_uniform(rng, 20, 70), axis=0)
    heading = rng.standard_normal(3) + 12 * bends
    heading[:, 0] *= steepness
    path = np.cumsum(heading / np.linalg.norm(heading, axis=1, keepdims=True), axis=0) / 4
    sharp = rng.random() < 0.4
    path += rng.uniform(0, shape) - path[n // 2] + rng.normal(0, 0 if sharp else 0.25, path.shape)
    points = np.rint(path).astype(int)
    line = np.zeros(shape, np.float32)
    np.add.at(line, tuple(points[((points >= 0) & (points < shape)).all(axis=1)].T), 1 / 4)
    if sharp:
        return np.minimum(1.3 * line, 1)
    width = log_uniform(rng, 0.35, 1.1)
    return ndimage.gaussian_filter(line, (width * steepness, width, width)) * max(1, 2.5 * width)


def add_vessels(image: np.ndarray, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Bright and dark lines, from barely to plainly visible. Most run along the slices, where no neighbour helps."""
    steepness, sign = log_uniform(rng, 0.01, 1), rng.choice([-1, 1])
    lines = np.zeros(image.shape, np.float32)
    for _ in range(rng.integers(2, 16)):
        contrast = log_uniform(rng, 1.4, 3.5) if rng.random() < 0.7 else log_uniform(rng, 3.5, 14)
        lines += np.float32(sign * rng.choice([1, 1, -1]) * contrast) * draw_vessel(image.shape, steepness, rng)
    return np.maximum(image + np.float32(noise) * lines * (image > 0.3), 0)


def as_component(image: np.ndarray, snr: float, rng: np.random.Generator) -> np.ndarray:
    """Like one principal component of a series, lifted off zero: tissues differ in sign, and may drown in the noise."""
    knots = np.array([0, 0.2, 0.5, 0.8, 1.1, 1.5, 2.2, 10])
    values = rng.standard_normal(len(knots)) * (knots > 0.1)
    component = np.interp(image, knots, values + rng.normal() * np.minimum(knots, 2.2))
    if rng.random() < 0.6:
        blur = (rng.uniform(0.3, 1.5), *[log_uniform(rng, 0.8, 5)] * 2)
        regions = ndimage.gaussian_filter(rng.standard_normal(image.shape, np.float32), blur)
        component *= np.tanh(regions / regions.std() * log_uniform(rng, 0.5, 3))
    component *= log_uniform(rng, 0.2, 6) / snr / (component.std() + 1e-3)
    return np.maximum(1 + component, 0).astype(np.float32)
