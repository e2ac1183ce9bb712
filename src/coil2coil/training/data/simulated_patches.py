"""An endless, seeded stream of batches of patches from simulated scans."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from coil2coil.denoising.neighbours import with_neighbours
from coil2coil.simulation.acquisition import Export
from coil2coil.simulation.fine_structure import add_pattern
from coil2coil.simulation.scans import Anatomy, SimulatedScan, Spots, draw_scan
from coil2coil.training.data.examples import Example, random_patch

LABELLED = (0, -1, 1)
"""A patch's label and weight have a channel for each of these slices, counted from the centre one."""


@dataclass(frozen=True)
class Sampling:
    """How patches are drawn. Each share is of the patches."""

    neighbours: int = 3
    side: int = 72
    """Of a patch, in pixels."""
    pool: int = 200
    """How many scans a batch is drawn from."""
    patches_per_scan: int = 36
    """After this many patches the oldest scan gives way to a new one."""
    alone: float = 0.14
    """No neighbours are shown."""
    shuffled: float = 0.015
    """The neighbours are out of order."""
    displaced: float = 0.03
    """The neighbours have moved."""
    banded: float = 0.03
    """The neighbours differ in brightness, as interleaved slices can."""
    patterned: float = 0.13
    """A fine pattern covers the patch. Each is new, since patterns vary far more than anatomy."""


class SimulatedPatches:
    """Patches as a function of the step alone, so that a resumed run sees what an unbroken one would."""

    def __init__(self, anatomy: Anatomy, count: int, seed: list[int], sampling: Sampling, spots: Spots) -> None:
        self.count, self.seed, self.sampling = count, seed, sampling
        self._scan = lru_cache(2 * sampling.pool)(
            lambda number: draw_scan(anatomy, spots, np.random.default_rng([*seed, 0, number]))
        )

    def __call__(self, step: int) -> list[Example]:
        """`count` patches. Those of thin slices with their neighbours come first."""
        rng, sampling = np.random.default_rng([*self.seed, 1, step]), self.sampling
        oldest = step * self.count // sampling.patches_per_scan
        scans = [self._scan(oldest + int(number)) for number in rng.integers(sampling.pool, size=self.count)]
        for place in range(rng.binomial(self.count, sampling.patterned)):
            scans[place] = _patterned([scans[number] for number in rng.integers(place, self.count, 5)], rng)
        scans = [replace(scan, related=False) if rng.random() < sampling.alone else scan for scan in scans]
        scans.sort(key=lambda scan: (scan.related, scan.thin), reverse=True)
        return [self._patch(scan, rng) for scan in scans]

    def _patch(self, scan: SimulatedScan, rng: np.random.Generator) -> Example:
        sampling, export, n = self.sampling, scan.export, self.sampling.neighbours
        index, direction = int(rng.integers(len(export.input))), rng.choice([-1, 1])
        order = np.arange(2 * n + 1)[::direction]
        others = np.flatnonzero(order != n)
        if rng.random() < sampling.shuffled:
            order[others] = rng.permutation(order[others])
        kinds = (export.input, export.label, export.weight)
        input, label, weight = (with_neighbours(kind, index, n, n * scan.related)[order] for kind in kinds)
        if rng.random() < sampling.displaced:
            for other, shift in zip(others, rng.integers(-3, 4, (len(others), 2)), strict=True):
                for kind in (input, label, weight):
                    kind[other] = np.roll(kind[other], shift, (0, 1))
        if rng.random() < sampling.banded:
            gains = rng.uniform(0.8, 1.2, (len(others), 1, 1))
            input[others] *= gains
            label[others] *= gains
        labelled = [n + offset for offset in LABELLED if abs(offset) <= n]
        example = Example(input, label[labelled], weight[labelled], noise=export.noise[index, None])
        return random_patch(example, sampling.side, rng)


def _patterned(scans: list[SimulatedScan], rng: np.random.Generator) -> SimulatedScan:
    """One slice or a few of the least noisy scan, under a pattern. There a pattern is most easily taken for noise."""
    scan = min(scans, key=lambda scan: scan.export.noise[0].mean())
    export, first = scan.export, rng.integers(len(scan.export.input))
    kept = slice(first, first + (6 if rng.random() < 0.3 else 1))
    label = add_pattern(export.label[kept], rng)
    input = np.abs(export.input[kept] - export.label[kept] + label)
    patterned = Export(input, label, export.noise[kept], export.weight[kept])
    return replace(scan, export=patterned, related=scan.related and len(label) > 1)
