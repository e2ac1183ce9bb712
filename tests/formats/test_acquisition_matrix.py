"""The acquisition matrix that headers and sidecars state."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from exports import classic, enhanced, frame, item, save, save_series, stored, tool

from coil2coil.formats.acquisition_matrix import with_sidecar_matrix
from coil2coil.formats.dicom.instance import describe_file
from coil2coil.formats.dicom.series import DicomSeries
from coil2coil.formats.image_listing import files_below, list_images
from coil2coil.series.joining import concatenate_series
from coil2coil.series.series import AcquisitionMatrix, Series, Volume

UNKNOWN = (None, None, None)


def series_in(folder):
    return [image.series for image in list_images(files_below([folder]))[0]]


@pytest.mark.parametrize(
    ("attributes", "rows", "columns"),
    [
        ({}, None, None),
        ({"AcquisitionMatrix": [0, 24, 20, 0]}, 24, 20),
        ({"AcquisitionMatrix": [20, 0, 0, 24], "PercentPhaseFieldOfView": 120}, 24, 20),
        ({"AcquisitionMatrix": [0, 24, 15, 0], "PercentPhaseFieldOfView": 83, "PercentSampling": 75}, 24, 15),
        ({"AcquisitionMatrix": [0, 24, 15, 0], "PercentPhaseFieldOfView": 83, "PercentSampling": 100}, 24, None),
        ({"AcquisitionMatrix": [0, 24, 12, 0], "PercentPhaseFieldOfView": 50}, 24, None),  # padded
        ({"AcquisitionMatrix": [0, 24, 20, 0], "InPlanePhaseEncodingDirection": "COL"}, None, None),
        ({"AcquisitionMatrix": [0, 24, 48, 0]}, None, None),  # more than the image has
        ({"AcquisitionMatrix": [24, 20]}, None, None),
        ({"AcquisitionMatrix": [0, 24, 20, 0], "ImageType": ["DERIVED", "PRIMARY", "MPR"]}, None, None),
    ],
)
def test_a_classic_header_of_48_rows_and_40_columns(tmp_path, attributes, rows, columns):
    (series,) = series_in(save_series(tmp_path, **attributes))
    assert series.acquisition_matrix == (None, rows, columns)


@pytest.mark.parametrize(("last_steps", "expected"), [(24, (None, 24, 20)), (12, UNKNOWN)])
def test_the_frames_of_an_enhanced_image_must_agree(tmp_path, last_steps, expected):
    frames = [frame(3 * index) for index in range(4)]
    for groups, steps in zip(frames, [24, 24, 24, last_steps], strict=True):
        geometry = item(
            InPlanePhaseEncodingDirection="COLUMN",
            MRAcquisitionFrequencyEncodingSteps=20,
            MRAcquisitionPhaseEncodingStepsInPlane=steps,
        )
        groups.MRFOVGeometrySequence = [geometry]
    save(tmp_path / "image.dcm", enhanced(stored(), frames))
    assert [series.acquisition_matrix for series in series_in(tmp_path)] == [expected]


def test_only_a_matrix_below_the_image_size_enters_the_uids(tmp_path):
    def content(matrix):
        path = save(tmp_path / "image.dcm", classic(stored()[0], SOPInstanceUID="2.25.4", AcquisitionMatrix=matrix))
        return DicomSeries([describe_file(path)]).content_hash

    assert content(None) == content([0, 48, 40, 0])
    assert len({content(None), content([0, 24, 20, 0]), content([0, 24, 16, 0])}) == 3


AXIAL = Series((4, 48, 40), [Volume()], lambda _: np.ones((4, 48, 40)), np.diag([1.0, 1, 3]))
SIDECAR = {"AcquisitionMatrixPE": 20, "ReconMatrixPE": 40, "BaseResolution": 24, "MRAcquisitionType": "2D"}
ORIENTATION = {"ImageOrientationPatientDICOM": [1, 0, 0, 0, 1, 0], "InPlanePhaseEncodingDirectionDICOM": "ROW"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (ORIENTATION, (None, 24, 20)),
        ({"PhaseEncodingDirection": "i-"}, (None, 24, 20)),
        ({"PhaseEncodingDirection": "i-", "MRAcquisitionType": "3D"}, UNKNOWN),
        (ORIENTATION | {"BaseResolution": "24"}, (None, None, 20)),
        (ORIENTATION | {"ReconMatrixPE": 80}, UNKNOWN),
        (ORIENTATION | {"ImageOrientationPatientDICOM": [0.8, 0.6, 0, -0.6, 0.8, 0]}, UNKNOWN),
        (ORIENTATION | {"ImageOrientationPatientDICOM": [1, None]}, UNKNOWN),
    ],
)
def test_a_sidecar(fields, expected):
    assert with_sidecar_matrix(AXIAL, SIDECAR | fields).acquisition_matrix == expected


def test_the_upright_matrix_does_not_depend_on_the_order_of_the_axes():
    turned = replace(AXIAL, shape=(40, 4, 48), steps=AXIAL.steps[:, [1, 2, 0]])
    turned = with_sidecar_matrix(turned, SIDECAR | ORIENTATION)
    assert turned.acquisition_matrix == (20, None, 24)
    assert turned.upright_acquisition_matrix == (None, 24, 20)


def test_joined_series_keep_only_a_matrix_that_they_share():
    stated = replace(AXIAL, acquisition_matrix=AcquisitionMatrix(rows=24))
    assert concatenate_series([stated, stated]).acquisition_matrix.rows == 24
    assert concatenate_series([stated, AXIAL]).acquisition_matrix == UNKNOWN


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("siemens_classic", {(None, 256, 230)}),  # Siemens' own (0051,100B) says 230*256
        ("siemens_no_extension", {(None, 512, 269)}),  # 269*512s, in a rectangular field of view
        ("siemens_mosaic", {(None, 86, 86), (None, 64, 64)}),
        ("siemens_xa30_enhanced", {(None, 128, 128), (None, 64, 64)}),
    ],
)
@pytest.mark.filterwarnings("ignore:The DICOM readers are highly experimental")  # nibabel, on reading a mosaic
def test_real_exports_and_their_conversions_agree(data, tmp_path, folder, expected):
    originals = series_in(data / "formats" / folder)
    assert {series.acquisition_matrix for series in originals} == expected
    subprocess.run([tool("dcm2niix"), "-o", tmp_path, data / "formats" / folder], capture_output=True, check=True)
    converted = {series.upright_acquisition_matrix for series in series_in(tmp_path)}
    assert converted == {series.upright_acquisition_matrix for series in originals}
