"""Reading the in-plane acquisition matrix from a classic or an Enhanced MR header."""

from contextlib import suppress

from coil2coil.errors import InputError
from coil2coil.formats.acquisition_matrix import COLUMN_AXIS, ROW_AXIS, StatedEncoding
from coil2coil.formats.dicom.reading import FrameAttributes, numbers, reporting_damage, terms

FOV_GEOMETRY = "MRFOVGeometrySequence"
PHASE_AXES = {"ROW": COLUMN_AXIS, "COL": ROW_AXIS, "COLUMN": ROW_AXIS}
"""The axis for each InPlanePhaseEncodingDirection. Phase encoding along a row runs across the columns."""


def stated_encoding(frame: FrameAttributes, frame_type: list[str]) -> StatedEncoding | None:
    """Return what a frame's header says of its encoding, or None if that is missing, damaged or contradictory.

    A derived image gives None too, since a reformat keeps the attributes of the acquisition that it was made from.
    """
    if "DERIVED" not in frame_type:
        with suppress(InputError), reporting_damage():
            return _read_encoding(frame)
    return None


def _read_encoding(frame: FrameAttributes) -> StatedEncoding | None:
    """Read AcquisitionMatrix (PS3.3, C.8.3.1), or else the MR FOV/Geometry macro (C.8.13.5.3).

    The four values of AcquisitionMatrix are "frequency rows, frequency columns, phase rows, phase columns", of which
    two are zero. Scanners mean by "rows" the samples along a row, which are as many as the image's columns.
    """
    phase_axis = PHASE_AXES.get("".join(terms(frame.get(FOV_GEOMETRY, "InPlanePhaseEncodingDirection"))))
    n_frequency: float | None
    n_phase: float | None
    match numbers(frame.dataset.get("AcquisitionMatrix")):
        case (n_frequency, 0, 0, n_phase) if n_frequency and phase_axis != COLUMN_AXIS:
            phase_axis = ROW_AXIS
        case (0, n_frequency, n_phase, 0) if n_frequency and phase_axis != ROW_AXIS:
            phase_axis = COLUMN_AXIS
        case () | (0, 0, 0, 0):
            n_frequency = frame.number(FOV_GEOMETRY, "MRAcquisitionFrequencyEncodingSteps")
            n_phase = frame.number(FOV_GEOMETRY, "MRAcquisitionPhaseEncodingStepsInPlane")
        case _:
            return None
    if phase_axis is None:
        return None
    return StatedEncoding(
        frequency_axis=COLUMN_AXIS if phase_axis == ROW_AXIS else ROW_AXIS,
        phase_axis=phase_axis,
        n_frequency_samples=n_frequency,
        n_phase_lines=n_phase,
        percent_phase_fov=frame.number(FOV_GEOMETRY, "PercentPhaseFieldOfView"),
        percent_sampling=frame.number(FOV_GEOMETRY, "PercentSampling"),
    )
