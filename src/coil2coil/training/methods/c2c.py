"""Coil2Coil as published (Park et al., arXiv 2208.07552)."""

import numpy as np

from coil2coil.coils.training_pairs import paper_pair
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method


class C2C(Method):
    """Predict one half of the coils from the other: the loss is |S′·f(I_J) − S_J·I′|² (Eq. 4).

    J and K are two random halves of the coils, with the images I_J and I_K and the sensitivities S_J and S_K. The
    label I′ = α·I_J + β·I_K has noise that is uncorrelated with the input's (Eq. 3), and the sensitivity S′.
    """

    can_give_noise = True
    decorrelate = True

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        pair = paper_pair(scan.slice(index), rng, decorrelate=self.decorrelate)
        label = pair.input_sensitivity * pair.label
        noise = self.noise_std(pair.input_variance)
        return Example(pair.input[None], label[None], pair.mask[None], gain=pair.label_sensitivity[None], noise=noise)
