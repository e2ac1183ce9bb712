"""Recognising label images, signed images and phase images by their values, for files whose headers do not say.

The thresholds here are empirical, and follow from no published method. The tests hold them against real phase images,
real magnitude images and simulated MP2RAGE images.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from coil2coil.series.geometry import evenly_spaced_indices
from coil2coil.series.kinds import Finding, Kind
from coil2coil.series.valid_mask import valid_mask
from coil2coil.series.value_statistics import negative_energy_fraction, standard_turn

N_SLICES = 8
"""A volume is judged by this many slices."""
MIN_SIDE = 8
"""Slices with fewer rows or columns have too few neighbours to show a phase."""
MAX_NEGATIVE_ENERGY = 0.15
"""The most of a magnitude image's energy that may lie below zero. An image that is symmetric about zero has 0.5."""
END_WIDTH = 1 / 8
"""The fraction of an image's range that counts as its bottom end, and likewise as its top end."""
ROW_AXIS, COLUMN_AXIS = 1, 2


@dataclass(frozen=True)
class LabelLimits:
    """Thresholds for a label image, which consists of flat regions. Each pixel has four neighbours."""

    min_equal_neighbours: float = 2.4  # on average; a pixel within a region has 4, and one on a straight edge 3
    max_isolated: float = 0.05  # the pixels with no equal neighbour, as a fraction of those on an edge
    max_few_labels: int = 32  # so few distinct values in flat regions are labels in any case
    far_pixels: int = 5  # farther than the blocks of an image that was enlarged up to fivefold by repeating pixels
    min_equal_far: float = 0.25  # with more values, this fraction of the pixels must equal the one that far away


@dataclass(frozen=True)
class WrapLimits:
    """Thresholds for a phase image that wraps within the body."""

    jump: float = 0.85  # of the range; a larger step between neighbours may be a wrap
    radian_tolerance: float = 0.005  # an image whose maximum is this close to 2π is in radians
    min_jumps_in_radians: float = 0.002  # of the pixels; for an image in radians, no other evidence is needed
    min_jumps: int = 20  # fewer decide nothing
    min_dark_border: float = 0.6  # of the border, in the bottom end; a uniformly random phase has END_WIDTH there
    patch_side: int = 5  # pixels
    min_coherence: float = 0.8  # the length of a smooth patch's mean phasor; that of 25 random phases is about 0.2
    min_smooth_jumps: float = 0.002  # of the smooth pixels
    spare_smooth_jumps: int = 10  # on top of that fraction, as a margin for small images
    middle_half_width: float = 0.25  # of the range, to either side of its middle
    min_in_middle: float = 0.1  # of the smooth pixels; a phase passes through the middle between two wraps


@dataclass(frozen=True)
class SmoothPhaseLimits:
    """Thresholds for a phase image that seldom wraps."""

    max_in_one_end: float = 0.15  # of the voxels; the air of a magnitude image puts more than this at the bottom
    max_end_imbalance: float = 5  # the two ends are one angle, so noise fills them alike
    jump: float = 0.7  # of the range; only a wrap gives a larger step between neighbours
    min_jumps: float = 0.0005  # of the voxels
    patch_side: int = 3  # pixels
    min_coherence: float = 0.9  # the length of a patch's mean phasor where there is signal
    min_coherent: float = 0.2  # of the voxels
    edge: float = 0.5  # radians, of the second difference between three adjacent patches
    max_edges: float = 0.1  # real phase images have 0.01 to 0.07, and simulated MP2RAGE heads 0.25 or more


LABELS = LabelLimits()
WRAPS = WrapLimits()
SMOOTH_PHASE = SmoothPhaseLimits()


