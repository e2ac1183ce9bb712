"""A NIfTI file, or one of its kin, with what its header and its sidecars say."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import Skip
from coil2coil.formats.classify.sidecars import asl_findings
from coil2coil.formats.classify.values import finding_from_values
from coil2coil.formats.volume_file import VolumeFile, open_file
from coil2coil.identity import digest
from coil2coil.series.limits import KEPT_BYTES
from coil2coil.series.series import Product, Series
from coil2coil.study.jobs.base import cost_of_denoising
from coil2coil.study.jobs.volume_source import OpenVolumes, VolumeSource
from coil2coil.study.workers import Cost

MOST_LISTED_VOLUMES = 8


@dataclass(frozen=True, eq=False)
class ImageSource(VolumeSource):
    shape: tuple[int, ...]
    affine: np.ndarray | None
    is_complex: bool
    fields: Mapping[str, Any]  # of its JSON sidecars
    assume_magnitude: bool = False
    asl_context: Path | None = None
    b_values: Path | None = None
    noise_scan: Path | None = None  # of its run
    phase_reason: str | None = None  # for a phase image, why it is skipped unless it is denoised with its magnitude
    sidecars: Mapping[Path, bytes] = field(default_factory=dict)

    @property
    def n_volumes(self) -> int:
        return prod(self.shape[3:])

    @property
    def is_in_radians(self) -> bool:
        return self.fields.get("Units") == "rad"

    @property
    def outputs(self) -> Mapping[Product, Path]:
        """A phase shares its magnitude's noise map."""
        products = [one for one in self.entry.outputs if not (self.phase_reason and one is Product.NOISE)]
        return {product: self.entry.outputs[product] for product in products}

    @property
    def sidecar_paths(self) -> Sequence[Path]:
        return list(self.sidecars)

    @property
    def cost(self) -> Cost:
        n_parts = 2 if self.is_complex else 1
        return cost_of_denoising(n_parts * prod(self.shape), n_parts * prod(self.shape[:3]))

    @contextmanager
    def open(self, denoiser: Denoiser) -> Iterator[OpenVolumes]:
        file = open_file(self.entry.source)
        with file.open() as stored:
            series = _kept(stored)
            voxels, n_not_finite, left_out = self._look_over(file, series)
            labels = zip(series.volumes, self._echo_times(series), self._b_values(series), strict=True)
            volumes = [
                replace(volume, left_out=left_out.get(index), echo_time=echo_time, b_value=b_value)
                for index, (volume, echo_time, b_value) in enumerate(labels)
            ]
            labelled, notes = replace(series, volumes=volumes), _passed_through(left_out)
            yield OpenVolumes(file, labelled, [voxels], file.content(), self.sidecars, notes, n_not_finite)

    def _look_over(self, file: VolumeFile, series: Series) -> tuple[str, int, dict[int, str]]:
        """A hash of the voxels, the number that are not finite, and the reason for each volume that is no magnitude."""
        count, left_out = len(series.volumes), {}
        is_judged = not (self.assume_magnitude or self.phase_reason)
        if is_judged:
            in_table = asl_findings(self.asl_context, count) if self.asl_context else {}
            left_out = {index: str(reason) for index, reason in {**file.left_out, **in_table}.items()}
        values, n_not_finite = hashlib.sha256(), 0
        for index, volume in enumerate(map(series.read, range(count))):
            for plane in volume:
                values.update(np.ascontiguousarray(plane).data)
            n_not_finite += volume.size - int(np.count_nonzero(np.isfinite(volume)))
            if is_judged and index not in left_out and (finding := finding_from_values(volume)):
                left_out[index] = str(finding)
        if len(left_out) == count:
            raise Skip(left_out[0])
        place = [None if part is None else part.tolist() for part in (series.steps, series.origin)]
        facts = {"shape": series.shape, "place": place, "left_out": sorted(left_out), "radians": self.is_in_radians}
        return digest(values=values.hexdigest(), **facts), n_not_finite, left_out

    def _echo_times(self, series: Series) -> list[float | None]:
        """In ms. A sidecar gives them in seconds, for the whole file or for each volume."""
        stated = self.fields.get("EchoTime")
        seconds = _one_for_each(stated if isinstance(stated, list) else [stated] * len(series.volumes), series)
        return [1000 * time for time in seconds] if seconds else [volume.echo_time for volume in series.volumes]

    def _b_values(self, series: Series) -> list[float | None]:
        words = self.b_values.read_bytes().decode("utf-8-sig", "replace").split() if self.b_values else []
        return list(_one_for_each(words, series) or (volume.b_value for volume in series.volumes))


def _kept(series: Series) -> Series:
    """The series is looked over, denoised and drawn, and one that fits in memory is read only once for all that."""
    n_bytes = len(series.volumes) * prod(series.shape) * (8 if series.is_complex else 4)
    return replace(series, read=cache(series.read)) if n_bytes <= KEPT_BYTES else series


def _one_for_each(values: Sequence[Any], series: Series) -> list[float]:
    """The values as numbers. They only label a plot, so none is given unless each volume has a finite one."""
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if len(numbers) == len(series.volumes) and np.isfinite(numbers).all() else []


def _passed_through(left_out: Mapping[int, str]) -> list[str]:
    notes = []
    for reason in set(left_out.values()):
        indices = [str(index) for index in sorted(left_out) if left_out[index] == reason]
        listed = [*indices[:MOST_LISTED_VOLUMES], "..."] if len(indices) > MOST_LISTED_VOLUMES else indices
        notes.append(f"passed through unchanged, volume {', '.join(listed)} (from 0): {reason}")
    return notes
