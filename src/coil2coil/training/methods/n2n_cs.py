"""Noise2Noise between two compressed-sensing reconstructions (after Lehtinen et al., ICML 2018).

Park et al. give no sampling pattern, rate or reconstruction, so this is an interpretation.
"""

import numpy as np
from scipy import fft

from coil2coil.coils.compressed_sensing import reconstruct, undersample
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method

SAMPLED_SHARE = 0.5
"""The share of k-space that each undersampling keeps."""


class N2NCS(Method):
    """The loss is |f(|CS(M₁k)|) − |CS(M₂k)||².

    k is the all-coil image's k-space, M₁ and M₂ are two independent undersamplings, and CS is compressed sensing.
    Samples that both keep have the same noise, so the pair is only partly independent.
    """

    default_network = "dncnn3-small"

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        coils = scan.slice(index)
        kspace = fft.fft2(coils.combined(optimal=self.combines_optimally))

        def undersampled_image() -> np.ndarray:
            sampled = undersample(kspace.shape, SAMPLED_SHARE, rng)
            return np.abs(reconstruct(kspace, sampled, rng))[None]

        return Example(input=undersampled_image(), label=undersampled_image(), weight=coils.mask[None])
