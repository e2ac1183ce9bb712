"""A volume file, such as a NIfTI image, as the source of a job, with what its header and its sidecars say."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.errors import Skip
from coil2coil.formats.acquisition_matrix import with_sidecar_matrix
from coil2coil.formats.classify.sidecars import asl_findings
from coil2coil.formats.classify.values import finding_from_values
from coil2coil.formats.volumes.volume_file import VolumeFile, open_file
from coil2coil.hashing import digest
from coil2coil.series.limits import MAX_CACHED_BYTES
from coil2coil.series.series import Product, Series
from coil2coil.study.jobs.base import cost_of_denoising
from coil2coil.study.jobs.volume_source import OpenVolumes, VolumeSource
from coil2coil.study.workers import Cost

MAX_LISTED_VOLUMES = 8
"""A note lists at most this many of the volumes that were passed through."""
MILLISECONDS_PER_SECOND = 1000


class _Inspection(NamedTuple):
    """What a first pass over a file's voxels finds."""

    digest: str  # a hash of the voxels and of all that decides what they mean
    n_not_finite: int
    left_out: dict[int, str]  # by index, why a volume is not a magnitude image


@dataclass(frozen=True, eq=False)
class ImageSource(VolumeSource):
    """An image file that holds whole volumes, as its header and its sidecars describe it."""

    shape: tuple[int, ...]  # (x, y, z), followed by any axes that count volumes
    affine: np.ndarray | None
    is_complex: bool
    fields: Mapping[str, Any]  # of its JSON sidecars
    assume_magnitude: bool = False
    asl_context: Path | None = None  # the table that says what each volume of an ASL series is
    b_values: Path | None = None  # its .bval file
    noise_scan: Path | None = None  # of its run
    phase_reason: str | None = None  # for a phase image, why it is skipped unless it is denoised with its magnitude
    sidecars: Mapping[Path, bytes] = field(default_factory=dict)  # the files to write beside its outputs

    @property
    def volume_shape(self) -> tuple[int, ...]:
        return self.shape[:3]

    @property
    def n_volumes(self) -> int:
        return prod(self.shape[3:])

    @property
    def is_in_radians(self) -> bool:
        return self.fields.get("Units") == "rad"

    @property
    def outputs(self) -> Mapping[Product, Path]:
        """The path of each product. A phase image has no noise map, since it shares that of its magnitude."""
        products = [one for one in self.entry.outputs if not (self.phase_reason and one is Product.NOISE)]
        return {product: self.entry.outputs[product] for product in products}

    @property
    def sidecar_paths(self) -> Sequence[Path]:
        return list(self.sidecars)

    @property
    def cost(self) -> Cost:
        n_parts = 2 if self.is_complex else 1
        return cost_of_denoising(n_parts * prod(self.shape), n_parts * prod(self.volume_shape))

    @contextmanager
    def open(self, denoiser: Denoiser) -> Iterator[OpenVolumes]:
        file = open_file(self.entry.source)
        with file.open() as stored:
            series = _cached(with_sidecar_matrix(stored, self.fields))
            found = self._inspect(file, series, denoiser.model.threads)
            labels = zip(series.volumes, self._echo_times(series), self._b_values(series), strict=True)
            volumes = [
                replace(volume, skip_reason=found.left_out.get(index), echo_time=echo_time, b_value=b_value)
                for index, (volume, echo_time, b_value) in enumerate(labels)
            ]
            yield OpenVolumes(
                file,
                replace(series, volumes=volumes),
                shares=[found.digest],
                header=file.content_hash(),
                sidecars=self.sidecars,
                notes=_passed_through_notes(found.left_out),
                n_not_finite=found.n_not_finite,
            )

    def _inspect(self, file: VolumeFile, series: Series, threads: int) -> _Inspection:
        """Read every volume once, to hash the file, count its non-finite voxels, and find the volumes to leave out.

        A volume is left out if it is no magnitude image, by the header, an ASL context table or the values.

        Raises:
            Skip: If all volumes are left out.
        """
        count = len(series.volumes)
        left_out = {}
        is_classified = not (self.assume_magnitude or self.phase_reason)
        if is_classified:
            in_table = asl_findings(self.asl_context, count) if self.asl_context else {}
            left_out = {index: str(reason) for index, reason in {**file.skipped_volumes, **in_table}.items()}
        values = hashlib.sha256()
        n_not_finite = 0
        for index, volume in enumerate(_read_ahead(series, threads)):
            for plane in volume:
                values.update(np.ascontiguousarray(plane).data)
            n_not_finite += volume.size - int(np.count_nonzero(np.isfinite(volume)))
            if is_classified and index not in left_out and (finding := finding_from_values(volume)):
                left_out[index] = str(finding)
        if len(left_out) == count:
            raise Skip(left_out[0])
        place = [None if part is None else part.tolist() for part in (series.steps, series.origin)]
        facts = {"shape": series.shape, "place": place, "left_out": sorted(left_out), "radians": self.is_in_radians}
        counts = zip(series.acquisition_matrix, series.shape, strict=True)
        acquired_shape = tuple(stated or size for stated, size in counts)
        if acquired_shape != series.shape:  # An interpolated image is denoised on the grid that it was acquired on.
            facts["acquired_shape"] = acquired_shape
        return _Inspection(digest(values=values.hexdigest(), **facts), n_not_finite, left_out)

    def _echo_times(self, series: Series) -> list[float | None]:
        """Return each volume's echo time in ms. A sidecar gives it in seconds, for the file or for each volume."""
        stated = self.fields.get("EchoTime")
        seconds = _one_for_each(stated if isinstance(stated, list) else [stated] * len(series.volumes), series)
        return (
            [MILLISECONDS_PER_SECOND * time for time in seconds]
            if seconds
            else [volume.echo_time for volume in series.volumes]
        )

    def _b_values(self, series: Series) -> list[float | None]:
        """Return each volume's b-value in s/mm², from the .bval file or else from the header."""
        words = self.b_values.read_bytes().decode("utf-8-sig", "replace").split() if self.b_values else []
        return list(_one_for_each(words, series) or (volume.b_value for volume in series.volumes))


