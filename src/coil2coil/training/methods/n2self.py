"""Noise2Self (Batson and Royer, ICML 2019)."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
from scipy import ndimage

from coil2coil.training.data.examples import Example
from coil2coil.training.methods.masking import Masking

GRID = 4
"""One pixel in each square of this side is hidden, as published."""
_EIGHT_NEIGHBOURS = np.array([[[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]], np.float32)


class N2Self(Masking):
    """The loss is |f(ỹ) − y|² on the hidden pixels, which in ỹ are replaced by the mean of their eight neighbours.

    The hidden pixels form a regular grid, which moves on by one position at each step.
    """

    # That mean is a good answer already, so a network that passes its input through would never learn to denoise.
    network_settings = MappingProxyType({"smooth_skip": True})

    def mask_pixels(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        """Replace a grid of pixels, which moves with `step`, by their neighbours' mean. Only they count in the loss."""
        row, column = divmod(step % GRID**2, GRID)
        hidden = np.zeros(batch.input.shape, bool)
        hidden[..., row::GRID, column::GRID] = True
        # The border is padded with zeros, since a mirrored one would hand a pixel its own value.
        total = ndimage.correlate(batch.input, _EIGHT_NEIGHBOURS, mode="constant")
        count = ndimage.correlate(np.ones_like(batch.input), _EIGHT_NEIGHBOURS, mode="constant")
        return replace(batch, input=np.where(hidden, total / count, batch.input), weight=batch.weight * hidden)
