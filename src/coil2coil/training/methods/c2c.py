"""Coil2Coil as published (Park et al., arXiv 2208.07552)."""

import numpy as np

from coil2coil.coils.pairs import paper_pair
from coil2coil.training.cached import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.methods.base import Method


class C2C(Method):
    """Eq. 4: |S′·f(I_J) − S_J·I′|², for two random halves J and K of the coils and the decorrelated label I′."""

    decorrelate = True

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        pair = paper_pair(scan.slice(index), rng, decorrelate=self.decorrelate)
        label = pair.input_sensitivity * pair.label
        return Example(pair.input[None], label[None], pair.mask[None], gain=pair.label_sensitivity[None])
