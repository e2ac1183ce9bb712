"""Finding where the acquired band of k-space ends in an image that the scanner interpolated.

Noise fills the acquired band and nothing else, so zero-filling leaves a cliff in the power spectrum. The spectrum of an
image that is merely smooth falls too, but gradually. A spectrum is measured along one axis, in dB, on short segments
of rows or columns that lie in tissue. Frequencies are in bins of a segment's Fourier transform.

A header may state the acquisition matrix. It says where to look, so that a lower and softer cliff is enough. It is
never trusted without one, since resampling, cropping and reformatting all leave a stale matrix in the header.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.series import UNSTATED_MATRIX, AcquisitionMatrix
from coil2coil.series.valid_mask import valid_mask

FIRST_BIN = 2
"""The lowest bin that is used. Those below it lose their power when the segment's mean is subtracted."""
WINDOW_HALF_WIDTH = 2
"""The half width in bins of the Hann window's main lobe, by which it blurs a cliff."""


@dataclass(frozen=True)
class _Parameters:
    """The tuned numbers of the search for a cliff."""

    n_slices: int = 4
    """The number of slices that are looked at."""
    n_lines: int = 512
    """The number of their rows, and of their columns, that are cut into segments."""
    segments_per_line: int = 3
    """A segment's length is that of a line divided by this, within the next two limits."""
    min_segment_length: int = 64
    max_segment_length: int = 128
    segment_overlap: int = 4
    """Each pixel lies in this many segments."""
    segment_margin: float = 1 / 8
    """The share at each end of a segment that the window all but hides, and that therefore need not be tissue."""
    brightest_share: float = 1 / 4
    """The share of the segments in tissue that are used, within the next two limits on their number."""
    min_segments: int = 32
    max_segments: int = 192

    lowest_edge: int = 8
    """In bins. Below it, the window's own width hides a cliff."""
    highest_edge: float = 0.85
    """As a share of the image's band."""
    widest_band: float = 0.6
    """As a share of the image's band. An image that is interpolated less gains too little for a search to risk."""
    widest_stated_band: float = 0.8
    """The same where the header states the band, so that its edge is exact."""
    cliff_width: float = 0.12
    """How far a cliff reaches to either side, as a share of its frequency."""
    fitted_bins: int = 10
    """A blur is fitted to at least this many bins, where there are that many below the cliff."""

    proving_cliff: float = 14.5
    """In dB. A cliff this high along one axis proves that the image was interpolated."""
    least_cliff: float = 9.0
    """In dB. Once that is proven, a cliff this high is enough along the other axis."""
    blur_weight_once_proven: float = 0.5
    """Once that is proven, a blur is the less likely cause of a fall, and only this share of its fall is discounted."""
    confirming_cliff: float = 7.0
    """In dB. The other volumes of a series must fall by this much at the edge that the first one showed."""
    confirming_bins: int = 3
    """That fall is measured between the means of this many bins on each side."""
    min_snr: float = 3.5
    """A fainter magnitude shows no cliff, since the modulus spreads its noise beyond the band."""
    edge_depth: float = 10.0
    """In dB. The band ends where the power has fallen by this much. A stated edge must show this fall too."""
    filter_width: float = 0.25
    """The share of a stated band, at its end, over which the scanner's k-space filter may roll off."""


_PARAMETERS = _Parameters()


@dataclass(frozen=True)
class _Band:
    """The acquired band along one axis.

    Attributes:
        share: Its width as a share of the image's band.
        cliff: The height in dB of the cliff that ends it.
    """

    share: float = 1.0
    cliff: float = 0.0


@dataclass(frozen=True)
class _Span:
    """The bins between which the power falls at a band's edge."""

    top: int
    foot: int

    @classmethod
    def around(cls, edge: int) -> "_Span":
        """Return the span of a cliff whose middle is at this bin."""
        width = max(WINDOW_HALF_WIDTH, round(_PARAMETERS.cliff_width * edge))
        return cls(edge - width, edge + width)

    @classmethod
    def ending_at(cls, edge: int) -> "_Span":
        """Return the span of a stated edge: the filter rolls off before it, and the next bin must be empty."""
        width = max(WINDOW_HALF_WIDTH, round(_PARAMETERS.filter_width * edge))
        return cls(edge - width, edge + 1)


