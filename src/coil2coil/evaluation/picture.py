"""The picture that `inspect` draws of one slice, as `denoise` reconstructs it. It holds no text from the file."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from coil2coil.coils.pairs import null_pair
from coil2coil.evaluation.sheet import Panel, contact_sheet
from coil2coil.evaluation.summary import Example

COLUMNS = 6
PANEL_SIDE = 256
"""Pixels."""
KSPACE_DECADES = 4


def draw(example: Example) -> bytes:
    """A PNG: the image and its k-space, then some coils with their maps, then what training would take from them."""
    image = example.reconstructed
    white = float(np.quantile(np.abs(image.image), 0.995))
    kspace = np.linalg.norm(image.fitted.kspace / np.abs(image.fitted.kspace).max(), axis=0)
    rows = [
        [
            Panel("reconstruction", np.abs(image.image), 0, white),
            Panel("its phase", image.image),
            Panel("measured k-space", np.log10(np.maximum(kspace, 10.0**-KSPACE_DECADES)), -KSPACE_DECADES, 0),
        ],
        *_coil_rows(example),
        *_training_rows(example, white),
    ]
    return contact_sheet(rows, PANEL_SIDE)


def _coil_rows(example: Example) -> list[list[Panel]]:
    """An accelerated scan's coils are shown with the skipped lines filled in."""
    images, maps = example.reconstructed.coils.images, example.reconstructed.coils.maps
    if len(images) == 1:
        return []
    shown = np.unique(np.linspace(0, len(images) - 1, COLUMNS).round().astype(int))
    white = float(np.quantile(np.abs(images), 0.998))
    return [
        [Panel(f"coil {coil + 1}", np.abs(images[coil]), 0, white) for coil in shown],
        [Panel("its map", np.abs(maps[coil]), 0, float(np.abs(maps).max())) for coil in shown],
        [Panel("its map's phase", maps[coil]) for coil in shown],
    ]


def _training_rows(example: Example, white: float) -> list[list[Panel]]:
    """The pair is shown within its mask, which is all that the loss sees."""
    if example.calibrated is None:
        return []
    coils = example.calibrated.slice
    unfolding, pair = coils.unfolding(), null_pair(coils, np.random.default_rng(0))
    null_energy = unfolding.tile(ndimage.uniform_filter(unfolding.null_energy, 5))
    noise_range = 8 * float(np.sqrt(np.median(unfolding.variance)))
    panels = [
        Panel("mask (grey: left out)", example.calibrated.tissue + 1.0 * coils.mask, 0, 2),
        Panel("null space / noise, 0 to 3", null_energy, 0, 3),
        Panel("a pair's input", pair.input * pair.mask, 0, white),
        Panel("its label", pair.label * pair.mask, 0, white),
        Panel("input less label", (pair.input - pair.label) * pair.mask, -noise_range, noise_range),
    ]
    folding = example.reconstructed.fitted.folding
    return [[replace(panel, values=folding.on_scan_grid(panel.values)) for panel in panels]]
