"""Accounting for the spool's disk space, including what the outputs of its waiting series will need."""

import shutil
from contextlib import suppress
from pathlib import Path

from pydicom.dataset import Dataset

from coil2coil.errors import InputError
from coil2coil.formats.dicom import pixels, reading
from coil2coil.serve.series_folder import SeriesFolder

ADDED_BYTES_PER_FRAME = 2048
"""A bound on the attributes that a derived image gains: its derivation, its source and the contributing equipment."""
DISK_MARGIN_BYTES, DISK_MARGIN_SHARE = 64 * 2**20, 0.01
"""The smaller of the two stays free on the disk, so that a refusal can still be recorded."""


class DiskBudget:
    """The bytes that a spool uses and has reserved, against its `limit` and the free space on its disk."""

    def __init__(self, root: Path, limit: float) -> None:
        self.root, self.limit = root, limit
        self.used = 0  # bytes of instances, outputs and failures
        self.reserved: dict[SeriesFolder, int] = {}  # bytes for the outputs of each series that is still to be denoised

    def fits(self, n_bytes: float) -> bool:
        """Whether so many more bytes fit, both within the limit and on the disk."""
        needed = n_bytes + sum(self.reserved.values())
        return self.used + needed <= self.limit and needed <= free_on_disk(self.root)

    def recount(self) -> None:
        """Measure the bytes in use from the files themselves."""
        paths = (path for name in ("in", "out", "failed") for path in (self.root / name).rglob("[!.]*.dcm"))
        self.used = sum(path.stat().st_size for path in paths)


def free_on_disk(folder: Path) -> float:
    """Return the bytes that are free on a folder's disk, less the safety margin."""
    disk = shutil.disk_usage(folder)
    return disk.free - min(DISK_MARGIN_BYTES, DISK_MARGIN_SHARE * disk.total)


def output_size(header: Dataset, n_bytes: int) -> int:
    """Return the bytes to reserve for the output of an instance of `n_bytes`. Outputs are not compressed."""
    with suppress(InputError), reading.reporting_damage():  # a damaged instance has no output
        n_frames = pixels.n_frames(header)
        n_pixel_bytes = pixels.n_pixel_bytes(header)
        syntax = header.file_meta.TransferSyntaxUID
        is_compressed = syntax.is_compressed or syntax.is_deflated
        return n_bytes + (n_pixel_bytes if is_compressed else 0) + ADDED_BYTES_PER_FRAME * n_frames
    return 0


def output_size_of_series(series: SeriesFolder) -> int:
    """Return the bytes to reserve for the outputs of a whole series, taking each instance to be as its largest."""
    sizes = {path: path.stat().st_size for path in series.instances()}
    if not sizes:
        return 0
    largest = max(sizes, key=sizes.__getitem__)
    with suppress(InputError):
        return len(sizes) * output_size(reading.read(largest, pixels=False), sizes[largest])
    return 0
