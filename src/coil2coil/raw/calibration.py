"""Calibrating a scan: finding each slice's sampling, coil sensitivities, noise covariance and tissue mask."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from coil2coil.coils.aliasing import AliasingGrid
from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.espirit import Espirit, virtual_coil
from coil2coil.coils.fourier import to_images
from coil2coil.coils.kspace_completion import KspaceCompletion
from coil2coil.coils.leakage import leak_mask
from coil2coil.coils.noise_covariance import NoiseEstimate, estimate_noise, kspace_edge_covariance
from coil2coil.coils.sampling import RowCol, Sampling, calibration_block, echo_centre, find_sampling
from coil2coil.coils.tissue_mask import tissue_mask
from coil2coil.errors import InputError
from coil2coil.raw.checks.line_order import check_line_order
from coil2coil.raw.checks.mixed_channels import check_mixed_channels
from coil2coil.raw.checks.overlap import are_shaded_alike, check_overlap
from coil2coil.raw.checks.problem import Problem
from coil2coil.raw.layout import spelled_axes
from coil2coil.raw.nifti_grid import read_mask
from coil2coil.raw.scan import RawSlice, Scan
from coil2coil.raw.tissue_mask_kind import MaskKind
from coil2coil.series.brain_extraction import brain_mask

MIN_CALIBRATION_LINES = 10
"""Fewer give ESPIRiT too few patches. Empirical."""
MAX_G_FACTOR = 8.0
"""Voxels whose noise exceeds that of an aliased coil image by more than this factor are not trained on. Empirical."""
MAX_ECHO_OFFSET = 2
"""In steps of the lattice. An echo that lies this near to the middle of k-space is taken to be centred."""
MIN_USABLE_VOXELS = 100
"""A scan with fewer usable voxels is not trained on."""
NOTHING_USABLE = (
    "no tissue in the mask has a null space of pure noise: there is no anatomy or no noise, the channels are copies "
    "of each other, or ghosts cover it; look at it with coil2coil inspect"
)


@dataclass(frozen=True)
class FittedSlice:
    """One slice's k-space, with the sensitivities and the noise that were estimated from it.

    Attributes:
        kspace: As measured, (n_coils, rows, cols).
        grid: How its voxels alias.
        espirit: Its sensitivities.
        aliased: The lattice's coil images, in the alias order of `grid`. Their mask is still empty.
        noise: Of one voxel of those images.
    """

    kspace: np.ndarray
    grid: AliasingGrid
    espirit: Espirit
    aliased: CoilSlice
    noise: NoiseEstimate

    def completion(self) -> KspaceCompletion:
        """Set up the map that fills in the samples which acceleration skipped."""
        return KspaceCompletion(self.aliased, self.grid, self.espirit, self.kspace)


@dataclass(frozen=True)
class CalibratedSlice:
    """A slice that is ready for training.

    Attributes:
        slice: Its coil images, whose mask holds the tissue that may be trained on.
        tissue: All of the tissue, leaking voxels included, (rows, cols) bool.
        noise: The covariance in `slice`, with its source.
    """

    slice: CoilSlice
    tissue: np.ndarray
    noise: NoiseEstimate


class Calibrator:
    """What all slices of a scan share, so that their scale and phase agree. It is found from a few probe slices.

    Attributes:
        scan: The raw data.
        active_coils: The indices of the channels that hold data. The others are dropped on reading.
        sampling: The lattice of the brightest probe slice.
        band: What a 3D scan measured along its slices, if not all.
        blocks: Each probe slice's fully sampled k-space.
        echo: The centre of k-space.
        mixing: Why one covariance does not describe the noise, if it does not.
        notes: Doubts that the user should see.

    Raises:
        InputError: The data would give a wrong image, for example because their lines are out of order.
    """

    def __init__(self, scan: Scan) -> None:
        self.scan = scan
        probes = [scan.read(0, index) for index in scan.probes]
        probes = [raw for raw in probes if raw.kspace.any()]
        if not probes:
            raise InputError("the raw data hold only zeros; export them again")
        self.active_coils = np.flatnonzero(np.any([raw.kspace.any((1, 2)) for raw in probes], axis=0))
        probes = [self._keep_active_coils(raw) for raw in probes]
        brightest = max(probes, key=lambda raw: np.abs(raw.kspace).max())
        self.sampling = find_sampling(brightest.kspace)
        self.band = brightest.band
        self.blocks = [self._fully_sampled_block(raw, find_sampling(raw.kspace)) for raw in probes]
        self.echo = _kspace_origin(brightest.kspace, self.sampling)

        self.mixing = check_mixed_channels(brightest.kspace, self.sampling)
        self.notes = [str(self.mixing)] if self.mixing else []
        if problem := check_line_order(brightest.kspace, self.sampling) or self._check_one_image(brightest):
            if not scan.is_order_stated:
                raise InputError(str(problem))
            self.notes.append(f"the stated line order may be wrong: {problem.cause}")

    @cached_property
    def reference(self) -> np.ndarray:
        """The virtual coil that sets the phase of every slice's maps, (n_coils,)."""
        return virtual_coil(self.blocks)

    @property
    def knows_noise(self) -> bool:
        """Whether the coils tell the noise from the signal, which takes a null space and unmixed channels."""
        return len(self.active_coils) > self.sampling.acceleration and not self.mixing

    def read(self, volume: int, index: int) -> RawSlice:
        """Read one slice's active coils."""
        return self._keep_active_coils(self.scan.read(volume, index))

    def why_untrainable(self) -> str | None:
        """Say what keeps every slice from giving a training pair, if anything does."""
        n_coils, acceleration = len(self.active_coils), self.sampling.acceleration
        if self.mixing:
            return str(self.mixing)
        if n_coils == 1:
            return "it has one coil, and a pair needs at least two; give the uncombined channels"
        if n_coils < 2 * acceleration:
            return (
                f"{acceleration}-fold acceleration needs {2 * acceleration} coils to give a pair, and it has {n_coils}"
            )
        return None

    def calibrate(self, volume: int, index: int) -> CalibratedSlice:
        """Fit one slice, and mask it to the tissue that has no leak and a tolerable g-factor."""
        raw = self.read(volume, index)
        if not raw.kspace.any():
            return self._empty_slice()
        fitted = self.fit(raw)
        if fitted.grid.sampling.steps != self.sampling.steps:
            raise InputError("the acceleration changes within the scan, or lines are missing; export it again")
        unfolding = fitted.aliased.unfolding()
        tissue = tissue_mask(unfolding.image, unfolding.variance)
        usable = usable_tissue(tissue, leak_mask(unfolding), fitted.noise)
        usable &= unfolding.variance < (MAX_G_FACTOR * unfolding.noise_std) ** 2
        return CalibratedSlice(replace(fitted.aliased, mask=usable), tissue, fitted.noise)

    def fit(self, raw: RawSlice) -> FittedSlice:
        """Estimate the maps of a slice that is not all zero, with a rough covariance, and then its noise with those."""
        sampling = find_sampling(raw.kspace)
        grid = AliasingGrid(sampling, self.echo)
        rough = kspace_edge_covariance(raw.kspace, sampling)
        espirit = Espirit(self._fully_sampled_block(raw, sampling), rough, sampling.measured.shape, self.reference)
        images = grid.aliased(raw.kspace)
        maps = grid.in_alias_order(espirit.maps(grid.shape))
        scanned = self._scanned_noise(grid.noise_gain * raw.noise_gain)
        noise = estimate_noise(images, maps, rough * grid.noise_gain, sampling.acceleration, scanned)
        no_mask = np.zeros(images.shape[1:], bool)
        aliased = CoilSlice(images, maps, noise.covariance, no_mask, sampling.acceleration, noise.error)
        return FittedSlice(raw.kspace, grid, espirit, aliased, noise)

    def region(self, mask: str | Path) -> np.ndarray | None:
        """Turn the `mask` option into (n_slices, rows, cols) bool, or into None if it restricts nothing."""
        if mask == MaskKind.OBJECT:
            return None
        if mask == MaskKind.BRAIN:
            images = [self._root_sum_of_squares(self.read(0, index)) for index in range(self.scan.n_slices)]
            return brain_mask(np.stack(images), self.scan.spacing)
        return read_mask(Path(mask), self.scan)

    def _scanned_noise(self, gain: float) -> NoiseEstimate | None:
        """Return the noise scan's covariance among the active coils, multiplied by `gain`."""
        noise = self.scan.noise
        if noise is None:
            return None
        return replace(noise, covariance=noise.covariance[np.ix_(self.active_coils, self.active_coils)]).scaled(gain)

    def _fully_sampled_block(self, raw: RawSlice, sampling: Sampling) -> np.ndarray:
        """Return the k-space from which to estimate the sensitivities, (n_coils, n, m)."""
        if sampling.acceleration == 1:
            return raw.kspace[:, *sampling.extent]
        if len(self.active_coils) < sampling.acceleration:
            raise InputError(f"undersampled {sampling.acceleration}-fold, too much to unfold with so few coils")
        block = calibration_block(raw.kspace if raw.reference is None or not raw.reference.any() else raw.reference)
        n_lines = min(block.shape[1:])
        if n_lines < max(MIN_CALIBRATION_LINES, 2 * max(sampling.steps) + 1):
            raise InputError(
                f"undersampled {sampling.acceleration}-fold with too few calibration lines ({n_lines}); "
                "export the scan with its reference lines"
            )
        return block

    def _root_sum_of_squares(self, raw: RawSlice) -> np.ndarray:
        """Return the root sum of squares of the coil images, (rows, cols), after filling in any skipped lines."""
        kspace = raw.kspace
        if self.sampling.acceleration > 1 and kspace.any():
            complete = self.fit(raw).completion()
            kspace = complete(kspace)
        return np.linalg.norm(to_images(kspace), axis=0)

    def _check_one_image(self, raw: RawSlice) -> Problem | None:
        """Check that the channels show one image, each through its own sensitivity.

        If the coil axis of a bare array was only guessed, a failure is blamed on the guess.
        """
        if len(self.active_coils) == 1:
            return None
        block = self._fully_sampled_block(raw, self.sampling)
        overlap = check_overlap(block, kspace_edge_covariance(raw.kspace, self.sampling), self.reference)
        guess = self.scan.guessed_axes
        if guess is None or not (overlap or are_shaded_alike(block)):
            return overlap

        def with_coils_as(name: str) -> str:
            return spelled_axes(name if axis == "coil" else axis for axis in guess)

        symptom = "show different images" if overlap else "are all shaded alike"
        return Problem(
            f"its axes were guessed to be {','.join(guess)}, but those {len(self.active_coils)} coils {symptom}",
            f"give {with_coils_as('slice')} if they are slices, {with_coils_as('volume')} if echoes or repeats, "
            f"or {with_coils_as('coil')} if coils",
        )

    def _keep_active_coils(self, raw: RawSlice) -> RawSlice:
        if np.delete(raw.kspace, self.active_coils, 0).any():
            raise InputError("the active coils change from slice to slice; export each group of slices on its own")
        reference = None if raw.reference is None else np.ascontiguousarray(raw.reference[self.active_coils])
        return replace(raw, kspace=np.ascontiguousarray(raw.kspace[self.active_coils]), reference=reference)

    def _empty_slice(self) -> CalibratedSlice:
        """Stand in for a slice without data. Each alias is given a coil of its own, so that SENSE stays defined."""
        n_coils, acceleration = len(self.active_coils), self.sampling.acceleration
        kspace = np.zeros((n_coils, *self.scan.shape[-2:]), np.complex64)
        images = AliasingGrid(self.sampling, self.echo).aliased(kspace)
        maps = np.zeros_like(images)
        for alias, alias_maps in enumerate(np.split(maps, acceleration, axis=1)):
            alias_maps[alias] = 1
        no_mask = np.zeros(images.shape[1:], bool)
        noise = NoiseEstimate(np.eye(n_coils, dtype=complex), 0.0, "no data")
        return CalibratedSlice(CoilSlice(images, maps, noise.covariance, no_mask, acceleration), no_mask, noise)


