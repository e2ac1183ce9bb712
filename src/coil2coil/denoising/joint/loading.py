"""Reading a series once, and noting what later stages need to know of the whole."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coil2coil.denoising.joint.store import Store


@dataclass(frozen=True)
class Input:
    """One volume, (n_slices, rows, columns), zero outside its image."""

    image: np.ndarray
    sigma: np.ndarray | None = None  # where it is known. The maps of one series differ only by a factor.
    may_join: bool = True


@dataclass(frozen=True)
class Loaded:
    series: Store
    brightness: np.ndarray  # (n_slices, rows, columns): the mean absolute value over the volumes
    present: np.ndarray  # where that is not zero
    coverage: np.ndarray  # for each slice, the least share that it has in any volume of the brightest slice's signal
    negative_share: float  # of the voxels in the image
    sigma: np.ndarray | None  # of the first volume, where it is known
    factors: np.ndarray  # each volume's known σ over that
    may_join: np.ndarray


def load(inputs: Iterable[Input], series: Store) -> Loaded:
    """Fill `series` with the volumes."""
    brightness, coverage = np.zeros(series.shape[1:], np.float32), np.ones(series.shape[1])
    factors, may_join = np.ones(len(series), np.float32), np.ones(len(series), bool)
    first, n_negative, n_present = None, 0, 0
    for number, one in enumerate(inputs):
        series[number], may_join[number] = one.image, one.may_join
        size = np.abs(one.image)
        brightness += size / len(series)
        if (totals := size.sum((1, 2), dtype=float)).any():
            coverage = np.minimum(coverage, totals / totals.max())
        n_negative += int(np.count_nonzero(one.image < 0))
        n_present += int(np.count_nonzero(one.image))
        first = one.sigma if first is None else first
        if first is not None and one.sigma is not None:
            factors[number] = np.median(one.sigma[:, ::4, ::4] / first[:, ::4, ::4])
    negative_share = n_negative / max(n_present, 1)
    return Loaded(series, brightness, brightness > 0, coverage, negative_share, first, factors, may_join)
