"""Coil2Coil with noise from the coil null space."""

import numpy as np

from coil2coil.coils.pairs import null_pair
from coil2coil.denoising.neighbours import to_channels
from coil2coil.training.cached import CachedScan
from coil2coil.training.examples import Example
from coil2coil.training.methods.base import Method
from coil2coil.training.networks import Network
from coil2coil.training.networks.unet import UNet


class C2CNull(Method):
    """|f(x̂ + a·z) − (x̂ − z/a)|², where z is the scan's own noise in a direction that holds no signal."""

    can_be_complex = True
    a_range = (0.5, 1.5)
    """A low a keeps the input near the scan's own noise level; a high one makes the label cleaner."""

    def suit(self, network: Network) -> Method:
        """Only the U-Net works in units of the noise. Another network learns on about as much as it will meet."""
        if not isinstance(network, UNet):
            self.a_range = (0.4, 0.6)
        return self

    def example(self, scan: CachedScan, index: int, rng: np.random.Generator) -> Example:
        pair = null_pair(scan.slice(index), rng, a=rng.uniform(*self.a_range), complex=self.complex)
        return Example(to_channels(pair.input[None]), to_channels(pair.label[None]), pair.mask[None])
