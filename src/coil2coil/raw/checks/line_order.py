"""Detecting that the lines of k-space are out of order, as when a sequence's counters only count its readouts.

Such data give a scrambled image without any error. Each test below looks for the signature of one kind of sequence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from coil2coil.coils.fourier import normalised_radius, squared_magnitude, to_images
from coil2coil.coils.sampling import Sampling
from coil2coil.coils.sense import coil_inner_product
from coil2coil.raw.checks.problem import STATE_LINE_ORDER, USE_SCANNER_IMAGES, Problem


@dataclass(frozen=True)
class LineOrderThresholds:
    """The numbers of the tests, grouped by test. They are empirical; margins are given where they were measured."""

    min_peak_to_median: float = 30
    """K-space whose peak power is less than this many times its median has too little signal to be tested."""
    max_echoes: int = 12
    """Up to so many interleaved echoes are looked for."""

    # The energy of each line around the centre of k-space
    n_strongest_columns: int = 16
    """The energy is summed over these columns, which hold most of the signal and little of the noise."""
    noise_quantile: float = 0.1
    """This quantile of the lines' energies is taken for noise, and subtracted."""
    floor_of_noise: float = 0.3
    floor_of_peak: float = 1e-6
    """What is left is at least the sum of these shares of the noise and of the peak, so that ratios stay stable."""
    centre_half_width: int = 6
    """The lines on each side that belong to the central peak."""
    max_side_ratio: float = 20
    """The most by which the median energies of the peak's two sides may differ."""
    max_ratio_to_two_neighbours: float = 5
    """No line further out may be this many times as strong as the best within two lines of the centre."""
    max_ratio_to_neighbour: float = 50
    """The same, for the two lines next to the centre."""
    envelope_window: int = 5
    min_side_peak: float = 0.02
    min_peak_to_valley: float = 8
    """A side peak has that share of the centre's energy, and this many times that of the valley between them."""
    max_peak_to_mirror: float = 10
    max_side_peak: float = 0.5
    """It is a second centre if it is that many times as strong as its mirror line, or has this share of the centre."""

    # The similarity of neighbouring lines
    min_lines_compared: int = 24
    min_group_ends: int = 6
    similarity_ceiling: float = 1.02
    """Dissimilarity is measured from here. It is just above 1, so that identical lines give no ratio of zeros."""
    max_median_dissimilarity: float = 0.5
    dissimilarity_quantile: float = 0.85
    max_upper_dissimilarity: float = 0.8
    """Within groups, dissimilarity over that between groups must be below these at its median and that quantile."""
    sign_test_limit: float = 5
    """In standard deviations. Real objects reached 2.5, and drawn lattices of tubes 4."""

    # Copies of the object in the image
    outline_window: int = 5
    air_quantile: float = 0.15
    bright_quantile: float = 0.95
    outline_start_of_air: float = 1.5
    outline_start_of_bright: float = 1e-3
    """The outline starts to rise at the larger of these multiples of the air's and the bright tissue's energy."""
    outline_end_of_start: float = 3
    outline_end_of_bright: float = 0.03
    """It reaches 1 at the larger of these multiples of its start and of the bright tissue's energy."""
    min_outline_variance: float = 0.02
    """Along the phase-encoding axis. An object that fills the field of view has none."""
    min_lines_per_copy: int = 16
    min_copy_correlation: float = 0.85
    """The mean correlation between the outlines of the copies. Drawn lattices of tubes reached 0.6."""
    max_shading_difference: float = 0.4
    """How much the coils' shares of the signal may differ between the copies, summed over the coils: from 0 to 2."""

    # Readouts that run backwards
    reversal_shifts: range = range(-3, 5)
    """The shifts, in samples, that are tried to align a reversed line. Reversing an even length takes one of 1."""
    max_echo_displacement: float = 3
    """If reversing moves the echoes of odd and even lines this many samples further apart, the echo is asymmetric."""
    edge_filter_decay: float = 8
    """Edges are taken with the band pass r · exp(−8 r²), which peaks at a quarter of the highest frequency."""
    max_reversed_evenness: float = 0.93
    """If reversing every other line brings `_edge_evenness` below this share, it has removed a ghost."""
    mirror_smoothing: float = 1.5
    """The standard deviation, in voxels, of the Gaussian that smooths two echoes' images before they are compared."""
    mirrored_correlation: float = -0.3
    """Of two images' antisymmetric parts. Without noise it is 1, or −1 if one of the images is mirrored."""


