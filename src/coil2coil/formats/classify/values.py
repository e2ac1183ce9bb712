"""What a volume's values say that it is."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from coil2coil.series.geometry import spread
from coil2coil.series.inside import inside
from coil2coil.series.kinds import Finding, Kind
from coil2coil.series.values import negative_energy, standard_turn

N_SLICES = 8
"""A volume is judged by this many slices."""
MIN_SIDE = 8
"""Smaller slices have too few neighbours to show a phase."""
MIN_DARK_BORDER = 0.6
"""Air puts this share of a magnitude's border or more in the lowest eighth of its range, and an eighth of a phase's."""


@dataclass(frozen=True)
class SmoothPhaseLimits:
    """What a phase image that seldom wraps looks like. Values are shares of its range, or of its voxels."""

    end_width: float = 1 / 8  # of the range, at the bottom and at the top
    max_in_one_end: float = 0.15  # the air of a magnitude image puts more voxels than this at the bottom
    max_end_imbalance: float = 5  # the two ends are one angle, so noise fills them alike
    jump: float = 0.7  # a step between neighbours that only a wrap gives
    min_jumps: float = 0.0005
    min_coherence: float = 0.9  # the length of a patch's mean phasor where there is signal
    min_coherent: float = 0.2
    edge: float = 0.5  # rad: the second difference between three adjacent patches
    max_edges: float = 0.1  # real phase images have 0.01 to 0.07, and simulated MP2RAGE heads 0.25 or more


SMOOTH_PHASE = SmoothPhaseLimits()


@dataclass(frozen=True)
class _Scaled:
    """Slices whose range, which ends at `high`, is mapped onto 0 to 1."""

    shares: np.ndarray
    present: np.ndarray
    high: float

    @property
    def phasors(self) -> np.ndarray:
        """The values as angles, if their range is one turn."""
        return np.exp(2j * np.pi * self.shares) * self.present

    def jumps(self, size: float, axis: int = 2) -> np.ndarray:
        """Whether each voxel differs from the one before it by more than `size`."""
        both_present = self.present & np.roll(self.present, 1, axis)
        return (np.abs(np.diff(self.shares, axis=axis, prepend=np.nan)) > size) & both_present


def finding_from_values(volume: np.ndarray) -> Finding | None:
    """From (n_slices, rows, columns)."""
    if np.iscomplexobj(volume):
        return None
    filled = [index for index, plane in enumerate(volume) if plane.any()]
    planes = volume[[filled[n] for n in spread(len(filled), N_SLICES)]]
    if not len(planes):
        return None
    if _is_labels(np.nan_to_num(planes)):
        return Finding(Kind.LABELS, "its values, which are whole numbers in flat regions")
    if negative_energy(planes) > 0.15:
        return Finding(Kind.SIGNED, "its negative values")
    present = np.stack([inside(plane) for plane in planes])
    values = planes[present].astype(np.float64)
    if min(planes.shape[1:]) < MIN_SIDE or not values.size or values.min() == values.max():
        return None
    low, high = float(values.min()), float(values.max())
    scaled = _Scaled((np.where(present, planes, low) - low) / (high - low), present, high)
    if _wraps(scaled):
        return Finding(Kind.PHASE, "its values, which wrap around")
    if _is_smooth_phase(scaled, _spans_full_turn(volume)):
        return Finding(Kind.PHASE, "its values, which span a full turn and show no anatomy")
    return None


def _is_labels(planes: np.ndarray) -> bool:
    """Noise, however coarsely it was rounded, leaves single voxels that differ from all around them."""
    if not np.array_equal(planes, np.rint(planes)) or planes.min() == planes.max():
        return False
    middle = planes[:, 1:-1, 1:-1]
    around = (planes[:, :-2, 1:-1], planes[:, 2:, 1:-1], planes[:, 1:-1, :-2], planes[:, 1:-1, 2:])
    common = np.median(planes[:, [0, -1]])
    n_alike = np.sum([middle == other for other in around], 0)[middle != common]
    if not n_alike.size or n_alike.mean() < 2.4 or np.mean(n_alike == 0) > 0.05 * np.mean(n_alike < 4):
        return False
    far = (planes[:, :, 5:] == planes[:, :, :-5])[planes[:, :, 5:] != common]  # or it is an image, enlarged
    return len(np.unique(planes)) <= 32 or bool(far.size and far.mean() > 0.25)


def _wraps(image: _Scaled) -> bool:
    """Whether the values jump from one end of their range to the other where, taken as angles, they are smooth."""
    along_rows = image.jumps(0.85)
    if abs(image.high - 2 * np.pi) < 0.005 and along_rows.mean() > 0.002:
        return True
    jumps = along_rows | image.jumps(0.85, axis=1)
    if jumps.sum() < 20 or _is_framed_by_dark_air(image):
        return False
    smooth = np.abs(_patch_means(image.phasors, 5)) > 0.8
    midway = smooth & (np.abs(image.shares - 0.5) < 0.25)  # black beside white is smooth as angles too
    return bool((jumps & smooth).sum() > 0.002 * smooth.sum() + 10 and midway.sum() > 0.1 * smooth.sum())


def _is_framed_by_dark_air(image: _Scaled) -> bool:
    """Whether the slices' border is dark, as a magnitude's air is. A phase takes all values there.

    The jumps are then no wraps, but sharp edges between air and the brightest parts, as a phantom has.
    """
    border = image.present.copy()
    border[:, 1:-1, 1:-1] = False
    return bool(np.sum(image.shares[border] < SMOOTH_PHASE.end_width) > MIN_DARK_BORDER * border.sum())


def _is_smooth_phase(image: _Scaled, is_full_turn: bool, limits: SmoothPhaseLimits = SMOOTH_PHASE) -> bool:
    """Whether this is a phase that does not wrap within the body, as a field map's or a short echo's often does not.

    Its body lies in the middle of the range, and only noise reaches the two ends. The same is true of MP2RAGE's uniform
    image. What tells them apart is that the phase follows the field, and so has hardly any edges between tissues.
    """
    shares = image.shares[image.present]
    fewer, more = sorted([np.mean(shares < limits.end_width), np.mean(shares > 1 - limits.end_width)])
    if more > min(limits.max_in_one_end, limits.max_end_imbalance * fewer):
        return False
    if not is_full_turn and image.jumps(limits.jump).sum() < limits.min_jumps * shares.size:
        return False
    side = 3
    means = _patch_means(image.phasors, side)
    coherent = np.abs(means) > limits.min_coherence
    bends = []
    for axis in (1, 2):
        bend = np.angle(np.roll(means, side, axis) * np.roll(means, -side, axis) * means.conj() ** 2)
        bends.append(np.abs(bend[np.roll(coherent, side, axis) & np.roll(coherent, -side, axis)]))
    edges = np.concatenate(bends) > limits.edge
    return bool(coherent.sum() > limits.min_coherent * shares.size and edges.sum() < limits.max_edges * edges.size)


def _spans_full_turn(volume: np.ndarray) -> bool:
    return standard_turn(float(np.nanmax(volume)) - float(np.nanmin(volume))) is not None


def _patch_means(planes: np.ndarray, side: int) -> np.ndarray:
    """The mean over the square around each voxel."""
    for axis in (1, 2):
        planes = reduce(np.add, (np.roll(planes, step - side // 2, axis) for step in range(side))) / side
    return planes
