"""From a scan to calibrated slices: sampling, maps, noise and mask."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from coil2coil.coils.brain import brain_mask
from coil2coil.coils.espirit import espirit, virtual_coil
from coil2coil.coils.fourier import to_images
from coil2coil.coils.grappa import grappa
from coil2coil.coils.masks import leaking, object_mask
from coil2coil.coils.noise import NULL_SPACE_ERROR, Noise, estimate_noise, rough_covariance
from coil2coil.coils.sampling import Sampling, calibration_block, echo_centre, find_sampling, lattice_kspace
from coil2coil.coils.slices import CoilSlice
from coil2coil.coils.whitening import is_singular
from coil2coil.errors import InputError
from coil2coil.raw.grid import read_mask
from coil2coil.raw.scan import RawSlice, Scan

FEWEST_CALIBRATION_LINES = 10
FEWEST_VOXELS = 100
NOTHING_USABLE = (
    "no tissue in the mask has a null space of pure noise: there is no anatomy or no noise, the channels are copies "
    "of each other, or ghosts cover it; look at it with coil2coil inspect"
)
_WORST_G_FACTOR = 8.0


@dataclass(frozen=True)
class Calibrated:
    """A slice with what was learnt on the way to it."""

    slice: CoilSlice
    tissue: np.ndarray  # (rows, cols) bool, leaking voxels included
    noise: Noise


class Calibrator:
    """Holds what all slices of a scan share, so that their scale and phase agree."""

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        probes = [raw for raw in (scan.read(0, index) for index in scan.probes) if raw.kspace.any()]
        if not probes:
            raise InputError("the raw data hold only zeros; export them again")
        self.live = np.flatnonzero(np.any([raw.kspace.any((1, 2)) for raw in probes], axis=0))  # dead channels go
        probes = [self._select(raw) for raw in probes]
        brightest = max(probes, key=lambda raw: np.abs(raw.kspace).max())
        self.sampling = find_sampling(brightest.kspace)
        self.blocks = [self.block(raw, find_sampling(raw.kspace)) for raw in probes]
        # An echo far off centre winds the image's phase, which the training label needs smooth.
        offset = np.array(scan.shape[-2:]) // 2 - echo_centre(brightest.kspace)
        self.shift = tuple(int(n) if abs(n) > 2 * self.sampling.acceleration else 0 for n in offset)

    @cached_property
    def reference(self) -> np.ndarray:
        return virtual_coil(self.blocks)

    def read(self, volume: int, index: int) -> RawSlice:
        return self._select(self.scan.read(volume, index))

    def block(self, raw: RawSlice, sampling: Sampling) -> np.ndarray:
        """The fully sampled k-space from which to learn the coils."""
        if sampling.acceleration == 1:
            return raw.kspace[:, *sampling.extent]
        if len(self.live) < sampling.acceleration:
            raise InputError(f"undersampled {sampling.acceleration}-fold, too much to unfold with so few coils")
        block = calibration_block(raw.kspace if raw.reference is None or not raw.reference.any() else raw.reference)
        if block.shape[1] < max(FEWEST_CALIBRATION_LINES, 2 * sampling.acceleration + 1):
            raise InputError(
                f"undersampled {sampling.acceleration}-fold with too few calibration lines ({block.shape[1]}); "
                "export the scan with its reference lines"
            )
        return block

    def completed(self, raw: RawSlice) -> np.ndarray:
        """K-space with the rows that acceleration skipped filled in. No pair may be drawn from it."""
        if not raw.kspace.any() or (sampling := find_sampling(raw.kspace)).acceleration == 1:
            return raw.kspace
        return grappa(raw.kspace, sampling, self.block(raw, sampling))

    def why_untrainable(self) -> str | None:
        """What keeps any slice from giving a pair."""
        n_coils, acceleration = len(self.live), self.sampling.acceleration
        if n_coils == 1:
            return "it has one coil, and a pair needs at least two; give the uncombined channels"
        if n_coils < 2 * acceleration:
            return (
                f"{acceleration}-fold acceleration needs {2 * acceleration} coils to give a pair, and it has {n_coils}"
            )
        return None

    def calibrate(self, volume: int, index: int) -> Calibrated:
        """One slice, masked by its object."""
        raw = self.read(volume, index)
        if not raw.kspace.any():
            return self._empty()
        sampling = find_sampling(raw.kspace)
        if sampling.acceleration != self.sampling.acceleration:
            raise InputError("the acceleration changes within the scan, or lines are missing; export it again")
        kspace = lattice_kspace(raw.kspace, sampling)
        step = sampling.acceleration
        kspace = np.roll(kspace, (self.shift[0] // step * step, self.shift[1]), (1, 2))
        calibrated = self.fit(raw, sampling, kspace, step)
        unfolding = calibrated.slice.unfolding()
        tissue = object_mask(unfolding.image, unfolding.variance)
        leaks = leaking(unfolding)
        usable = tissue & ~leaks & (unfolding.variance < (_WORST_G_FACTOR * unfolding.unit) ** 2)
        # A covariance fitted to the null space cannot tell a leak from noise, unless the level is the same all over.
        least = 0.5 if calibrated.noise.error >= NULL_SPACE_ERROR else 0.1
        usable &= (tissue & ~leaks).sum() > least * tissue.sum() and not is_singular(calibrated.noise.covariance)
        return Calibrated(replace(calibrated.slice, mask=usable), tissue, calibrated.noise)

    def fit(self, raw: RawSlice, sampling: Sampling, kspace: np.ndarray, acceleration: int) -> Calibrated:
        """Maps and noise, but no mask yet, for `kspace`, which was made from `raw`."""
        rough = rough_covariance(raw.kspace, sampling)
        maps = espirit(self.block(raw, sampling), rough, kspace.shape[1:], self.reference)
        images = to_images(kspace)
        # The noise of a voxel, over that of a k-space sample. Skipping lines leaves fewer, each scaled up.
        rows = sampling.measured[sampling.first :: sampling.acceleration]
        gain = sampling.acceleration**2 * rows.sum() / sampling.measured.size
        scanned = self.scan.noise and self.scan.noise.scaled(gain * raw.noise_gain)
        if scanned:
            scanned = replace(scanned, covariance=scanned.covariance[np.ix_(self.live, self.live)])
        noise = estimate_noise(images, maps, rough * gain, acceleration, scanned)
        nowhere = np.zeros(images.shape[1:], bool)
        return Calibrated(CoilSlice(images, maps, noise.covariance, nowhere, acceleration, noise.error), nowhere, noise)

    def _select(self, raw: RawSlice) -> RawSlice:
        if np.delete(raw.kspace, self.live, 0).any():
            raise InputError("the active coils change from slice to slice; export each group of slices on its own")
        reference = None if raw.reference is None else raw.reference[self.live]
        return RawSlice(raw.kspace[self.live], reference, raw.noise_gain)

    def _empty(self) -> Calibrated:
        n_coils, step = len(self.live), self.sampling.acceleration
        images = lattice_kspace(np.zeros((n_coils, *self.scan.shape[-2:]), np.complex64), self.sampling)
        maps = np.zeros_like(images)
        for alias, part in enumerate(np.split(maps, step, axis=1)):
            part[alias] = 1
        nowhere, noise = np.zeros(images.shape[1:], bool), Noise(np.eye(n_coils, dtype=complex), 0.0, "no data")
        return Calibrated(CoilSlice(images, maps, noise.covariance, nowhere, step), nowhere, noise)


def calibrate(
    scan: Scan, mask: str | Path = "object", *, volume: int | None = None, tell: Callable[[str], None] | None = None
) -> Iterator[CoilSlice]:
    """Every slice in spatial order, volume after volume or of one `volume`. Those without anatomy have an empty mask.

    `mask` is "object", "brain" or a NIfTI file on the grid of the scan's reconstruction. `tell` hears, once, if
    the scan's noise scan had to be set aside.
    """
    if volume is not None and not 0 <= volume < scan.n_volumes:
        raise InputError(f"there is no volume {volume}; the last is {scan.n_volumes - 1}")
    calibrator = Calibrator(scan)
    if reason := calibrator.why_untrainable():
        raise InputError(reason)
    region = None if mask in ("object", "brain") else read_mask(Path(mask), scan)
    if mask == "brain":
        kspaces = (calibrator.completed(calibrator.read(0, index)) for index in range(scan.n_slices))
        region = brain_mask(np.stack([np.linalg.norm(to_images(k), axis=0) for k in kspaces]), scan.spacing)
    for v in range(scan.n_volumes) if volume is None else [volume]:
        for index in range(scan.n_slices):
            found = calibrator.calibrate(v, index)
            if tell and found.noise.is_fallback:
                tell(f"the noise was estimated from {found.noise.source}")
                tell = None
            slice = found.slice
            if region is not None:  # an accelerated slice may have a few more rows
                rows = np.linspace(0, region.shape[1] - 1, len(slice.mask)).round().astype(int)
                slice = replace(slice, mask=slice.mask & region[index, rows])
            yield slice
