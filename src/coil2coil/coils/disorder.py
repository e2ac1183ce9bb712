"""Telling from k-space itself that its rows are not in order, as when a sequence's counters only count readouts."""

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import power, to_images
from coil2coil.coils.sampling import Sampling
from coil2coil.coils.sense import inner

ORDER_REMEDY = "give its Pulseq file with `sequence`, or state each readout's line and echo with `line_order`"
_MENDED = 0.93
_STRONGEST = 16
"""Columns, which hold most of the signal and little of the noise."""
_MOST_ECHOES = 12
_SIGN_TEST_LIMIT = 5
"""Standard deviations. Real objects reached 2.5, and drawn lattices of tubes 4."""
_REPEATING = 0.85
"""The mean correlation between the outlines of an object's copies. Drawn lattices of tubes reached 0.6."""
_FAINTEST_OUTLINE = 0.02
"""The variance along the phase axis of a mask from 0 to 1. An object that fills the view has none."""
_MOST_SHADING = 0.4
"""How much the coils' shares of the signal differ between the copies, summed over the coils: from 0 to 2."""
_FEWEST_LINES = 16
_MIRRORED = -0.3
"""The correlation of two images' antisymmetric parts. Without noise it is 1, or -1 if one of them is mirrored."""
_NEAR = 6
"""Rows on each side of the centre."""


def find_disorder(kspace: np.ndarray, sampling: Sampling) -> str | None:
    """Why the image of (n_coils, rows, cols) would be scrambled. An accelerated scan has shown that it has counters."""
    if sampling.acceleration > 1:
        return None
    kspace = kspace[:, *sampling.extent] / np.abs(kspace).max()
    for rows in (kspace, kspace.swapaxes(1, 2)):  # a bare array does not say which axis is the readout
        samples = power(rows).sum(0, dtype=float)
        if samples.max() < 30 * np.median(samples):  # no signal to speak of
            return None
        energy = samples.sum(1)
        middle = samples[:, np.argsort(samples.sum(0))[-_STRONGEST:]].sum(1)
        if cause := _centres(middle) or _repeats(rows, energy) or _copies(rows):
            return f"the lines of k-space are out of order: {cause}; {ORDER_REMEDY}"
        if _alternates(rows):
            return "every other line of k-space runs backwards, as in EPI; denoise the scanner's images instead"
    return None


def is_mirrored(first: np.ndarray, later: np.ndarray) -> bool:
    """Whether two echoes' k-spaces, (n_coils, rows, cols), were read in opposite directions."""
    if first.shape != later.shape or not (first.any() and later.any()):
        return False
    images = (np.abs(to_images(kspace / np.abs(kspace).max())) for kspace in (first, later))
    own, other = (ndimage.gaussian_filter(image - _mirror(image), (0, 1.5, 1.5)) for image in images)
    return bool(np.vdot(own, other) < _MIRRORED * np.linalg.norm(own) * np.linalg.norm(other))


