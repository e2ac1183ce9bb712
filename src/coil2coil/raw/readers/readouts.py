"""From a list of readouts with counters, as twix and ISMRMRD files hold them, to a scan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coil2coil.coils.fourier import centred, to_images, to_kspace
from coil2coil.coils.noise import Noise, from_noise_scan
from coil2coil.coils.overlap import OVERLAP, REMEDY
from coil2coil.errors import InputError, Skip
from coil2coil.raw.readers.encoding import Encoding, place_slices
from coil2coil.raw.readers.line_order import read_line_order
from coil2coil.raw.readers.slabs import one_at_a_time, skips_partitions, slab_to_slices
from coil2coil.raw.scan import SMALLEST_MATRIX, RawSlice, Scan, check_memory, check_size

_MOST_NOISE_READOUTS = 512


@dataclass(frozen=True)
class Readouts:
    """One entry per readout, in the file's order. Those that are neither image, reference nor noise are ignored."""

    is_image: np.ndarray
    is_reference: np.ndarray
    is_noise: np.ndarray
    is_phase_correction: np.ndarray
    is_reversed: np.ndarray
    line: np.ndarray
    partition: np.ndarray
    slice: np.ndarray
    volume: np.ndarray  # (n, k): the counters that tell volumes apart, the slowest first
    repeat: np.ndarray  # (n, 2): average and segment, the counters that may tell apart readouts of one line
    n_coils: np.ndarray
    n_samples: np.ndarray
    centre_sample: np.ndarray
    discard: np.ndarray  # (n, 2): samples to drop before and after
    dwell: np.ndarray  # any unit; 0 where unknown
    position: np.ndarray  # (n, 3): the centre of the slice, LPS mm
    directions: np.ndarray  # (n, 3, 3): where the image's columns, rows and partitions run, LPS; 0 where unknown
    load: Callable[[np.ndarray], list[np.ndarray]]  # increasing indices -> one (n_coils, n_samples) array each

    def samples(self, indices: np.ndarray) -> list[np.ndarray]:
        """Readouts without their discarded samples, all running the same way."""
        kept = []
        for index, data in zip(indices, self.load(indices), strict=True):
            data = data[:, self.discard[index, 0] : data.shape[1] - self.discard[index, 1]]
            kept.append(data[:, ::-1] if self.is_reversed[index] else data)
        return kept

    @property
    def n_kept(self) -> np.ndarray:
        return self.n_samples - self.discard.sum(1)

    def against_gradients(self) -> "Readouts":
        """Siemens' samples need a forward transform, so our image runs against each encoded direction."""
        is_3d = len(np.unique(self.partition[self.is_image])) > 1
        return replace(self, directions=self.directions * np.array([[-1], [-1], [-1 if is_3d else 1]]))

    def in_order(self, line_order: Path | str) -> "Readouts":
        """With the stated lines and volumes. A list for one slice holds for each."""
        image = np.flatnonzero(self.is_image)
        _, part = np.unique(
            np.column_stack([self.volume, self.slice, self.partition])[image], axis=0, return_inverse=True
        )
        sizes = np.bincount(part)
        lines, volumes = read_line_order(line_order, (len(image), sizes[0]) if np.ptp(sizes) == 0 else (len(image),))
        image = image if len(lines) == len(image) else image[np.argsort(part, kind="stable")]
        line, volume, repeat = self.line.copy(), np.pad(self.volume, ((0, 0), (0, 1))), self.repeat.copy()
        line[image], volume[image, -1] = np.resize(lines, len(image)), np.resize(volumes, len(image))
        repeat[image, 0] = np.arange(len(image))  # a line that is listed twice is averaged
        return replace(self, line=line, volume=volume, repeat=repeat)

    def noise(self, like: "Readouts", source: str) -> Noise | None:
        """The covariance of the noise readouts here, scaled to the dwell time of the image readouts in `like`."""
        first = np.flatnonzero(like.is_image)[0]
        indices = np.flatnonzero(self.is_noise & (self.n_coils == like.n_coils[first]))
        if not len(indices):
            return None
        indices = indices[self.n_kept[indices] == self.n_kept[indices[-1]]][-_MOST_NOISE_READOUTS:]
        noise = from_noise_scan(np.stack(self.samples(indices), 1), source)
        own, wanted = self.dwell[indices[0]], like.dwell[first]
        return noise.scaled(own / wanted) if noise and own > 0 and wanted > 0 else noise


