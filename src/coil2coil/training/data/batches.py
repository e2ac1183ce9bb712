"""Streaming batches of training examples from prepared scans."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import lru_cache

import numpy as np

from coil2coil.denoising.neighbours import usable_neighbours, with_neighbours
from coil2coil.denoising.normalisation import offset_and_scale
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example, pad, random_patch, stack_examples
from coil2coil.training.data.split import ScanPart
from coil2coil.training.methods import Method

PATCH_SIDE = 64
"""The side of a training patch, in pixels."""
PATCHES_PER_SLICE = 16
"""The number of patches that an epoch takes from each slice, on average."""
SLAB_SLICES = 6
"""The number of consecutive slices that are paired at one time, where they serve as each other's neighbours."""
POOLED_SLABS = 12
"""The number of slabs that a batch of patches is mixed from."""


class _Stream(IntEnum):
    """The independent streams of random numbers that follow from a run's seed."""

    ORDER = 0
    PATCHES = 1
    PAIRS = 2


@dataclass(frozen=True)
class Batching:
    """The form of a batch.

    Attributes:
        batch_size: The number of examples.
        patch: The side of each in pixels, or None for whole slices.
        neighbours: The number of slices on each side that the input holds.
        normalisation: How intensities are scaled: "scale" or "standardise".
        size_multiple: Whole slices are padded to a multiple of this.
        thin_share: The share of examples that are given fewer neighbours, or none, as a thin stack would have.
    """

    batch_size: int
    patch: int | None
    neighbours: int
    normalisation: str
    size_multiple: int = 1
    thin_share: float = 0.0


@dataclass(frozen=True)
class _Intensities:
    """The normalisation of a scan's all-coil image, and the mean magnitude of each of its slices."""

    offset: float
    scale: float
    slice_means: np.ndarray


class Batches:
    """The batches of a run, as a function of the step alone, so that a run can resume.

    The scans are cut into slabs of consecutive slices. Each epoch goes through them in a new order, and draws new
    training pairs. Making a slab's pairs is slow, so several patches are cut from each, and they are mixed with those
    of the next few slabs. The processes of one run take turns at the slabs.

    Attributes:
        steps_per_epoch: The number of steps in which all the processes together go through the data once.
    """

    def __init__(
        self, parts: Sequence[ScanPart], method: Method, batching: Batching, seed: int, rank: int = 0, n_ranks: int = 1
    ) -> None:
        self._method = method
        self._batching = batching
        self._seed = seed
        self._rank = rank
        self._n_ranks = n_ranks
        self._slabs = [slab for part in parts for slab in self._cut_into_slabs(part)]
        n_slices = sum(len(part.indices) for part in parts)
        self._examples_per_slab = PATCHES_PER_SLICE * n_slices // len(self._slabs) if batching.patch else 1
        self._pool_size = POOLED_SLABS if batching.patch else 1
        n_examples = len(self._slabs) * self._examples_per_slab
        self.steps_per_epoch = math.ceil(n_examples / (batching.batch_size * n_ranks))
        self._paired_slab = lru_cache(2 * self._pool_size)(self._pair_slab)
        self._slab_order = lru_cache(2)(self._shuffle_slabs)
        self._intensities = lru_cache(None)(self._measure_intensities)

    def __call__(self, step: int) -> Example:
        """Return this process's batch for a step, with arrays of (batch_size, channels, rows, columns)."""
        batching = self._batching
        rng = np.random.default_rng([self._seed, _Stream.PATCHES, self._rank, step])
        examples = []
        for example_number in range(step * batching.batch_size, (step + 1) * batching.batch_size):
            own_slab_number = example_number // self._examples_per_slab + int(rng.integers(self._pool_size))
            slices = self._paired_slab(own_slab_number * self._n_ranks + self._rank)
            example = slices[rng.integers(len(slices))]
            if batching.thin_share and batching.neighbours and rng.random() < batching.thin_share:
                example = self._with_nearest_neighbours(example, int(rng.integers(batching.neighbours)))
            if batching.patch:
                examples.append(random_patch(example, batching.patch, rng))
            else:
                examples.append(pad(example, [n + -n % batching.size_multiple for n in example.input.shape[1:]]))
        return self._method.mask_pixels(stack_examples(examples), step, rng)

    def _with_nearest_neighbours(self, example: Example, n_kept: int) -> Example:
        """Keep only this many neighbouring slices on each side of the input. Zeros mark the others as absent."""
        neighbours = self._batching.neighbours
        slices = example.input.reshape(2 * neighbours + 1, -1, *example.input.shape[1:])
        return replace(example, input=np.concatenate(with_neighbours(slices, neighbours, neighbours, n_kept)))

    def _cut_into_slabs(self, part: ScanPart) -> list[ScanPart]:
        has_neighbours = self._batching.patch and usable_neighbours(part.scan.voxel_size, self._batching.neighbours)
        length = SLAB_SLICES if has_neighbours else 1
        firsts = range(0, len(part.indices), length)
        return [replace(part, indices=part.indices[first : first + length]) for first in firsts]

    def _shuffle_slabs(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._seed, _Stream.ORDER, epoch]).permutation(len(self._slabs))

    def _pair_slab(self, number: int) -> list[Example]:
        """Return the normalised example of each slice of a slab. Slabs are numbered through all the epochs.

        The input y becomes (y − offset) / scale. The loss is taken of g·f(y) − label, where f is the network and g is
        the example's `gain` map. So the label becomes (label − g·offset) / scale, which only rescales that error.
        """
        epoch, position = divmod(number, len(self._slabs))
        slab = self._slabs[self._slab_order(epoch)[position]]
        scan = slab.scan
        neighbours = self._batching.neighbours
        n_related = usable_neighbours(scan.voxel_size, neighbours)
        span = range(max(0, slab.indices[0] - n_related), min(scan.n_slices, slab.indices[-1] + n_related + 1))
        # With one seed, the slab's slices share the split of the coils, or the direction in the null space.
        seed = [self._seed, _Stream.PAIRS, number]
        pairs = [self._method.example(scan, index, np.random.default_rng(seed)) for index in span]
        inputs = np.stack([pair.input for pair in pairs])
        offset, scale = self._offset_and_scale(scan, inputs, span)
        examples = []
        for index in slab.indices:
            pair = pairs[index - span.start]
            window = np.concatenate(with_neighbours(inputs, index - span.start, neighbours, n_related))
            gain = np.ones_like(pair.label[:1]) if pair.gain is None else pair.gain
            label = (pair.label - gain * offset) / scale
            noise = None if pair.noise is None else pair.noise / scale
            examples.append(Example((window - offset) / scale, label, pair.weight * slab.columns, gain, noise))
        return examples

    def _offset_and_scale(self, scan: CachedScan, inputs: np.ndarray, span: range) -> tuple[float, float]:
        """Return the scan's offset and scale, both multiplied by these inputs' mean over that of its all-coil image.

        That ratio is below 1 if the inputs come from only some of the coils.

        Args:
            inputs: Those of the slices in `span`, (n_slices, n_components, rows, columns).
        """
        intensities = self._intensities(scan)
        mean_input = np.linalg.norm(inputs.astype(float), axis=1).mean()
        ratio = float(mean_input / intensities.slice_means[span.start : span.stop].mean())
        return intensities.offset * ratio, intensities.scale * ratio

    def _measure_intensities(self, scan: CachedScan) -> _Intensities:
        images = [np.abs(coils.combined()) for coils in scan]
        offset, scale = offset_and_scale(images, self._batching.normalisation)
        return _Intensities(offset, scale, np.mean(images, axis=(1, 2), dtype=float))
