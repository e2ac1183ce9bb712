"""The `Denoiser`, which turns a `Series` into a `Result` for each volume. Every image passes through it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from coil2coil import __version__
from coil2coil.denoising.acquired_grid import AcquiredGrid
from coil2coil.denoising.joint.parameters import JointParameters
from coil2coil.denoising.model import Model
from coil2coil.denoising.signed_data import NegativeValues, Signs, classify_signs
from coil2coil.denoising.stack import check_strength, estimate_stack
from coil2coil.denoising.three_planes import is_isotropic, mean_over_planes
from coil2coil.errors import InputError
from coil2coil.series.joining import cache_last_volume
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.region import Region
from coil2coil.series.series import Planes, Provenance, Result, Series


@dataclass(frozen=True)
class Denoiser:
    """A model with all the settings that decide a result. Several threads may share one.

    A call works from the outside in. It sets aside the volumes that are no images, moves interpolated ones to their
    acquired grid, chooses the plane or planes to cut slices in, and then runs the network or the joint denoiser.

    Attributes:
        model: The network.
        strength: The share s of the estimated noise that is removed: the result is y + s·(f(y) − y).
        separately: Whether each volume of a series is denoised on its own, and not jointly with the others.
        mask: The region outside which nothing changes.
        noise_level: A known σ, which replaces the estimate.
        keep_floor: Whether the Rician floor is left in, for a fit that models it.
        thorough: Whether a single isotropic volume is denoised in all three planes, and the results averaged.
        parameters: The joint denoiser's tuned numbers. Only benchmarks change them.
    """

    model: Model
    strength: float = 1.0
    separately: bool = False
    mask: Region | None = None
    noise_level: NoiseLevel | None = None
    keep_floor: bool = False
    thorough: bool = False
    parameters: JointParameters = field(default_factory=JointParameters)

    def __post_init__(self) -> None:
        check_strength(self.strength)
        if self.noise_level and not self.model.takes_noise_level:
            raise InputError("this model cannot be told a noise level; leave out `noise_level`, or use the bundled one")
        if self.keep_floor and not self._knows_noise:
            raise InputError("this model gives no noise level, which `keep_floor` needs; use the bundled one")

    @property
    def provenance(self) -> Provenance:
        """The record of these settings that is written with a result."""
        return Provenance(
            version=__version__,
            model=self.model.sha256,
            strength=float(self.strength),
            separately=self.separately,
            mask=self.mask.digest if self.mask else None,
            noise_level=self.noise_level.digest if self.noise_level else None,
            keep_floor=self.keep_floor,
            thorough=self.thorough,
        )

    @property
    def _knows_noise(self) -> bool:
        return self.noise_level is not None or "noise" in self.model.outputs

    def check_noise_map(self) -> None:
        """Raise InputError unless results for images can have a noise map."""
        if not self._knows_noise:
            raise InputError("this model gives no noise map; use the bundled one, or one fine-tuned from it")

    def __call__(self, series: Series, *, noise_map: bool = False) -> Iterator[Result]:
        """Return a result for each volume in order. Each is computed when it is asked for.

        Args:
            series: The volumes.
            noise_map: Whether every result must have a noise map. Some have one anyway.
        """
        if noise_map and not series.reconstruction_maps:
            self.check_noise_map()
        mask = self.mask.on_grid_of(series) if self.mask else None
        level = self.noise_level.on_grid_of(series) if self.noise_level else None
        return (_apply_mask(result, mask) for result in self._denoise_volumes(series, level, noise_map))

    def _denoise_volumes(self, series: Series, level: np.ndarray | None, noise_map: bool) -> Iterator[Result]:
        """Denoise the volumes that are images, together or separately, and pass the others through."""
        indices = [index for index, volume in enumerate(series.volumes) if not volume.skip_reason]
        groups = [[index] for index in indices] if self.separately else [indices]
        results = chain.from_iterable(self._on_acquired_grid(series, group, level, noise_map) for group in groups)
        for index, volume in enumerate(series.volumes):
            if volume.skip_reason:
                source = series.read(index)
                yield Result(source, source, np.zeros(source.shape, np.float32))
            else:
                yield next(results)

    def _on_acquired_grid(
        self, series: Series, indices: list[int], level: np.ndarray | None, noise_map: bool
    ) -> Iterator[Result]:
        """Denoise volumes that belong together, on the grid that they were acquired on."""
        if not indices:
            return
        series = cache_last_volume(series)  # The volume that shows the grid is also the first to be denoised.
        grid = AcquiredGrid.find(series, indices, self.model.threads)
        if grid is None:
            yield from self._in_planes(series, indices, level, noise_map)
            return
        # Going back to the exported grid needs σ, and the result at full strength.
        coarse_level = None if level is None else grid.sample_map(level)
        coarse = cache_last_volume(grid.series)
        results = replace(self, strength=1)._in_planes(coarse, indices, coarse_level, self._knows_noise)
        for index, result in zip(indices, results, strict=True):
            yield self._apply_strength(grid.to_exported_grid(index, result))

    def _in_planes(
        self, series: Series, indices: list[int], level: np.ndarray | None, noise_map: bool
    ) -> Iterator[Result]:
        """Denoise in all three planes where that was asked for and is possible, and else in the usual one."""
        if self.thorough and len(indices) == 1 and is_isotropic(series):
            denoise = replace(self, strength=1)._in_slices
            mean = mean_over_planes(series, lambda resliced: next(denoise(resliced, indices, level, self._knows_noise)))
            yield self._apply_strength(mean)
            return
        planes = Planes.ONE_THOUGH_THOROUGH if self.thorough else Planes.ONE
        for result in self._in_slices(series, indices, level, noise_map):
            yield replace(result, planes=planes)

    def _in_slices(
        self, series: Series, indices: list[int], level: np.ndarray | None, noise_map: bool
    ) -> Iterator[Result]:
        """Denoise in the series' own slices, with the joint denoiser or with the network alone."""
        if self._needs_joint_denoiser(series, indices):
            from coil2coil.denoising.joint.denoise_series import denoise_series  # It imports SciPy, which is slow.

            for result in denoise_series(series, indices, self.model, level, self.parameters, self.keep_floor):
                yield self._apply_strength(result)
            return
        for index in indices:
            result = estimate_stack(
                series.upright(series.read(index)),
                self.model,
                voxel_size=series.slicing.voxel_size,
                strength=self.strength,
                noise_level=None if level is None else series.upright(level),
                noise_map=noise_map,
            )
            yield result.map(series.as_stored)

    def _needs_joint_denoiser(self, series: Series, indices: list[int]) -> bool:
        """Say whether the data are more than one magnitude volume, and the model suits the joint denoiser."""
        if series.reconstruction_maps:
            return True
        if self.model.info.complex or not self._knows_noise:
            return False
        if len(indices) > 1 or series.is_complex or self.keep_floor:
            return True
        return classify_signs(NegativeValues.of(series.read(indices[0]))) is Signs.SIGNED_TISSUE

    def _apply_strength(self, result: Result) -> Result:
        """Scale the change in a result that was computed at full strength."""
        if self.strength == 1:
            return result
        with np.errstate(invalid="ignore"):
            change = np.nan_to_num(result.image - result.source) * np.float32(self.strength)
        return replace(result, image=result.source + change)


def _apply_mask(result: Result, mask: np.ndarray | None) -> Result:
    """Restore the source's values outside the mask."""
    return result if mask is None else replace(result, image=np.where(mask, result.image, result.source))
