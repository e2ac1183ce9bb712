"""Training the line finder. What the body removes is nearly pure noise, so it learns from noise and lines alone.

Trained inside the whole network, it would learn the body's own odds, and put nothing back. All values are in σ.
"""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from scipy import fft, ndimage
from torch.nn import functional

from coil2coil.files import atomic_write
from coil2coil.simulation.fine_structure import add_spots, draw_vessel
from coil2coil.simulation.random_draws import log_uniform, smooth_field
from coil2coil.training.networks.thin_line_finder import LineFinder
from coil2coil.training.soap import Soap

DEPTH = 3
STEPS, BATCH, RATE = 6000, 12, 1.5e-3
SIDE = 96
"""Of an example, in pixels."""
STEPS_PER_SLAB = 5
"""The lines are drawn beforehand, as one slab of four slices for this many steps. The noise is always new."""
CLUMP_DENSITY, CLUMP_NORMS = 4e-4, np.array([2.5, 5])
"""Per pixel, and as L2 norms. A clump of noise that the body let go must not come back as a short line."""
INVENTION_WEIGHT, TOLERATED = 30, 0.15
"""The eye finds a line far below the noise, so a false one costs extra from the height TOLERATED on."""
CAUTION = 1.0
"""Taken off the log odds after training, since real tissue has fewer lines than these examples."""


def draw_lines(rng: np.random.Generator) -> np.ndarray:
    """Four slices with faint vessels over about 2% of them."""
    steepness = log_uniform(rng, 0.01, 0.2)
    lines = (log_uniform(rng, 1.4, 3.5) * draw_vessel((4, SIDE, SIDE), steepness, rng) for _ in range(10))
    return sum(np.float32(rng.choice([-1, 1])) * line for line in lines).astype(np.float32)


def draw_noise(rng: np.random.Generator) -> np.ndarray:
    """Noise of unit variance. Calibration lines and filters make it favour some angles, and the floor skews it."""
    real, imaginary = noise = rng.standard_normal((2, SIDE, SIDE), np.float32)
    if rng.random() < 0.3:
        y = np.abs(2 * fft.fftfreq(SIDE))[:, None]
        colour = np.exp(rng.normal(0, 0.5) * y**2) * np.where(y < rng.uniform(0, 0.3), rng.uniform(0.3, 1), 1)
        real, imaginary = fft.ifft(fft.fft(noise, axis=1) * colour / np.mean(colour**2) ** 0.5, axis=1).real
    if rng.random() < 0.2:
        real = np.hypot(real + rng.uniform(0, 2.5), imaginary)
    tissue = np.full((1, SIDE, SIDE), 9, np.float32)  # bright enough for no dark clump to be clipped
    clumps = (add_spots(tissue, CLUMP_NORMS, CLUMP_DENSITY, rng) - tissue)[0]
    return (real - real.mean()) / real.std() + clumps


def draw_residual(lines: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A residual and the lines in it, stacked: (2, SIDE, SIDE)."""
    pair = np.stack([lines + draw_noise(rng), lines])
    if rng.random() < 0.3:  # zero-filling
        zoom = np.maximum(rng.uniform(1, 2.3) * np.array([1, rng.choice([1, 1, rng.uniform(0.5, 1.3)])]), 1)
        spectrum = fft.dctn(pair, axes=(1, 2), norm="forward")
        pair = fft.idctn(spectrum, s=np.rint(SIDE * zoom).astype(int), axes=(1, 2), norm="forward")
        pair = pair[:, :SIDE, :SIDE]
    if rng.random() < 0.3:  # The body keeps the lowest frequencies.
        pair -= rng.uniform(0.3, 1) * ndimage.gaussian_filter(pair, log_uniform(rng, 0.8, 3), axes=(1, 2))
    if rng.random() < 0.2:  # In rich anatomy it removes less.
        richness = ndimage.gaussian_filter(rng.standard_normal(lines.shape), 4)
        pair *= 1 / (1 + np.exp(2 * richness / richness.std() - 2))
    if rng.random() < 0.4:  # what is left of the noise floor
        pair[0] += rng.normal(0, 0.2) + 0.1 * smooth_field(lines.shape, rng)
    turned = np.rot90(pair, rng.integers(4), (1, 2)) * rng.choice([-1, 1])
    return turned * (rng.uniform(0.4, 1.3) if rng.random() < 0.5 else 1)


def _train(finder: LineFinder, steps: int, rng: np.random.Generator) -> None:
    slices = np.concatenate([draw_lines(rng) for _ in range(1 + steps // STEPS_PER_SLAB)])
    optimiser = Soap(finder.parameters(), 0)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = RATE * min(1, (step + 1) / 20, (1 - step / steps) / 0.7)
        pairs = np.stack([draw_residual(lines, rng) for lines in rng.choice(slices, BATCH)], dtype=np.float32)
        residual, lines = torch.from_numpy(pairs).split(1, 1)
        found = finder(residual)
        far_from_lines = functional.max_pool2d(lines.abs(), 3, 1, 1) < 0.5
        invented = far_from_lines * torch.relu(found.abs() - TOLERATED)
        optimiser.zero_grad()
        torch.mean((found - lines) ** 2 + INVENTION_WEIGHT * invented**2).backward()
        optimiser.step()


def trained(path: Path, steps: int, seed: int) -> LineFinder:
    """A finder that is ready for use. Its training takes a few minutes, and `path` keeps the weights."""
    torch.manual_seed(seed)
    finder = LineFinder(DEPTH)
    if not path.exists():
        _train(finder, steps, np.random.default_rng(seed))
        with atomic_write(path) as stream:
            stream.write(safetensors.torch.save({name: w.contiguous() for name, w in finder.state_dict().items()}))
    finder.load_state_dict(safetensors.torch.load_file(path))
    with torch.no_grad():
        finder.get_parameter("verdict.bias").sub_(CAUTION)
    return finder
