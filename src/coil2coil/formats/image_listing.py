"""Listing the magnitude images in files and folders, with what their headers say of how they were acquired."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coil2coil.errors import InputError
from coil2coil.files import walk
from coil2coil.formats import bids, file_types
from coil2coil.formats.acquisition_matrix import with_sidecar_matrix
from coil2coil.formats.classify.sidecars import finding_from_metadata, vendor_denoising
from coil2coil.formats.json_sidecar import read_sidecar
from coil2coil.formats.volumes.data_files import source_files
from coil2coil.formats.volumes.volume_file import open_file
from coil2coil.hashing import digest
from coil2coil.privacy import scrubber
from coil2coil.series.series import Series, Volume

if TYPE_CHECKING:
    from coil2coil.formats.dicom.instance import Instance

PROTOCOL_FIELDS = (
    *("EchoTime", "RepetitionTime", "InversionTime", "FlipAngle", "PixelBandwidth", "NumberOfAverages"),
    *("ScanningSequence", "SequenceName", "ImageType", "ContrastBolusAgent", "InPlanePhaseEncodingDirection"),
    *("ParallelReductionFactorInPlane", "PhaseEncodingDirection", "CoilString", "PatientID"),
)
"""What decides an image's contrast and noise, as DICOM keywords and as the fields of a BIDS sidecar."""


@dataclass(frozen=True)
class StoredImage:
    """A volume file, or the volumes of a DICOM series that share one geometry.

    Attributes:
        name: For messages. It holds no identifier that the header gives for the patient.
        files: Where it is stored.
        series: Its volumes, which are read on demand.
        protocol: A hash that is equal for images of one person that were acquired alike.
    """

    name: str
    files: tuple[Path, ...]
    series: Series
    protocol: str


class SkippedFile(NamedTuple):
    """An image file that cannot be used. Its name holds no identifier that the header gives for the patient."""

    name: str
    reason: str


def files_below(paths: Iterable[Path]) -> list[Path]:
    """List the given files and those below the given folders, each once. Hidden files and folders are left out."""
    found: list[Path] = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
        if not path.is_dir():
            found.append(path)
            continue
        found += [file for file in walk([path]) if file.is_file() and not file.name.startswith(".")]
    return list(dict.fromkeys(found))


def list_images(files: Iterable[Path]) -> tuple[list[StoredImage], list[SkippedFile]]:
    """Return the magnitude images among `files`, and the image files that cannot be used."""
    files = list(files)
    finder = SidecarFinder()
    images: list[StoredImage] = []
    skipped: list[SkippedFile] = []
    for path in filter(file_types.is_volume_file, files):
        try:
            images.append(_volume_file(path, finder))
        except InputError as error:
            skipped.append(SkippedFile(scrubbed_path(path), str(error)))
    instances = read_headers(files)
    for paths in by_series(instances):
        found = list(_dicom_series({path: instances[path] for path in paths}))
        skip_reasons = [instances[path].skip_reason for path in paths if instances[path].skip_reason]
        images += found
        if skip_reasons and not found:
            skipped.append(SkippedFile(scrubbed_path(paths[0]), str(skip_reasons[0])))
    return images, skipped


def read_headers(files: Iterable[Path]) -> dict[Path, "Instance"]:
    """Describe the DICOM objects among `files`. One whose header cannot be parsed is left out."""
    instances = {}
    for path in filter(file_types.is_dicom, files):
        from coil2coil.formats.dicom.instance import describe_file  # only now, since importing pydicom is slow

        with suppress(InputError):
            instances[path] = describe_file(path)
    return instances


def by_series(instances: Mapping[Path, "Instance"]) -> list[list[Path]]:
    """Group files by their DICOM series, in the order of the series' numbers."""
    files = defaultdict(list)
    for path, instance in instances.items():
        files[instance.series].append(path)
    return sorted(files.values(), key=lambda paths: instances[paths[0]].series_number or 0)


