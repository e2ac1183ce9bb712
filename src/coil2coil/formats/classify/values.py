"""What a volume's values say that it is."""

import numpy as np

from coil2coil.series.geometry import spread
from coil2coil.series.inside import inside
from coil2coil.series.kinds import Finding, Kind

N_SLICES = 8
"""A volume is judged by this many slices."""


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
    present = np.stack([inside(plane) for plane in planes])
    values = planes[present].astype(np.float64)
    # Resampling leaves many voxels a little below zero, so it is energy that counts.
    if np.square(values[values < 0]).sum() > 0.15 * np.square(values).sum():
        return Finding(Kind.SIGNED, "its negative values")
    return Finding(Kind.PHASE, "its values, which wrap around") if values.size and _wraps(planes, present) else None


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


def _wraps(planes: np.ndarray, present: np.ndarray) -> bool:
    """Whether the values jump from one end of their range to the other where, taken as angles, they are smooth."""
    low, high = planes[present].min(), planes[present].max()
    if min(planes.shape[1:]) < 8 or low == high:
        return False
    share = (np.where(present, planes, low) - low) / (high - low)
    jumps = (np.abs(np.diff(share)) > 0.85) & present[..., 1:] & present[..., :-1]
    if abs(high - 2 * np.pi) < 0.005 and jumps.mean() > 0.002:
        return True
    jumps[:, 1:] |= ((np.abs(np.diff(share, axis=1)) > 0.85) & present[:, 1:] & present[:, :-1])[..., 1:]
    if jumps.sum() < 20:
        return False
    turns = np.exp(2j * np.pi * share) * present
    for axis in (1, 2):
        turns = sum(np.roll(turns, step, axis) for step in range(-2, 3)) / 5
    smooth = np.abs(turns) > 0.8
    midway = smooth & (np.abs(share - 0.5) < 0.25)  # black beside white is smooth as angles too
    return bool((jumps & smooth[..., 1:]).sum() > 0.002 * smooth.sum() + 10 and midway.sum() > 0.1 * smooth.sum())
