"""Assembling k-space from a list of readouts with counters, as twix, ISMRMRD and Bruker files hold them."""

from dataclasses import replace

import numpy as np

from coil2coil.coils.fourier import centred, to_images, to_kspace
from coil2coil.coils.noise_covariance import NoiseEstimate
from coil2coil.errors import InputError, Skip
from coil2coil.raw.checks.problem import EPI, MULTI_SLICE, STATE_LINE_ORDER
from coil2coil.raw.layout import Layout
from coil2coil.raw.limits import MIN_MATRIX, check_samples, check_size
from coil2coil.raw.readers.encoding import LINE, PARTITION, READOUT, Encoding, SlabPartition, place_slices
from coil2coil.raw.readers.pulseq import read_trajectory
from coil2coil.raw.readers.readout_order import order_by_list, order_by_sequence, reverse_mirrored_echoes
from coil2coil.raw.readers.readout_table import Readouts
from coil2coil.raw.readers.slabs import cache_last_slab, skips_partitions, slab_to_slices
from coil2coil.raw.scan import RawSlice, Scan

MIN_DISTINCT_SHARE = 0.6
"""This share of the readouts must differ in their counters. With two unlabelled echoes or slices, only half do."""


def assemble(
    format: str, readouts: Readouts, encoding: Encoding, notes: tuple[str, ...] = (), layout: Layout | None = None
) -> Scan:
    """Make a scan that places every readout by its counters. Readouts of the same line are averaged.

    Args:
        format: The file format's name, for the user.
        readouts: All of the measurement's readouts. Their samples are loaded one slab at a time, when it is asked for.
        encoding: What the header says about the matrix and the field of view.
        notes: What the reader inferred, for the user.
        layout: May state the order of the readouts, in place of their counters.
    """
    layout = layout or Layout()
    if not readouts.is_image.any():
        raise Skip("holds no image readouts, only noise or adjustments; give the scan's own file")
    readouts, encoding, order_notes = _in_stated_order(readouts, encoding, layout)
    if layout.separate_averages:
        readouts = _with_separate_averages(readouts)
    image = np.flatnonzero(readouts.is_image)
    _refuse_unsupported(readouts, image)
    n_coils = int(readouts.n_coils[image[0]])
    reference = np.flatnonzero(readouts.is_reference & (readouts.n_coils == n_coils))
    grid = _KspaceGrid(readouts, image, encoding)
    check_size((n_coils, *grid.shape[1:]))
    check_samples((n_coils, *grid.shape))

    volumes, volume_of = np.unique(readouts.volume[image], axis=0, return_inverse=True)
    slabs, firsts, slab_of = np.unique(readouts.slice[image], return_index=True, return_inverse=True)
    if len(np.unique(volume_of * len(slabs) + slab_of)) < len(volumes) * len(slabs):
        raise InputError("truncated or stopped early: some slices lack an echo or a repetition; export a whole scan")
    where = image[firsts]
    order, geometry = place_slices(readouts.position[where], readouts.directions[where], encoding, grid.shape)
    first_slab = image[(volume_of == 0) & (slab_of == 0)]
    turned = grid.shape[PARTITION] > 1 and skips_partitions(grid.measured(first_slab))
    if turned and len(slabs) > 1:
        raise InputError("several slabs, each accelerated along its partitions; export each slab on its own")
    n_partitions, rows, cols = grid.shape
    if turned:
        geometry = geometry.turned(n_partitions, len(order))
        order = [SlabPartition(0, col) for col in range(cols)]
    shape = len(volumes), len(order), n_coils, rows, n_partitions if turned else cols

    @cache_last_slab
    def load_slab(volume: int, slab: int) -> list[RawSlice]:
        kspace, noise_gain = grid.fill(image[(volume_of == volume) & (slab_of == slab)])
        lines = reference[readouts.slice[reference] == slabs[slab]]
        calibration = None
        if len(lines):  # a volume without its own calibration lines takes the first that were measured
            own = (readouts.volume[lines] == volumes[volume]).all(1)
            first = (readouts.volume[lines] == readouts.volume[lines[0]]).all(1)
            calibration, _ = grid.fill(lines[own if own.any() else first], whole=False)
        return slab_to_slices(kspace, calibration, noise_gain, turned=turned)

    def load(volume: int, index: int) -> RawSlice:
        slab, partition = order[index]
        raw = load_slab(volume, slab)[partition]
        return raw if len(slabs) == 1 else replace(raw, band=None)

    return Scan(
        format,
        shape,
        load,
        geometry,
        noise=readouts.noise(readouts, "the noise scan"),
        notes=(*notes, *order_notes),
        is_order_stated=layout.line_order is not None,
        contrasts=_contrasts(volumes, readouts.repetition_column),
    )


