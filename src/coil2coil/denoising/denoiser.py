"""The one door through which every image passes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from coil2coil import __version__
from coil2coil.denoising.acquired_grid import AcquiredGrid
from coil2coil.denoising.joint.parameters import Parameters
from coil2coil.denoising.model import Model
from coil2coil.denoising.planes import is_isotropic, mean_over_planes
from coil2coil.denoising.stack import check_strength, estimate
from coil2coil.errors import InputError
from coil2coil.series.joining import remembering
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.region import Region
from coil2coil.series.series import Planes, Provenance, Result, Series
from coil2coil.series.values import negative_energy


@dataclass(frozen=True)
class Denoiser:
    """All that decides a result, and nothing else. Several threads may share one."""

    model: Model
    strength: float = 1.0
    separately: bool = False
    mask: Region | None = None  # outside it nothing changes
    noise_level: NoiseLevel | None = None  # in place of the estimate
    keep_floor: bool = False  # leave the Rician floor in, for a fit that models it
    thorough: bool = False  # take the mean over the three planes of a single isotropic volume
    parameters: Parameters = field(default_factory=Parameters)  # only benchmarks change them

    def __post_init__(self) -> None:
        check_strength(self.strength)
        if self.noise_level and not self.model.takes_noise_level:
            raise InputError("this model cannot be told a noise level; leave out `noise_level`, or use the bundled one")
        if self.keep_floor and not self._knows_noise:
            raise InputError("this model gives no noise level, which `keep_floor` needs; use the bundled one")

    @property
    def provenance(self) -> Provenance:
        return Provenance(
            __version__,
            self.model.sha256,
            float(self.strength),
            self.separately,
            self.mask.digest if self.mask else None,
            self.noise_level.digest if self.noise_level else None,
            self.keep_floor,
            self.thorough,
        )

    @property
    def _knows_noise(self) -> bool:
        return self.noise_level is not None or "noise" in self.model.outputs

    def check_noise_map(self) -> None:
        if not self._knows_noise:
            raise InputError("this model gives no noise map; use the bundled one, or one fine-tuned from it")

    def __call__(self, series: Series, *, noise_map: bool = False) -> Iterator[Result]:
        """A result for each volume in order, made when it is asked for."""
        if noise_map and not series.physics:
            self.check_noise_map()
        within = self.mask.on(series) if self.mask else None
        level = self.noise_level.on(series) if self.noise_level else None
        return (_within(within, result) for result in self._results(series, level, noise_map))

    def _results(self, series: Series, level: np.ndarray | None, noise_map: bool) -> Iterator[Result]:
        indices = [index for index, volume in enumerate(series.volumes) if not volume.left_out]
        sets = [[index] for index in indices] if self.separately else [indices]
        results = chain.from_iterable(self._denoise(series, members, level, noise_map) for members in sets)
        for index, volume in enumerate(series.volumes):
            if volume.left_out:
                source = series.read(index)
                yield Result(source, source, np.zeros(source.shape, np.float32))
            else:
                yield next(results)

    def _denoise(
        self, series: Series, indices: list[int], level: np.ndarray | None, noise_map: bool
    ) -> Iterator[Result]:
        """Volumes that belong together, on the grid that they were acquired on."""
        if not indices:
            return
        series = remembering(series)  # The volume that shows the grid is also the first to be denoised.
        grid = AcquiredGrid.find(series, indices, self.parameters.signed_share)
        if grid is None:
            yield from self._in_planes(series, indices, level, noise_map)
            return
        # The grid needs σ, and the result at full strength.
        coarse_level = None if level is None else grid.sampled(level)
        results = replace(self, strength=1)._in_planes(grid.series, indices, coarse_level, self._knows_noise)
        yield from map(self._weakened, map(grid.restored, indices, results))

    def _in_planes(
        self, series: Series, indices: list[int], level: np.ndarray | None, noise_map: bool
    ) -> Iterator[Result]:
        if self.thorough and len(indices) == 1 and is_isotropic(series):
            denoise = replace(self, strength=1)._in_slices
            mean = mean_over_planes(series, lambda cut: next(denoise(cut, indices, level, self._knows_noise)))
            yield self._weakened(mean)
            return
        planes = Planes.ONE_THOUGH_THOROUGH if self.thorough else Planes.ONE
        for result in self._in_slices(series, indices, level, noise_map):
            yield replace(result, planes=planes)

    def _in_slices(
        self, series: Series, indices: list[int], level: np.ndarray | None, noise_map: bool
    ) -> Iterator[Result]:
        if self._is_joint(series, indices):
            from coil2coil.denoising.joint.series import denoise_series

            for result in denoise_series(series, indices, self.model, level, self.parameters, self.keep_floor):
                yield self._weakened(result)
            return
        for index in indices:
            yield estimate(
                series.upright(series.read(index)),
                self.model,
                voxel_size=series.slicing.voxel_size,
                strength=self.strength,
                noise_level=None if level is None else series.upright(level),
                noise_map=noise_map,
            ).map(series.as_stored)

    def _is_joint(self, series: Series, indices: list[int]) -> bool:
        """The network alone does one magnitude volume. All else goes through `joint`, which imports SciPy."""
        if series.physics:
            return True
        if self.model.info.complex or not self._knows_noise:
            return False
        if len(indices) > 1 or series.is_complex or self.keep_floor:
            return True
        return negative_energy(series.read(indices[0])) > self.parameters.signed_energy

    def _weakened(self, result: Result) -> Result:
        if self.strength == 1:
            return result
        with np.errstate(invalid="ignore"):
            change = np.nan_to_num(result.image - result.source) * np.float32(self.strength)
        return replace(result, image=result.source + change)


def _within(mask: np.ndarray | None, result: Result) -> Result:
    return result if mask is None else replace(result, image=np.where(mask, result.image, result.source))
