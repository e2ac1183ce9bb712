"""Reading ISMRMRD (MRD) acquisitions, from an HDF5 file or from a stream.

Reference: Inati et al., Magn Reson Med 77:411, 2017.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.kspace_assembly import assemble, with_noise
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.readers.readout_table import EARLIER_NOISE_SCAN, LoadReadouts, Readouts
from coil2coil.raw.scan import Scan


class Flag(IntEnum):
    """The acquisition flags that matter here, with the names and bit numbers of ismrmrd.h, which count from 1."""

    NOISE_MEASUREMENT = 19
    PARALLEL_CALIBRATION = 20
    PARALLEL_CALIBRATION_AND_IMAGING = 21
    REVERSE = 22
    NAVIGATION_DATA = 23
    PHASECORR_DATA = 24
    HPFEEDBACK_DATA = 26
    DUMMYSCAN_DATA = 27
    RTFEEDBACK_DATA = 28
    SURFACECOILCORRECTIONSCAN_DATA = 29
    PHASE_STABILIZATION_REFERENCE = 30
    PHASE_STABILIZATION = 31


_NOT_IMAGE = (
    Flag.NOISE_MEASUREMENT,
    Flag.NAVIGATION_DATA,
    Flag.PHASECORR_DATA,
    Flag.HPFEEDBACK_DATA,
    Flag.DUMMYSCAN_DATA,
    Flag.RTFEEDBACK_DATA,
    Flag.PHASE_STABILIZATION_REFERENCE,
    Flag.PHASE_STABILIZATION,
)
_VOLUME_COUNTERS = ("repetition", "set", "phase", "contrast")
_ACQUISITIONS_PER_READ = 1024  # HDF5 reads the samples along with the headers, so this bounds the memory


class _Measurement(NamedTuple):
    header: MrdHeader
    heads: np.ndarray  # the acquisition headers, as a structured array
    load: LoadReadouts


class _Table(NamedTuple):
    readouts: Readouts
    encoding_space: int  # the one that most image readouts refer to


class _NoiseSource(NamedTuple):
    path: Path
    group: str
    description: str


def _groups(file: h5py.File) -> list[str]:
    """List the groups that hold acquisitions, in the order of measurement: dataset_2 comes before dataset_10."""
    groups = [
        name
        for name, group in file.items()
        if isinstance(group, h5py.Group)
        and isinstance(group.get("data"), h5py.Dataset)
        and "head" in (group["data"].dtype.names or ())
    ]
    return sorted(groups, key=lambda name: (name == "dataset", len(name), name))


def find_group(file: h5py.File) -> str | None:
    """Find the group of the imaging scan. It is the last, since converters write adjustments first."""
    return next(reversed(_groups(file)), None)


def read(path: Path, group: str, layout: Layout) -> Scan:
    with h5py.File(path) as file:
        earlier = _groups(file)[:-1]
    return from_file(path, *_read_group(path, group), layout, earlier)


def from_file(
    path: Path, header: MrdHeader, heads: np.ndarray, load: LoadReadouts, layout: Layout, earlier: Sequence[str] = ()
) -> Scan:
    """Make a scan from a file's acquisitions, and look for a noise scan elsewhere if they include none.

    That may be in one of the `earlier` groups, or in the neighbouring file that the header names as a dependency.
    """
    scan, readouts = from_readouts(header, heads, load, layout.with_sequence_beside(path))
    sources = [_NoiseSource(path, group, EARLIER_NOISE_SCAN) for group in reversed(earlier)]
    wanted = header.text("measurementInformation/measurementDependency[dependencyType='Noise']/measurementID")
    if scan.noise is None and wanted:
        found = _measurements_in(path.parent.resolve(), path.parent.stat().st_mtime_ns).get(wanted)
        if found:
            sources.append(found)
    for source in sources:
        if scan.noise is None:
            measurement = _read_group(source.path, source.group)
            noise_readouts = _table(measurement.heads, measurement.load).readouts
            scan = with_noise(scan, noise_readouts.noise(readouts, source.description))
    return scan


def is_siemens(header: MrdHeader) -> bool:
    return "siemens" in header.text("acquisitionSystemInformation/systemVendor").lower()


def from_readouts(
    header: MrdHeader, heads: np.ndarray, load: LoadReadouts, layout: Layout | None = None
) -> tuple[Scan, Readouts]:
    """Make a scan from the acquisition headers `heads` of a file or a connection, and return its readouts too."""
    table = _table(heads, load)
    readouts = table.readouts
    if is_siemens(header):  # the converter keeps Siemens' samples and vectors as they are
        readouts = readouts.against_gradients()
    return assemble("ISMRMRD", readouts, header.encoding(table.encoding_space), layout=layout), readouts


def _read_group(path: Path, group: str) -> _Measurement:
    """Read a group's XML and acquisition headers. The samples are read when they are asked for."""
    with h5py.File(path) as file:
        header = MrdHeader(file[group].get("xml"))
        data = file[group]["data"]
        starts = range(0, len(data) or 1, _ACQUISITIONS_PER_READ)
        heads = np.concatenate([data[start : start + _ACQUISITIONS_PER_READ]["head"].copy() for start in starts])

    def load(indices: np.ndarray) -> list[np.ndarray]:
        with h5py.File(path) as file:
            entries = file[group]["data"][indices]
        shapes = zip(heads["active_channels"][indices], heads["number_of_samples"][indices], strict=True)
        return [
            np.asarray(values, np.float32).view(np.complex64).reshape(shape)
            for values, shape in zip(entries["data"], shapes, strict=True)
        ]

    return _Measurement(header, heads, load)


