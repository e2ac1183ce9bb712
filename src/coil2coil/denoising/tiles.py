"""Running a model over a slice of any size in bounded memory."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from coil2coil.denoising.info import ModelInfo
from coil2coil.denoising.model import Graph

TILE = 1024
"""The longest side, in pixels, that the network sees at once."""
PIXELS_IN_FLIGHT = 300_000
"""Pixels in the network at one time, over all threads. Each takes about 500 bytes."""


def share_cores(shape: tuple[int, ...], threads: int) -> tuple[int, int]:
    """How many slices of a stack to work on side by side, which is the faster way, and how many cores each gets."""
    n_slices, rows, columns = shape
    most = max(1, min(n_slices, PIXELS_IN_FLIGHT // (min(rows, TILE) * min(columns, TILE))))
    each = -(-threads // most)
    return threads // each, each


def _spans(length: int, margin: int, tile: int) -> Iterator[tuple[slice, slice, slice]]:
    """For each tile along one axis: what it reads, what it fills, and where that lies inside it."""
    start = 0
    while start < length:
        first = max(0, start - margin)
        last = min(length, first + tile)
        stop = last if last == length else last - margin
        yield slice(first, last), slice(start, stop), slice(start - first, stop - first)
        start = stop


def run_tiled(
    graph: Graph, info: ModelInfo, slices: Sequence[dict[str, np.ndarray]], n_slices: int = 1, tile: int = TILE
) -> dict[str, np.ndarray]:
    """Apply the model to slices of one size. Tiles overlap by the receptive field, and leave no seam.

    Args:
        slices: For each slice, the graph's inputs by name, (channels, rows, columns).
        n_slices: How many of each input's middle slices are wanted denoised.
    """
    multiple = info.size_multiple
    margin = -(-(info.receptive_field // 2) // multiple) * multiple
    tile = max(tile // multiple * multiple, 3 * margin)
    _, rows, columns = slices[0]["input"].shape
    size = (rows + -rows % multiple, columns + -columns % multiple)
    padded = {name: np.zeros((len(slices), len(first), *size), np.float32) for name, first in slices[0].items()}
    for number, inputs in enumerate(slices):
        for name, channels in inputs.items():
            padded[name][number, :, :rows, :columns] = channels
    outputs: dict[str, np.ndarray] = {}
    for down, across in product(*(_spans(length, margin, tile) for length in size)):
        read, fill, inner = zip(down, across, strict=True)
        inputs = {name: np.ascontiguousarray(channels[..., *read]) for name, channels in padded.items()}
        for name, part in graph(inputs, n_slices).items():
            if name not in outputs:
                outputs[name] = np.empty((*part.shape[:2], *size), np.float32)
            outputs[name][..., *fill] = part[..., *inner]
    return {name: output[..., :rows, :columns] for name, output in outputs.items()}
