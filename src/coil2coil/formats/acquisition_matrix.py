"""The acquisition matrix that a DICOM header or a BIDS sidecar states, checked against the image that it describes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import isclose, isfinite
from typing import Any

import numpy as np

from coil2coil.series.geometry import LPS_TO_RAS
from coil2coil.series.series import AcquisitionMatrix, Series

ROUNDING_TOLERANCE = 0.05
"""The relative error allowed between counts and percentages. Scanners round counts to suit their echo trains."""
MIN_AXIS_COSINE = 0.999
"""An image axis runs along a direction of the acquisition if the cosine between them is at least this."""
SLICE_AXIS, ROW_AXIS, COLUMN_AXIS = range(3)
"""The axes of `Series.shape`."""
BIDS_IN_PLANE_AXES = {"i": (ROW_AXIS, COLUMN_AXIS), "j": (COLUMN_AXIS, ROW_AXIS)}
"""The frequency axis and the phase axis, for each phase-encoding direction that lies within a slice."""


@dataclass(frozen=True)
class StatedEncoding:
    """What a header says of the in-plane encoding (DICOM PS3.3, C.8.3.1 and C.8.13.5.3). None means unstated."""

    frequency_axis: int  # of (n_slices, rows, columns)
    phase_axis: int
    n_frequency_samples: float | None
    n_phase_lines: float | None
    percent_phase_fov: float | None  # the field of view along phase over that along frequency
    percent_sampling: float | None  # the resolution along phase over that along frequency

    def matrix(self, shape: tuple[int, ...], voxel_size: tuple[float, ...]) -> AcquisitionMatrix:
        """Return the counts that fit an image of this shape and voxel size, both as (slices, rows, columns).

        A count above the image's size means that the image was cropped or resampled, or that the header has its axes
        the wrong way round. Neither count is then trusted.
        """
        stated = {self.frequency_axis: self.n_frequency_samples, self.phase_axis: self.n_phase_lines}
        if any(count and count > shape[axis] for axis, count in stated.items()):
            return AcquisitionMatrix()
        counts = {axis: round(count) for axis, count in stated.items() if count and count >= 1}
        field_of_view = np.multiply(shape, voxel_size)
        if not self._phase_lines_span_image(field_of_view[self.phase_axis] / field_of_view[self.frequency_axis]):
            counts.pop(self.phase_axis, None)
        return AcquisitionMatrix(*map(counts.get, range(len(shape))))

    def _phase_lines_span_image(self, image_fov_ratio: float) -> bool:
        """Whether the number of phase lines gives the resolution across the whole image.

        It does not if a rectangular field of view was padded to a square, since the header does not say which of the
        two the lines refer to. Nor does it if it falls short of

            frequency samples × phase field of view × sampling,

        since it then counts only the lines that were measured, without those that the reconstruction filled in.
        """
        if self.percent_phase_fov is None:
            return True
        fov_ratio = self.percent_phase_fov / 100
        if not isclose(fov_ratio, image_fov_ratio, rel_tol=ROUNDING_TOLERANCE):
            return False
        if not (self.n_phase_lines and self.n_frequency_samples and self.percent_sampling):
            return True
        expected_lines = self.n_frequency_samples * fov_ratio * self.percent_sampling / 100
        return self.n_phase_lines >= (1 - ROUNDING_TOLERANCE) * expected_lines


def with_sidecar_matrix(series: Series, fields: Mapping[str, Any]) -> Series:
    """Return the series with the acquisition matrix that the fields of its JSON sidecars state, if they state one.

    dcm2niix writes `AcquisitionMatrixPE` and `ReconMatrixPE` for every vendor, and `BaseResolution`, the number of
    frequency samples, for Siemens. An image whose size is not `ReconMatrixPE` was cropped or resampled after the
    conversion, so its sidecar no longer describes it.
    """
    if series.steps is None:
        return series
    voxel_size = np.linalg.norm(series.steps, axis=0)[::-1]
    if not (np.isfinite(voxel_size) & (voxel_size > 0)).all():
        return series
    axes = _encoding_axes(fields, series.steps[:, ::-1] / voxel_size)
    if axes is None:
        return series
    frequency_axis, phase_axis = axes
    if fields.get("ReconMatrixPE") != series.shape[phase_axis]:
        return series
    encoding = StatedEncoding(
        frequency_axis,
        phase_axis,
        n_frequency_samples=_number(fields.get("BaseResolution")),
        n_phase_lines=_number(fields.get("AcquisitionMatrixPE")),
        percent_phase_fov=_number(fields.get("PercentPhaseFOV")),
        percent_sampling=_number(fields.get("PercentSampling")),
    )
    return replace(series, acquisition_matrix=encoding.matrix(series.shape, tuple(voxel_size)))


def _encoding_axes(fields: Mapping[str, Any], directions: np.ndarray) -> tuple[int, int] | None:
    """Find the image's frequency axis and phase axis, or None if the sidecar does not tell.

    dcm2niix reorders the axes of a 3D acquisition, so they are found from the DICOM orientation in the sidecar. Without
    that, the BIDS phase-encoding direction is enough for a 2D acquisition, whose slices lie on the last axis.

    Args:
        directions: (3, 3), whose columns are the unit vectors in RAS of the axes of `Series.shape`.
    """
    orientation = fields.get("ImageOrientationPatientDICOM")
    phase_direction = str(fields.get("InPlanePhaseEncodingDirectionDICOM"))[:3]
    if not isinstance(orientation, list) or phase_direction not in ("ROW", "COL"):
        bids_direction = str(fields.get("PhaseEncodingDirection") or fields.get("PhaseEncodingAxis"))
        return BIDS_IN_PLANE_AXES.get(bids_direction[:1]) if fields.get("MRAcquisitionType") == "2D" else None
    cosines = [_number(value) for value in orientation]
    if len(cosines) != 6 or None in cosines:
        return None
    alignment = np.abs(np.array(cosines, float).reshape(2, 3) @ LPS_TO_RAS @ directions)
    along_row, along_column = alignment.argmax(axis=1).tolist()
    if alignment.max(axis=1).min() < MIN_AXIS_COSINE or along_row == along_column:
        return None
    return (along_column, along_row) if phase_direction == "ROW" else (along_row, along_column)


def _number(value: Any) -> float | None:
    """A JSON value as a finite number, or None if it is anything else."""
    try:
        return float(value) if isfinite(value) else None
    except (TypeError, OverflowError):
        return None
