"""The picture that `inspect` draws of one calibrated slice. It holds no text from the file."""

from typing import BinaryIO

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage

from coil2coil.coils.pairs import null_pair
from coil2coil.raw.calibration import Calibrated

_COLUMNS = 6


def draw(example: Calibrated, stream: BinaryIO) -> None:
    """Write a PNG: some coils, their maps' size and phase, then the image, the mask, the null space and one pair."""
    slice, unfolding = example.slice, example.slice.unfolding()
    figure = Figure(figsize=(2.6 * _COLUMNS, 10.8), layout="constrained")
    axes = figure.subplots(4, _COLUMNS)
    for axis in axes.flat:
        axis.set_axis_off()

    def show(
        row: int, column: int, values: np.ndarray, title: str, top: float, low: float = 0, cmap: str = "gray"
    ) -> None:
        axes[row, column].imshow(values, cmap=cmap, vmin=low, vmax=top, interpolation="nearest")
        axes[row, column].set_title(title, fontsize=10)

    coil_top = float(np.quantile(np.abs(slice.images), 0.998))
    for column, coil in enumerate(np.unique(np.linspace(0, len(slice.images) - 1, _COLUMNS).round().astype(int))):
        show(0, column, np.abs(slice.images[coil]), f"coil {coil + 1}", coil_top)
        show(1, column, np.abs(slice.maps[coil]), "its map", float(np.abs(slice.maps).max()), cmap="viridis")
        show(2, column, np.angle(slice.maps[coil]), "its map's phase", np.pi, -np.pi, "twilight")

    pair, image = null_pair(slice, np.random.default_rng(0)), np.abs(unfolding.image)
    top = float(np.quantile(image, 0.995))
    null = unfolding.tile(ndimage.uniform_filter(unfolding.null_energy, 5))
    show(3, 0, image, "combined", top)
    show(3, 1, example.tissue + 1.0 * slice.mask, "mask (grey: left out)", 2)
    show(3, 2, null, "null space over noise, 0 to 3", 3, cmap="magma")
    show(3, 3, pair.input, "a pair's input", top)
    show(3, 4, pair.label, "its label", top)
    spread = 8 * float(np.sqrt(np.median(unfolding.variance)))
    show(3, 5, pair.input - pair.label, "input less label", spread, -spread)
    figure.savefig(stream, format="png", dpi=90)