THRESHOLDS = LineOrderThresholds()


def check_line_order(kspace: np.ndarray, sampling: Sampling) -> Problem | None:
    """Find why the image of `kspace`, (n_coils, rows, cols), would be scrambled, if it would.

    Both axes are tested, since a bare array does not say which is the readout. An accelerated scan is not tested: its
    regular gaps show that it has true line counters.
    """
    if sampling.acceleration > 1:
        return None
    kspace = kspace[:, *sampling.extent] / np.abs(kspace).max()
    for lines in (kspace, kspace.swapaxes(1, 2)):
        energy = squared_magnitude(lines).sum(0, dtype=float)
        if energy.max() < THRESHOLDS.min_peak_to_median * np.median(energy):
            return None
        strongest_columns = np.argsort(energy.sum(0))[-THRESHOLDS.n_strongest_columns :]
        profile = energy[:, strongest_columns].sum(1)
        cause = _find_misshapen_centre(profile) or _find_repeated_lines(lines, energy.sum(1)) or _find_copies(lines)
        if cause:
            return Problem(f"the lines of k-space are out of order: {cause}", STATE_LINE_ORDER)
        if _alternates_in_direction(lines):
            return Problem("every other line of k-space runs backwards, as in EPI", USE_SCANNER_IMAGES)
    return None


def is_mirrored(first: np.ndarray, later: np.ndarray) -> bool:
    """Tell whether two echoes' k-spaces, each (n_coils, rows, cols), were read in opposite directions.

    Mirroring an image m(x) changes the sign of its antisymmetric part m(x) − m(−x), so those parts are correlated.
    """
    if first.shape != later.shape or not (first.any() and later.any()):
        return False

    def antisymmetric_part(kspace: np.ndarray) -> np.ndarray:
        images = np.abs(to_images(kspace / np.abs(kspace).max()))
        return ndimage.gaussian_filter(images - _mirror(images), THRESHOLDS.mirror_smoothing, axes=(1, 2))

    one, other = antisymmetric_part(first), antisymmetric_part(later)
    return bool(np.vdot(one, other) < THRESHOLDS.mirrored_correlation * np.linalg.norm(one) * np.linalg.norm(other))


