"""Noise2Noise on real repeats (Lehtinen et al., ICML 2018)."""

import numpy as np

from coil2coil.training.cached import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.methods.base import Method


class Repeats(Method):
    """|f(y) − (r − b)|², where y is one repeat as acquired, r the aligned mean of the others, and b its noise floor."""

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        repeat = scan.slice(index)
        label = scan.reference(index) - scan.floor(index)
        return Example(repeat.images.real, label[None], repeat.mask[None])
