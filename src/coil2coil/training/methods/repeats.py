"""Noise2Noise on real repeats (Lehtinen et al., ICML 2018)."""

import numpy as np

from coil2coil.training.data.cache_entry import CachedScan, LabelImage
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method


class Repeats(Method):
    """The loss is |f(y) − (r − b)|².

    y is one repeat as it was acquired, r is the aligned mean of the others, and b is the Rician noise floor in r.
    """

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        repeat = scan.slice(index)
        label = scan.label(LabelImage.REFERENCE, index) - scan.label(LabelImage.FLOOR, index)
        return Example(repeat.images.real, label[None], repeat.mask[None])