def _centres(energy: np.ndarray) -> str | None:
    """A true k-space has one centre, and fades alike on both sides of it. Only a tag grid adds pairs of weaker ones."""
    centre, n = int(energy.argmax()), len(energy)
    noise = np.quantile(energy, 0.1)
    energy = np.maximum(energy - noise, 0.3 * noise + 1e-6 * energy.max())
    before, after = (energy[(centre + side * np.arange(1, _NEAR + 2)) % n] for side in (-1, 1))
    if max(np.median(before), np.median(after)) > 20 * min(np.median(before), np.median(after)):
        return "its centre has signal on one side only, as in a centric order"
    distance = np.abs((np.arange(n) - centre + n // 2) % n - n // 2)
    further = energy[distance > 2].max()
    if further > 5 * energy[(distance == 1) | (distance == 2)].max() or (
        energy[distance > 1].max() > 50 * max(before[0], after[0])
    ):
        return "the neighbours of its centre lie elsewhere, as in a segmented order"
    envelope = ndimage.maximum_filter(energy, 5)
    for row in np.flatnonzero((energy == envelope) & (distance > _NEAR) & (energy > 0.02 * energy[centre])):
        valley = envelope[min(row, centre) : max(row, centre)].min()
        mirror = envelope[2 * centre - row] if 0 <= 2 * centre - row < n else 0
        if energy[row] > 8 * valley and (energy[row] > 10 * mirror or energy[row] > 0.5 * energy[centre]):
            return "it has several centres, as from several segments or echoes"
    return None


def _repeats(rows: np.ndarray, energy: np.ndarray) -> str | None:
    """Where a line is read several times over, neighbours are alike within each group and not across groups.

    Echoes that are close in time are much alike as complex samples, which a few groups suffice to show. Off-resonance
    or a bipolar readout leaves only the magnitude of their projections alike, and that takes a sign test over many.
    """
    norms = np.sqrt(energy[1:] * energy[:-1])
    alike = np.abs(inner(rows[:, 1:], rows[:, :-1]).sum(1)) / norms
    projections = np.abs(to_images(rows, (-1,)))
    either_way = [(projections[:, 1:] * other[:, :-1]).sum((0, 2)) for other in (projections, _mirror(projections))]
    alike_in_magnitude = np.maximum(*either_way) / norms
    by_strength = 1 + np.argsort(-ndimage.minimum_filter(energy, 3)[1:-2])
    strongest, strong = (by_strength[: max(24, len(alike) // share)] for share in (4, 2))
    for count in range(2, _MOST_ECHOES + 1):
        for last in range(count):
            if _drops_sharply(alike, strongest[strongest % count == last]) or _drops_reliably(
                alike_in_magnitude, strong[strong % count == last]
            ):
                return f"each line comes {count} times, as from several echoes"
    return None


def _copies(rows: np.ndarray) -> str | None:
    """Interleaving n echoes draws the object n times, exactly 1 / n of the view apart, and alike in every coil."""
    coil_energy = power(to_images(rows))
    energy = ndimage.uniform_filter(coil_energy.sum(0, dtype=float), 5)
    noise, bright = np.quantile(energy, [0.15, 0.95])
    low = max(1.5 * noise, 1e-3 * bright)
    outline = np.interp(np.log(energy.clip(low)), np.log([low, max(3 * low, 0.03 * bright)]), [0, 1])
    outline -= outline.mean(0)
    if outline.var() < _FAINTEST_OUTLINE:
        return None
    for count in range(_MOST_ECHOES, 1, -1):
        if len(outline) % count or len(outline) < _FEWEST_LINES * count:
            continue
        repeating = outline.reshape(count, -1, outline.shape[1]).mean(0).var() / outline.var()
        shares = coil_energy.reshape(len(rows), count, -1).sum(2, dtype=float)
        is_shaded_alike = np.ptp(shares / shares.sum(0), axis=1).sum() < _MOST_SHADING
        if (count * repeating - 1) / (count - 1) > _REPEATING and is_shaded_alike:
            return f"its image shows the object {count} times, as from several echoes"
    return None


def _drops_sharply(alike: np.ndarray, ends: np.ndarray) -> bool:
    ratios = (1.02 - np.concatenate([alike[ends - 1], alike[ends + 1]])) / np.tile(1.02 - alike[ends], 2)
    return bool(len(ends) >= 6 and np.quantile(ratios, 0.85) < 0.8 and np.median(ratios) < 0.5)


def _drops_reliably(alike: np.ndarray, ends: np.ndarray) -> bool:
    """By chance, the likeness at n `ends` is below its neighbour's in n / 2 ± √n / 2 of them."""
    n_lower = min(np.count_nonzero(alike[ends] < alike[ends + side]) for side in (-1, 1))
    return bool(2 * n_lower - len(ends) > _SIGN_TEST_LIMIT * np.sqrt(len(ends)))


def _mirror(images: np.ndarray) -> np.ndarray:
    """About the origin of the last axis, which is what reading a line backwards does to its magnitude image."""
    return np.roll(images[..., ::-1], 1 - images.shape[-1] % 2, -1)


def _alternates(rows: np.ndarray) -> bool:
    """A ghost spreads the edges out. Turning every other row round makes one in a true k-space, and mends EPI's."""
    even, odd = (np.sqrt(power(rows[:, first::2]).sum((0, 1))) for first in (0, 1))
    shift = max(range(-3, 5), key=lambda shift: even @ np.roll(odd[::-1], shift))
    if abs(even.argmax() - np.roll(odd[::-1], shift).argmax()) > abs(even.argmax() - odd.argmax()) + _NEAR / 2:
        return False  # an asymmetric echo, which lies on the same side in every row
    turned = rows.copy()
    turned[:, 1::2] = np.roll(rows[:, 1::2, ::-1], shift, -1)
    return _spread(turned) < _MENDED * _spread(rows)


def _spread(rows: np.ndarray) -> float:
    """How evenly the edges cover the image."""
    radius = np.hypot(*np.meshgrid(*(np.linspace(-1, 1, n) for n in rows.shape[1:]), indexing="ij"))
    images = to_images(rows * (radius * np.exp(-8 * radius**2)).astype(np.float32))
    edges = np.sqrt(ndimage.uniform_filter(power(images).sum(0, dtype=float), 3).clip(0))
    return float(edges.mean() / (edges.std() or 1))