def calibrate(
    scan: Scan,
    mask: str | Path = MaskKind.OBJECT,
    *,
    volume: int | None = None,
    tell: Callable[[str], None] | None = None,
) -> Iterator[CoilSlice]:
    """Calibrate every slice in spatial order, volume after volume. Slices without anatomy have an empty mask.

    Args:
        scan: The raw data.
        mask: "object", "brain", or a mask file.
        volume: Take only this volume.
        tell: Is called once, with a note, if the scan's noise scan had to be set aside.
    """
    if volume is not None:
        scan.check_volume(volume)
    calibrator = Calibrator(scan)
    if reason := calibrator.why_untrainable():
        raise InputError(reason)
    region = calibrator.region(mask)
    grid = AliasingGrid(calibrator.sampling, calibrator.echo)
    volumes = range(scan.n_volumes) if volume is None else [volume]
    for number in volumes:
        for index in range(scan.n_slices):
            calibrated = calibrator.calibrate(number, index)
            if tell and calibrated.noise.is_fallback:
                tell(fallback_note(calibrated.noise))
                tell = None
            slice = calibrated.slice
            yield slice if region is None else replace(slice, mask=slice.mask & grid.in_alias_order(region[index]))


def usable_tissue(tissue: np.ndarray, leaks: np.ndarray, noise: NoiseEstimate) -> np.ndarray:
    """Return the tissue without leaks, or an empty mask if so little is left that `noise` cannot be trusted."""
    clean = tissue & ~leaks
    return clean & noise.is_trustworthy(clean.sum() / max(tissue.sum(), 1))


def fallback_note(noise: NoiseEstimate) -> str:
    """Tell the user what was used in place of the noise scan."""
    return f"the noise was estimated from {noise.source}"


def _kspace_origin(kspace: np.ndarray, sampling: Sampling) -> RowCol:
    """Take the middle of each axis for k = 0, or the echo if that lies far from it.

    An echo off centre gives the image a linear phase, and the training label needs a smooth one.
    """
    origin = []
    for echo, size, step in zip(echo_centre(kspace), kspace.shape[1:], sampling.steps, strict=True):
        origin.append(echo if abs(echo - size // 2) > MAX_ECHO_OFFSET * step else size // 2)
    return RowCol(*origin)