def with_noise(scan: Scan, noise: NoiseEstimate | None) -> Scan:
    """Give the scan this noise estimate, if there is one."""
    return scan if noise is None else replace(scan, noise=noise)


def _in_stated_order(
    readouts: Readouts, encoding: Encoding, layout: Layout
) -> tuple[Readouts, Encoding, tuple[str, ...]]:
    """The readouts and their encoding as a sequence or a list states them, and what the user should know of that."""
    if layout.sequence is not None:
        note = "the order of the readouts and the field of view are those of the Pulseq file"
        return *order_by_sequence(readouts, read_trajectory(layout.sequence)), (note,)
    was_reversed = readouts.is_reversed.any()
    if layout.line_order is not None:
        readouts, encoding = order_by_list(readouts, encoding, layout.line_order)
    elif encoding == Encoding():  # a sequence that leaves its header empty may not flag its directions either
        readouts = reverse_mirrored_echoes(readouts)
    is_turned = readouts.is_reversed.any() and not was_reversed
    return readouts, encoding, ("some echoes were read backwards, and were turned round",) if is_turned else ()


def _with_separate_averages(readouts: Readouts) -> Readouts:
    """Make each average a repetition of its own, provided that every average holds every line."""
    average, column = readouts.average, readouts.repetition_column
    counts = np.unique(average[readouts.is_image], return_counts=True)[1]
    places = np.column_stack([readouts.volume, readouts.slice, readouts.partition, readouts.line])[readouts.is_image]
    if column is None or (counts != len(np.unique(places, axis=0))).any():
        return readouts
    volume = readouts.volume.astype(int)
    volume[:, column] = volume[:, column] * (average.max() + 1) + average
    return replace(readouts, volume=volume)


def _contrasts(volumes: np.ndarray, repetition_column: int | None) -> tuple[int, ...] | None:
    """Number the contrasts of the volumes, which share one if their counters differ only in the repetition.

    `volumes` has a row of counters for each volume. Returns None if none of its columns is the repetition.
    """
    if repetition_column is None:
        return None
    return tuple(np.unique(np.delete(volumes, repetition_column, 1), axis=0, return_inverse=True)[1].tolist())


def _refuse_unsupported(readouts: Readouts, image: np.ndarray) -> None:
    """Refuse a scan whose `image` readouts show, by their counters and flags, that it is not plain Cartesian."""
    if len(np.unique(readouts.n_coils[image])) > 1:
        raise InputError("the number of coils changes within the scan; export each part on its own")
    if readouts.is_phase_correction.any() and readouts.count_direction_changes():
        raise InputError(str(EPI))
    if len(np.unique(readouts.line[image])) < MIN_MATRIX // 2:
        raise InputError(
            "the readouts carry no line counters, so this is non-Cartesian, unlabelled or no image; " + STATE_LINE_ORDER
        )
    place = [readouts.volume, readouts.slice, readouts.partition, readouts.line]
    counters = np.column_stack([*place, readouts.average, readouts.segment])
    if len(np.unique(counters[image], axis=0)) < MIN_DISTINCT_SHARE * len(image):
        raise InputError(
            "most readouts share their counters with others, so slices or echoes cannot be told apart; "
            + STATE_LINE_ORDER
        )
    n_slices = len(np.unique(readouts.slice[image]))
    n_calibrated = len(np.unique(readouts.slice[readouts.is_reference]))
    if n_calibrated >= 2 * n_slices:
        raise InputError(
            f"{MULTI_SLICE.cause}: it calibrates {n_calibrated} slices and images {n_slices}; {MULTI_SLICE.remedy}"
        )
    if readouts.n_kept[image].min() < 1:
        raise InputError("some readouts hold no samples: the file is damaged; export it again")


