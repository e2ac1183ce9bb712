"""How much a denoiser removed, and whether what it removed looks like anatomy."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from coil2coil.series.geometry import spread
from coil2coil.study.measures import MEASURED_VOXELS

ANATOMY_THRESHOLD = 0.2  # of `edge_loss`
EDGE_PERCENTILE = 98
TISSUE_LEVEL = 0.25  # of the 95th percentile, low enough for the dark side of an edge
FAINTEST = 1 / 256
"""One grey level of a display, as a share of the tissue's mean."""


@dataclass(frozen=True)
class Residual:
    rms: float  # in tissue, in the image's units
    percent: float  # the same, as a share of the tissue's mean
    edge_loss: float  # the mean square of the residual that traces the image's edges, over that of the noise

    @property
    def shows_anatomy(self) -> bool:
        return self.edge_loss > ANATOMY_THRESHOLD


def measure_residual(before: np.ndarray, after: np.ndarray, noise: np.ndarray | None = None) -> Residual:
    """Compare two (n_slices, rows, columns) stacks of real values. Zeros and NaN take no part.

    Lost edges matter only if they could be seen. They are therefore weighed against the largest of the residual, the
    noise map's standard deviation and one grey level, and a residual of next to nothing is never called anatomy.
    """
    chosen = spread(len(before), max(1, MEASURED_VOXELS // before[0].size))
    before, after = before[chosen], after[chosen]
    valid = np.isfinite(before) & np.isfinite(after) & (before != 0)
    before, after = (np.where(valid, stack, 0).astype(np.float64) for stack in (before, after))
    if not valid.any():
        return Residual(0.0, 0.0, 0.0)
    residual, smooth = before - after, ndimage.gaussian_filter(after, (0, 1.5, 1.5))
    level = TISSUE_LEVEL * np.percentile(np.abs(smooth[valid]), 95)
    tissue = valid & (np.abs(smooth) >= level) & (np.abs(after) >= level)  # smoothing alone takes in a rim of air
    if not tissue.any():
        return Residual(0.0, 0.0, 0.0)
    rms = float(np.sqrt(np.mean(np.square(residual[tissue]))))
    signal = float(np.abs(before[tissue]).mean())
    sigma = 0.0 if noise is None else float(noise[chosen][tissue].mean(dtype=float))
    edge_loss = _edge_loss(residual / max(rms, sigma, FAINTEST * signal), smooth, tissue, valid)
    return Residual(rms, 100 * rms / signal, edge_loss)


def _edge_loss(residual: np.ndarray, smooth: np.ndarray, tissue: np.ndarray, valid: np.ndarray) -> float:
    """How much more alike the residual is along the strongest edges than across them, less two standard errors.

    Noise does not know where the edges are or which way they run, be it correlated or only partly removed. Lost
    anatomy draws lines along them.
    """
    down, right = (ndimage.correlate1d(smooth, [-1, 0, 1], axis) for axis in (1, 2))
    slope = np.hypot(down, right)
    edges = valid & (slope > np.percentile(slope[tissue], EDGE_PERCENTILE))
    if edges.sum() < 20:
        return 0.0
    where = np.array(np.nonzero(edges))
    down, right = down[edges] / slope[edges], right[edges] / slope[edges]

    def likeness(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        step = np.array([np.zeros_like(rows), rows, columns])
        one, other = (ndimage.map_coordinates(residual, place, order=1) for place in (where + step, where - step))
        return one * other

    excess = likeness(right, -down) - likeness(down, right)
    return max(0.0, float(excess.mean() - 2 * excess.std() / np.sqrt(excess.size)))
