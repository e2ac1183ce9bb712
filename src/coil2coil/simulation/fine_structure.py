"""Small and fine structure that a denoiser must keep: spots, vessels and line patterns."""

from functools import cache

import numpy as np
from scipy import ndimage

from coil2coil.simulation.random_draws import log_uniform

LEAST_TISSUE = 0.3
"""Spots and vessels are put only where the image is brighter than this. Tissue is near 1."""
STEPS_PER_VOXEL = 4


@cache
def spot_shapes() -> list[np.ndarray]:
    """Boxes one to five voxels wide and one to three slices thick, half of them blurred, each of unit L2 norm."""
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
    """Add bright and dark spots to (slices, rows, columns).

    Args:
        norms: The least and the greatest L2 norm of a spot, which in σ is its SNR after a matched filter.
        density: Spots per voxel.
    """
    image, shapes, count = image.copy(), spot_shapes(), rng.poisson(density * image.size)
    heights = rng.choice([-1, 1], count) * np.exp(rng.uniform(np.log(norms[0]), np.log(norms[1]), count))
    starts = rng.integers(0, image.shape, (count, 3))
    for number, height, (k, i, j) in zip(
        rng.choice(len(shapes), count), heights.tolist(), starts.tolist(), strict=True
    ):
        spot = shapes[number]
        place = image[k : k + spot.shape[0], i : i + spot.shape[1], j : j + spot.shape[2]]
        if place.shape == spot.shape and place.sum() > LEAST_TISSUE * spot.size:
            np.maximum(place + height * spot, 0, out=place)
    return image


def draw_vessel(shape: tuple[int, ...], steepness: float, rng: np.random.Generator) -> np.ndarray:
    """One winding line in (slices, rows, columns), about 1 along its crest. Some are as thin as the grid allows.

    Args:
        steepness: Its pace across the slices, relative to its pace in their plane.
    """
    n_steps = int(log_uniform(rng, 100, 700))
    bends = ndimage.gaussian_filter1d(rng.standard_normal((n_steps, 3)), log_uniform(rng, 20, 70), axis=0)
    heading = rng.standard_normal(3) + 12 * bends
    heading[:, 0] *= steepness
    path = np.cumsum(heading / np.linalg.norm(heading, axis=1, keepdims=True), axis=0) / STEPS_PER_VOXEL
    sharp = rng.random() < 0.4
    path += rng.uniform(0, shape) - path[n_steps // 2] + rng.normal(0, 0 if sharp else 0.25, path.shape)
    points = np.rint(path).astype(int)
    points = points[((points >= 0) & (points < shape)).all(axis=1)]
    line = np.zeros(shape, np.float32)
    np.add.at(line, tuple(points.T), 1 / STEPS_PER_VOXEL)
    if sharp or not len(points):
        return np.minimum(1.3 * line, 1)
    width = log_uniform(rng, 0.35, 1.1)
    near = tuple(map(slice, np.maximum(points.min(0) - 4, 0), points.max(0) + 5))
    line[near] = ndimage.gaussian_filter(line[near], (width * steepness, width, width)) * max(1, 2.5 * width)
    return line


def add_vessels(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Add bright and dark lines of 1.4 to 14 σ. Most run along the slices, where no neighbouring slice shows them."""
    steepness, sign = log_uniform(rng, 0.01, 1), rng.choice([-1, 1])
    lines = np.zeros(image.shape, np.float32)
    for _ in range(rng.integers(2, 16)):
        contrast = log_uniform(rng, 1.4, 3.5) if rng.random() < 0.7 else log_uniform(rng, 3.5, 14)
        lines += np.float32(sign * rng.choice([1, 1, -1]) * contrast) * draw_vessel(image.shape, steepness, rng)
    return np.maximum(image + np.float32(sigma) * lines * (image > LEAST_TISSUE), 0)


def add_pattern(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Darken (slices, rows, columns) along warped fine lines or a grid, as tagging, banding or fibres do.

    Each set of lines multiplies the image by 1 − depth·cos(π·x / period)^(2·sharpness), so that no patch is flat.
    """
    plane = np.indices(image.shape[1:], np.float32)
    plane += ndimage.gaussian_filter(rng.standard_normal(plane.shape), 12, axes=(1, 2)) * max(0, rng.uniform(-60, 120))
    angle = rng.choice([0, np.pi / 4, *rng.uniform(0, np.pi, 3)])
    period, sharpness, depth = rng.uniform(2.5, 10), max(1, log_uniform(rng, 0.5, 5)), rng.uniform(0.15, 0.9)
    shifts = np.arange(len(image))[:, None, None] * rng.choice([0, rng.uniform(0, 1.5)])
    for turn in (0, np.pi / 2)[: 1 + (rng.random() < 0.7)]:
        along = plane[0] * np.cos(angle + turn) + plane[1] * np.sin(angle + turn)
        phase = (np.pi * (along + shifts) / period).astype(np.float32)
        image = image * (1 - depth * (np.cos(phase) ** 2) ** sharpness)
    return image.astype(np.float32)
