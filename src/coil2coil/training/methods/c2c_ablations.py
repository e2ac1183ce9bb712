"""Coil2Coil without one or the other of its two corrections, as in the paper's ablations."""

import numpy as np

from coil2coil.coils.training_pairs import paper_pair
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method
from coil2coil.training.methods.c2c import C2C


class C2CDependent(C2C):
    """The loss is |S_K·f(I_J) − S_J·I_K|², so the label's noise stays correlated with the input's."""

    decorrelate = False


class C2CUnnormalised(Method):
    """The loss is |f(I_J) − I′|², so the label keeps its own coil shading."""

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        pair = paper_pair(scan.slice(index), rng)
        return Example(pair.input[None], pair.label[None], pair.mask[None])
