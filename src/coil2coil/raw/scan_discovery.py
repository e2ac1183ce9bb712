"""Finding the multi-coil scans in files and folders: raw files, and sets of per-coil images."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from coil2coil.errors import InputError
from coil2coil.formats.file_types import is_dicom, is_volume_file
from coil2coil.formats.image_listing import SidecarFinder, SkippedFile, files_below, read_headers
from coil2coil.raw.layout import Layout
from coil2coil.raw.per_coil_images import find_coil_images
from coil2coil.raw.readers import data_file, is_raw
from coil2coil.raw.scan import Scan
from coil2coil.raw.scan_source import ScanSource

NONE_FOUND = "found no raw files; give twix, ISMRMRD, fastMRI, cfl, npy, npz or mat files with several coils"
ONLY_IMAGES = (
    "found images but no coil data; give raw files, or the magnitude and phase of every coil, "
    "or pass `repeats=True` for scans that were acquired twice or more"
)
NO_PHASE = "its per-coil images lack their phase, which tells the noise from the signal; export the phase images too"


@dataclass(frozen=True)
class FoundScans:
    sources: list[ScanSource]
    skipped: list[SkippedFile]  # the sets of per-coil images that cannot be used


def find_scans(sources: Iterable[Any], layout: Layout) -> FoundScans:
    """Find the scans among files, folders and `Scan`s. A named file that is no image is taken for a raw file."""
    sources = list(sources)
    if not all(isinstance(source, str | Path | Scan) for source in sources):
        raise InputError("coil data are given as a path or a coil2coil.Scan; for repeated images, pass `repeats=True`")
    named = [data_file(Path(source)) for source in sources if not isinstance(source, Scan)]
    files = list(dict.fromkeys(map(data_file, files_below(named))))
    images = dict.fromkeys(path for path in files if not is_raw(path) and (is_volume_file(path) or is_dicom(path)))
    raw_files = [path for path in files if path not in images and (is_raw(path) or path in named)]
    finder = SidecarFinder()
    fields = {}
    for path in filter(is_volume_file, images):
        with suppress(InputError):  # most images in a folder of raw files have nothing to do with them
            fields[path] = finder.fields(path)
    sets = find_coil_images(fields, read_headers(images))
    found = [
        *(ScanSource.of_file(path, layout) for path in raw_files),
        *(one.source for one in sets if one.has_phase),
        *(ScanSource.in_memory(scan, number) for number, scan in enumerate(sources) if isinstance(scan, Scan)),
    ]
    skipped = [SkippedFile(one.source.name, NO_PHASE) for one in sets if not one.has_phase]
    if found:
        return FoundScans(found, skipped)
    if skipped:
        raise InputError(f"{skipped[0].name}: {skipped[0].reason}")
    raise InputError(ONLY_IMAGES if images else NONE_FOUND)
