"""Reconstructing a whole scan as a `Series` of combined images, with their phase and their noise."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from coil2coil.coils.noise_covariance import NoiseEstimate
from coil2coil.coils.partial_fourier import Band, find_recovery, measured_band
from coil2coil.raw.calibration import Calibrator, fallback_note
from coil2coil.raw.nifti_grid import scan_header, scan_series
from coil2coil.raw.scan import Scan
from coil2coil.raw.slice_reconstruction import SliceReconstruction
from coil2coil.resources import single_threaded_blas, usable_cores
from coil2coil.series.limits import MAX_CACHED_BYTES
from coil2coil.series.series import ReconstructionMaps, Series

MAX_THREADS = 4
"""Each holds some twenty copies of one slice's coil images."""
MAX_MISFIT = 0.01
"""If the maps leave a larger share of the signal unexplained, the user is warned of aliasing. Empirical."""
BYTES_PER_VOXEL = 16
"""Of a reconstructed volume: its complex image, its noise and its g-factor, in single precision."""

T = TypeVar("T")
ExtraMaps = Callable[[SliceReconstruction, int], dict[str, np.ndarray]]
"""From a slice and its index to further (rows, cols) arrays, by name."""


@dataclass(frozen=True)
class Findings:
    """What the probe slices of the first volume show.

    Attributes:
        facts: How the scan is reconstructed, under the keys of the output's JSON sidecar.
        notes: Doubts that the user should see.
    """

    facts: dict[str, Any]
    notes: list[str]


@dataclass(frozen=True)
class _SliceQuality:
    misfit: float
    g_factor_in_tissue: np.ndarray
    noise: NoiseEstimate


