"""From a scan to calibrated slices: sampling, maps, noise and mask."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from coil2coil.coils.brain import brain_mask
from coil2coil.coils.completion import Completion
from coil2coil.coils.disorder import find_disorder
from coil2coil.coils.espirit import Espirit, virtual_coil
from coil2coil.coils.folding import Folding
from coil2coil.coils.fourier import to_images
from coil2coil.coils.masks import leaking, object_mask
from coil2coil.coils.mixing import find_mixing
from coil2coil.coils.noise import Noise, estimate_noise, rough_covariance
from coil2coil.coils.overlap import are_shaded_alike, find_overlap
from coil2coil.coils.sampling import Sampling, calibration_block, echo_centre, find_sampling
from coil2coil.coils.slices import CoilSlice
from coil2coil.errors import InputError
from coil2coil.raw.grid import read_mask
from coil2coil.raw.layout import spelled_axes
from coil2coil.raw.scan import RawSlice, Scan

FEWEST_CALIBRATION_LINES = 10
FEWEST_VOXELS = 100
NOTHING_USABLE = (
    "no tissue in the mask has a null space of pure noise: there is no anatomy or no noise, the channels are copies "
    "of each other, or ghosts cover it; look at it with coil2coil inspect"
)
_WORST_G_FACTOR = 8.0


@dataclass(frozen=True)
class Fitted:
    """A slice's coils and noise."""

    kspace: np.ndarray
    folding: Folding
    coils: Espirit
    aliased: CoilSlice  # the lattice's images, with no mask yet
    noise: Noise

    def completion(self) -> Completion:
        return Completion(self.aliased, self.folding, self.coils, self.kspace)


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
        self.sampling, self.band = find_sampling(brightest.kspace), brightest.band
        self.blocks = [self.block(raw, find_sampling(raw.kspace)) for raw in probes]
        # An echo far off centre winds the image's phase, which the training label needs smooth.
        places = zip(echo_centre(brightest.kspace), scan.shape[-2:], self.sampling.steps, strict=True)
        row, col = (echo if abs(echo - n // 2) > 2 * step else n // 2 for echo, n, step in places)
        self.echo = row, col
        self.mixing = find_mixing(brightest.kspace, self.sampling)
        self.notes = [self.mixing] if self.mixing else []
        if cause := find_disorder(brightest.kspace, self.sampling) or self._why_not_one_image(brightest):
            if not scan.is_order_stated:
                raise InputError(cause)
            self.notes.append(f"the stated line order may be wrong: {cause.partition(';')[0]}")

    @cached_property
    def reference(self) -> np.ndarray:
        return virtual_coil(self.blocks)

    @property
    def knows_noise(self) -> bool:
        """Without a null space, nothing tells noise from signal."""
        return len(self.live) > self.sampling.acceleration and not self.mixing

    def read(self, volume: int, index: int) -> RawSlice:
        return self._select(self.scan.read(volume, index))

    def block(self, raw: RawSlice, sampling: Sampling) -> np.ndarray:
        """The fully sampled k-space from which to learn the coils."""
        if sampling.acceleration == 1:
            return raw.kspace[:, *sampling.extent]
        if len(self.live) < sampling.acceleration:
            raise InputError(f"undersampled {sampling.acceleration}-fold, too much to unfold with so few coils")
        block = calibration_block(raw.kspace if raw.reference is None or not raw.reference.any() else raw.reference)
        if min(block.shape[1:]) < max(FEWEST_CALIBRATION_LINES, 2 * max(sampling.steps) + 1):
            raise InputError(
                f"undersampled {sampling.acceleration}-fold with too few calibration lines ({min(block.shape[1:])}); "
                "export the scan with its reference lines"
            )
        return block

    def why_untrainable(self) -> str | None:
        """What keeps any slice from giving a pair."""
        n_coils, acceleration = len(self.live), self.sampling.acceleration
        if self.mixing:
            return self.mixing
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
        fitted = self.fit(raw)
        if fitted.folding.sampling.steps != self.sampling.steps:
            raise InputError("the acceleration changes within the scan, or lines are missing; export it again")
        unfolding = fitted.aliased.unfolding()
        tissue = object_mask(unfolding.image, unfolding.variance)
        clean = tissue & ~leaking(unfolding)
        usable = clean & (unfolding.variance < (_WORST_G_FACTOR * unfolding.unit) ** 2)
        usable &= fitted.noise.is_borne_out(clean.sum() / max(tissue.sum(), 1))
        return Calibrated(replace(fitted.aliased, mask=usable), tissue, fitted.noise)

    def fit(self, raw: RawSlice) -> Fitted:
        """`raw` is not all zero."""
        sampling = find_sampling(raw.kspace)
        folding, rough = Folding(sampling, self.echo), rough_covariance(raw.kspace, sampling)
        coils = Espirit(self.block(raw, sampling), rough, sampling.measured.shape, self.reference)
        images, maps = folding.aliased(raw.kspace), folding.mosaic(coils.maps(folding.shape))
        scanned = self.scan.noise and self.scan.noise.scaled(folding.noise_gain * raw.noise_gain)
        if scanned:
            scanned = replace(scanned, covariance=scanned.covariance[np.ix_(self.live, self.live)])
        noise = estimate_noise(images, maps, rough * folding.noise_gain, sampling.acceleration, scanned)
        nowhere = np.zeros(images.shape[1:], bool)
        aliased = CoilSlice(images, maps, noise.covariance, nowhere, sampling.acceleration, noise.error)
        return Fitted(raw.kspace, folding, coils, aliased, noise)

    def region(self, mask: str | Path) -> np.ndarray | None:
        """Bool (n_slices, rows, cols) from "brain" or a NIfTI file on the grid of the scan's reconstruction."""
        if mask != "brain":
            return None if mask == "object" else read_mask(Path(mask), self.scan)
        raws = (self.read(0, index) for index in range(self.scan.n_slices))
        return brain_mask(np.stack([self._picture(raw) for raw in raws]), self.scan.spacing)

    def _picture(self, raw: RawSlice) -> np.ndarray:
        kspace = raw.kspace
        if self.sampling.acceleration > 1 and kspace.any():
            kspace = self.fit(raw).completion()(kspace)
        return np.linalg.norm(to_images(kspace), axis=0)

    def _why_not_one_image(self, raw: RawSlice) -> str | None:
        """Coils see one image, each through its own sensitivity."""
        if len(self.live) == 1:
            return None
        block, guess = self.block(raw, self.sampling), self.scan.guessed_axes
        overlap = find_overlap(block, rough_covariance(raw.kspace, self.sampling), self.reference)
        if guess is None or not (overlap or are_shaded_alike(block)):
            return overlap

        def with_coils_as(name: str) -> str:
            return spelled_axes(name if axis == "coil" else axis for axis in guess)

        sign = "show different images" if overlap else "are all shaded alike"
        return (
            f"its axes were guessed to be {','.join(guess)}, but those {len(self.live)} coils {sign}; "
            f"give {with_coils_as('slice')} if they are slices, {with_coils_as('volume')} if echoes or repeats, "
            f"or {with_coils_as('coil')} if coils"
        )

    def _select(self, raw: RawSlice) -> RawSlice:
        if np.delete(raw.kspace, self.live, 0).any():
            raise InputError("the active coils change from slice to slice; export each group of slices on its own")
        reference = None if raw.reference is None else np.ascontiguousarray(raw.reference[self.live])
        return replace(raw, kspace=np.ascontiguousarray(raw.kspace[self.live]), reference=reference)

    def _empty(self) -> Calibrated:
        n_coils, step = len(self.live), self.sampling.acceleration
        images = Folding(self.sampling, self.echo).aliased(np.zeros((n_coils, *self.scan.shape[-2:]), np.complex64))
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
    region, folding = calibrator.region(mask), Folding(calibrator.sampling, calibrator.echo)
    for v in range(scan.n_volumes) if volume is None else [volume]:
        for index in range(scan.n_slices):
            found = calibrator.calibrate(v, index)
            if tell and found.noise.is_fallback:
                tell(f"the noise was estimated from {found.noise.source}")
                tell = None
            slice = found.slice
            yield slice if region is None else replace(slice, mask=slice.mask & folding.mosaic(region[index]))
