"""Finding where the acquired band of k-space ends in an image that the scanner interpolated.

Noise fills the acquired band and nothing else, so zero-filling leaves a cliff in the power spectrum. The spectrum of an
image that is merely smooth falls too, but gradually. Frequencies are in bins of a segment's Fourier transform.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coil2coil.series.geometry import spread
from coil2coil.series.inside import inside

FIRST_BIN = 2
"""The bins below lose their power with the segment's mean."""


@dataclass(frozen=True)
class _Parameters:
    n_slices: int = 4  # that are looked at
    n_lines: int = 512  # of those slices, along each axis
    n_segments: tuple[int, int] = (32, 192)  # the fewest that decide anything, and the most that are used
    segment_length: tuple[int, int] = (64, 128)  # pixels; between these, a third of a line
    lowest_edge: int = 8  # bins; below it the window's own width hides a cliff
    highest_edge: float = 0.85  # of the image's band
    widest_band: float = 0.6  # of the image's band; the network does as well on an image that is interpolated less
    cliff_width: float = 0.12  # to either side, as a share of the edge's frequency, and at least two bins
    fitted_bins: int = 10  # a blur is fitted to at least so many, where there are that many below the cliff
    proving_cliff: float = 14.5  # dB; one axis must have such a cliff
    least_cliff: float = 9.0  # dB; this is then enough along the other
    doubt_once_proven: float = 0.5  # and a blur is then the less likely cause of a fall
    confirming_cliff: float = 7.0  # dB; in the other volumes of a series
    least_snr: float = 3.5  # of a magnitude that can show that cliff
    edge_depth: float = 10.0  # dB; the band ends where the power has fallen by this much


_PARAMETERS = _Parameters()


@dataclass(frozen=True)
class _Band:
    share: float = 1.0  # of the image's band along one axis
    cliff: float = 0.0  # the height of the cliff that ends it, in dB


def acquired_shape(stack: np.ndarray) -> tuple[int, int]:
    """The rows and columns that hold all that was acquired of these slices, (n_slices, rows, columns)."""
    _, rows, columns = stack.shape
    spectra = [_spectrum(segments) for segments in _segments(stack)]
    bands = (_acquired_band(spectrum, doubt=1) for spectrum in spectra)
    if not any(band.cliff >= _PARAMETERS.proving_cliff and band.share <= _PARAMETERS.widest_band for band in bands):
        return rows, columns
    down, across = (_acquired_band(spectrum, _PARAMETERS.doubt_once_proven) for spectrum in spectra)
    return ceil(rows * down.share), ceil(columns * across.share)


def lies_within(stack: np.ndarray, shape: tuple[int, int]) -> bool:
    """False if these slices contradict a matrix that was found in others.

    A magnitude near its noise floor cannot, since the modulus leaves it no cliff.
    """
    for segments, acquired, exported in zip(_segments(stack), shape, stack.shape[1:], strict=True):
        if not len(segments) or _is_near_floor(segments, round(exported / acquired)):
            continue
        spectrum = _spectrum(segments)
        top, foot = _cliff_span(round((len(spectrum) - 1) * acquired / exported))
        inner, outer = spectrum[top - 2 : top + 1], spectrum[foot : foot + 3]
        if outer.size and inner.mean() - outer.mean() < _PARAMETERS.confirming_cliff:
            return False
    return True


def _is_near_floor(segments: np.ndarray, step: int) -> bool:
    """Two voxels that are `step` apart have independent noise, so the median of their difference is about σ."""
    if np.iscomplexobj(segments) or segments.min() < 0:
        return False
    sigma = np.median(np.abs(segments[:, step:] - segments[:, :-step]))
    return bool(np.median(segments) < _PARAMETERS.least_snr * sigma)


def _segments(stack: np.ndarray) -> list[np.ndarray]:
    """Segments of tissue down the slices, and across them, each (n_segments, length)."""
    planes = np.stack([np.where(inside(plane), plane, 0) for plane in stack[spread(len(stack), _PARAMETERS.n_slices)]])
    return [_brightest_segments(view) for view in (planes.swapaxes(1, 2), planes)]


