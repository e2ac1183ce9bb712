"""Putting readouts in the order that a list or a Pulseq file states, in place of their own counters."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from coil2coil.errors import InputError
from coil2coil.raw.checks.line_order import is_mirrored
from coil2coil.raw.checks.problem import EPI
from coil2coil.raw.readers.encoding import LINE, PARTITION, Encoding
from coil2coil.raw.readers.line_order_file import read_line_order
from coil2coil.raw.readers.pulseq import Trajectory, find_cartesian_order
from coil2coil.raw.readers.readout_table import Readouts

SLICE_DECIMALS = 2
"""Slices whose centres agree to so many decimals of a millimetre are one."""
MAX_DIRECTION_CHANGES = 6
"""Within one image. A few bipolar segments ring slightly; with more, their mismatch makes the ghosts of EPI."""
MAX_MATRIX_TO_LINES = 1.9
"""A header with more lines than this multiple of the stated ones has counted echoes as lines, and is ignored."""


def order_by_list(readouts: Readouts, encoding: Encoding, path: Path | str) -> tuple[Readouts, Encoding]:
    """Apply the lines, echoes and directions of a `line_order` file. A list for one slice holds for each."""
    image = np.flatnonzero(readouts.is_image)
    counters = np.column_stack([readouts.volume, readouts.slice, readouts.partition])
    _, plane = np.unique(counters[image], axis=0, return_inverse=True)
    sizes = np.bincount(plane)
    stated = read_line_order(path, (len(image), sizes[0]) if np.ptp(sizes) == 0 else (len(image),))
    image = image if len(stated.lines) == len(image) else image[np.argsort(plane, kind="stable")]

    line = readouts.line.copy()
    segment = readouts.segment.copy()
    is_reversed = readouts.is_reversed.copy()
    echo = np.zeros_like(line)
    line[image] = np.resize(stated.lines, len(image))
    echo[image] = np.resize(stated.echoes, len(image))
    segment[image] = np.arange(len(image))  # a line that is listed twice is averaged
    if stated.is_reversed is not None:
        is_reversed[image] = np.resize(stated.is_reversed, len(image))
    readouts = replace(readouts.with_echoes(echo), line=line, segment=segment, is_reversed=is_reversed)

    counts_echoes_as_lines = encoding.matrix[LINE] > MAX_MATRIX_TO_LINES * (stated.lines.max() + 1)
    encoding = Encoding() if counts_echoes_as_lines else replace(encoding, centre=(encoding.centre[PARTITION], None))
    if stated.is_reversed is None:
        readouts = reverse_mirrored_echoes(readouts)
    return readouts, encoding


def reverse_mirrored_echoes(readouts: Readouts) -> Readouts:
    """Reverse the echoes that show the first one's image mirrored, as those of a bipolar readout do unless flagged."""
    image = np.flatnonzero(readouts.is_image)
    echo = readouts.volume[:, -1]
    if readouts.is_reversed[image].any() or np.ptp(echo[image]) == 0 or np.ptp(readouts.n_kept[image]) > 0:
        return readouts
    # The test is made on the middle slice of the middle volume.
    for counter in (*readouts.volume[:, :-1].T, readouts.slice, readouts.partition):
        values = np.unique(counter[image])
        image = image[counter[image] == values[len(values) // 2]]

    def kspace(number: int) -> np.ndarray:
        indices = image[echo[image] == number]
        return np.stack(readouts.samples(indices), 1)[:, np.argsort(readouts.line[indices])]

    first, *later = np.unique(echo[image])
    first_kspace = kspace(first)
    mirrored = [number for number in later if is_mirrored(first_kspace, kspace(number))]
    return replace(readouts, is_reversed=readouts.is_image & np.isin(echo, mirrored))


def order_by_sequence(readouts: Readouts, trajectory: Trajectory) -> tuple[Readouts, Encoding]:
    """Take each readout's slice, line, partition and direction from the sequence.

    The n-th readout of a line goes to the n-th volume, be that an echo or a repetition: nothing is averaged unless the
    scan's own counter says so. The scan's flags, such as that of a reference line, still hold.
    """
    in_scan, in_sequence = _match(readouts, trajectory)
    is_noise = readouts.is_noise.copy()
    is_noise[in_scan] |= ~trajectory.is_excited[in_sequence]
    is_used = (readouts.is_image | readouts.is_reference)[in_scan] & trajectory.is_encoded[in_sequence]
    used, chosen = in_scan[is_used], in_sequence[is_used]
    if not len(used):
        raise InputError("the sequence has no readout under a gradient, so it gives no image; give an imaging scan")
    order = find_cartesian_order(trajectory, chosen)
    centres = trajectory.slice_centre[chosen].round(SLICE_DECIMALS)
    slices = np.unique(centres, axis=0, return_inverse=True)[1]

    def placed(values: np.ndarray) -> np.ndarray:
        """Spread values of the used readouts over all readouts, with zeros for the rest."""
        column = np.zeros((len(readouts.line), *values.shape[1:]), values.dtype)
        column[used] = values
        return column

    is_placed = placed(np.ones(len(used), bool))
    ordered = replace(
        readouts,
        is_image=readouts.is_image & is_placed,
        is_reference=readouts.is_reference & is_placed,
        is_noise=is_noise,
        is_reversed=placed(order.is_reversed),
        line=placed(order.line),
        partition=placed(order.partition),
        centre_sample=placed(order.centre_sample),
    )
    # The scanner's orientation is that of its own picture, which it draws by the counters.
    counters_agree = not order.is_reversed.any() and np.ptp(readouts.line[used] - order.line) == 0
    if not (counters_agree and readouts.directions.any() and len(np.unique(readouts.slice[used])) == slices.max() + 1):
        unknown = np.zeros_like(readouts.directions)
        ordered = replace(ordered, slice=placed(slices), position=placed(centres), directions=unknown)
    return _number_echoes(ordered), order.encoding


def _match(readouts: Readouts, trajectory: Trajectory) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the scan's readouts, and of the same ones in the sequence.

    The scanner may add noise readouts of its own, and a converter may drop all but the image's.
    """
    in_sequence = np.arange(len(trajectory.n_samples))
    candidates = (
        (np.arange(len(readouts.line)), in_sequence),
        (np.flatnonzero(~readouts.is_noise), in_sequence),
        (np.flatnonzero(readouts.is_image | readouts.is_reference), in_sequence[trajectory.is_encoded]),
    )
    for own, theirs in candidates:
        if len(theirs) and len(own) % len(theirs) == 0:  # the scanner may have run the sequence several times
            theirs = np.resize(theirs, len(own))
            if np.array_equal(readouts.n_samples[own], trajectory.n_samples[theirs]):
                return own, theirs
    raise InputError(
        f"the sequence has {len(in_sequence)} readouts of {trajectory.n_samples[-1]} samples, and the scan has "
        f"{len(readouts.line)} of {readouts.n_samples[-1]}; give `sequence` the file that the scan was acquired with"
    )


def _number_echoes(readouts: Readouts) -> Readouts:
    """Number each readout's echo by counting the earlier readouts with the same counters."""
    image_counters = [readouts.is_image, readouts.is_reference & ~readouts.is_image, readouts.volume, readouts.slice]
    place = np.column_stack([*image_counters, readouts.partition, readouts.line, readouts.average])
    _, group, sizes = np.unique(place, axis=0, return_inverse=True, return_counts=True)
    echo = np.empty_like(group)
    echo[np.argsort(group, kind="stable")] = np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    readouts = readouts.with_echoes(echo)
    if readouts.count_direction_changes() > MAX_DIRECTION_CHANGES:
        raise InputError(str(EPI))
    if np.ptp(sizes[group][readouts.is_image]) > 0:
        raise InputError(
            "the sequence reads some lines more often than others, and does not label them as navigators, reference "
            "lines or averages; label them, or state each readout's line with `line_order`"
        )
    return readouts
