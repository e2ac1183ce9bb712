"""A scan's readouts with their counters and flags, as twix, ISMRMRD and Bruker files hold them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from coil2coil.coils.noise_covariance import NoiseEstimate, from_noise_scan

EARLIER_NOISE_SCAN = "the noise scan of an earlier measurement"
MAX_NOISE_READOUTS = 512
"""More add nothing to the covariance's precision."""

LoadReadouts = Callable[[np.ndarray], list[np.ndarray]]
"""From increasing indices of readouts to one (n_coils, n_samples) array for each."""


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
    average: np.ndarray
    segment: np.ndarray  # this and the average may tell apart the readouts of one line
    n_coils: np.ndarray
    n_samples: np.ndarray
    centre_sample: np.ndarray
    discard_before: np.ndarray  # samples to drop at the start
    discard_after: np.ndarray  # and at the end
    dwell: np.ndarray  # any unit; 0 where unknown
    position: np.ndarray  # (n, 3): the centre of the slice, LPS mm
    directions: np.ndarray  # (n, 3, 3): where the image's columns, rows and partitions run, LPS; 0 where unknown
    load: LoadReadouts
    repetition_column: int | None = None  # which of the `volume` counters only repeats the same measurement

    @classmethod
    def unlabelled(cls, shape: tuple[int, ...], load: LoadReadouts) -> "Readouts":
        """Make a table of image readouts, (n_readouts, n_coils, n_samples), with every counter at 0."""
        count, n_coils, n_samples = shape
        flags, zeros = np.zeros(count, bool), np.zeros(count, int)
        return cls(
            is_image=~flags,
            is_reference=flags,
            is_noise=flags,
            is_phase_correction=flags,
            is_reversed=flags,
            line=zeros,
            partition=zeros,
            slice=zeros,
            volume=np.zeros((count, 1), int),
            average=zeros,
            segment=zeros,
            n_coils=zeros + n_coils,
            n_samples=zeros + n_samples,
            centre_sample=zeros + n_samples // 2,
            discard_before=zeros,
            discard_after=zeros,
            dwell=np.zeros(count),
            position=np.zeros((count, 3)),
            directions=np.zeros((count, 3, 3)),
            load=load,
        )

    def samples(self, indices: np.ndarray) -> list[np.ndarray]:
        """Load readouts without their discarded samples, and turn the reversed ones round."""
        kept = []
        for index, data in zip(indices, self.load(indices), strict=True):
            data = data[:, self.discard_before[index] : data.shape[1] - self.discard_after[index]]
            kept.append(data[:, ::-1] if self.is_reversed[index] else data)
        return kept

    @property
    def n_kept(self) -> np.ndarray:
        """The number of each readout's samples that are not discarded."""
        return self.n_samples - self.discard_before - self.discard_after

    def against_gradients(self) -> "Readouts":
        """Negate the Fourier-encoded directions, for Siemens' sign convention.

        Siemens' samples need a forward transform. We apply the inverse, so our image runs against each such direction.
        """
        is_3d = len(np.unique(self.partition[self.is_image])) > 1
        return replace(self, directions=self.directions * np.array([[-1], [-1], [-1 if is_3d else 1]]))

    def with_echoes(self, echo: np.ndarray) -> "Readouts":
        """Add `echo` as the fastest volume counter, unless it is the same for all image readouts."""
        return replace(self, volume=np.column_stack([self.volume, echo])) if np.ptp(echo[self.is_image]) else self

    def count_direction_changes(self) -> int:
        """Count how often the direction changes from line to line, as in EPI, in the image where it does so most."""
        image = np.flatnonzero(self.is_image)
        planes = np.column_stack([self.volume, self.slice, self.partition, self.average])[image]
        plane = np.unique(planes, axis=0, return_inverse=True)[1]
        order = np.lexsort((self.line[image], plane))
        changes = np.diff(self.is_reversed[image][order]) & (np.diff(plane[order]) == 0)
        return int(np.bincount(plane[order][1:][changes], minlength=1).max())

    def noise(self, like: "Readouts", source: str) -> NoiseEstimate | None:
        """Estimate the covariance of the noise readouts here, for one sample of the image readouts in `like`.

        The noise variance is proportional to the bandwidth, so it is scaled by the ratio of the dwell times.

        Reference: Kellman and McVeigh, Magn Reson Med 54:1439, 2005.
        """
        first = np.flatnonzero(like.is_image)[0]
        indices = np.flatnonzero(self.is_noise & (self.n_coils == like.n_coils[first]))
        if not len(indices):
            return None
        indices = indices[self.n_kept[indices] == self.n_kept[indices[-1]]][-MAX_NOISE_READOUTS:]
        noise = from_noise_scan(np.stack(self.samples(indices), 1), source)
        own, wanted = self.dwell[indices[0]], like.dwell[first]
        return noise.scaled(own / wanted) if noise and own > 0 and wanted > 0 else noise
