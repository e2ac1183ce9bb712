"""Where each readout lies in k-space, according to the Pulseq file that the scan was acquired with.

A Pulseq sequence need not label its readouts, and the scanner's protocol knows nothing of its field of view. Both
follow from the gradients: k(t) is their integral since the excitation, and neighbouring samples are 1 / FOV apart.

Reference: Layton et al., Magn Reson Med 77:1544, 2017.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from coil2coil.errors import InputError, parsing
from coil2coil.raw.limits import check_memory
from coil2coil.raw.readers.encoding import Encoding, matrix_size

GRID_TOLERANCE = 0.15
"""How far a sample may lie from its grid point, in steps of the grid."""
MAX_FOV_METRES = 2.0
"""A larger field of view is taken to be in millimetres, as early sequences define it."""
MIN_ENCODED_EXTENT = 0.01
"""A readout that covers less than this share of the longest one's path through k-space has no readout gradient."""
STEP_TOLERANCE = 0.01
"""How near to a whole multiple of 1 / FOV the lines' spacing must be, for the scan to count as accelerated."""
TRAJECTORY_BYTES_PER_SAMPLE = 160
"""About what pypulseq needs to compute the trajectory."""
MM_PER_METRE = 1000

_DAMAGED = "the sequence file is damaged, or no Pulseq file of version 1.2 to 1.5; write it again"


@dataclass(frozen=True)
class Trajectory:
    """One entry for each readout of a sequence, in order. K-space is in cycles per metre along the gradient axes."""

    n_samples: np.ndarray
    start: np.ndarray  # (n, 3): the first sample
    step: np.ndarray  # (n, 3): the mean move from one sample to the next
    departure: np.ndarray  # how far the samples stray from `start + index * step`, at most
    is_excited: np.ndarray  # whether any excitation came before it
    slice_centre: np.ndarray  # (n, 3) mm: what the last excitation selected
    fov: np.ndarray  # (3,) metres, as the sequence defines it; zeros if it does not

    @property
    def is_encoded(self) -> np.ndarray:
        """False for noise readouts, and for navigators with no readout gradient."""
        extent = np.linalg.norm(self.step, axis=1) * self.n_samples + self.departure
        return self.is_excited & (extent > MIN_ENCODED_EXTENT * extent.max())


@dataclass(frozen=True)
class CartesianOrder:
    """The grid that some readouts lie on, and the place of each."""

    encoding: Encoding
    line: np.ndarray
    partition: np.ndarray
    is_reversed: np.ndarray
    centre_sample: np.ndarray  # the sample at k = 0, in the order of acquisition


def read_trajectory(path: Path | str) -> Trajectory:
    """Compute the sequence's k-space trajectory with pypulseq, and reduce each readout to a straight line."""
    if not find_spec("pypulseq"):
        raise InputError('`sequence` needs the pulseq extra; in the coil2coil folder, run: pip install ".[pulseq]"')
    import pypulseq

    with parsing(_DAMAGED), _tidy_copy(Path(path)) as copy:
        sequence = pypulseq.Sequence()
        sequence.read(str(copy), detect_rf_use=None)  # before version 1.5, only its flip angle marks a refocusing pulse
        windows = (sequence.get_block(number).adc for number in sequence.block_events)
        n_samples = np.array([window.num_samples for window in windows if window is not None], int)
        if not len(n_samples):
            raise InputError("the sequence file has no readouts; give the one that the scan was acquired with")
        check_memory(TRAJECTORY_BYTES_PER_SAMPLE * float(n_samples.sum()))
        kspace, _, excitation_times, _, sample_times = sequence.calculate_kspace()
        firsts = np.cumsum(n_samples) - n_samples
        start = kspace[:, firsts].T
        step = (kspace[:, firsts + n_samples - 1].T - start) / np.maximum(n_samples - 1, 1)[:, None]
        departure = [
            np.abs(samples.T - first - np.outer(np.arange(samples.shape[1]), move)).max()
            for samples, first, move in zip(np.split(kspace, firsts[1:], axis=1), start, step, strict=True)
        ]
        n_excitations = np.searchsorted(excitation_times, sample_times[firsts])
        frequencies = sequence.rf_times()[1][0]
        centres = _slice_centres(sequence.get_gradients(), np.asarray(excitation_times), frequencies)
        fov = np.broadcast_to(np.asarray(sequence.definitions.get("FOV", 0), float), 3)
    fov = fov / MM_PER_METRE if fov.max() > MAX_FOV_METRES else fov
    slice_centre = np.vstack([np.zeros(3), centres])[n_excitations]
    return Trajectory(n_samples, start, step, np.array(departure), n_excitations > 0, slice_centre, fov)


