"""A scan's readouts with their counters and flags, as twix, ISMRMRD and Bruker files hold them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from coil2coil.coils.noise import Noise, from_noise_scan

EPI = "an EPI scan, which needs its own ghost correction; denoise the scanner's images instead"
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
    repetition_column: int | None = None  # which of the `volume` counters only repeats the same measurement

    @classmethod
    def unlabelled(cls, shape: tuple[int, ...], load: Callable[[np.ndarray], list[np.ndarray]]) -> "Readouts":
        """Image readouts, (n_readouts, n_coils, n_samples), with every counter at 0."""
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
            repeat=np.zeros((count, 2), int),
            n_coils=zeros + n_coils,
            n_samples=zeros + n_samples,
            centre_sample=zeros + n_samples // 2,
            discard=np.zeros((count, 2), int),
            dwell=np.zeros(count),
            position=np.zeros((count, 3)),
            directions=np.zeros((count, 3, 3)),
            load=load,
        )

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

    def with_echoes(self, echo: np.ndarray) -> "Readouts":
        """With a further volume counter, the fastest, unless it tells no image readouts apart."""
        return replace(self, volume=np.column_stack([self.volume, echo])) if np.ptp(echo[self.is_image]) else self

    def count_direction_changes(self) -> int:
        """How often the direction changes from one line to the next, at most, within an image. In EPI it does."""
        image = np.flatnonzero(self.is_image)
        planes = np.column_stack([self.volume, self.slice, self.partition, self.repeat[:, 0]])[image]
        plane = np.unique(planes, axis=0, return_inverse=True)[1]
        order = np.lexsort((self.line[image], plane))
        changes = np.diff(self.is_reversed[image][order]) & (np.diff(plane[order]) == 0)
        return int(np.bincount(plane[order][1:][changes], minlength=1).max())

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
