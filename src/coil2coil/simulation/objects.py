"""Generated objects with no noise of their own: test phantoms, tissue, and the principal components of a series."""

import numpy as np
from scipy import ndimage

from coil2coil.simulation.anatomy import crop_kspace
from coil2coil.simulation.random_draws import log_uniform, matern_field


def draw_phantom(shape: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    """A vessel of liquid with rods, plates, balls and resolution bars in it, (slices, rows, columns).

    It is drawn on a grid twice as fine and then cropped in k-space, so that its edges ring as a scanner's do.
    """
    fine = (2 * shape[1], 2 * shape[2])
    z = np.linspace(-1, 1, shape[0], dtype=np.float32)[:, None, None] * log_uniform(rng, 0.05, 0.8)
    y, x = (np.linspace(-1, 1, n, dtype=np.float32) for n in fine)

    def solid(radius: float, max_offset: float) -> tuple[np.ndarray, np.ndarray]:
        """The share of each voxel that a random solid fills, and its own axes in the plane as complex numbers."""
        turn = np.exp(1j * rng.choice([0, rng.uniform(0, np.pi)])).astype(np.complex64)
        plane = (x + 1j * y[:, None] - complex(*rng.uniform(-max_offset, max_offset, 2))) * turn
        aspect = 1 if rng.random() < 0.5 else log_uniform(rng, 0.15, 2)
        u, v = plane.real / radius, plane.imag / (radius * aspect)
        distance = u**2 + v**2 if rng.random() < 0.65 else np.maximum(u**2, v**2)
        depth = 0 if rng.random() < 0.4 else ((z - rng.uniform(-0.2, 0.2)) / radius) ** 2
        return np.clip((1 - distance - depth) * (radius * fine[0] / 4), 0, 1), plane

    vessel = solid(log_uniform(rng, 0.55, 2.0), 0.3)[0]
    image = vessel * np.ones_like(z)
    for _ in range(rng.choice([0, 1, 3, 6, 10])):
        has_bars = rng.random() < 0.3
        filled, plane = solid(log_uniform(rng, 0.15 if has_bars else 0.03, 0.6), 0.7)
        if has_bars:
            frequency = np.pi * shape[2] / log_uniform(rng, 2, 16)  # a period of 2 to 16 pixels
            waves = np.cos(frequency * plane.real) + (rng.random() < 0.35) * np.cos(frequency * plane.imag)
            filled = filled * (waves > rng.uniform(-0.3, 0.8))
        image += filled * (vessel * float(rng.choice([0, rng.uniform(0.2, 1.6)])) - image)
    return np.abs(crop_kspace(image, shape[1:]))


def draw_tissue(shape: tuple[int, int, int], rng: np.random.Generator) -> np.ndarray:
    """One featureless tissue, or folded layers of a few with a fine texture, (slices, rows, columns)."""
    image = np.ones(shape, np.float32)
    if rng.random() < 0.4:
        return image
    thickness = log_uniform(rng, 1, 3)
    depth = matern_field(shape, log_uniform(rng, 1.5, 7), thickness, rng)
    for boundary in rng.normal(0, 0.8, rng.integers(1, 5)).tolist():
        beyond = 0.5 + 0.5 * np.tanh((depth - boundary) * log_uniform(rng, 1.5, 8))
        image *= 1 + rng.uniform(-0.55, 0.4) * beyond
    image *= np.exp(log_uniform(rng, 0.01, 0.1) * matern_field(shape, log_uniform(rng, 0.4, 2), thickness, rng))
    if rng.random() < 0.5:  # air
        image *= np.clip(8 * matern_field(shape, 15, thickness, rng) + 6, 0, 1)
    return image


def as_principal_component(image: np.ndarray, snr: float, rng: np.random.Generator) -> np.ndarray:
    """Turn anatomy into one principal component of a series, lifted to a mean of 1 as the joint denoiser lifts it.

    Tissues differ in sign, at times from region to region, and the signal is 0.2 to 12 times σ = 1 / snr.
    """
    knots = np.array([0, 0.2, 0.5, 0.8, 1.1, 1.5, 2.2, 10])
    values = rng.standard_normal(len(knots)) * (knots > 0.1)
    component = np.interp(image, knots, values + rng.normal() * np.minimum(knots, 2.2))
    if rng.random() < 0.6:
        blur = (rng.uniform(0.3, 1.5), *[log_uniform(rng, 0.8, 5)] * 2)
        regions = ndimage.gaussian_filter(rng.standard_normal(image.shape, np.float32), blur)
        component *= np.tanh(regions / regions.std() * log_uniform(rng, 0.5, 3))
    component *= log_uniform(rng, 0.2, 12) / snr / (component.std() + 1e-3)
    return np.maximum(1 + component, 0).astype(np.float32)
