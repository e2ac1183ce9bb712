"""Noise2Noise between two compressed-sensing reconstructions (after Lehtinen et al., ICML 2018).

Park et al. give no sampling pattern, rate or reconstruction, so this is an interpretation.
"""

import numpy as np
from scipy import fft

from coil2coil.coils.compressed_sensing import reconstruct, undersample
from coil2coil.training.cached import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.methods.base import Method

SHARE = 0.5
"""Of k-space, in each undersampling."""


class N2NCS(Method):
    """|f(|CS(M₁k)|) − |CS(M₂k)||², for the all-coil image's k-space k and two independent samplings M₁ and M₂.

    Samples that both keep have the same noise, so the pair is only partly independent.
    """

    default_network = "dncnn3-small"

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        coils = scan.slice(index)
        kspace = fft.fft2(coils.combined(optimal=self.optimal))
        input, label = (np.abs(reconstruct(kspace, undersample(kspace.shape, SHARE, rng), rng)) for _ in range(2))
        return Example(input[None], label[None], coils.mask[None])
