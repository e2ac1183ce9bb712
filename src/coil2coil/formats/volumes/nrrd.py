"""NRRD, through pynrrd. The header is kept, diffusion gradients included."""

import os
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats import file_types
from coil2coil.formats.volumes.data_files import check_data_files, source_files
from coil2coil.formats.volumes.in_memory_file import WrittenInKind
from coil2coil.formats.volumes.volume_file import WriteOptions, to_stored
from coil2coil.series.kinds import Kind

RAS, LAS, LPS = (1, 1, 1), (-1, 1, 1), (-1, -1, 1)
SIGNS_TO_RAS = {"right-anterior-superior": RAS, "ras": RAS, "rast": RAS, "left-anterior-superior": LAS}
SIGNS_TO_RAS |= {"las": LAS, "last": LAS}
"""The signs that turn the coordinates of each NRRD `space` into RAS. Any other space is taken for LPS."""
SPATIAL_KINDS, SERIES_KINDS, UNKNOWN_KINDS = ("domain", "space"), ("list", "vector", "time"), ("???", "none")
DATA_FILE_FIELDS = ("data file", "datafile")
STORAGE_FIELDS = (*DATA_FILE_FIELDS, "line skip", "lineskip", "byte skip", "byteskip", "min", "max", "endian")
PER_AXIS_FIELDS = (
    *("kinds", "space directions", "spacings", "thicknesses", "centerings", "centers", "labels", "units"),
    *("axis mins", "axismins", "axis maxs", "axismaxs"),
)


class File(WrittenInKind):
    """A .nrrd file, or a .nhdr file with its data. The spatial axes are put first on reading, and back on writing."""

    def read_header(self) -> None:
        check_data_files(self.path)
        self._data_files = source_files(self.path)[1:]
        if len(self._data_files) > 1:
            raise InputError("its voxels lie in several files; save it as one .nrrd, with 3D Slicer or Teem's unu")
        self.header = header = nrrd.read_header(str(self.path))
        self.is_ours = "coil2coil" in header
        sizes = header["sizes"].tolist()
        kinds = [kind.lower() for kind in header.get("kinds", ["???"] * len(sizes))]
        if not set(kinds) <= {*SPATIAL_KINDS, *SERIES_KINDS, *UNKNOWN_KINDS}:
            self.skip_reason = Kind.VECTORS
        elif any(key.startswith("Segment0_") for key in header):
            self.skip_reason = Kind.LABELS
        spatial = _spatial_axes(header, kinds)
        self._order = [*spatial, *(axis for axis in range(len(sizes)) if axis not in spatial)]
        self._sizes = [sizes[axis] for axis in self._order]
        is_one_slice = len(spatial) == 2 < len(sizes)
        self.shape = (*self._sizes[:2], 1, *self._sizes[2:]) if is_one_slice else tuple(self._sizes)
        self.affine = _affine(header, spatial)
        self.has_position = "space directions" in header and np.isfinite(header.get("space origin", np.nan)).all()

    def load(self) -> np.ndarray:
        with self.path.open("rb") as stream:
            header = nrrd.read_header(stream)
            for path in self._data_files:  # pynrrd drops the letters of a name that are not ASCII
                header |= dict.fromkeys(DATA_FILE_FIELDS, str(path.absolute()))
            array = nrrd.read_data(header, stream)
        self._dtype = array.dtype
        return array.transpose(self._order).reshape(self.shape)

    def save(self, path: Path, streams: Sequence[BinaryIO], array: np.ndarray, form: WriteOptions) -> None:
        header = {key: value for key, value in self.header.items() if key not in STORAGE_FIELDS}
        if array.ndim < len(self.shape):
            header, array = _without_volumes(header, self._order[:-1]), array.reshape(self._sizes[:-1])
        else:
            array = array.reshape(self._sizes).transpose(np.argsort(self._order))
        is_detached = len(streams) > 1
        header |= {"encoding": "raw" if is_detached else "gzip", "coil2coil": form.mark}
        encoded = BytesIO()
        nrrd.write(encoded, to_stored(array, self._dtype) if form.keep_dtype else array, header, compression_level=1)
        encoded.seek(0)
        # pynrrd's comments hold the time, which would make each run's output differ.
        streams[0].writelines(line for line in iter(encoded.readline, b"\n") if not line.startswith(b"#"))
        streams[0].write(b"data file: %b\n" % os.fsencode(file_types.parts(path)[1].name) if is_detached else b"\n")
        streams[-1].write(encoded.getbuffer()[encoded.tell() :])


def _spatial_axes(header: dict[str, Any], kinds: list[str]) -> list[int]:
    """Find up to three spatial axes. An axis of volumes shows by its kind, or by having no direction or spacing."""
    axes = [axis for axis, kind in enumerate(kinds) if kind in (*SPATIAL_KINDS, *UNKNOWN_KINDS)]
    steps = header.get("space directions", header.get("spacings"))
    if steps is not None:
        with_steps = [axis for axis in axes if np.isfinite(np.asarray(steps[axis], float)).all()]
        # A direction is due for every spatial axis, but a spacing may simply be unknown.
        min_axes = 2 if "space directions" in header else 3
        if len(with_steps) >= min_axes:
            axes = with_steps
    stated_spatial_first = sorted(axes, key=lambda axis: kinds[axis] in UNKNOWN_KINDS)
    return sorted(stated_spatial_first[:3])


def _affine(header: dict[str, Any], spatial: list[int]) -> np.ndarray | None:
    """Return the affine from voxels to RAS millimetres. A space with no anatomical name is LPS, as it is for ITK."""
    if "space directions" in header:
        steps = np.array([header["space directions"][axis] for axis in spatial], float).T[:3]
    elif "spacings" in header:
        steps = np.diag(header["spacings"][spatial])
    else:
        return None
    affine, origin = np.eye(4), header.get("space origin", [])[:3]
    affine[: len(steps), : len(spatial)] = steps
    affine[: len(origin), 3] = origin
    space = header.get("space", "").lower().removesuffix("-time")
    affine[:3] *= np.reshape(SIGNS_TO_RAS.get(space, LPS), (3, 1))
    return affine


def _without_volumes(header: dict[str, Any], spatial: list[int]) -> dict[str, Any]:
    """Reduce a header to its spatial axes, for a map, and drop the fields that describe its volumes."""
    header = {key: value for key, value in header.items() if not key.startswith(("DWMRI", "modality", "MultiVolume"))}
    header |= {key: [header[key][axis] for axis in spatial] for key in PER_AXIS_FIELDS if key in header}
    if header.get("space dimension") == 4:  # ITK counts time as a direction in space
        header["space dimension"] = 3
        header |= {key: header[key][:3] for key in ("space origin", "space units") if key in header}
        header |= {
            key: np.array(header[key])[:3, :3] for key in ("space directions", "measurement frame") if key in header
        }
    return header
