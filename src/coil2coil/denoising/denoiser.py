"""The one door through which every image passes."""

from collections.abc import Iterator
from dataclasses import dataclass

from coil2coil import __version__
from coil2coil.denoising.model import Model
from coil2coil.denoising.stack import check_strength, estimate
from coil2coil.series.series import Provenance, Result, Series


@dataclass(frozen=True)
class Denoiser:
    """All that decides a result, and nothing else. Several threads may share one."""

    model: Model
    strength: float = 1.0

    def __post_init__(self) -> None:
        check_strength(self.strength)

    @property
    def provenance(self) -> Provenance:
        return Provenance(__version__, self.model.sha256, float(self.strength))

    def __call__(self, series: Series) -> Iterator[Result]:
        """A result for each volume in order, made when it is asked for."""
        return (self._volume(series, index) for index in range(len(series.volumes)))

    def _volume(self, series: Series, index: int) -> Result:
        source = series.read(index)
        if series.volumes[index].left_out:
            return Result(source, source)
        found = estimate(
            series.upright(source), self.model, voxel_size=series.slicing.voxel_size, strength=self.strength
        )
        return found.map(series.as_stored)
