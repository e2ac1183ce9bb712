"""Working on the slices of a series side by side, in bounded memory."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np

MAX_VALUES_IN_FLIGHT = 12e6
"""Slices are worked on side by side while they hold no more values than this in all."""

MapSlices = Callable[[Callable[[int], Any], Iterable[int]], Iterator[Any]]
"""Works like `map`, on a function of an index. The results come in order, whatever the number of threads."""


def slice_threads(shape: tuple[int, ...], threads: int, cleanup: ExitStack) -> MapSlices:
    """Start threads for a series of `shape`, (n_volumes, n_slices, rows, columns). They end with `cleanup`."""
    n_volumes, _, rows, columns = shape
    n_workers = int(np.clip(MAX_VALUES_IN_FLIGHT // (n_volumes * rows * columns), 1, threads))
    return cleanup.enter_context(ThreadPoolExecutor(n_workers)).map
