"""Training the line finder. What the body removes is nearly pure noise, so it learns from noise and lines alone.

Inside the whole network it would learn the odds of the body, and put nothing back.
"""

import numpy as np
import torch
from scipy import fft, ndimage
from torch.nn import functional

from coil2coil.coils.arrays import log_uniform
from coil2coil.training.networks.lines import LineFinder
from coil2coil.training.soap import Soap
from experiments.bundled.losses import TOLERATED
from experiments.bundled.shapes import draw_vessel

SIDE, BATCH, N_SLABS = 96, 12, 1200
INVENTION = 50


def draw_lines(rng: np.random.Generator) -> np.ndarray:
    """Four slices with faint vessels over about 2% of them, in noise deviations."""
    steepness = log_uniform(rng, 0.01, 0.2)
    lines = (log_uniform(rng, 1.4, 3.5) * draw_vessel((4, SIDE, SIDE), steepness, rng) for _ in range(10))
    return sum(np.float32(rng.choice([-1, 1])) * line for line in lines).astype(np.float32)


def draw_residual(lines: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A residual and the lines in it. Zero-filling blurs both, and in rich anatomy the body removes less."""
    pair = np.stack([lines + rng.standard_normal(lines.shape, np.float32), lines])
    if rng.random() < 0.3:
        zoom = np.maximum(rng.uniform(1, 2.3) * np.array([1, rng.choice([1, 1, rng.uniform(0.5, 1.3)])]), 1)
        spectrum = fft.dctn(pair, axes=(1, 2), norm="forward")
        pair = fft.idctn(spectrum, s=np.rint(SIDE * zoom).astype(int), axes=(1, 2), norm="forward")
        pair = pair[:, :SIDE, :SIDE]
    if rng.random() < 0.3:
        pair -= rng.uniform(0.3, 1) * ndimage.gaussian_filter(pair, log_uniform(rng, 0.8, 3), axes=(1, 2))
    if rng.random() < 0.2:
        hills = ndimage.gaussian_filter(rng.standard_normal(lines.shape), 4)
        pair *= 1 / (1 + np.exp(2 * hills / hills.std() - 2))
    return np.rot90(pair, rng.integers(4), (1, 2)) * rng.choice([-1, 1]) * min(1, rng.uniform(0.4, 1.6))


def train_finder(steps: int, seed: int) -> LineFinder:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    finder, slices = LineFinder(), np.concatenate([draw_lines(rng) for _ in range(N_SLABS)])
    optimiser = Soap(finder.parameters(), 0)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 1.5e-3 * min(1, (step + 1) / 20, (1 - step / steps) / 0.7)
        pairs = np.stack([draw_residual(lines, rng) for lines in rng.choice(slices, BATCH)], dtype=np.float32)
        residual, lines = torch.from_numpy(pairs).split(1, 1)
        found = finder(residual)
        invented = (functional.max_pool2d(lines.abs(), 3, 1, 1) < 0.5) * torch.relu(found.abs() - TOLERATED)
        optimiser.zero_grad()
        torch.mean((found - lines) ** 2 + INVENTION * invented**2).backward()
        optimiser.step()
    return finder
