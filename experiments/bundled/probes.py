"""What a network does to small structure in featureless tissue, to be watched while it trains."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from experiments.bundled.shapes import draw_vessel

SHAPE, SNR = (24, 200, 200), 10


def probe(denoise: Callable[[np.ndarray], np.ndarray]) -> str:
    rng = np.random.default_rng(100)
    flat = np.hypot(*rng.normal([[[[1]]], [[[0]]]], 1 / SNR, (2, *SHAPE))).astype(np.float32)
    spots = np.zeros_like(flat)
    spots[1::3, 20::52, 20::52] = 3.25 / SNR
    spots = ndimage.maximum_filter(spots, (1, 2, 2))
    vessels = np.float32(2 / SNR) * sum(draw_vessel(SHAPE, 0.03, rng) * (-1) ** n for n in range(16))
    plain = denoise(flat)
    kept = [np.sum((denoise(flat + added) - plain) * added) / np.sum(added**2) for added in (spots, vessels)]
    dots = ndimage.label(np.abs(plain - 1) > 1 / SNR)[1] / flat.size * 1e6
    return f"dots {dots:.1f}/Mvox, spots {kept[0]:.0%}, vessels {kept[1]:.0%}"
