"""Finding where a network has taken a fine regular pattern, such as tag lines, for noise.

Noise has a smooth spectrum, however it was filtered, so narrow peaks in an image's spectrum are signal. Where the
network removed them it has misjudged the noise level, and all its work is in doubt: it also blurs and darkens.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

WINDOW, HOP = 32, 24
"""Side and spacing in pixels of the squares whose spectra are taken."""
LOWEST = 2.5
"""Cycles in a window. Below this lies the noise floor of a magnitude image, which is rightly removed."""
PEAK_WIDTH, PEAK_HEIGHT = 11, 3
"""A peak is narrower than this many bins along both axes, and this many times higher than its foot."""
SHARES = (0.2, 0.32)
"""Trust falls from 1 to 0 as the peaks' share of the removed power rises between these."""
SUSPECT = 14
"""To save time, a window is examined only if the strongest removed frequency has this many times the mean power."""
WINDOWS_AT_ONCE = 256

_CYCLES = np.fft.fftfreq(WINDOW, 1 / WINDOW)
_FINE = np.hypot(_CYCLES[:, None], _CYCLES) >= LOWEST
_INWARD = np.outer((0.4, 0.55, 0.7), _CYCLES).round().astype(int)
_TAPER = np.outer(*[np.sin(np.pi * (np.arange(WINDOW, dtype=np.float32) + 0.5) / WINDOW)] * 2)


def _tapered(windows: np.ndarray) -> np.ndarray:
    return (windows - windows.mean((1, 2), keepdims=True)) * _TAPER


def _is_suspect(removed: np.ndarray) -> np.ndarray:
    power = np.abs(np.fft.rfft2(_tapered(removed))[:, _FINE[:, : WINDOW // 2 + 1]]) ** 2
    return power.max(1) > SUSPECT * power.mean(1)


def _power(windows: np.ndarray) -> np.ndarray:
    """Smoothed over 3 × 3 bins, as (WINDOW, WINDOW, n), so that the windows lie side by side in memory."""
    power = np.ascontiguousarray(np.abs(np.fft.fft2(_tapered(windows))).T) ** 2
    for axis in (0, 1):
        power += (np.roll(power, 1, axis) + np.roll(power, -1, axis)) / 2
    return power


def _opening(power: np.ndarray) -> np.ndarray:
    """The morphological opening along the first axis, which cuts off narrow peaks and keeps slopes and plateaus."""
    wrapped = power[np.arange(1 - PEAK_WIDTH, WINDOW + PEAK_WIDTH - 1) % WINDOW]
    lowest = sliding_window_view(wrapped, PEAK_WIDTH, 0).min(-1)
    return sliding_window_view(lowest, PEAK_WIDTH, 0).max(-1)


def _foot(power: np.ndarray) -> np.ndarray:
    return np.maximum(_opening(power), _opening(power.swapaxes(0, 1)).swapaxes(0, 1))


def _peak_share(noisy: np.ndarray, removed: np.ndarray) -> np.ndarray:
    """For each of (n, WINDOW, WINDOW), the share of the removed power that was taken from the input's peaks."""
    given, taken = _power(noisy), _power(removed)
    # Zero-filling leaves noise as one narrow hill around the origin. A pattern's peak has a valley on the way there.
    valley = given[_INWARD[:, :, None], _INWARD[:, None]].min(0)
    peaks = np.minimum(given - PEAK_HEIGHT * np.maximum(_foot(given), valley), taken - PEAK_HEIGHT * _foot(taken))
    return np.maximum(peaks[_FINE], 0).sum(0) / taken[_FINE].sum(0)


def _between(values: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """From the windows' centres to every pixel, along the last axis."""
    return np.array([np.interp(np.arange(length), starts + (WINDOW - 1) / 2, row) for row in values], np.float32)


def doubt(noisy: np.ndarray, denoised: np.ndarray) -> np.ndarray | float:
    """For each pixel, how much of the change to take back, from 0 to 1. Both are (components, rows, columns)."""
    _, rows, columns = noisy.shape
    room = [(0, 0), (0, max(0, WINDOW - rows)), (0, max(0, WINDOW - columns))]
    images = np.pad(noisy, room, "edge"), np.pad(noisy - denoised, room)
    given, removed = (sliding_window_view(image, (WINDOW, WINDOW), (1, 2)) for image in images)
    tops, lefts = (np.linspace(0, n - 1, 1 - (1 - n) // HOP).round().astype(int) for n in given.shape[1:3])
    places = np.stack(np.meshgrid(range(len(noisy)), tops, lefts, indexing="ij")).reshape(3, -1)
    shares = np.zeros(places.shape[1])
    for some in np.array_split(np.arange(len(shares)), -(-len(shares) // WINDOWS_AT_ONCE)):
        if len(suspects := some[_is_suspect(removed[*places[:, some]])]):
            shares[suspects] = _peak_share(given[*places[:, suspects]], removed[*places[:, suspects]])
    if shares.max() <= SHARES[0]:
        return 0.0
    # The network's noise level is smooth, so its mistake reaches the windows around.
    grid = np.pad(shares.reshape(-1, len(tops), len(lefts)).max(0), 1)
    levels = np.interp(sliding_window_view(grid, (3, 3)).max((2, 3)), SHARES, (0, 1))
    return _between(_between(levels.T, tops, rows).T, lefts, columns)
