"""NRRD, through pynrrd. The header is kept, diffusion gradients included."""

from pathlib import Path

import nrrd
import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats import whole
from coil2coil.formats.volume_file import Form
from coil2coil.formats.whole import stored_mark
from coil2coil.series.kinds import Kind

__all__ = ["File", "stored_mark"]

TO_RAS = {
    "right-anterior-superior": (1, 1, 1),
    "left-anterior-superior": (-1, 1, 1),
    "ras": (1, 1, 1),
    "las": (-1, 1, 1),
}
LPS = (-1, -1, 1)
SPATIAL_KINDS, SERIES_KINDS = ("domain", "space", "???", "none"), ("list", "vector", "time")
STORAGE = ("data file", "datafile", "line skip", "lineskip", "byte skip", "byteskip", "min", "max", "endian")
PER_AXIS = (
    "kinds",
    "space directions",
    "spacings",
    "thicknesses",
    "centerings",
    "labels",
    "units",
    "axis mins",
    "axis maxs",
)


class File(whole.WholeFile):
    def read_header(self) -> None:
        self.header = header = nrrd.read_header(str(self.path))
        if Path(data := header.get("data file", header.get("datafile", ""))).name != data:
            raise InputError("its data lie in another folder; put the two files side by side")
        sizes = header["sizes"].tolist()
        axis_kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
        if any(kind not in (*SPATIAL_KINDS, *SERIES_KINDS) for kind in axis_kinds):
            self.objection = Kind.VECTORS
        elif any(key.startswith("Segment0_") for key in header):
            self.objection = Kind.LABELS
        self._order = sorted(range(len(sizes)), key=lambda axis: axis_kinds[axis] not in SPATIAL_KINDS)
        n_spatial = min(3, sum(kind in SPATIAL_KINDS for kind in axis_kinds))
        self._shape = [sizes[axis] for axis in self._order]
        self.shape = (*self._shape[:2], 1, self._shape[2]) if n_spatial == 2 < len(sizes) else tuple(self._shape)
        self.affine, self.is_oriented = None, "space directions" in header and "space" in header
        if "space directions" in header or "spacings" in header:
            given = header["space directions"] if "space directions" in header else np.diag(header["spacings"])
            directions = np.array([given[axis] for axis in self._order[:n_spatial]], float).T
            directions = (directions if "space directions" in header else directions[self._order])[:3]
            self.affine = np.eye(4)
            self.affine[: len(directions), :n_spatial] = directions
            origin = header.get("space origin", [])[:3]
            self.affine[: len(origin), 3] = origin
            self.affine[:3] *= np.reshape(TO_RAS.get(header.get("space", "").lower(), LPS), (3, 1))

    def load(self) -> np.ndarray:
        array = nrrd.read(str(self.path))[0]
        self.dtype = array.dtype
        return array.transpose(self._order).reshape(self.shape)

    def save(self, path: Path, array: np.ndarray, form: Form) -> None:
        header = {key: value for key, value in self.header.items() if key not in STORAGE}
        if array.size < np.prod(self._shape):  # a map has no axis of volumes
            spatial = self._order[:-1]
            header = {key: value for key, value in header.items() if not key.startswith(("DWMRI", "modality"))}
            header |= {key: [header[key][axis] for axis in spatial] for key in PER_AXIS if key in header}
            array = array.reshape(self._shape[:-1])
        else:
            array = array.reshape(self._shape).transpose(np.argsort(self._order))
        header = header | {"encoding": "raw" if path.suffix.lower() == ".nhdr" else "gzip", "coil2coil": form.mark}
        nrrd.write(str(path), self.stored(array, form), header, compression_level=1)
