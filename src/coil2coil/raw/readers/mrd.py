"""ISMRMRD (MRD) in HDF5."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np

from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.mrd_header import MrdHeader
from coil2coil.raw.readers.readout_table import Readouts
from coil2coil.raw.readers.readouts import assemble, with_noise
from coil2coil.raw.scan import Scan

# The standard's flag numbers, which count from 1.
_NOISE, _CALIBRATION, _CALIBRATION_AND_IMAGING, _REVERSE, _PHASE_CORRECTION = 19, 20, 21, 22, 24
_NOT_IMAGE = (_NOISE, 23, _PHASE_CORRECTION, 26, 27, 28, 30, 31)  # navigators, feedback, dummies and phase scans
_SURFACE_COIL = 29
_VOLUME_COUNTERS = ("repetition", "set", "phase", "contrast")

Load = Callable[[np.ndarray], list[np.ndarray]]


def _groups(file: h5py.File) -> list[str]:
    """Those that hold acquisitions, in the order of their measurements: dataset_2 comes before dataset_10."""
    groups = [
        name
        for name, group in file.items()
        if isinstance(group, h5py.Group)
        and isinstance(group.get("data"), h5py.Dataset)
        and "head" in (group["data"].dtype.names or ())
    ]
    return sorted(groups, key=lambda name: (name == "dataset", len(name), name))


def find_group(file: h5py.File) -> str | None:
    """The last one: converters write adjustments first."""
    return next(reversed(_groups(file)), None)


def read(path: Path, group: str, layout: Layout) -> Scan:
    with h5py.File(path) as file:
        earlier = _groups(file)[:-1]
    return from_file(path, *_read_group(path, group), layout, earlier)


def from_file(
    path: Path, header: MrdHeader, heads: np.ndarray, load: Load, layout: Layout, earlier: Sequence[str] = ()
) -> Scan:
    """With the noise scan of an `earlier` group, or of the file beside it that the header names."""
    scan, readouts = from_readouts(header, heads, load, layout.with_sequence_beside(path))
    sources = [(path, group, "the noise scan of an earlier measurement") for group in reversed(earlier)]
    wanted = header.text("measurementInformation/measurementDependency[dependencyType='Noise']/measurementID")
    if scan.noise is None and wanted:
        found = _measurements_in(path.parent.resolve(), path.parent.stat().st_mtime_ns).get(wanted)
        sources += [(*found, "the noise scan in a neighbouring file")] if found else []
    for source, group, name in sources:
        if scan.noise is None:
            scan = with_noise(scan, _table(*_read_group(source, group)[1:])[0].noise(readouts, name))
    return scan


def is_siemens(header: MrdHeader) -> bool:
    return "siemens" in header.text("acquisitionSystemInformation/systemVendor").lower()


def from_readouts(
    header: MrdHeader, heads: np.ndarray, load: Load, layout: Layout | None = None
) -> tuple[Scan, Readouts]:
    """From the acquisitions of a file or a stream."""
    readouts, space = _table(heads, load)
    if is_siemens(header):  # the converter keeps Siemens' samples and vectors as they are
        readouts = readouts.against_gradients()
    return assemble("ISMRMRD", readouts, header.encoding(space), layout=layout), readouts


def _read_group(path: Path, group: str) -> tuple[MrdHeader, np.ndarray, Load]:
    with h5py.File(path) as file:
        header, data = MrdHeader(file[group].get("xml")), file[group]["data"]
        heads = np.concatenate([data[start : start + 1024]["head"].copy() for start in range(0, len(data) or 1, 1024)])

    def load(indices: np.ndarray) -> list[np.ndarray]:
        with h5py.File(path) as file:
            entries = file[group]["data"][indices]
        shapes = zip(heads["active_channels"][indices], heads["number_of_samples"][indices], strict=True)
        return [
            np.asarray(values, np.float32).view(np.complex64).reshape(shape)
            for values, shape in zip(entries["data"], shapes, strict=True)
        ]

    return header, heads, load


def _table(heads: np.ndarray, load: Load) -> tuple[Readouts, int]:
    """The readouts, and the encoding space of the image."""

    def flag(*numbers: int) -> np.ndarray:
        return heads["flags"] & np.uint64(sum(1 << (number - 1) for number in numbers)) != 0

    # siemens_to_ismrmrd marks ordinary lines as surface-coil corrections. True ones never come alone.
    useful = ~flag(*_NOT_IMAGE)
    if (useful & ~flag(_SURFACE_COIL) & ~flag(_CALIBRATION)).any():
        useful &= ~flag(_SURFACE_COIL)
    is_image = useful & (~flag(_CALIBRATION) | flag(_CALIBRATION_AND_IMAGING))
    space = int(np.bincount(heads["encoding_space_ref"][is_image], minlength=1).argmax())
    counters = heads["idx"]
    readouts = Readouts(
        is_image=is_image & (heads["encoding_space_ref"] == space),
        is_reference=useful & flag(_CALIBRATION, _CALIBRATION_AND_IMAGING),
        is_noise=flag(_NOISE),
        is_phase_correction=flag(_PHASE_CORRECTION),
        is_reversed=flag(_REVERSE),
        line=counters["kspace_encode_step_1"].astype(int),
        partition=counters["kspace_encode_step_2"].astype(int),
        slice=counters["slice"].astype(int),
        volume=np.column_stack([counters[name] for name in _VOLUME_COUNTERS]),
        repeat=np.column_stack([counters["average"], counters["segment"]]),
        n_coils=heads["active_channels"].astype(int),
        n_samples=heads["number_of_samples"].astype(int),
        centre_sample=heads["center_sample"].astype(int),
        discard=np.column_stack([heads["discard_pre"], heads["discard_post"]]).astype(int),
        dwell=heads["sample_time_us"].astype(float),
        position=heads["position"].astype(float),
        directions=np.stack([heads["read_dir"], heads["phase_dir"], heads["slice_dir"]], axis=1).astype(float),
        load=load,
        repetition_column=_VOLUME_COUNTERS.index("repetition"),
    )
    return readouts, space


@lru_cache(maxsize=4)
def _measurements_in(folder: Path, changed: int) -> dict[str, tuple[Path, str]]:
    """Each ISMRMRD file of a folder by its measurement's ID. `changed` only keeps the cache fresh."""
    found = {}
    for path in sorted(folder.iterdir()):
        try:
            with h5py.File(path) as file:
                if (group := find_group(file)) is not None:
                    found[MrdHeader(file[group].get("xml")).text("measurementInformation/measurementID")] = path, group
        except OSError:
            continue
    return found