def assemble(
    format: str,
    readouts: Readouts,
    encoding: Encoding,
    notes: tuple[str, ...] = (),
    line_order: Path | str | None = None,
) -> Scan:
    """Place every readout by its counters, or by `line_order`. Readouts of the same line are averaged."""
    image = np.flatnonzero(readouts.is_image)
    if line_order is not None and len(image):
        readouts = readouts.in_order(line_order)
        n_lines = int(readouts.line[image].max()) + 1
        is_described = encoding.matrix[1] <= 1.9 * n_lines  # or else the header, too, counts every echo as a line
        encoding = replace(encoding, centre=(encoding.centre[0], None)) if is_described else Encoding()
    _refuse_other_sequences(readouts, image)
    n_coils = int(readouts.n_coils[image[0]])
    reference = np.flatnonzero(readouts.is_reference & (readouts.n_coils == n_coils))
    grid = _Grid(readouts, image, encoding)
    check_size((n_coils, *grid.shape[1:]))
    check_memory(8.0 * n_coils * np.prod(grid.shape, dtype=float))

    volumes, volume_of = np.unique(readouts.volume[image], axis=0, return_inverse=True)
    slabs, firsts, slab_of = np.unique(readouts.slice[image], return_index=True, return_inverse=True)
    if len(np.unique(volume_of * len(slabs) + slab_of)) < len(volumes) * len(slabs):
        raise InputError("truncated or stopped early: some slices lack an echo or a repetition; export a whole scan")
    where = image[firsts]
    order, geometry = place_slices(readouts.position[where], readouts.directions[where], encoding, grid.shape)
    turned = grid.shape[0] > 1 and skips_partitions(grid.measured(image[(volume_of == 0) & (slab_of == 0)]))
    if turned and len(slabs) > 1:
        raise InputError("several slabs, each accelerated along its partitions; export each slab on its own")
    shape = (len(volumes), len(order), n_coils, grid.shape[1], grid.shape[2])
    if turned:
        geometry, order = geometry.turned(grid.shape[0], len(order)), [(0, col) for col in range(grid.shape[2])]
        shape = (len(volumes), len(order), n_coils, grid.shape[1], grid.shape[0])

    @one_at_a_time
    def load_slab(volume: int, slab: int) -> list[RawSlice]:
        kspace, noise_gain = grid.fill(image[(volume_of == volume) & (slab_of == slab)])
        lines = reference[readouts.slice[reference] == slabs[slab]]
        calibration = None
        if len(lines):  # a volume without its own calibration lines takes the first that were measured
            own = (readouts.volume[lines] == volumes[volume]).all(1)
            lines = lines[own if own.any() else (readouts.volume[lines] == readouts.volume[lines[0]]).all(1)]
            calibration = grid.fill(lines, whole=False)[0]
        return slab_to_slices(kspace, calibration, noise_gain, turned=turned)

    def load(volume: int, index: int) -> RawSlice:
        slab, partition = order[index]
        raw = load_slab(volume, slab)[partition]
        return raw if len(slabs) == 1 else replace(raw, band=None)

    noise = readouts.noise(readouts, "the noise scan")
    return Scan(format, shape, load, geometry, noise, notes, line_order is not None)


def with_noise(scan: Scan, noise: Noise | None) -> Scan:
    return scan if noise is None else replace(scan, noise=noise)


def _refuse_other_sequences(readouts: Readouts, image: np.ndarray) -> None:
    if not len(image):
        raise Skip("holds no image readouts, only noise or adjustments; give the scan's own file")
    if len(np.unique(readouts.n_coils[image])) > 1:
        raise InputError("the number of coils changes within the scan; export each part on its own")
    if len(np.unique(readouts.is_reversed[image])) > 1 and readouts.is_phase_correction.any():
        counters = np.column_stack([readouts.volume[image], readouts.is_reversed[image]])
        if len(np.unique(counters, axis=0)) > len(np.unique(counters[:, :-1], axis=0)):
            raise InputError("an EPI scan, which needs its own ghost correction; denoise the scanner's images instead")
    if len(np.unique(readouts.line[image])) < SMALLEST_MATRIX // 2:
        raise InputError(
            "the readouts carry no line counters, so this is non-Cartesian, unlabelled or no image; "
            "state each readout's line with `line_order`"
        )
    counters = np.column_stack([readouts.volume, readouts.slice, readouts.partition, readouts.line, readouts.repeat])
    if len(np.unique(counters[image], axis=0)) < 0.6 * len(image):
        raise InputError(
            "most readouts share their counters with others, so slices or echoes cannot be told apart; "
            "state each readout's line and echo with `line_order`"
        )
    n_slices, n_calibrated = (len(np.unique(readouts.slice[part])) for part in (image, readouts.is_reference))
    if n_calibrated >= 2 * n_slices:
        raise InputError(f"{OVERLAP}: it calibrates {n_calibrated} slices and images {n_slices}; {REMEDY}")
    if readouts.n_kept[image].min() < 1:
        raise InputError("some readouts hold no samples: the file is damaged; export it again")


