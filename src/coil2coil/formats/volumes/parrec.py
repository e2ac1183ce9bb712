"""Philips PAR/REC, which is written as NIfTI with FSL's gradient tables beside it."""

import codecs
from io import StringIO
from pathlib import Path

import numpy as np
from nibabel.parrec import PSL_TO_RAS, PARRECHeader, parse_PAR_header, vol_is_full

from coil2coil.errors import InputError, Skip
from coil2coil.formats import file_types
from coil2coil.formats.volumes.gradient_table import fsl_sidecars
from coil2coil.formats.volumes.in_memory_file import WrittenAsNifti
from coil2coil.series.kinds import Finding, Kind
from coil2coil.series.series import Product

MAGNITUDE_TYPE = 0
IMAGE_TYPES = {1: Kind.REAL, 2: Kind.IMAGINARY, 3: Kind.PHASE}
"""The other values of the column image_type_mr. Any that is not listed is a map."""
PLANNED_COUNTS = ("max_echoes", "max_dynamics", "max_diffusion_values", "max_gradient_orient")


class File(WrittenAsNifti):
    """A PAR file, which has a line of text for each slice, and the REC file that holds the pixels."""

    def read_header(self) -> None:
        header = _read_header(self.path)
        self.shape, self.affine = tuple(map(int, header.get_data_shape())), header.get_affine()
        self.seconds_per_volume = (*header.get_zooms(), 1.0)[3]
        self._dtype = header.get_data_dtype()
        self._is_diffusion = bool(header.general_info["diffusion"]) and len(self.shape) == 4
        # Sorting by every counter brings each volume's slices together. The volumes then return to the file's order.
        lines = header.get_sorted_slice_indices().reshape(-1, self.shape[2])
        self._slices = header.image_defs[lines[np.argsort(lines.min(axis=1))]]  # (n_volumes, n_slices)
        self.skipped_volumes = {
            index: str(Finding(IMAGE_TYPES.get(number, Kind.MAP), "its image type"))
            for index, number in enumerate(self._slices["image_type_mr"][:, 0])
            if number != MAGNITUDE_TYPE
        }

    def load(self) -> np.ndarray:
        """Read Philips' floating-point values, which are comparable between slices.

        They are (stored · RS + RI) / (RS · SS), with the rescale slope RS, the rescale intercept RI and the scale slope
        SS of each slice, as the comments in a PAR file define them.
        """
        stored = np.fromfile(file_types.parts(self.path)[1], self._dtype).reshape(-1, self.shape[1], self.shape[0])
        if len(stored) != self._slices["index in REC file"].max() + 1:
            raise InputError("the REC file does not hold the images that the PAR file lists; export both again")
        values = np.empty((*self._slices.shape, *stored.shape[1:]), np.float32)
        for place, line in np.ndenumerate(self._slices):
            displayed = stored[line["index in REC file"]] * line["rescale slope"] + line["rescale intercept"]
            values[place] = displayed / (line["rescale slope"] * line["scale slope"])
        return values.T.reshape(self.shape, order="F")

    def sidecars(self, product: Product) -> dict[str, bytes]:
        """Write FSL's tables of the b-values and, from version 4.1 of the format, the directions."""
        if not self._is_diffusion or product.is_map:
            return {}
        volumes = self._slices[:, 0]
        assert self.affine is not None
        has_directions = "diffusion" in volumes.dtype.names  # on the patient's axes: ap, fh, rl
        directions = volumes["diffusion"] @ PSL_TO_RAS[:3, :3].T if has_directions else None
        return fsl_sidecars(volumes["diffusion_b_factor"], directions, self.affine)


def _read_header(path: Path) -> PARRECHeader:
    """Parse a PAR file, and refuse one whose slices do not make whole volumes."""
    # The console writes free text in its Windows code page. None of it is used, and Latin-1 decodes any byte.
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8).decode("latin-1")
    general, slices = parse_PAR_header(StringIO(text, newline=None))
    if len(set(slices["slice orientation"])) > 1:
        raise Skip("its slices lie in several planes, as a survey's do, so they make no volume; export it as DICOM")
    if not all(vol_is_full(slices["slice number"], general["max_slices"])):
        raise InputError("a volume lacks slices, so the scan was stopped or the file is truncated; export it as DICOM")
    # A map keeps the counts of the scan that it came from, and a scan that was stopped early those of its plan.
    general = {key: value for key, value in general.items() if key not in PLANNED_COUNTS}
    return PARRECHeader(general, slices, strict_sort=True)
