"""Noise2Noise (Lehtinen et al., ICML 2018)."""

from dataclasses import replace

import numpy as np

from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method
from coil2coil.training.methods.ground_truth import require_label


class N2N(Method):
    """The loss is |f(y₁) − y₂|², for two all-coil magnitudes with independent noise. Either may be the input."""

    can_give_noise = True

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        pair = self.all_coil_example(scan.slice(index), require_label(scan.second(index), "n2n", "a second noisy copy"))
        return replace(pair, input=pair.label, label=pair.input) if rng.integers(2) else pair