class SidecarFinder:
    """Finds a volume file's sidecars, with those that it inherits in a BIDS data set. It lists each folder once."""

    def __init__(self) -> None:
        self._neighbours = cache(bids.CompanionFiles)

    def paths(self, image: Path, ending: str) -> list[Path]:
        """Return the image's sidecars with this ending, the most general first."""
        image = image.absolute()
        root = next((folder for folder in image.parents if (folder / bids.DESCRIPTION).is_file()), None)
        return self._neighbours(root).sidecars(image, ending)

    def fields(self, image: Path) -> dict[str, Any]:
        """Merge the fields of the image's JSON sidecars, of which the most specific takes precedence."""
        return {key: value for path in self.paths(image, ".json") for key, value in read_sidecar(path).fields().items()}


def open_on_demand(path: Path) -> Series:
    """Return a volume file's series in a form that keeps no file open and no voxel in memory."""

    def read(index: int) -> np.ndarray:
        with open_file(path).open() as series:
            return series.read(index)

    with open_file(path).open() as series:
        return replace(series, read=read)


def scrubbed_path(path: Path) -> str:
    """Return an image file's path with the patient's identifiers blanked, since exports are often named after them."""
    return _scrubber(path)(str(path))


def _scrubber(path: Path) -> Callable[[str], str]:
    """Make a function that blanks the identifiers in an image's DICOM header or JSON sidecar."""
    if file_types.is_volume_file(path):
        sidecar = bids.beside(path, ".json")
        return scrubber(read_sidecar(sidecar).identifiers if sidecar.is_file() else ())
    from coil2coil.formats.dicom.identifiers import identifiers_from_bytes

    return scrubber(identifiers_from_bytes(path))


def _volume_file(path: Path, finder: SidecarFinder) -> StoredImage:
    """Describe a volume file. Raises InputError if it is no magnitude image or was already denoised."""
    file = open_file(path)
    fields = finder.fields(path)
    sidecars = [(bids.beside(path, ".json"), fields)]
    if file.is_ours:
        raise InputError("already denoised by coil2coil; give the original")
    finding = None if file.is_complex else finding_from_metadata(path, sidecars)
    if file.skip_reason:
        raise InputError(str(file.skip_reason))
    if evidence := finding or vendor_denoising(path, sidecars):
        raise InputError(evidence.cause)
    series = with_sidecar_matrix(open_on_demand(path), fields)
    if tables := finder.paths(path, ".bval"):
        b_values = _b_values(tables[-1], len(series.volumes))
        series = replace(series, volumes=[Volume(b_value=b_value) for b_value in b_values])
    entities = bids.entities(path.name) if path.name.startswith("sub-") else {}
    protocol = digest(
        entities={key: value for key, value in entities.items() if key != "run"},
        fields=[fields.get(key) for key in PROTOCOL_FIELDS],
    )
    return StoredImage(scrubbed_path(path), tuple(source_files(path)), series, protocol)


def _b_values(table: Path, n_volumes: int) -> list[float]:
    """Read an FSL .bval file, which must give one value for each volume."""
    with suppress(ValueError):
        b_values = [float(word) for word in table.read_text().replace(",", " ").split()]
        if len(b_values) == n_volumes:
            return b_values
    raise InputError(f"its .bval file does not give {n_volumes} numbers; mend that file")


def _dicom_series(instances: Mapping[Path, "Instance"]) -> Iterator[StoredImage]:
    """Describe each group of magnitude volumes in the files of one DICOM series."""
    from coil2coil.formats.dicom.reading import reporting_damage
    from coil2coil.formats.dicom.series import DicomSeries

    paths = {instance: path for path, instance in instances.items()}
    dicom = DicomSeries(list(instances.values()))
    dicom.close()
    for group in dicom.groups:
        files = tuple(dict.fromkeys(paths[one.instance] for stack in group for one in stack))
        first = group[0][0]
        with reporting_damage():
            header = first.instance.load()
            header.pop("PerFrameFunctionalGroupsSequence", None)  # Enhanced MR has its protocol in the shared groups
            fields = [str(element.value) for element in header.iterall() if element.keyword in PROTOCOL_FIELDS]
        protocol = digest(fields=fields, patient=first.instance.patient, coil=first.labels.coil)
        name = _scrubber(files[0])(f"{files[0].parent} (series {first.instance.series_number})")
        yield StoredImage(name, files, dicom.series(group), protocol)
