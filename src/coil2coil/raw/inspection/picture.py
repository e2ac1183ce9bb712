"""The picture that `inspect` draws of one slice, as `denoise` reconstructs it. It holds no text from the file."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from coil2coil.coils.training_pairs import null_pair
from coil2coil.formats.contact_sheet import Panel, contact_sheet
from coil2coil.raw.inspection.facts import InspectedSlice

COLUMNS = 6
PANEL_SIDE = 256
"""Pixels."""
KSPACE_DECADES = 4
WHITE_QUANTILE = 0.995
COIL_WHITE_QUANTILE = 0.998
"""These quantiles of the combined image and of the coil images are drawn as white."""
NULL_ENERGY_WINDOW = 5
NULL_ENERGY_WHITE = 3
DIFFERENCE_SIGMAS = 8
"""The difference of a pair is drawn within so many standard deviations of the image's complex noise."""


def draw_slice(example: InspectedSlice) -> bytes:
    """Draw a PNG of the image and its k-space, some coils with their maps, and what training takes from them."""
    image = example.reconstructed
    white = float(np.quantile(np.abs(image.image), WHITE_QUANTILE))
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


def _coil_rows(example: InspectedSlice) -> list[list[Panel]]:
    """Show some coils with their maps. An accelerated scan's coils have their skipped lines filled in."""
    images, maps = example.reconstructed.coils.images, example.reconstructed.coils.maps
    if len(images) == 1:
        return []
    shown = np.unique(np.linspace(0, len(images) - 1, COLUMNS).round().astype(int))
    white = float(np.quantile(np.abs(images), COIL_WHITE_QUANTILE))
    return [
        [Panel(f"coil {coil + 1}", np.abs(images[coil]), 0, white) for coil in shown],
        [Panel("its map", np.abs(maps[coil]), 0, float(np.abs(maps).max())) for coil in shown],
        [Panel("its map's phase", maps[coil]) for coil in shown],
    ]


def _training_rows(example: InspectedSlice, white: float) -> list[list[Panel]]:
    """Show the mask, the null space and one pair. The pair is masked, since that is all that the loss sees."""
    if example.calibrated is None:
        return []
    coils = example.calibrated.slice
    unfolding = coils.unfolding()
    pair = null_pair(coils, np.random.default_rng(0))
    null_energy = unfolding.tile(ndimage.uniform_filter(unfolding.null_energy, NULL_ENERGY_WINDOW))
    noise_range = DIFFERENCE_SIGMAS * float(np.sqrt(np.median(unfolding.variance)))
    panels = [
        Panel("mask (grey: left out)", example.calibrated.tissue + 1.0 * coils.mask, 0, 2),
        Panel(f"null space / noise, 0 to {NULL_ENERGY_WHITE}", null_energy, 0, NULL_ENERGY_WHITE),
        Panel("a pair's input", pair.input * pair.mask, 0, white),
        Panel("its label", pair.label * pair.mask, 0, white),
        Panel("input less label", (pair.input - pair.label) * pair.mask, -noise_range, noise_range),
    ]
    grid = example.reconstructed.fitted.grid
    return [[replace(panel, values=grid.on_scan_grid(panel.values)) for panel in panels]]
