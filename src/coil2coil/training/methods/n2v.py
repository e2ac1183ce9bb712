"""Noise2Void (Krull et al., CVPR 2019)."""

from dataclasses import replace

import numpy as np

from coil2coil.training.data.examples import Example
from coil2coil.training.methods.masking import Masking, stratified_mask

CELL = 5
"""One pixel in each square of this side is hidden: 4%. The published 0.2% learns too slowly for a short run."""
NEIGHBOURHOOD_SIDE = 5
"""The side of the square from which a hidden pixel takes its value, as published."""


class N2V(Masking):
    """The loss is |f(ỹ) − y|² on the hidden pixels, each of which in ỹ has the value of a random neighbour."""

    def mask_pixels(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        """Give each hidden pixel the value of a random neighbour, and let only those pixels count in the loss."""
        hidden = stratified_mask(batch.input.shape, CELL, rng)
        image, channel, *row_and_column = np.nonzero(hidden)
        positions = np.array(row_and_column)
        n_pixels = NEIGHBOURHOOD_SIDE**2
        neighbour = rng.integers(n_pixels - 1, size=len(image))
        neighbour += neighbour >= n_pixels // 2  # This skips the centre.
        offsets = np.array(np.divmod(neighbour, NEIGHBOURHOOD_SIDE)) - NEIGHBOURHOOD_SIDE // 2
        # Turning back at the border, unlike mirroring or clipping, never lands on the pixel itself.
        is_outside = (positions + offsets < 0) | (positions + offsets >= np.array(hidden.shape[2:])[:, None])
        rows, columns = positions + np.where(is_outside, -offsets, offsets)
        masked = batch.input.copy()
        masked[hidden] = batch.input[image, channel, rows, columns]
        return replace(batch, input=masked, weight=batch.weight * hidden)
