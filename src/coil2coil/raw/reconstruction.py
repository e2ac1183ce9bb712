"""From a scan to volumes of combined images, with their phase and their noise."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from threading import Lock
from typing import Any

import numpy as np

from coil2coil.coils.partial_fourier import Band, band_of, find_recovery
from coil2coil.cores import single_threaded_blas, usable_cores
from coil2coil.formats import nifti
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.grid import scan_header
from coil2coil.raw.scan import Scan
from coil2coil.raw.slice_image import SliceImage
from coil2coil.series.limits import KEPT_BYTES
from coil2coil.series.series import Physics, Series, Volume

MOST_THREADS = 4
"""Each holds some twenty copies of one slice's coil images."""
ALIASED = 0.01

Describe = Callable[[SliceImage, int], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Findings:
    """What a few slices of the first volume show."""

    facts: dict[str, Any]
    notes: list[str]


class Reconstruction:
    def __init__(self, scan: Scan, threads: int | None = None) -> None:
        with single_threaded_blas:  # so that no result depends on the number of threads
            self.scan, self.calibrator = scan, Calibrator(scan)
        self.threads, self._reading = min(threads or usable_cores(), MOST_THREADS), Lock()

    def series(self, *, complex: bool = False) -> Series:
        """The images on the grid of `scan_header`, in the data's own units, without oversampling."""
        header = scan_header(self.scan)
        shape = header.get_data_shape()[2::-1]

        @lru_cache(max(1, KEPT_BYTES // (16 * prod(shape))))
        def physics(volume: int) -> Physics:
            found = self.volume(volume, lambda one, _: {"g_factor": one.g_factor})
            return Physics(found["image"], np.sqrt(found["variance"] / 2).astype(np.float32), found["g_factor"])

        return Series(
            shape,
            [Volume()] * self.scan.n_volumes,
            lambda volume: physics(volume).image if complex else np.abs(physics(volume).image),
            nifti.voxel_steps(header) if self.scan.spacing else None,
            complex,
            nifti.origin(header),
            nifti.is_oriented(header),
            physics if self.calibrator.knows_noise else None,
        )

    def volume(self, volume: int, describe: Describe) -> dict[str, np.ndarray]:
        """The "image", its "variance", and what `describe` gives for each slice and its index, all as a Series' volume.

        Complex arrays go through the image's recovery of partial Fourier.
        """
        stacks: dict[str, np.ndarray] = {}
        for index, found in enumerate(self._slices(volume, range(self.scan.n_slices), describe)):
            for name, plane in found.items():
                if name not in stacks:
                    stacks[name] = np.zeros((self.scan.n_slices, *plane.shape), plane.dtype)
                stacks[name][index] = plane
        if not stacks:
            empty = np.zeros((self.scan.n_slices, *self.scan.shape[-2:]), np.float32)
            stacks = {"image": empty.astype(np.complex64), "variance": empty, "g_factor": empty}
        for axis, band in self._bands():
            if stacks["image"].any() and (recovery := find_recovery(stacks["image"], stacks["variance"], axis, band)):
                stacks = {name: recovery(stack) if np.iscomplexobj(stack) else stack for name, stack in stacks.items()}
                stacks["variance"] *= recovery.noise_gain
        return {name: self.scan.geometry.to_volume(stack[:, *self.scan.view]).T for name, stack in stacks.items()}

    @cached_property
    def findings(self) -> Findings:
        def describe(one: SliceImage, _: int) -> dict[str, Any]:
            return {"misfit": one.misfit(), "g": one.g_factor[one.tissue], "noise": one.fitted.noise}

        found: list[dict[str, Any]] = [one for one in self._slices(0, self.scan.probes, describe) if one]
        sampling, misfit = self.calibrator.sampling, float(np.median([one["misfit"] for one in found]))
        g = np.concatenate([one["g"] for one in found])
        noise = max((one["noise"] for one in found), key=lambda noise: noise.is_fallback)
        notes = list(self.calibrator.notes)
        if misfit > ALIASED:
            notes.append(f"aliasing remains: the coils' maps leave {misfit:.1%} of the signal unexplained")
        if noise.is_fallback:
            notes.append(f"the noise was estimated from {noise.source}")
        facts = {
            "Coils": len(self.calibrator.live),
            "Acceleration": list(sampling.steps),
            "CaipirinhaShift": sampling.shift,
            "CalibrationSamples": list(self.calibrator.blocks[0].shape[1:]) if sampling.acceleration > 1 else None,
            "Unfolding": "SENSE with ESPIRiT maps; measured samples kept" if sampling.acceleration > 1 else None,
            "Combination": "optimal for the noise; the sum of squares where tissues overlap",
            "MeasuredBands": [[round(end, 3) for end in band] for _, band in self._bands()],
            "NoiseFrom": noise.source if self.calibrator.knows_noise else None,
            "MedianGFactor": round(float(np.median(g)), 2) if g.size and self.calibrator.knows_noise else None,
            "UnexplainedShare": round(misfit, 3),
        }
        return Findings(facts, notes)

    def _slices(self, volume: int, indices: Any, describe: Describe) -> Iterator[dict[str, np.ndarray]]:
        """An empty slice gives nothing."""

        def one(index: int) -> dict[str, np.ndarray]:
            with self._reading:
                raw = self.calibrator.read(volume, index)
            if not raw.kspace.any():
                return {}
            found = SliceImage(self.calibrator.fit(raw))
            return {"image": found.image, "variance": found.variance} | describe(found, index)

        pool = ThreadPoolExecutor(self.threads)
        with single_threaded_blas:
            try:
                yield from pool.map(one, indices)
            finally:
                pool.shutdown(cancel_futures=True)

    def _bands(self) -> list[tuple[int, Band]]:
        """The axes of a stack along which k-space was cut off."""
        sampling = self.calibrator.sampling
        bands = [self.calibrator.band, *(band_of(np.asarray(sampling.covered.any(axis))) for axis in (1, 0))]
        return [(axis, band) for axis, band in enumerate(bands) if band]