def find_cartesian_order(trajectory: Trajectory, chosen: np.ndarray) -> CartesianOrder:
    """Find the Cartesian grid that the readouts with the indices `chosen` lie on, and each one's place on it.

    Lines and partitions are counted from 0, in the order of increasing k.

    Raises:
        InputError: The readouts are not parallel, evenly sampled lines on one grid, or have no phase encoding.
    """
    start, step, n_samples = trajectory.start[chosen], trajectory.step[chosen], trajectory.n_samples[chosen]
    spacing = float(np.linalg.norm(step[0]))
    if (trajectory.departure[chosen] > GRID_TOLERANCE * np.linalg.norm(step, axis=1)).any():
        raise _not_cartesian("its readouts are curved or unevenly sampled, as in a spiral or in EPI on the ramps")
    axes = _grid_axes(step[0])
    is_reversed = step @ axes[0] < 0
    forward_step = np.where(is_reversed[:, None], -step, step)
    if (np.linalg.norm(forward_step - spacing * axes[0], axis=1) * n_samples > 2 * GRID_TOLERANCE * spacing).any():
        raise _not_cartesian("its readouts differ in direction or in sample spacing, as in a radial scan")

    lowest = np.where(is_reversed[:, None], start + (n_samples - 1)[:, None] * step, start) @ axes.T
    before_centre = _steps_below_centre(lowest[:, 0], spacing)
    if ((before_centre <= 0) | (before_centre >= n_samples - 1)).any():
        raise _not_cartesian("its readouts do not cross the centre of k-space")

    defined = trajectory.fov[np.abs(axes).argmax(1)]
    line, line_spacing = _grid_indices(lowest[:, 1], defined[1], spacing)
    partition, partition_spacing = _grid_indices(lowest[:, 2], defined[2], spacing)
    if line_spacing is None:
        raise InputError("the sequence has no phase encoding, so it gives no image; give an imaging scan")
    centre_line = int(_steps_below_centre(lowest[:, 1].min(), line_spacing))
    centre_partition = int(_steps_below_centre(lowest[:, 2].min(), partition_spacing)) if partition_spacing else 0
    matrix = (
        matrix_size(centre_partition, partition.max() - centre_partition),
        matrix_size(centre_line, line.max() - centre_line),
        matrix_size(before_centre.max(), (n_samples - 1 - before_centre).max()),
    )
    fov = 1 / partition_spacing if partition_spacing else defined[2], 1 / line_spacing, 1 / spacing
    encoding = Encoding(
        matrix=matrix,
        fov=tuple(MM_PER_METRE * float(length) for length in fov),
        image_fov=tuple(MM_PER_METRE * float(length) for length in defined[::-1]),
        centre=(centre_partition, centre_line),
    )
    centre_sample = np.where(is_reversed, n_samples - 1 - before_centre, before_centre)
    return CartesianOrder(encoding, line, partition, is_reversed, centre_sample)


@contextmanager
def _tidy_copy(path: Path) -> Iterator[Path]:
    """Make a copy that pypulseq can read. It takes no byte-order mark, and hangs without a final blank line."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # it leaves a file open that it cannot parse
        copy = Path(folder, "sequence.seq")
        copy.write_text(path.read_text("utf-8-sig", "replace") + "\n\n", "ascii", "replace")
        yield copy


def _slice_centres(gradients: list, times: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """Locate the slice that each excitation selects, as (n, 3) in millimetres.

    A pulse at the frequency offset f, under the gradient G in Hz/m, excites the plane through f G / |G|².
    """
    selection = np.nan_to_num([0 * times if gradient is None else gradient(times) for gradient in gradients]).T
    strength = (selection**2).sum(1)
    return MM_PER_METRE * selection * (frequencies / np.where(strength > 0, strength, np.inf))[:, None]


def _grid_axes(step: np.ndarray) -> np.ndarray:
    """Unit vectors along the readout, the lines and the partitions, each as near to a gradient axis as it can be."""
    main = int(np.abs(step).argmax())
    basis = np.column_stack([step * np.sign(step[main]), *np.delete(np.eye(3), main, 0)])
    vectors, triangle = np.linalg.qr(basis)
    return (vectors * np.sign(np.diag(triangle))).T


def _grid_indices(moments: np.ndarray, defined_fov: float, readout_spacing: float) -> tuple[np.ndarray, float | None]:
    """Return each readout's index along one axis of k-space, from 0, and the spacing of the grid in 1/m.

    `moments` holds each readout's k along that axis. The spacing is None if the axis is not phase-encoded.
    """
    nominal = 1 / defined_fov if defined_fov else readout_spacing
    gaps = np.diff(np.sort(moments))
    gaps = gaps[gaps > 2 * GRID_TOLERANCE * nominal]
    if not len(gaps) and np.ptp(moments) < nominal:
        return np.zeros(len(moments), int), None
    smallest = gaps.min() if len(gaps) else nominal
    # Where every line is a whole number of 1 / FOV from the next, the scan is accelerated and not smaller.
    if defined_fov and abs(smallest / nominal - round(smallest / nominal)) < STEP_TOLERANCE:
        smallest = nominal
    spacing = float(np.ptp(moments) / max(1, round(np.ptp(moments) / smallest)))
    places = (moments - moments.min()) / spacing
    if np.abs(places - places.round()).max() > GRID_TOLERANCE:
        raise _not_cartesian("its lines are not evenly spaced")
    return places.round().astype(int), spacing


def _steps_below_centre(lowest: np.ndarray, spacing: float) -> np.ndarray:
    """Return the index of k = 0 on an axis whose first sample lies at k = `lowest`.

    Many sequences sample half a step to each side of k = 0, and then the upper sample counts.
    """
    return np.floor(-lowest / spacing + 0.5 + GRID_TOLERANCE).astype(int)


def _not_cartesian(cause: str) -> InputError:
    return InputError(f"the sequence is not on a Cartesian grid: {cause}; grid it first, and give the coil images")
