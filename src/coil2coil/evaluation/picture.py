"""The picture that `inspect` draws of one calibrated slice. It holds no text from the file."""

from typing import BinaryIO

import numpy as np
from scipy import ndimage

from coil2coil.coils.pairs import null_pair
from coil2coil.evaluation.sheet import Panel, contact_sheet
from coil2coil.raw.calibration import Calibrated

_COLUMNS = 6


def draw(example: Calibrated, stream: BinaryIO) -> None:
    """Write a PNG: some coils, their maps' size and phase, then the image, the mask, the null space and one pair."""
    slice, unfolding = example.slice, example.slice.unfolding()
    coils = np.unique(np.linspace(0, len(slice.images) - 1, _COLUMNS).round().astype(int))
    coil_top, map_top = float(np.quantile(np.abs(slice.images), 0.998)), float(np.abs(slice.maps).max())
    pair, image = null_pair(slice, np.random.default_rng(0)), np.abs(unfolding.image)
    top = float(np.quantile(image, 0.995))
    spread = 8 * float(np.sqrt(np.median(unfolding.variance)))
    rows = [
        [Panel(f"coil {coil + 1}", np.abs(slice.images[coil]), 0, coil_top) for coil in coils],
        [Panel("its map", np.abs(slice.maps[coil]), 0, map_top) for coil in coils],
        [Panel("its map's phase", slice.maps[coil]) for coil in coils],
        [
            Panel("combined", image, 0, top),
            Panel("mask (grey: left out)", example.tissue + 1.0 * slice.mask, 0, 2),
            Panel("null space / noise, 0 to 3", unfolding.tile(ndimage.uniform_filter(unfolding.null_energy, 5)), 0, 3),
            Panel("a pair's input", pair.input, 0, top),
            Panel("its label", pair.label, 0, top),
            Panel("input less label", pair.input - pair.label, -spread, spread),
        ],
    ]
    stream.write(contact_sheet(rows, 256))
