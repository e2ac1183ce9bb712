"""Coil2Coil with noise from the coil null space."""

import numpy as np

from coil2coil.coils.training_pairs import null_pair
from coil2coil.denoising.neighbours import to_channels
from coil2coil.training.data.cache_entry import CachedScan
from coil2coil.training.data.examples import Example
from coil2coil.training.methods.base import Method
from coil2coil.training.networks import Network
from coil2coil.training.networks.unet import UNet

WIDE_RANGE_OF_A = (0.5, 1.5)
"""For the U-Net, which works in units of the noise, and so can learn from inputs that are noisier than the scans."""
NARROW_RANGE_OF_A = (0.4, 0.6)
"""For other networks, which must learn on about as much noise as they will meet."""


class C2CNull(Method):
    """Recorrupt the image with the scan's own noise: the loss is |f(x̂ + a·z) − (x̂ − z/a)|².

    x̂ is the optimal combination of the coils, and z the noise in a direction of coil space that holds no signal. For
    any a > 0, the input and the label have independent noise. A low a keeps the input near the scan's own noise
    level, and a high one makes the label cleaner. It is drawn uniformly from `a_range` for each slice.

    Reference: Pang et al., Recorrupted-to-Recorrupted, CVPR 2021, with measured noise in place of generated noise.
    """

    can_be_complex = True
    can_give_noise = True
    a_range = WIDE_RANGE_OF_A

    def adapt_to(self, network: Network) -> None:
        self.a_range = WIDE_RANGE_OF_A if isinstance(network, UNet) else NARROW_RANGE_OF_A

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        pair = null_pair(scan.slice(index), rng, a=rng.uniform(*self.a_range), complex=self.complex)
        noise = self.noise_std(pair.input_variance)
        return Example(to_channels(pair.input[None]), to_channels(pair.label[None]), pair.mask[None], noise=noise)