def acquired_shape(stack: np.ndarray, stated: AcquisitionMatrix = UNSTATED_MATRIX) -> tuple[int, int]:
    """Return the rows and columns that hold all that was acquired of these slices, (n_slices, rows, columns).

    That is the slices' own shape unless their spectrum shows that they were interpolated.

    Args:
        stack: The slices.
        stated: The header's matrix along the stack's axes. Each count is used if the spectrum bears it out, and
            otherwise the spectrum is searched along that axis as if the header were silent.
    """
    _, rows, columns = stack.shape
    lengths = []
    is_proven = False
    axes = zip(_tissue_segments(stack), (stated.rows, stated.columns), (rows, columns), strict=True)
    for segments, count, length in axes:
        spectrum = _power_spectrum(segments)
        if count and _ends_at_stated_edge(spectrum, count / length):
            is_proven |= count / length <= _PARAMETERS.widest_stated_band
            lengths.append(count)
        else:
            band = _find_band(spectrum, blur_weight=1)
            is_proven |= band.cliff >= _PARAMETERS.proving_cliff and band.share <= _PARAMETERS.widest_band
            lengths.append(ceil(length * _find_band(spectrum, _PARAMETERS.blur_weight_once_proven).share))
    acquired_rows, acquired_columns = lengths
    return (acquired_rows, acquired_columns) if is_proven else (rows, columns)


def lies_within(stack: np.ndarray, shape: tuple[int, int], stated: AcquisitionMatrix = UNSTATED_MATRIX) -> bool:
    """Return False if these slices contradict an `acquired_shape` that was found in other volumes of their series.

    They do if their spectrum does not fall at that band's edge. A magnitude near its noise floor cannot contradict
    it, and neither can an image with too little tissue to measure.
    """
    n_bins = _PARAMETERS.confirming_bins
    axes = zip(_tissue_segments(stack), shape, stack.shape[1:], (stated.rows, stated.columns), strict=True)
    for segments, acquired, exported, count in axes:
        if not len(segments) or _is_near_floor(segments, round(exported / acquired)):
            continue
        spectrum = _power_spectrum(segments)
        nyquist = len(spectrum) - 1
        edge = round(nyquist * acquired / exported)
        span = _Span.ending_at(edge) if acquired == count else _Span.around(edge)
        below = spectrum[span.top + 1 - n_bins : span.top + 1]
        above = spectrum[span.foot : span.foot + n_bins]
        if above.size and below.mean() - above.mean() < _PARAMETERS.confirming_cliff:
            return False
    return True


def _ends_at_stated_edge(spectrum: np.ndarray, share: float) -> bool:
    """Say whether the spectrum bears out a band that is this share of the image's.

    Every frequency beyond the edge must lie `edge_depth` below every frequency in the band, over and above what a blur
    would explain. An edge too low or too high to measure that at is not borne out.
    """
    nyquist = len(spectrum) - 1
    edge = round(share * nyquist)
    if not _PARAMETERS.lowest_edge <= edge < _PARAMETERS.highest_edge * nyquist:
        return False
    return _cliff_height(spectrum, edge, _Span.ending_at(edge), blur_weight=1) >= _PARAMETERS.edge_depth


def _is_near_floor(segments: np.ndarray, voxel_length: int) -> bool:
    """Say whether segments are magnitudes of a low SNR.

    Two pixels that are an acquired voxel's length apart have independent noise, so the median of their absolute
    difference is 0.95·σ.
    """
    if np.iscomplexobj(segments) or segments.min() < 0:
        return False
    sigma = np.median(np.abs(segments[:, voxel_length:] - segments[:, :-voxel_length]))
    return bool(np.median(segments) < _PARAMETERS.min_snr * sigma)


def _tissue_segments(stack: np.ndarray) -> list[np.ndarray]:
    """Return segments of tissue that run down the slices, and segments that run across, each (n_segments, length)."""
    chosen = stack[evenly_spaced_indices(len(stack), _PARAMETERS.n_slices)]
    planes = np.stack([np.where(valid_mask(plane), plane, 0) for plane in chosen])
    return [_brightest_segments(planes.swapaxes(1, 2)), _brightest_segments(planes)]