class _KspaceGrid:
    """The k-space matrix: the header's, or larger where the readouts need it. Readout oversampling is cropped."""

    def __init__(self, readouts: Readouts, image: np.ndarray, encoding: Encoding) -> None:
        self.readouts = readouts
        partitions, lines = readouts.partition[image], readouts.line[image]
        self.centre = encoding.centre
        self.samples = max(encoding.matrix[READOUT], int(readouts.n_kept[image].max()))
        self.shape = (
            max(encoding.matrix[PARTITION], int(np.ptp(partitions)) + 1) if np.ptp(partitions) else 1,
            max(encoding.matrix[LINE], int(np.ptp(lines)) + 1),
            encoding.kept(READOUT, self.samples),
        )

    def measured(self, indices: np.ndarray) -> np.ndarray:
        """Mark the lines that the readouts `indices` measured, as (n_partitions, rows) bool."""
        places = [
            counters[indices] - counters[indices].min() for counters in (self.readouts.partition, self.readouts.line)
        ]
        measured = np.zeros(self.shape[:2], bool)
        measured[*places] = True
        return measured

    def fill(self, indices: np.ndarray, *, whole: bool = True) -> tuple[np.ndarray, float]:
        """Place the readouts `indices` in k-space, average those of the same line, and remove readout oversampling.

        Args:
            whole: Return all rows. Otherwise only those from the lowest measured row to the highest are returned.

        Returns:
            K-space, (n_partitions, n_coils, rows, cols), and the factor by which averaging has changed its noise
            variance. That is the mean of 1 / n over the measured lines, for a line that was read n times.
        """
        table = self.readouts
        partitions = _grid_indices(table.partition[indices], self.centre[PARTITION], self.shape[PARTITION])
        rows = _grid_indices(table.line[indices], self.centre[LINE], self.shape[LINE])
        n_rows = self.shape[LINE]
        if not whole:
            rows = rows - rows.min()
            n_rows = rows.max() + 1
        kspace = np.zeros((self.shape[PARTITION], table.n_coils[indices[0]], n_rows, self.shape[READOUT]), np.complex64)
        counts = np.zeros(self.shape[:2], np.float32)
        np.add.at(counts, (partitions, rows), 1)
        for partition in np.unique(partitions):
            here = partitions == partition
            plane = np.zeros((*kspace.shape[1:3], self.samples), np.complex64)
            for index, row, data in zip(indices[here], rows[here], table.samples(indices[here]), strict=True):
                data = data[:, : self.samples]
                start = self._first_column(index, data.shape[1])
                plane[:, row, start : start + data.shape[1]] += data / counts[partition, row]
            kspace[partition] = crop_readout(plane, self.shape[READOUT])
        return kspace, float(np.mean(1 / counts[counts > 0]))

    def _first_column(self, index: int, length: int) -> int:
        """Place a readout of `length` samples with its echo in the middle, or as near to it as lets the readout fit."""
        table = self.readouts
        centre = length // 2
        if 0 < table.centre_sample[index] < table.n_samples[index]:  # some files leave it unset
            centre = table.centre_sample[index] - table.discard_before[index]
            if table.is_reversed[index]:
                centre = length - 1 - centre
        return int(np.clip(self.samples // 2 - centre, 0, self.samples - length))


def crop_readout(kspace: np.ndarray, cols: int) -> np.ndarray:
    """Remove readout oversampling, by cropping the last axis to `cols` voxels in image space.

    The transforms are unitary, so the image keeps its values and its noise. The samples that an asymmetric echo left
    out are set to zero again afterwards, so that partial Fourier is still recognised.
    """
    if cols == kspace.shape[-1]:
        return kspace
    samples = kspace.shape[-1]
    nearest_sample = (np.arange(cols) - cols // 2) * samples // cols + samples // 2
    measured = np.asarray(kspace.reshape(-1, samples).any(0))[nearest_sample]
    return to_kspace(to_images(kspace, (-1,))[..., centred(samples, cols)], (-1,)) * measured


def _grid_indices(counters: np.ndarray, centre: int | None, size: int) -> np.ndarray:
    """Turn counters into indices on an axis of `size`, with `centre` in the middle or as near as lets all fit."""
    low, high = int(counters.min()), int(counters.max())
    if high - low >= size:
        raise InputError("the calibration lines lie outside the scan's own matrix; export the scan without them")
    centre = (low + high + 1) // 2 if centre is None else centre
    return counters + np.clip(size // 2 - centre, -low, size - 1 - high)
