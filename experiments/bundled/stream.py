"""The endless, seeded stream of training batches."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from anatomy import Slab, Volume, draw_slab, log_uniform
from exports import Export, acquire, post_process, smooth_field, uneven_air
from real import draw_real
from scipy import ndimage
from shapes import add_pattern, add_spots, draw_phantom

from coil2coil.coils.slices import CoilSlice
from coil2coil.inference.neighbours import with_neighbours
from coil2coil.training.examples import Example, crop, stack

NEIGHBOURS = 3
POOL = 160
"""Simulated scans that a batch is drawn from."""
STEPS_PER_SCAN = 5
"""How often the oldest of them gives way to a new one."""
STEPS_PER_REAL_PATCH = 12
"""Two real slices are soon learned by heart, so they come seldom."""


@dataclass(frozen=True)
class Mix:
    """The parts of the recipe that change between stages."""

    patch: int = 64
    batch_size: int = 8
    phantoms: float = 0.08
    spots: float = 1.4e-3
    """Per voxel."""
    spot_emphasis: float = 1
    """How much more a spot in a thick slice counts. No neighbour backs such a spot up, so it is the easiest to lose."""
    uneven_air: float = 0.17
    patterns: float = 0
    odds_3d: float = 2.8
    shuffled: float = 0
    """Share of patches whose neighbours are not what they claim to be."""
    alone: float = 0.15
    """Share of patches with no neighbouring slices."""


def draw_signal(volumes: list[Volume], mix: Mix, shape: tuple[int, int, int], rng: np.random.Generator) -> Slab:
    if rng.random() < mix.phantoms:
        return draw_phantom(shape, rng)
    odds = np.array([min(len(v.image), 30) ** 0.5 * (mix.odds_3d if v.is_3d else 1) for v in volumes])
    slab = draw_slab(volumes[rng.choice(len(volumes), p=odds / odds.sum())], shape, rng.random() < 0.14, rng)
    if rng.random() < 0.2:
        width = rng.uniform(0.35, 0.7)
        blurred = ndimage.gaussian_filter(slab.image, (width * slab.related, width, width))
        slab = replace(slab, image=blurred, highest_snr=1.5 * slab.highest_snr)
    if mix.patterns and rng.random() < mix.patterns:
        slab = replace(slab, image=add_pattern(slab.image, rng))
    return slab


def draw_scan(volumes: list[Volume], mix: Mix, rng: np.random.Generator) -> tuple[Export, bool]:
    """One simulated export, and whether its slices are related."""
    zoom = np.ones(2)
    if rng.random() < 0.27:
        zoom *= 2 if rng.random() < 0.5 else rng.uniform(1.1, 2.3)
        zoom[0] *= rng.choice([1, 1, rng.uniform(0.6, 1.3)])
        zoom = np.maximum(zoom, 1)
    rows, columns = (int((mix.patch + 32) / factor) for factor in zoom)
    slab = draw_signal(volumes, mix, (14, rows, columns), rng)

    snr = log_uniform(rng, *[(2, 4), (4, 35), (35, 300)][rng.choice(3, p=[0.07, 0.77, 0.16])])
    if snr > slab.highest_snr:
        snr = log_uniform(rng, slab.highest_snr / 2.5, slab.highest_snr)
    signal = slab.image
    if rng.random() < 0.5:
        signal = signal * np.exp(rng.uniform(0, 0.3) * smooth_field(signal.shape[1:], rng))
    plain, signal = signal, add_spots(signal, 1 / snr, mix.spots * rng.choice([0, 1, 2]), rng)
    emphasis = np.where(np.abs(signal - plain) > 1 / snr, np.float32(1 if slab.thin else mix.spot_emphasis), 1)
    shape = tuple(round(n * factor) for n, factor in zip(signal.shape[1:], zoom, strict=True))
    amplification = uneven_air(signal, rng) if rng.random() < mix.uneven_air else 1
    return post_process(acquire(signal, amplification / snr, emphasis, shape, rng), rng), slab.related


def draw_patch(export: Export, related: bool, mix: Mix, rng: np.random.Generator) -> Example:
    index = int(rng.integers(len(export.input)))
    slices = with_neighbours(export.input, index, NEIGHBOURS, NEIGHBOURS * (related and rng.random() > mix.alone))
    if rng.random() < mix.shuffled:
        others = np.arange(len(slices)) != NEIGHBOURS
        slices[others] = rng.permutation(slices[others]) if rng.random() < 0.5 else slices[others, ::-1]
    label, noise = export.label[index][None], export.noise[index][None]
    # Air counts for little: it is easy, and nobody measures it.
    weight = np.where(ndimage.maximum_filter(label, (1, 5, 5)) > 0.3, export.emphasis[index], 0.1) * (
        export.input[index] != 0
    )
    return crop(Example(slices, label, weight, noise=noise), mix.patch, rng)


class Stream:
    """Batches as a function of the step alone, so that a resumed run sees what an unbroken one would."""

    def __init__(self, volumes: list[Volume], real: list[CoilSlice], mix: Mix, seed: int) -> None:
        self.real, self.mix, self.seed = real, mix, seed
        self.scan = lru_cache(POOL + 40)(lambda n: draw_scan(volumes, mix, np.random.default_rng([seed, 0, n])))

    def __call__(self, step: int) -> Example:
        rng = np.random.default_rng([self.seed, 1, step])
        scans = step // STEPS_PER_SCAN + rng.choice(POOL, self.mix.batch_size, replace=False)
        patches = [draw_patch(*self.scan(int(n)), self.mix, rng) for n in scans]
        if self.real and step % STEPS_PER_REAL_PATCH == 0:
            patches[0] = crop(draw_real(self.real[rng.integers(len(self.real))], NEIGHBOURS, rng), self.mix.patch, rng)
        return stack(patches)