def _find_misshapen_centre(profile: np.ndarray) -> str | None:
    """Test the energy of each line, (n_lines,), and describe what is wrong with its peak.

    A true k-space has one centre, and fades alike on both sides of it.
    """
    centre, n_lines = int(profile.argmax()), len(profile)
    noise = np.quantile(profile, THRESHOLDS.noise_quantile)
    floor = THRESHOLDS.floor_of_noise * noise + THRESHOLDS.floor_of_peak * profile.max()
    profile = np.maximum(profile - noise, floor)

    offsets = np.arange(1, THRESHOLDS.centre_half_width + 2)
    weaker, stronger = sorted(np.median(profile[(centre + side * offsets) % n_lines]) for side in (-1, 1))
    if stronger > THRESHOLDS.max_side_ratio * weaker:
        return "its centre has signal on one side only, as in a centric order"

    distance = np.abs((np.arange(n_lines) - centre + n_lines // 2) % n_lines - n_lines // 2)
    for reach, max_ratio in (2, THRESHOLDS.max_ratio_to_two_neighbours), (1, THRESHOLDS.max_ratio_to_neighbour):
        neighbours = profile[(distance > 0) & (distance <= reach)]
        if profile[distance > reach].max() > max_ratio * neighbours.max():
            return "the neighbours of its centre lie elsewhere, as in a segmented order"

    if _has_second_centre(profile, centre, distance):
        return "it has several centres, as from several segments or echoes"
    return None


def _has_second_centre(profile: np.ndarray, centre: int, distance: np.ndarray) -> bool:
    """Look for a separate peak of the profile. A tag grid adds peaks too, but weak ones in symmetric pairs."""
    envelope = ndimage.maximum_filter(profile, THRESHOLDS.envelope_window)
    is_peak = (profile == envelope) & (profile > THRESHOLDS.min_side_peak * profile[centre])
    for line in np.flatnonzero(is_peak & (distance > THRESHOLDS.centre_half_width)):
        valley = envelope[min(line, centre) : max(line, centre)].min()
        mirror_line = 2 * centre - line
        mirror = envelope[mirror_line] if 0 <= mirror_line < len(profile) else 0
        is_separate = profile[line] > THRESHOLDS.min_peak_to_valley * valley
        is_unpaired = profile[line] > THRESHOLDS.max_peak_to_mirror * mirror
        is_strong = profile[line] > THRESHOLDS.max_side_peak * profile[centre]
        if is_separate and (is_unpaired or is_strong):
            return True
    return False


def _find_repeated_lines(lines: np.ndarray, energy: np.ndarray) -> str | None:
    """Detect that each line is read several times in a row: neighbours are then alike within, but not across, groups.

    The similarity of the lines a and b is |aᴴb| / (|a| |b|). Echoes that are close in time are much alike as complex
    samples, which a few groups suffice to show. With off-resonance or a bipolar readout, only the magnitudes of their
    projections are alike, and that takes a sign test over many groups.

    Args:
        lines: (n_coils, n_lines, n_samples).
        energy: |a|² of each line, (n_lines,).
    """
    norms = np.sqrt(energy[1:] * energy[:-1])
    similarity = np.abs(coil_inner_product(lines[:, 1:], lines[:, :-1]).sum(1)) / norms
    projections = np.abs(to_images(lines, (-1,)))
    same_way = (projections[:, 1:] * projections[:, :-1]).sum((0, 2))
    opposite_ways = (projections[:, 1:] * _mirror(projections)[:, :-1]).sum((0, 2))
    magnitude_similarity = np.maximum(same_way, opposite_ways) / norms

    by_strength = 1 + np.argsort(-ndimage.minimum_filter(energy, 3)[1:-2])
    strongest_quarter = by_strength[: max(THRESHOLDS.min_lines_compared, len(similarity) // 4)]
    strongest_half = by_strength[: max(THRESHOLDS.min_lines_compared, len(similarity) // 2)]
    for n_echoes in range(2, THRESHOLDS.max_echoes + 1):
        for last in range(n_echoes):
            is_sharp = _drops_sharply(similarity, strongest_quarter[strongest_quarter % n_echoes == last])
            if is_sharp or _drops_reliably(magnitude_similarity, strongest_half[strongest_half % n_echoes == last]):
                return f"each line comes {n_echoes} times, as from several echoes"
    return None


def _drops_sharply(similarity: np.ndarray, group_ends: np.ndarray) -> bool:
    """Tell whether the similarity at nearly all of the indices `group_ends` is far below that on both sides of them."""
    if len(group_ends) < THRESHOLDS.min_group_ends:
        return False
    dissimilarity = THRESHOLDS.similarity_ceiling - similarity
    ratios = np.concatenate([dissimilarity[group_ends + side] / dissimilarity[group_ends] for side in (-1, 1)])
    upper = np.quantile(ratios, THRESHOLDS.dissimilarity_quantile)
    return bool(upper < THRESHOLDS.max_upper_dissimilarity and np.median(ratios) < THRESHOLDS.max_median_dissimilarity)


def _drops_reliably(similarity: np.ndarray, group_ends: np.ndarray) -> bool:
    """Tell by a sign test whether the similarity at the indices `group_ends` is lower than on either side of them.

    By chance alone, it is lower at n/2 of n indices, with a standard deviation of √n / 2.
    """
    n_lower = min(np.count_nonzero(similarity[group_ends] < similarity[group_ends + side]) for side in (-1, 1))
    return bool(2 * n_lower - len(group_ends) > THRESHOLDS.sign_test_limit * np.sqrt(len(group_ends)))


def _find_copies(lines: np.ndarray) -> str | None:
    """Detect n interleaved echoes by their image, which shows the object n times, 1/n of the field of view apart.

    The outline is cut into n strips. If their mean keeps the share v of the variance, their mean correlation is
    (n v − 1) / (n − 1). Unlike n separate objects, copies are also shaded alike by every coil.
    """
    coil_energy = squared_magnitude(to_images(lines))
    outline = _outline(coil_energy.sum(0, dtype=float))
    outline -= outline.mean(0)
    if outline.var() < THRESHOLDS.min_outline_variance:
        return None
    n_rows, n_cols = outline.shape
    for n_copies in range(THRESHOLDS.max_echoes, 1, -1):
        if n_rows % n_copies or n_rows < THRESHOLDS.min_lines_per_copy * n_copies:
            continue
        kept_variance = outline.reshape(n_copies, -1, n_cols).mean(0).var() / outline.var()
        correlation = (n_copies * kept_variance - 1) / (n_copies - 1)
        by_coil_and_copy = coil_energy.reshape(len(lines), n_copies, -1).sum(2, dtype=float)
        shading_difference = np.ptp(by_coil_and_copy / by_coil_and_copy.sum(0), axis=1).sum()
        if correlation > THRESHOLDS.min_copy_correlation and shading_difference < THRESHOLDS.max_shading_difference:
            return f"its image shows the object {n_copies} times, as from several echoes"
    return None


def _outline(energy: np.ndarray) -> np.ndarray:
    """Make a soft mask of the object from a sum-of-squares image. It rises from 0 to 1 with the log of the energy."""
    energy = ndimage.uniform_filter(energy, THRESHOLDS.outline_window)
    air, bright = np.quantile(energy, [THRESHOLDS.air_quantile, THRESHOLDS.bright_quantile])
    start = max(THRESHOLDS.outline_start_of_air * air, THRESHOLDS.outline_start_of_bright * bright)
    end = max(THRESHOLDS.outline_end_of_start * start, THRESHOLDS.outline_end_of_bright * bright)
    return np.interp(np.log(energy.clip(start)), np.log([start, end]), [0, 1])


def _mirror(images: np.ndarray) -> np.ndarray:
    """Reflect about the origin of the last axis, which is what reading a line backwards does to its magnitude image."""
    return np.roll(images[..., ::-1], 1 - images.shape[-1] % 2, -1)


def _alternates_in_direction(lines: np.ndarray) -> bool:
    """Detect EPI by reversing every other line. That makes a ghost in a true k-space, but removes the one of EPI."""
    even = np.sqrt(squared_magnitude(lines[:, 0::2]).sum((0, 1)))
    odd = np.sqrt(squared_magnitude(lines[:, 1::2]).sum((0, 1)))
    shift = max(THRESHOLDS.reversal_shifts, key=lambda shift: even @ np.roll(odd[::-1], shift))
    distance_as_given = abs(even.argmax() - odd.argmax())
    distance_reversed = abs(even.argmax() - np.roll(odd[::-1], shift).argmax())
    if distance_reversed > distance_as_given + THRESHOLDS.max_echo_displacement:
        return False  # an asymmetric echo, which lies on the same side in every line
    with_odd_reversed = lines.copy()
    with_odd_reversed[:, 1::2] = np.roll(lines[:, 1::2, ::-1], shift, -1)
    return _edge_evenness(with_odd_reversed) < THRESHOLDS.max_reversed_evenness * _edge_evenness(lines)


def _edge_evenness(lines: np.ndarray) -> float:
    """Return the mean of the band-passed image's magnitude over its standard deviation. A ghost raises it."""
    radius = normalised_radius(lines.shape[1:])
    band_pass = (radius * np.exp(-THRESHOLDS.edge_filter_decay * radius**2)).astype(np.float32)
    energy = squared_magnitude(to_images(lines * band_pass)).sum(0, dtype=float)
    edges = np.sqrt(ndimage.uniform_filter(energy, 3).clip(0))
    return float(edges.mean() / (edges.std() or 1))
