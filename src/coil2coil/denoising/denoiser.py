"""The one door through which every image passes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat
from math import ceil, prod

import numpy as np

from coil2coil import __version__
from coil2coil.denoising.model import Model
from coil2coil.denoising.neighbours import reach
from coil2coil.denoising.stack import check_strength, estimate
from coil2coil.errors import InputError
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.region import Region
from coil2coil.series.series import Physics, Provenance, Result, Series

BLOCK_BYTES, BLOCK_VOLUMES = 480e6, (8, 256)
"""A long series is denoised in equal blocks of volumes, so that memory does not grow with its length."""


@dataclass(frozen=True)
class Denoiser:
    """All that decides a result, and nothing else. Several threads may share one."""

    model: Model
    strength: float = 1.0
    separately: bool = False
    mask: Region | None = None  # outside it nothing changes
    noise_level: NoiseLevel | None = None  # in place of the estimate
    keep_floor: bool = False

    def __post_init__(self) -> None:
        check_strength(self.strength)
        if self.noise_level and not self.model.takes_noise_level:
            raise InputError("this model cannot be told a noise level; leave out `noise_level`, or use the bundled one")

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
        )

    def check_noise_map(self) -> None:
        if "noise" not in self.model.outputs:
            raise InputError("this model gives no noise map; use the bundled one, or one fine-tuned from it")

    def __call__(self, series: Series, *, noise_map: bool = False) -> Iterator[Result]:
        """A result for each volume in order, made when it is asked for."""
        if noise_map and not series.physics:
            self.check_noise_map()
        within = self.mask.on(series) if self.mask else None
        results = self._evened(series, series.physics) if series.physics else self._plain(series, noise_map)
        return map(partial(_within, within), results)

    def _plain(self, series: Series, noise_map: bool) -> Iterator[Result]:
        indices = [index for index, volume in enumerate(series.volumes) if not volume.left_out]
        joint = self._together(series, indices)
        for index, volume in enumerate(series.volumes):
            if volume.left_out:
                source = series.read(index)
                yield Result(source, source, np.zeros(source.shape, np.float32))
            else:
                yield (next(joint) or self._alone(series, index, noise_map)).map(series.as_stored)

    def _evened(self, series: Series, physics: Callable[[int], Physics]) -> Iterator[Result]:
        """All volumes are divided alike, so that they still agree. The noise map is that of the physics."""
        from coil2coil.denoising.evened import alone, evening

        first, voxel_size = physics(0), series.slicing.voxel_size
        divisor = series.as_stored(
            evening(series.upright(first.image), series.upright(first.noise), related=bool(reach(voxel_size, 1)))
        )
        evened = replace(series, read=lambda index: physics(index).image / divisor, is_complex=True, physics=None)
        indices = list(range(len(series.volumes)))
        joint = repeat(None) if self.separately or len(indices) == 1 else self._together(evened, indices)
        for index in indices:
            if self.model.info.complex or not self.strength:
                result = self._alone(evened, index, False)
            else:
                network = partial(estimate, model=self.model, voxel_size=voxel_size)
                result = next(joint) or self._weakened(alone(series.upright(evened.read(index)), network))
            result, source = result.map(series.as_stored), series.read(index)
            if series.is_complex:
                image = source + (result.image - result.source) * divisor
            else:
                image = np.maximum(source + (np.abs(result.image) - np.abs(result.source)) * np.abs(divisor), 0)
            yield replace(
                result, source=source, image=image, noise=physics(index).noise, g_factor=physics(index).g_factor
            )

    def _alone(self, series: Series, index: int, noise_map: bool) -> Result:
        stack, voxel_size = series.upright(series.read(index)), series.slicing.voxel_size
        level = series.upright(self.noise_level.on(series)) if self.noise_level else None
        return estimate(
            stack, self.model, voxel_size=voxel_size, strength=self.strength, noise_level=level, noise_map=noise_map
        )

    def _together(self, series: Series, indices: list[int]) -> Iterator[Result | None]:
        able = "noise" in self.model.outputs and not self.model.info.complex
        if not (able and self.strength) or (not series.is_complex and (self.separately or len(indices) < 2)):
            yield from [None] * len(indices)
            return
        from coil2coil.denoising.together import together  # with SciPy, which one volume does not need

        most = np.clip(BLOCK_BYTES // (prod(series.shape) * (16 if series.is_complex else 4)), *BLOCK_VOLUMES)
        network = partial(estimate, model=self.model, voxel_size=series.slicing.voxel_size, noise_map=True)
        for block in np.array_split(indices, len(indices) if self.separately else ceil(len(indices) / most)):
            for result in together(lambda index: series.upright(series.read(index)), block.tolist(), network):
                yield result and self._weakened(result)

    def _weakened(self, result: Result) -> Result:
        with np.errstate(invalid="ignore"):
            change = np.nan_to_num(result.source - result.image) * np.float32(1 - self.strength)
        return replace(result, image=result.image + change)


def _within(mask: np.ndarray | None, result: Result) -> Result:
    return result if mask is None else replace(result, image=np.where(mask, result.image, result.source))