def _brightest_segments(planes: np.ndarray) -> np.ndarray:
    """Return the segments of rows whose darkest pixel is brightest, or none if too few lie wholly in the image.

    Dark pixels are avoided because taking the modulus near zero spreads an image beyond its band, as does the rim of
    a mask. `planes` is (n_planes, rows, columns), and the result (n_segments, segment length).
    """
    line_length = planes.shape[2]
    even_length = line_length // (2 * _PARAMETERS.segments_per_line) * 2
    length = int(np.clip(even_length, _PARAMETERS.min_segment_length, _PARAMETERS.max_segment_length))
    if line_length < length:
        return np.empty((0, length))
    lines = planes.reshape(-1, line_length)
    lines = lines[evenly_spaced_indices(len(lines), _PARAMETERS.n_lines)]
    stride = length // _PARAMETERS.segment_overlap
    segments = sliding_window_view(lines, length, 1)[:, ::stride].reshape(-1, length)
    margin = length * _PARAMETERS.segment_margin
    darkest = np.abs(segments[:, int(margin) : int(length - margin)]).min(1)
    n_in_image = np.count_nonzero(darkest)
    if n_in_image < _PARAMETERS.min_segments:
        return np.empty((0, length))
    count = np.clip(int(n_in_image * _PARAMETERS.brightest_share), _PARAMETERS.min_segments, _PARAMETERS.max_segments)
    brightest = np.argsort(-darkest, kind="stable")[:count]
    return segments[brightest].astype(np.result_type(segments, float))


def _power_spectrum(segments: np.ndarray) -> np.ndarray:
    """Return the median Hann-windowed periodogram of the segments, in dB, from zero to the Nyquist frequency.

    Positive and negative frequencies are added. The result is empty if there are no segments.

    Reference: Welch, IEEE Trans Audio Electroacoust 15:70, 1967.
    """
    n_segments, length = segments.shape
    if not n_segments:
        return np.empty(0)
    window = np.hanning(length)
    centred = segments - np.average(segments, 1, window, keepdims=True)
    power = np.abs(np.fft.fft(centred * window)) ** 2
    bins = np.arange(length // 2 + 1)
    return 10 * np.log10(np.median(power[:, bins] + power[:, -bins], 0) + np.finfo(float).tiny)


def _find_band(spectrum: np.ndarray, blur_weight: float) -> _Band:
    """Return the band below the spectrum's highest cliff, or the whole band if there is no cliff."""
    nyquist = len(spectrum) - 1
    edges = range(_PARAMETERS.lowest_edge, int(_PARAMETERS.highest_edge * nyquist))
    cliffs = [(_cliff_height(spectrum, edge, _Span.around(edge), blur_weight), edge) for edge in edges]
    height, edge = max(cliffs, default=(0, 0))
    if height < _PARAMETERS.least_cliff:
        return _Band()
    top = _Span.around(edge).top
    highest_beyond = np.maximum.accumulate(spectrum[::-1])[::-1][top:]
    fall = highest_beyond[0] - highest_beyond
    end = top + np.interp(_PARAMETERS.edge_depth, fall, np.arange(len(fall)))
    # Most scanners interpolate by a whole factor, and the window blurs the edge by about a bin.
    factor = round(nyquist / end)
    is_whole_factor = abs(end - nyquist / factor) <= 1
    return _Band(1 / factor if is_whole_factor else float(end / nyquist), height)


def _cliff_height(spectrum: np.ndarray, edge: int, span: _Span, blur_weight: float) -> float:
    """Measure by how many dB the power falls for good at the bin `edge`, beyond what a Gaussian blur would explain.

    The fall is from the weakest bin below the cliff to the strongest above it, so that the peak of a periodic pattern
    does not pass for a cliff. A blur's spectrum is c − a·k² in dB, which is fitted to the octave below the cliff. It
    explains a fall of a·(foot² − top²), plus the standard deviation of the fit's residual.

    Args:
        blur_weight: The share of the explained fall that is subtracted.
    """
    top, foot = span.top, span.foot
    first_fitted = max(FIRST_BIN, min(edge // 2, top - _PARAMETERS.fitted_bins))
    bins = np.arange(first_fitted, top + 1)
    centred_squares = bins**2 - np.mean(bins**2)
    blur = max(0, -(centred_squares @ spectrum[bins]) / (centred_squares @ centred_squares))
    explained = blur * (foot**2 - top**2) + np.std(spectrum[bins] + blur * centred_squares)
    fall = spectrum[FIRST_BIN : top + 1].min() - spectrum[foot:].max()
    return float(fall - blur_weight * explained)