def _brightest_segments(planes: np.ndarray) -> np.ndarray:
    """The pieces of rows whose darkest voxel is brightest, or none if there are too few.

    Near zero, taking the modulus spreads an image beyond its band, and so does the rim of a mask.
    """
    length = int(np.clip(planes.shape[2] // 6 * 2, *_PARAMETERS.segment_length))
    if planes.shape[2] < length:
        return np.empty((0, length))
    lines = planes.reshape(-1, planes.shape[2])
    lines = lines[spread(len(lines), _PARAMETERS.n_lines)]
    segments = sliding_window_view(lines, length, 1)[:, :: length // 4].reshape(-1, length)
    darkest = np.abs(segments[:, length // 8 : -length // 8]).min(1)
    fewest, most = _PARAMETERS.n_segments
    n_whole = np.count_nonzero(darkest)
    count = np.clip(n_whole // 4, fewest, most) if n_whole >= fewest else 0
    return segments[np.argsort(-darkest, kind="stable")[:count]].astype(np.result_type(segments, float))


def _spectrum(segments: np.ndarray) -> np.ndarray:
    """The median periodogram in dB, from zero to the Nyquist frequency. It is empty if there are no segments.

    Reference: Welch, IEEE Trans Audio Electroacoust 15:70, 1967.
    """
    if not len(segments):
        return np.empty(0)
    window, bins = np.hanning(segments.shape[1]), np.arange(segments.shape[1] // 2 + 1)
    power = np.abs(np.fft.fft((segments - np.average(segments, 1, window, keepdims=True)) * window)) ** 2
    return 10 * np.log10(np.median(power[:, bins] + power[:, -bins], 0) + np.finfo(float).tiny)


def _acquired_band(spectrum: np.ndarray, doubt: float) -> _Band:
    """What lies below the spectrum's highest cliff, or all of it if there is none."""
    nyquist = len(spectrum) - 1
    edges = range(_PARAMETERS.lowest_edge, int(_PARAMETERS.highest_edge * nyquist))
    height, edge = max(((_cliff_height(spectrum, edge, doubt), edge) for edge in edges), default=(0, 0))
    if height < _PARAMETERS.least_cliff:
        return _Band()
    top, _ = _cliff_span(edge)
    beyond = np.maximum.accumulate(spectrum[::-1])[::-1][top:]
    end = top + np.interp(_PARAMETERS.edge_depth, beyond[0] - beyond, np.arange(len(beyond)))
    factor = round(nyquist / end)
    is_whole_factor = abs(end - nyquist / factor) <= 1  # as most are; the window blurs the edge by about a bin
    return _Band(1 / factor if is_whole_factor else float(end / nyquist), height)


def _cliff_span(edge: int) -> tuple[int, int]:
    width = max(2, round(_PARAMETERS.cliff_width * edge))
    return edge - width, edge + width


def _cliff_height(spectrum: np.ndarray, edge: int, doubt: float) -> float:
    """By how many dB the power falls about this frequency, for good, beyond what a Gaussian blur would explain.

    Such a blur's spectrum is c − a·k² in dB, which is fitted to the octave below. The peak of a periodic pattern must
    not pass for a cliff, so the fit's scatter is subtracted too, and the weakest bin below is held against the
    strongest above.

    Args:
        doubt: The share of the explained fall that is subtracted.
    """
    top, foot = _cliff_span(edge)
    bins = np.arange(max(FIRST_BIN, min(edge // 2, top - _PARAMETERS.fitted_bins)), top + 1)
    squares = bins**2 - np.mean(bins**2)
    blur = max(0, -(squares @ spectrum[bins]) / (squares @ squares))
    explained = blur * (foot**2 - top**2) + np.std(spectrum[bins] + blur * squares)
    return float(spectrum[FIRST_BIN : top + 1].min() - spectrum[foot:].max() - doubt * explained)