@dataclass(frozen=True)
class _Normalised:
    """Slices whose range has been mapped onto 0 to 1.

    Attributes:
        values: (n_slices, rows, columns).
        valid: The mask of the voxels that hold data, of the same shape.
        maximum: The largest value before the mapping.
    """

    values: np.ndarray
    valid: np.ndarray
    maximum: float

    @property
    def phasors(self) -> np.ndarray:
        """exp(2πi · value), which takes the range for one turn. It is zero at invalid voxels."""
        return np.exp(2j * np.pi * self.values) * self.valid

    def jumps(self, size: float, axis: int = COLUMN_AXIS) -> np.ndarray:
        """Return a mask of the voxels that differ by more than `size` from the one before them along an axis."""
        both_valid = self.valid & np.roll(self.valid, 1, axis)
        steps = np.abs(np.diff(self.values, axis=axis, prepend=np.nan))
        return (steps > size) & both_valid


def finding_from_values(volume: np.ndarray) -> Finding | None:
    """Return what a volume is if its values show that it is no magnitude image, and otherwise None.

    Args:
        volume: (n_slices, rows, columns). A complex volume is always taken for an image.
    """
    if np.iscomplexobj(volume):
        return None
    not_empty = [index for index, plane in enumerate(volume) if plane.any()]
    planes = volume[[not_empty[n] for n in evenly_spaced_indices(len(not_empty), N_SLICES)]]
    if not len(planes):
        return None
    if _is_label_image(np.nan_to_num(planes)):
        return Finding(Kind.LABELS, "its values, which are whole numbers in flat regions")
    if negative_energy_fraction(planes) > MAX_NEGATIVE_ENERGY:
        return Finding(Kind.SIGNED, "its negative values")

    valid = np.stack([valid_mask(plane) for plane in planes])
    values = planes[valid].astype(np.float64)
    if min(planes.shape[1:]) < MIN_SIDE or not values.size or values.min() == values.max():
        return None
    low, high = float(values.min()), float(values.max())
    image = _Normalised((np.where(valid, planes, low) - low) / (high - low), valid, high)
    if _is_wrapped_phase(image):
        return Finding(Kind.PHASE, "its values, which wrap around")
    if _is_smooth_phase(image, _spans_full_turn(volume)):
        return Finding(Kind.PHASE, "its values, which span a full turn and show no anatomy")
    return None


def _is_label_image(planes: np.ndarray) -> bool:
    """Whether slices, (n_slices, rows, columns), hold whole numbers in flat regions.

    Noise, however coarsely it was rounded, leaves isolated pixels that differ from all four neighbours, and labels do
    not. An image that was enlarged by repeating pixels has none either, but it has many values and only small regions.
    The background, which is the median of the first and last rows, is not counted.
    """
    if not np.array_equal(planes, np.rint(planes)) or planes.min() == planes.max():
        return False
    background = np.median(planes[:, [0, -1]])
    centre = planes[:, 1:-1, 1:-1]
    neighbours = (planes[:, :-2, 1:-1], planes[:, 2:, 1:-1], planes[:, 1:-1, :-2], planes[:, 1:-1, 2:])
    n_equal = np.add.reduce([centre == neighbour for neighbour in neighbours], dtype=np.uint8)[centre != background]
    if not n_equal.size or n_equal.mean() < LABELS.min_equal_neighbours:
        return False
    isolated_fraction = np.mean(n_equal == 0)
    edge_fraction = np.mean(n_equal < len(neighbours))
    if isolated_fraction > LABELS.max_isolated * edge_fraction:
        return False
    if len(np.unique(planes)) <= LABELS.max_few_labels:
        return True
    left, right = planes[:, :, : -LABELS.far_pixels], planes[:, :, LABELS.far_pixels :]
    equals_far_pixel = (left == right)[right != background]
    return bool(equals_far_pixel.size and equals_far_pixel.mean() > LABELS.min_equal_far)