def _cached(series: Series) -> Series:
    """Keep each volume once it is read, if all fit in `MAX_CACHED_BYTES`, so that the file is read only once."""
    voxel_bytes = np.dtype(np.complex64 if series.is_complex else np.float32).itemsize
    n_bytes = len(series.volumes) * prod(series.shape) * voxel_bytes
    return replace(series, read=cache(series.read)) if n_bytes <= MAX_CACHED_BYTES else series


def _read_ahead(series: Series, threads: int) -> Iterator[np.ndarray]:
    """Yield each volume in order. With a thread to spare, the next one is inflated meanwhile."""
    volume = series.read(0)
    with ThreadPoolExecutor(1) as reader:
        for index in range(1, len(series.volumes)):
            coming = reader.submit(series.read, index)
            if threads == 1:
                coming.result()
            yield volume
            volume = coming.result()
    yield volume


def _one_for_each(values: Sequence[Any], series: Series) -> list[float]:
    """Return the values as numbers if there is a finite one for each volume, and otherwise an empty list."""
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if len(numbers) == len(series.volumes) and np.isfinite(numbers).all() else []


def _passed_through_notes(left_out: Mapping[int, str]) -> list[str]:
    """Write one note for each reason why volumes were passed through unchanged."""
    notes = []
    for reason in set(left_out.values()):
        indices = [str(index) for index in sorted(left_out) if left_out[index] == reason]
        listed = [*indices[:MAX_LISTED_VOLUMES], "..."] if len(indices) > MAX_LISTED_VOLUMES else indices
        notes.append(f"passed through unchanged, volume {', '.join(listed)} (from 0): {reason}")
    return notes
