"""Noise2Self (Batson and Royer, ICML 2019)."""

from dataclasses import replace
from types import MappingProxyType

import numpy as np
from scipy import ndimage

from coil2coil.training.examples import Example
from coil2coil.training.methods.masking import Masking

GRID = 4
_RING = np.array([[[[1, 1, 1], [1, 0, 1], [1, 1, 1]]]], np.float32)


class N2Self(Masking):
    """|f(ỹ) − y|² on one phase of a 4 × 4 grid, the next at each step. In ỹ those pixels are their neighbours' mean."""

    # That mean is a good answer already, so a network that passes its input through would never learn to denoise.
    network_settings = MappingProxyType({"smooth_skip": True})

    def hide(self, batch: Example, step: int, rng: np.random.Generator) -> Example:
        row, column = divmod(step % GRID**2, GRID)
        hidden = np.zeros(batch.input.shape, bool)
        hidden[..., row::GRID, column::GRID] = True
        # Padding with zeros, since a mirrored border would hand a pixel its own value.
        total, count = (ndimage.correlate(a, _RING, mode="constant") for a in (batch.input, np.ones_like(batch.input)))
        return replace(batch, input=np.where(hidden, total / count, batch.input), weight=batch.weight * hidden)
