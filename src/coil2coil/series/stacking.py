"""Cutting parallel slices into evenly spaced stacks, so that no slice draws on a neighbour across a gap."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

SAME_POSITION = 0.01
"""Parallel slices that are at most this many millimetres apart lie at one position."""
MIN_GAP_RATIO = 1.1
"""A step between slices is a gap if it is more than this many times as long as a step beside it."""

Item = TypeVar("Item")


def find_gaps(steps: np.ndarray) -> np.ndarray:
    """Return a mask of the steps that are gaps, from the distances between consecutive slices, (n_slices − 1,)."""
    padded = np.pad(steps, 1, constant_values=np.inf)
    shorter_neighbour = np.minimum(padded[:-2], padded[2:])
    return steps > MIN_GAP_RATIO * shorter_neighbour


def split_at(slices: Sequence[Item], is_cut: np.ndarray) -> list[list[Item]]:
    """Split slices into runs, cutting between slices i and i + 1 wherever `is_cut[i]` is true."""
    edges = [0, *(np.flatnonzero(is_cut) + 1).tolist(), len(slices)]
    return [list(slices[start:end]) for start, end in pairwise(edges)]
