"""Streaming batches from prepared scans."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from coil2coil.denoising.neighbours import reach, with_neighbours
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.training.cached import CachedScan
from coil2coil.training.examples import Example, crop, pad, stack
from coil2coil.training.methods import Method
from coil2coil.training.split import Part

PATCH, PATCHES_PER_SLICE = 64, 16
POOL = 12
"""Runs of slices held in memory, which a batch of patches is mixed from."""
RUN = 6
"""Slices that are paired together where they serve as each other's neighbours."""


@dataclass(frozen=True)
class Batching:
    batch_size: int
    patch: int | None
    """None takes whole slices."""
    neighbours: int
    normalisation: str
    size_multiple: int = 1
    """Whole slices are padded to a multiple of this."""


class Batches:
    """Batches as a function of the step, so that a run can resume. Each epoch pairs every slice anew, in a new order.

    The processes of one run take turns at the slices.
    """

    def __init__(
        self, parts: Sequence[Part], method: Method, batching: Batching, seed: int, rank: int = 0, n_ranks: int = 1
    ) -> None:
        self.method, self.batching, self.seed, self.rank, self.n_ranks = method, batching, seed, rank, n_ranks
        self.runs = []
        for part in parts:
            length = RUN if batching.patch and reach(part.scan.voxel_size, batching.neighbours) else 1
            self.runs += [
                replace(part, indices=part.indices[i : i + length]) for i in range(0, len(part.indices), length)
            ]
        n_slices = sum(len(part.indices) for part in parts)
        self.uses = PATCHES_PER_SLICE * n_slices // len(self.runs) if batching.patch else 1
        self.pool = POOL if batching.patch else 1
        self.steps_per_epoch = math.ceil(len(self.runs) * self.uses / (batching.batch_size * n_ranks))
        self._draw = lru_cache(2 * self.pool)(self._pair_run)
        self._order = lru_cache(2)(lambda epoch: np.random.default_rng([seed, 0, epoch]).permutation(len(self.runs)))
        self._levels = lru_cache(None)(self._measure_levels)

    def __call__(self, step: int) -> Example:
        rng = np.random.default_rng([self.seed, 1, self.rank, step])
        examples = []
        for count in range(step * self.batching.batch_size, (step + 1) * self.batching.batch_size):
            slices = self._draw((count // self.uses + int(rng.integers(self.pool))) * self.n_ranks + self.rank)
            example = slices[rng.integers(len(slices))]
            whole = [n + -n % self.batching.size_multiple for n in example.input.shape[1:]]
            examples.append(crop(example, self.batching.patch, rng) if self.batching.patch else pad(example, whole))
        return self.method.hide(stack(examples), step, rng)

    def _pair_run(self, number: int) -> list[Example]:
        epoch, place = divmod(number, len(self.runs))
        part = self.runs[self._order(epoch)[place]]
        scan, neighbours = part.scan, self.batching.neighbours
        near = reach(scan.voxel_size, neighbours)
        span = range(max(0, part.indices[0] - near), min(scan.n_slices, part.indices[-1] + near + 1))
        # One seed for the run: its slices share the split of the coils, or the direction in the null space.
        paired = [self.method.example(scan, index, np.random.default_rng([self.seed, 2, number])) for index in span]
        inputs = np.stack([example.input for example in paired])
        offset, scale = self._normalisation(scan, inputs, span)
        examples = []
        for index in part.indices:
            example = paired[index - span.start]
            window = np.concatenate(with_neighbours(inputs, index - span.start, neighbours, near))
            gain = np.ones_like(example.label[:1]) if example.gain is None else example.gain
            # Sensitivities multiply the image with its mean put back, so the label gives up the mean's share.
            label = (example.label - gain * offset) / scale
            examples.append(Example((window - offset) / scale, label, example.weight * part.columns, gain))
        return examples

    def _normalisation(self, scan: CachedScan, inputs: np.ndarray, span: range) -> tuple[float, float]:
        """The whole scan's offset and scale, for inputs that may come from some of its coils only."""
        offset, scale, means = self._levels(scan)
        share = float(np.linalg.norm(inputs.astype(float), axis=1).mean() / means[span.start : span.stop].mean())
        return offset * share, scale * share

    def _measure_levels(self, scan: CachedScan) -> tuple[float, float, np.ndarray]:
        images = [np.abs(coils.combined()) for coils in scan]
        return *offset_and_scale(images, self.batching.normalisation), np.mean(images, axis=(1, 2), dtype=float)