def _is_wrapped_phase(image: _Normalised) -> bool:
    """Whether the values jump from one end of their range to the other at places where, as angles, they are smooth.

    A place is smooth if |mean(exp(2πi · value))| over its patch is close to 1. Black beside white is smooth in that
    sense too, so the smooth places must also include values from the middle of the range.
    """
    jumps_along_rows = image.jumps(WRAPS.jump)
    is_in_radians = abs(image.maximum - 2 * np.pi) < WRAPS.radian_tolerance
    if is_in_radians and jumps_along_rows.mean() > WRAPS.min_jumps_in_radians:
        return True
    jumps = jumps_along_rows | image.jumps(WRAPS.jump, ROW_AXIS)
    if jumps.sum() < WRAPS.min_jumps or _is_framed_by_dark_air(image):
        return False
    smooth = np.abs(_patch_means(image.phasors, WRAPS.patch_side)) > WRAPS.min_coherence
    in_middle = np.abs(image.values - 0.5) < WRAPS.middle_half_width
    has_wraps = (smooth & jumps).sum() > WRAPS.min_smooth_jumps * smooth.sum() + WRAPS.spare_smooth_jumps
    has_middle_values = (smooth & in_middle).sum() > WRAPS.min_in_middle * smooth.sum()
    return bool(has_wraps and has_middle_values)


def _is_framed_by_dark_air(image: _Normalised) -> bool:
    """Whether the slices' border is dark, as the air in a magnitude image is. A phase takes all values there.

    Any jumps are then not wraps, but sharp edges between air and the brightest parts, as a phantom has.
    """
    border = image.valid.copy()
    border[:, 1:-1, 1:-1] = False
    return bool(np.sum(image.values[border] < END_WIDTH) > WRAPS.min_dark_border * border.sum())


def _is_smooth_phase(image: _Normalised, spans_full_turn: bool) -> bool:
    """Whether this is a phase that does not wrap within the body, as that of a field map or a short echo may not.

    The body then lies in the middle of the range, and only noise reaches the two ends. The same is true of MP2RAGE's
    uniform image. But the phase follows the field, and so has hardly any edges between tissues. An edge is a large
    second difference, arg(p[x − d] · p[x + d] · conj(p[x])²), of the mean phasors p of patches of side d.

    Args:
        spans_full_turn: Whether the values' range is 2π in a usual unit of phase. If it is not, the image must also
            show the large jumps between neighbours that the phase of noise has.
    """
    limits = SMOOTH_PHASE
    values = image.values[image.valid]
    emptier_end, fuller_end = sorted([np.mean(values < END_WIDTH), np.mean(values > 1 - END_WIDTH)])
    if fuller_end > min(limits.max_in_one_end, limits.max_end_imbalance * emptier_end):
        return False
    if not spans_full_turn and image.jumps(limits.jump).sum() < limits.min_jumps * values.size:
        return False

    side = limits.patch_side
    means = _patch_means(image.phasors, side)
    coherent = np.abs(means) > limits.min_coherence
    second_differences = []
    for axis in (ROW_AXIS, COLUMN_AXIS):
        second_difference = np.angle(np.roll(means, side, axis) * np.roll(means, -side, axis) * means.conj() ** 2)
        has_coherent_neighbours = np.roll(coherent, side, axis) & np.roll(coherent, -side, axis)
        second_differences.append(np.abs(second_difference[has_coherent_neighbours]))
    is_edge = np.concatenate(second_differences) > limits.edge
    has_signal = coherent.sum() > limits.min_coherent * values.size
    return bool(has_signal and is_edge.sum() < limits.max_edges * is_edge.size)


def _spans_full_turn(volume: np.ndarray) -> bool:
    """Whether a volume's range is 2π in one of the units that phase is stored in."""
    return standard_turn(float(np.nanmax(volume)) - float(np.nanmin(volume))) is not None


def _patch_means(planes: np.ndarray, side: int) -> np.ndarray:
    """Return the mean over the square around each voxel of (n_slices, rows, columns), wrapping around at the edges."""
    for axis in (ROW_AXIS, COLUMN_AXIS):
        shifted = (np.roll(planes, step - side // 2, axis) for step in range(side))
        planes = reduce(np.add, shifted) / side
    return planes
