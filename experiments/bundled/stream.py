"""The endless, seeded stream of training batches."""

from functools import lru_cache

import numpy as np

from coil2coil.coils.slices import CoilSlice
from coil2coil.denoising.neighbours import with_neighbours
from coil2coil.training.drills import add_pattern
from coil2coil.training.examples import Example, crop, stack
from experiments.bundled.anatomy import Volume
from experiments.bundled.real import draw_real
from experiments.bundled.scans import draw_scan

NEIGHBOURS, PATCH = 3, 72
POOL = 200
"""Simulated scans that a batch is drawn from."""
PATCHES_PER_SCAN = 28
"""How often the oldest of them gives way to a new one."""
STEPS_PER_REAL_PATCH = 8
"""Two real slices are soon learned by heart, so they come seldom."""
ALONE, SHUFFLED, DISPLACED, BANDED = 0.15, 0.015, 0.03, 0.03
"""Shares of patches with no neighbours, or with neighbours that are out of order, moved, or of another brightness."""
PATTERNED = 0.17
"""The share of patches under a fine pattern. Each is new, since patterns vary far more than anatomy."""


def draw_patch(scan: np.ndarray, related: bool, rng: np.random.Generator) -> Example:
    index = int(rng.integers(scan.shape[1]))
    slices = with_neighbours(scan[0], index, NEIGHBOURS, NEIGHBOURS * (related and rng.random() > ALONE))
    others = np.flatnonzero(np.arange(len(slices)) != NEIGHBOURS)
    if rng.random() < SHUFFLED:
        slices[others] = rng.permutation(slices[others])
    if rng.random() < DISPLACED:
        slices[others] = [np.roll(slices[n], rng.integers(-3, 4, 2), (0, 1)) for n in others]
    if rng.random() < BANDED:
        slices[others] *= rng.uniform(0.8, 1.2, (len(others), 1, 1))
    label, noise, weight = scan[1:, index, None]
    return crop(Example(slices[:: rng.choice([-1, 1])], label, weight, noise=noise), PATCH, rng)


def draw_patterned(scans: list[tuple[np.ndarray, bool]], rng: np.random.Generator) -> Example:
    """From the least noisy of the scans, often with no neighbours: there a pattern is most like noise."""
    scan, related = min(scans, key=lambda pair: pair[0][2, 0].mean())
    first = rng.integers(scan.shape[1])
    noisy, label, noise, weight = scan[:, first : first + (6 if rng.random() < 0.3 else 1)]
    patterned = add_pattern(label, rng)
    return draw_patch(np.stack([np.abs(noisy - label + patterned), patterned, noise, weight]), related, rng)


class Stream:
    """Batches as a function of the step alone, so that a resumed run sees what an unbroken one would."""

    def __init__(self, volumes: list[Volume], real: list[CoilSlice], batch_size: int, seed: int) -> None:
        self.real, self.batch_size, self.seed = real, batch_size, seed
        self.scan = lru_cache(2 * POOL)(lambda n: draw_scan(volumes, np.random.default_rng([seed, 0, n])))

    def __call__(self, step: int) -> Example:
        rng = np.random.default_rng([self.seed, 1, step])
        scans = step * self.batch_size // PATCHES_PER_SCAN + rng.choice(POOL, self.batch_size, replace=False)
        patches = [draw_patch(*self.scan(int(n)), rng) for n in scans]
        for place in range(rng.binomial(self.batch_size, PATTERNED)):
            patches[~place] = draw_patterned([self.scan(int(n)) for n in rng.choice(scans, 5)], rng)
        if self.real and step % STEPS_PER_REAL_PATCH == 0:
            patches[0] = crop(draw_real(self.real[rng.integers(len(self.real))], NEIGHBOURS, rng), PATCH, rng)
        return stack(patches)
