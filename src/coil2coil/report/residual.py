"""Measuring the residual, input minus output: how large it is, and whether it shows anatomy."""

from dataclasses import dataclass

import numpy as np

from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.study.measures import MEASURED_VOXELS

ANATOMY_THRESHOLD = 0.2
"""A residual shows anatomy if its `edge_loss` exceeds this."""
SMOOTHING_PIXELS = 1.5
"""The standard deviation of the in-plane Gaussian that smooths the output before tissue and edges are found in it."""
BRIGHT_PERCENTILE = 95
TISSUE_FRACTION_OF_BRIGHT = 0.25
"""Tissue is brighter than this fraction of that percentile, which is low enough to include the dark side of an edge."""
EDGE_PERCENTILE = 98
"""Edges are the pixels whose gradient is steeper than this percentile of the gradient in tissue."""
MIN_EDGE_PIXELS = 20
STANDARD_ERRORS = 2
"""The edge loss is lowered by this many standard errors, so that chance does not flag a small image."""
GREY_LEVEL = 1 / 256
"""One grey level of a display, as a fraction of the mean tissue signal."""
CENTRAL_DIFFERENCE = (-1, 0, 1)


@dataclass(frozen=True)
class Residual:
    """The measures of one volume's residual."""

    rms: float = 0.0  # in tissue, in the image's units
    percent: float = 0.0  # the same, as a percentage of the mean tissue signal
    edge_loss: float = 0.0  # the power of the residual that traces the image's edges, relative to that of the noise

    @property
    def shows_anatomy(self) -> bool:
        return self.edge_loss > ANATOMY_THRESHOLD


def measure_residual(before: np.ndarray, after: np.ndarray, noise: np.ndarray | None = None) -> Residual:
    """Measure the residual in tissue, in evenly spaced slices. Voxels that are zero or not finite take no part.

    Lost edges matter only if they could be seen. The residual is therefore divided by the largest of its own RMS, the
    mean σ and one grey level before its edge loss is found, and a negligible residual is never called anatomy.

    Args:
        before: The input's real values, (n_slices, rows, columns).
        after: The denoised image, of the same shape.
        noise: The map of σ, of the same shape, if it is known.
    """
    from scipy import ndimage  # The slow import runs here, on a thread beside the report's other work.

    slices = evenly_spaced_indices(len(before), max(1, MEASURED_VOXELS // before[0].size))
    before = before[slices]
    after = after[slices]
    valid = np.isfinite(before) & np.isfinite(after) & (before != 0)
    if not valid.any():
        return Residual()
    before = np.where(valid, before, 0).astype(np.float64)
    after = np.where(valid, after, 0).astype(np.float64)

    smooth = ndimage.gaussian_filter(after, (0, SMOOTHING_PIXELS, SMOOTHING_PIXELS))
    threshold = TISSUE_FRACTION_OF_BRIGHT * np.percentile(np.abs(smooth[valid]), BRIGHT_PERCENTILE)
    # The smoothed image alone would include a rim of air.
    tissue = valid & (np.abs(smooth) >= threshold) & (np.abs(after) >= threshold)
    if not tissue.any():
        return Residual()

    residual = before - after
    rms = float(np.sqrt(np.mean(np.square(residual[tissue]))))
    signal = float(np.abs(before[tissue]).mean())
    sigma = 0.0 if noise is None else float(noise[slices][tissue].mean(dtype=float))
    visible_level = max(rms, sigma, GREY_LEVEL * signal)
    return Residual(rms, 100 * rms / signal, _edge_loss(residual / visible_level, smooth, tissue, valid))


def _edge_loss(residual: np.ndarray, smooth: np.ndarray, tissue: np.ndarray, valid: np.ndarray) -> float:
    """Measure how much more the residual r is correlated along the image's strongest edges than across them.

    At each edge pixel x, with unit normal n and unit tangent t from the gradient of the smoothed output, the excess is

        r(x + t) r(x - t) - r(x + n) r(x - n).

    Noise does not depend on the edges' direction, even if it is correlated or only partly removed, so its excess has a
    mean of zero. Lost anatomy draws lines along the edges, and gives a positive mean. All arrays are (n_slices, rows,
    columns).

    Returns:
        The mean excess less `STANDARD_ERRORS` standard errors, or zero if that is negative.
    """
    from scipy import ndimage

    row_gradient = ndimage.correlate1d(smooth, CENTRAL_DIFFERENCE, axis=1)
    column_gradient = ndimage.correlate1d(smooth, CENTRAL_DIFFERENCE, axis=2)
    steepness = np.sqrt(row_gradient**2 + column_gradient**2)
    edges = valid & (steepness > np.percentile(steepness[tissue], EDGE_PERCENTILE))
    if edges.sum() < MIN_EDGE_PIXELS:
        return 0.0
    positions = np.array(np.nonzero(edges))
    normal_rows = row_gradient[edges] / steepness[edges]
    normal_columns = column_gradient[edges] / steepness[edges]

    def neighbour_product(row_step: np.ndarray, column_step: np.ndarray) -> np.ndarray:
        step = np.array([np.zeros_like(row_step), row_step, column_step])
        ahead = ndimage.map_coordinates(residual, positions + step, order=1)
        behind = ndimage.map_coordinates(residual, positions - step, order=1)
        return ahead * behind

    excess = neighbour_product(normal_columns, -normal_rows) - neighbour_product(normal_rows, normal_columns)
    return max(0.0, float(excess.mean() - STANDARD_ERRORS * excess.std() / np.sqrt(excess.size)))