def _table(heads: np.ndarray, load: LoadReadouts) -> _Table:
    """Sort the acquisitions into image, reference and noise readouts, by their flags."""

    def flag(*numbers: Flag) -> np.ndarray:
        return heads["flags"] & np.uint64(sum(1 << (number - 1) for number in numbers)) != 0

    # siemens_to_ismrmrd marks ordinary lines as surface-coil corrections. True ones never come alone.
    useful = ~flag(*_NOT_IMAGE)
    if (useful & ~flag(Flag.SURFACECOILCORRECTIONSCAN_DATA) & ~flag(Flag.PARALLEL_CALIBRATION)).any():
        useful &= ~flag(Flag.SURFACECOILCORRECTIONSCAN_DATA)
    is_image = useful & (~flag(Flag.PARALLEL_CALIBRATION) | flag(Flag.PARALLEL_CALIBRATION_AND_IMAGING))
    space = int(np.bincount(heads["encoding_space_ref"][is_image], minlength=1).argmax())
    counters = heads["idx"]
    readouts = Readouts(
        is_image=is_image & (heads["encoding_space_ref"] == space),
        is_reference=useful & flag(Flag.PARALLEL_CALIBRATION, Flag.PARALLEL_CALIBRATION_AND_IMAGING),
        is_noise=flag(Flag.NOISE_MEASUREMENT),
        is_phase_correction=flag(Flag.PHASECORR_DATA),
        is_reversed=flag(Flag.REVERSE),
        line=counters["kspace_encode_step_1"].astype(int),
        partition=counters["kspace_encode_step_2"].astype(int),
        slice=counters["slice"].astype(int),
        volume=np.column_stack([counters[name] for name in _VOLUME_COUNTERS]),
        average=counters["average"].astype(int),
        segment=counters["segment"].astype(int),
        n_coils=heads["active_channels"].astype(int),
        n_samples=heads["number_of_samples"].astype(int),
        centre_sample=heads["center_sample"].astype(int),
        discard_before=heads["discard_pre"].astype(int),
        discard_after=heads["discard_post"].astype(int),
        dwell=heads["sample_time_us"].astype(float),
        position=heads["position"].astype(float),
        directions=np.stack([heads["read_dir"], heads["phase_dir"], heads["slice_dir"]], axis=1).astype(float),
        load=load,
        repetition_column=_VOLUME_COUNTERS.index("repetition"),
    )
    return _Table(readouts, space)


@lru_cache(maxsize=4)
def _measurements_in(folder: Path, changed: int) -> dict[str, _NoiseSource]:
    """Each ISMRMRD file of a folder by its measurement's ID. `changed` only keeps the cache fresh."""
    found = {}
    for path in sorted(folder.iterdir()):
        try:
            with h5py.File(path) as file:
                if (group := find_group(file)) is not None:
                    identifier = MrdHeader(file[group].get("xml")).text("measurementInformation/measurementID")
                    found[identifier] = _NoiseSource(path, group, "the noise scan in a neighbouring file")
        except OSError:
            continue
    return found