class Reconstruction:
    """A scan's images, reconstructed on demand with several slices at a time.

    Each slice is calibrated, completed by SENSE if it was accelerated, and combined. Partial Fourier is then recovered
    in the whole volume, and phase oversampling is cropped. No result depends on the number of threads.
    """

    def __init__(self, scan: Scan, threads: int | None = None) -> None:
        self.scan = scan
        with single_threaded_blas:
            self.calibrator = Calibrator(scan)
        self.threads = min(threads or usable_cores(), MAX_THREADS)
        self._reading = Lock()

    def series(self, *, complex: bool = False) -> Series:
        """Return the magnitudes, or the `complex` images, on the grid of `scan_header` and in the data's own units."""
        n_voxels = prod(scan_header(self.scan).get_data_shape()[:3])

        @lru_cache(max(1, MAX_CACHED_BYTES // (BYTES_PER_VOXEL * n_voxels)))
        def reconstruction_maps(volume: int) -> ReconstructionMaps:
            maps = self.volume(volume, lambda one, _: {"g_factor": one.g_factor})
            noise_std = np.sqrt(maps["variance"] / 2).astype(np.float32)
            return ReconstructionMaps(maps["image"], noise_std, maps["g_factor"])

        def read(volume: int) -> np.ndarray:
            image = reconstruction_maps(volume).image
            return image if complex else np.abs(image)

        series = scan_series(self.scan, read)
        return replace(
            series, is_complex=complex, reconstruction_maps=reconstruction_maps if self.calibrator.knows_noise else None
        )

    def volume(self, volume: int, extra_maps: ExtraMaps) -> dict[str, np.ndarray]:
        """Reconstruct one volume's "image", its complex noise "variance", and whatever `extra_maps` gives for a slice.

        All are returned by name, with the axes of a `Series`' volume. Complex ones go through the image's recovery of
        partial Fourier. A volume without any data has only zeros, as its "image", "variance" and "g_factor".
        """

        def all_maps(one: SliceReconstruction, index: int) -> dict[str, np.ndarray]:
            return {"image": one.image, "variance": one.variance} | extra_maps(one, index)

        stacks: dict[str, np.ndarray] = {}
        for index, planes in enumerate(self._map_slices(all_maps, volume, range(self.scan.n_slices))):
            for name, plane in (planes or {}).items():
                if name not in stacks:
                    stacks[name] = np.zeros((self.scan.n_slices, *plane.shape), plane.dtype)
                stacks[name][index] = plane
        if not stacks:
            empty = np.zeros((self.scan.n_slices, *self.scan.shape[-2:]), np.float32)
            stacks = {"image": empty.astype(np.complex64), "variance": empty, "g_factor": empty}
        for axis, band in self._partial_fourier_bands().items():
            if stacks["image"].any() and (recovery := find_recovery(stacks["image"], stacks["variance"], axis, band)):
                stacks = {name: recovery(stack) if np.iscomplexobj(stack) else stack for name, stack in stacks.items()}
                stacks["variance"] *= recovery.noise_gain
        return {name: self.scan.geometry.to_volume(stack[:, *self.scan.view]).T for name, stack in stacks.items()}

    @cached_property
    def findings(self) -> Findings:
        """The facts and doubts about the reconstruction, from its probe slices."""

        def measure(one: SliceReconstruction, _: int) -> _SliceQuality:
            return _SliceQuality(one.misfit(), one.g_factor[one.tissue], one.fitted.noise)

        probes = [quality for quality in self._map_slices(measure, 0, self.scan.probes) if quality]
        misfit = float(np.median([probe.misfit for probe in probes]))
        g_factors = np.concatenate([probe.g_factor_in_tissue for probe in probes])
        noise = max((probe.noise for probe in probes), key=lambda noise: noise.is_fallback)
        notes = list(self.calibrator.notes)
        if misfit > MAX_MISFIT:
            notes.append(f"aliasing remains: the coils' maps leave {misfit:.1%} of the signal unexplained")
        if noise.is_fallback:
            notes.append(fallback_note(noise))

        sampling, knows_noise = self.calibrator.sampling, self.calibrator.knows_noise
        is_accelerated = sampling.acceleration > 1
        facts = {
            "Coils": len(self.calibrator.active_coils),
            "Acceleration": list(sampling.steps),
            "CaipirinhaShift": sampling.shift,
            "CalibrationSamples": list(self.calibrator.blocks[0].shape[1:]) if is_accelerated else None,
            "Unfolding": "SENSE with ESPIRiT maps; measured samples kept" if is_accelerated else None,
            "Combination": "optimal for the noise; the sum of squares where tissues overlap",
            "MeasuredBands": [[round(end, 3) for end in band] for band in self._partial_fourier_bands().values()],
            "NoiseFrom": noise.source if knows_noise else None,
            "MedianGFactor": round(float(np.median(g_factors)), 2) if g_factors.size and knows_noise else None,
            "UnexplainedShare": round(misfit, 3),
        }
        return Findings(facts, notes)

    def _map_slices(
        self, function: Callable[[SliceReconstruction, int], T], volume: int, indices: Iterable[int]
    ) -> Iterator[T | None]:
        """Reconstruct slices in threads, and yield `function` of each in order, or None for one without data."""

        def reconstruct(index: int) -> T | None:
            with self._reading:
                raw = self.calibrator.read(volume, index)
            if not raw.kspace.any():
                return None
            return function(SliceReconstruction(self.calibrator.fit(raw)), index)

        pool = ThreadPoolExecutor(self.threads)
        with single_threaded_blas:
            try:
                yield from pool.map(reconstruct, indices)
            finally:
                pool.shutdown(cancel_futures=True)

    def _partial_fourier_bands(self) -> dict[int, Band]:
        """Return the measured band for each axis of (n_slices, rows, cols) along which k-space was cut off."""
        covered = self.calibrator.sampling.covered
        along_rows = measured_band(np.asarray(covered.any(1)))
        along_cols = measured_band(np.asarray(covered.any(0)))
        return {axis: band for axis, band in enumerate([self.calibrator.band, along_rows, along_cols]) if band}
