"""Denoising with what raw data know: the phase, and how the noise varies over the image."""

import numpy as np
from scipy import ndimage

from coil2coil.denoising import phase
from coil2coil.denoising.components import Network
from coil2coil.denoising.together import snr
from coil2coil.series.inside import inside
from coil2coil.series.series import Result

LIFT = 2.5
"""Noise deviations. The network expects magnitudes, and smooth anatomy where they are faint, so the lift is small."""
SMOOTHING = 4.0
"""Pixels. Dividing by a step in the noise map would put an edge in the anatomy."""


def evening(image: np.ndarray, noise: np.ndarray, *, related: bool) -> np.ndarray:
    """What to divide a stack by, so that its noise is about 1 all over and its phase does not wind."""
    widths = (SMOOTHING / 2 * related, SMOOTHING, SMOOTHING)
    total, weight = (ndimage.gaussian_filter(part, widths) for part in (noise, (noise > 0).astype(np.float32)))
    level = np.divide(total, weight, out=np.ones_like(total), where=total > 0)
    return level * phase.ramp(image / level)


def alone(volume: np.ndarray, network: Network) -> Result:
    """One evened, complex stack. Along its own phase the noise is Gaussian, with no floor."""
    present = np.stack([inside(plane) for plane in volume])
    found = network(np.hypot(np.maximum(phase.along(volume) + LIFT, 0), 1) * present)
    image = np.where(present, np.abs(found.image - LIFT) * np.sign(volume), volume)
    return Result(volume, image, snr=snr(image, present))
