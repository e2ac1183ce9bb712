"""Noise2Clean: supervised training (Zhang et al., IEEE Trans Image Process 2017)."""

import numpy as np

from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method
from coil2coil.training.methods.ground_truth import require_label


class N2CL(Method):
    """The loss is |f(y) − x|², for the all-coil magnitude y and the clean image x."""

    can_give_noise = True

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        return self.all_coil_example(scan.slice(index), require_label(scan.clean(index), "n2cl", "a clean image"))
