"""Noise2Void (Krull et al., CVPR 2019)."""

from dataclasses import replace

import numpy as np

from coil2coil.training.examples import Example
from coil2coil.training.methods.masking import Masking, stratified

CELL = 5
"""One pixel in CELL² is hidden: 4%. The published 0.2% learns too slowly for a short run."""
REACH = 2


class N2V(Masking):
    """|f(ỹ) − y|² on the hidden pixels only. In ỹ each has the value of another pixel of its 5 × 5 neighbourhood."""

    def hide(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        hidden = stratified(batch.input.shape, CELL, rng)
        image, channel, *place = np.nonzero(hidden)
        side = 2 * REACH + 1
        drawn = rng.integers(side**2 - 1, size=len(image))
        offsets = np.array(np.divmod(drawn + (drawn >= side**2 // 2), side)) - REACH
        # Turning back at the border, unlike mirroring or clipping, never lands on the pixel itself.
        outside = (place + offsets < 0) | (place + offsets >= np.array(hidden.shape[2:])[:, None])
        rows, columns = place + np.where(outside, -offsets, offsets)
        masked = batch.input.copy()
        masked[hidden] = batch.input[image, channel, rows, columns]
        return replace(batch, input=masked, weight=batch.weight * hidden)