class _Grid:
    """The k-space matrix: the header's, or larger where the readouts need it. Readout oversampling is cropped."""

    def __init__(self, readouts: Readouts, image: np.ndarray, encoding: Encoding) -> None:
        self.readouts = readouts
        partitions, lines = readouts.partition[image], readouts.line[image]
        self.centre = encoding.centre
        self.samples = max(encoding.matrix[2], int(readouts.n_kept[image].max()))
        self.shape = (
            max(encoding.matrix[0], int(np.ptp(partitions)) + 1) if np.ptp(partitions) else 1,
            max(encoding.matrix[1], int(np.ptp(lines)) + 1),
            encoding.kept(2, self.samples),
        )

    def measured(self, indices: np.ndarray) -> np.ndarray:
        """(n_partitions, rows) bool"""
        places = [
            counters[indices] - counters[indices].min() for counters in (self.readouts.partition, self.readouts.line)
        ]
        measured = np.zeros(self.shape[:2], bool)
        measured[*places] = True
        return measured

    def fill(self, indices: np.ndarray, *, whole: bool = True) -> tuple[np.ndarray, float]:
        """K-space (n_partitions, n_coils, rows, cols), and its samples' mean noise variance over a readout's.

        Unless `whole`, it has only the rows from the first readout's to the last's.
        """
        table = self.readouts
        partitions = _placed(table.partition[indices], self.centre[0], self.shape[0])
        rows = _placed(table.line[indices], self.centre[1], self.shape[1])
        rows, n_rows = (rows, self.shape[1]) if whole else (rows - rows.min(), np.ptp(rows) + 1)
        kspace = np.zeros((self.shape[0], table.n_coils[indices[0]], n_rows, self.shape[2]), np.complex64)
        counts = np.zeros(self.shape[:2], np.float32)
        np.add.at(counts, (partitions, rows), 1)
        for partition in np.unique(partitions):
            here = partitions == partition
            plane = np.zeros((*kspace.shape[1:3], self.samples), np.complex64)
            for index, row, data in zip(indices[here], rows[here], table.samples(indices[here]), strict=True):
                data = data[:, : self.samples]
                centre = table.centre_sample[index] - table.discard[index, 0]
                centre = data.shape[1] - 1 - centre if table.is_reversed[index] else centre
                centre = centre if 0 < table.centre_sample[index] < table.n_samples[index] else data.shape[1] // 2
                start = np.clip(self.samples // 2 - centre, 0, self.samples - data.shape[1])
                plane[:, row, start : start + data.shape[1]] += data / counts[partition, row]
            kspace[partition] = crop_readout(plane, self.shape[2])
        return kspace, float(np.mean(1 / counts[counts > 0]))


def crop_readout(kspace: np.ndarray, cols: int) -> np.ndarray:
    """Remove readout oversampling in image space, which keeps the image's values, its noise, and what is cut off."""
    if cols == kspace.shape[-1]:
        return kspace
    samples = kspace.shape[-1]
    measured = np.asarray(kspace.reshape(-1, samples).any(0))[
        (np.arange(cols) - cols // 2) * samples // cols + samples // 2
    ]
    return to_kspace(to_images(kspace, (-1,))[..., centred(samples, cols)], (-1,)) * measured


def _placed(counters: np.ndarray, centre: int | None, size: int) -> np.ndarray:
    """Grid indices with the stated centre in the middle, or as near to it as lets all fit."""
    low, high = int(counters.min()), int(counters.max())
    if high - low >= size:
        raise InputError("the calibration lines lie outside the scan's own matrix; export the scan without them")
    centre = (low + high + 1) // 2 if centre is None else centre
    return counters + np.clip(size // 2 - centre, -low, size - 1 - high)
