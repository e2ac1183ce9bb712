"""Uncombined magnitude and phase images, as Siemens scanners save them and as dcm2niix converts them."""

import json

import nibabel
import numpy as np
import pytest
from exports import classic, save, save_nifti
from scans import error, phantom, run, tool

import coil2coil

N_COILS, N_SLICES = 4, 2
CASES = [phantom(N_COILS, 64, 48, snr=12, seed=seed) for seed in range(N_SLICES)]
IMAGES = 1000 * np.stack([case.images for case in CASES], 1)  # (coil, slice, row, column)
TRUTH = 1000 * np.stack([case.truth for case in CASES]).T


def save_uncombined(folder, phase=True):
    """A magnitude series with the scanner's combined image after the channels', and a phase series."""
    angles = np.rint((np.angle(IMAGES) + np.pi) * 2048 / np.pi) % 4096
    channels = [f"H{n + 9}" for n in range(N_COILS)]
    magnitudes = {**dict(zip(channels, np.abs(IMAGES), strict=True)), "C:HEA;HEP": np.linalg.norm(IMAGES, axis=0)}
    parts = {"M": magnitudes, "P": dict(zip(channels, angles, strict=True)) if phase else {}}
    for series, (part, stacks) in enumerate(parts.items(), 7):
        for number, (channel, stack) in enumerate(stacks.items()):
            for index, plane in enumerate(stack):
                dataset = classic(
                    np.rint(plane).astype(np.uint16),
                    3 * index,
                    Manufacturer="SIEMENS",
                    SeriesNumber=series,
                    InstanceNumber=number * N_SLICES + index + 1,
                    AcquisitionTime="101500",
                    ProtocolName="gre",
                    ImageType=["ORIGINAL", "PRIMARY", part, "ND"],
                )
                dataset.private_block(0x0051, "SIEMENS MR HEADER", create=True).add_new(0x0F, "LO", channel)
                save(folder / part / f"{number}_{index}.dcm", dataset)
    return folder


@pytest.fixture(scope="module")
def dicom(tmp_path_factory):
    return save_uncombined(tmp_path_factory.mktemp("uncombined"))


def test_dicom_gives_what_the_complex_images_give(dicom):
    scan, direct = coil2coil.Scan.open(dicom), coil2coil.Scan.from_images(IMAGES, "coil,slice,y,x")
    assert scan.n_coils == N_COILS
    assert error(coil2coil.reconstruct(scan), coil2coil.reconstruct(direct)) < 0.002
    np.testing.assert_array_equal(scan.geometry.affine[:3], [[-1, 0, 0, 20], [0, -1, 0, 24], [0, 0, 3, 0]])
    assert json.loads(run("evaluate", dicom, "--json"))["gain_db"] > 3


@pytest.mark.parametrize("options", [[], ["-m", "o"]], ids=["one 4D file", "a file for each coil"])
def test_dcm2niix_files_give_what_their_dicom_gives(dicom, tmp_path, options):
    tool("dcm2niix", *options, "-o", tmp_path, dicom, cwd=tmp_path)
    converted, original = (coil2coil.reconstruct(coil2coil.Scan.open(path)) for path in (tmp_path, dicom))
    assert error(converted[:, ::-1], original) < 0.005


@pytest.mark.parametrize("name", ["gre_c{}_e1{}", "sub-01_coil-{}_part-{}_T2starw"])
def test_files_without_sidecars_are_known_by_their_names(tmp_path, name):
    parts = ("mag", "phase") if "part" in name else ("", "_ph")
    for number, image in enumerate(IMAGES):
        for part, values in zip(parts, (np.abs(image), np.angle(image)), strict=True):
            save_nifti(tmp_path / f"{name.format(number + 1, part)}.nii.gz", values.T)
    scan = coil2coil.Scan.open(tmp_path)
    assert (scan.n_coils, scan.spacing) == (N_COILS, (3, 1, 1))
    assert error(coil2coil.reconstruct(scan), TRUTH) < 0.1


def test_a_time_series_that_is_named_after_a_coil_is_not_combined(tmp_path):
    course = np.stack([IMAGES[0] * gain for gain in (1, 0.8, 1.1, 1)]).T
    for name, values in {"bold_cH9": np.abs(course), "bold_cH9_ph": np.angle(course)}.items():
        save_nifti(tmp_path / f"{name}.nii", values).with_suffix(".json").write_text('{"CoilString": "H9"}')
    assert "found images but no coil data" in run("evaluate", tmp_path, fails=True)


def test_without_the_phase_evaluate_and_train_say_so(tmp_path):
    folder = save_uncombined(tmp_path / "in", phase=False)
    assert "lack their phase" in run("evaluate", folder, fails=True)
    assert "lack their phase" in run("train", folder, "-o", tmp_path / "m.onnx", fails=True)


def test_they_are_prepared_for_training(dicom, tmp_path):
    from coil2coil.training.data.cache import prepare_scans

    (scan,) = prepare_scans([dicom], tmp_path).scans
    assert scan.shape[:2] == (N_SLICES, N_COILS)
    assert min(scan.usable) > 0.8 * (CASES[0].truth > 0.5).sum()


def test_denoise_writes_one_combined_image_where_the_series_was(dicom, tmp_path):
    summary = json.loads(run("denoise", dicom, "-o", tmp_path, "--json"))
    image = nibabel.load(tmp_path / "M" / "series-7_combined.nii.gz")
    assert error(image.get_fdata(), TRUTH) < 0.5 * error(coil2coil.reconstruct(coil2coil.Scan.open(dicom)), TRUTH)
    np.testing.assert_array_equal(image.affine[:3], [[-1, 0, 0, 20], [0, -1, 0, 24], [0, 0, 3, 0]])
    assert len(list(tmp_path.rglob("*.dcm"))) == N_SLICES  # the scanner's own combination is denoised as ever
    assert sum("goes into the combined image" in (file["reason"] or "") for file in summary["files"]) == 15


def test_denoise_names_the_combined_image_of_a_bids_data_set(tmp_path):
    for number, image in enumerate(IMAGES):
        for part, values in {"mag": np.abs(image), "phase": np.angle(image)}.items():
            save_nifti(tmp_path / f"in/sub-01/anat/sub-01_coil-{number}_part-{part}_T2starw.nii", values.T)
    (tmp_path / "in/dataset_description.json").write_text("{}")
    run("denoise", tmp_path / "in", "-o", tmp_path / "out", "--strength", 0)
    assert [path.name for path in tmp_path.glob("out/**/*.nii*")] == ["sub-01_desc-combinedDenoised_T2starw.nii.gz"]


@pytest.mark.parametrize(("phase", "options"), [(False, []), (True, ["--separately"])])
def test_denoise_keeps_the_coils_apart_without_their_phase_or_when_asked(tmp_path, phase, options):
    run("denoise", save_uncombined(tmp_path / "in", phase), "-o", tmp_path / "out", "--strength", 0, *options)
    assert len(list(tmp_path.glob("out/M/*.dcm"))) == (N_COILS + 1) * N_SLICES
    assert not list(tmp_path.rglob("*.nii.gz"))
