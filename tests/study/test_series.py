"""Files that are one series: echoes, and magnitudes with their phases. The real network runs."""

import nibabel as nib
import numpy as np
import pytest
from exports import classic, contents, denoise, enhanced, frame, phantom, read, save, save_nifti, voxels

import coil2coil

DECAY = phantom((3, 48, 40))[None] * np.array([1, 0.7, 0.5])[:, None, None, None]
ANGLES = np.linspace(-4, 4, 40) * np.arange(1, 4)[:, None, None, None] / 3
NOISE = np.random.default_rng(0).normal(0, 60, (2, *DECAY.shape))
COMPLEX = DECAY * np.exp(1j * ANGLES) + NOISE[0] + 1j * NOISE[1]  # (echo, slice, row, column)
MAGNITUDE, PHASE = np.rint(np.abs(COMPLEX)).astype("u2") + 1, np.angle(COMPLEX).astype("f4")
SIEMENS = np.floor((PHASE / np.pi + 1) * 2048).clip(0, 4095).astype("u2")
AIR = DECAY == 0


def in_memory(array, **options):
    return coil2coil.denoise(array.T, voxel_size=(1, 1, 3), **options).T


def data_set(root, phase=None):
    root.mkdir()
    (root / "dataset_description.json").write_text('{"Name": "Echoes", "BIDSVersion": "1.9.0"}')
    for echo in range(3):
        save_nifti(root / f"sub-01/anat/sub-01_echo-{echo + 1}_part-mag_MEGRE.nii", MAGNITUDE[echo].T)
        if phase is not None:
            save_nifti(root / f"sub-01/anat/sub-01_echo-{echo + 1}_part-phase_MEGRE.nii", phase[echo].T)
    return root


def stacked(folder, pattern):
    return np.stack([voxels(path).T for path in sorted(folder.rglob(pattern))])


@pytest.mark.parametrize("separately", [False, True])
def test_bids_echoes_give_what_one_array_of_them_gives(tmp_path, separately):
    result = denoise(data_set(tmp_path / "in"), tmp_path / "out", *["--separately"] * separately)
    assert ("denoised together" in result.out) != separately
    np.testing.assert_allclose(
        stacked(tmp_path / "out", "*.nii"), in_memory(MAGNITUDE, separately=separately), atol=0.01
    )


def test_a_changed_echo_renews_the_others_and_a_damaged_one_fails_alone(tmp_path):
    root = data_set(tmp_path / "in")
    denoise(root, tmp_path / "out")
    last = root / "sub-01/anat/sub-01_echo-3_part-mag_MEGRE.nii"
    save_nifti(last, MAGNITUDE[2].T + 1)
    assert denoise(root, tmp_path / "out", "--json").summary["counts"]["denoised"] == 3
    last.write_bytes(last.read_bytes()[:-9])
    assert denoise(root, tmp_path / "out", "--json", code=1).summary["counts"]["already_done"] == 2
    assert denoise(root, tmp_path / "new", "--json", code=1).summary["counts"]["denoised"] == 2
    np.testing.assert_allclose(stacked(tmp_path / "new", "*.nii"), in_memory(MAGNITUDE[:2]), atol=0.01)


@pytest.mark.parametrize(
    ("phase", "turn"), [(PHASE, 2 * np.pi), (SIEMENS, 4096), (2 * SIEMENS.astype("i2") - 4096, 8192)]
)
def test_a_phase_in_any_unit_is_used_and_denoised_in_that_unit(tmp_path, phase, turn):
    assert "with its phase" in denoise(data_set(tmp_path / "in", phase), tmp_path / "out").out
    expected = in_memory(MAGNITUDE * np.exp(2j * np.pi * (phase / turn)))
    np.testing.assert_allclose(stacked(tmp_path / "out", "*mag*.nii"), np.abs(expected), atol=1)
    written = np.exp(2j * np.pi * stacked(tmp_path / "out", "*phase*.nii") / turn)
    assert np.abs(np.angle(written * expected.conj()))[~AIR].max() < 0.01


@pytest.mark.parametrize("phase", [np.broadcast_to(np.linspace(0, 90, 40, dtype="f4"), PHASE.shape), PHASE[:, :2]])
def test_a_phase_of_unknown_scale_or_another_size_is_left_out(tmp_path, phase):
    assert "phase was left out" in denoise(data_set(tmp_path / "in", phase), tmp_path / "out").out
    np.testing.assert_allclose(stacked(tmp_path / "out", "*.nii"), in_memory(MAGNITUDE), atol=0.01)


def test_dcm2niix_names_a_phase_after_its_magnitude(tmp_path):
    save_nifti(tmp_path / "in/gre.nii.gz", MAGNITUDE[0].T)
    save_nifti(tmp_path / "in/gre_ph.nii.gz", PHASE[0].T)
    assert "with its phase" in denoise(tmp_path / "in", tmp_path / "out").out
    assert set(contents(tmp_path / "out")) == {"gre.nii.gz"}


def save_dicom(folder, pixels, kind="M", **attributes):
    for echo, z in np.ndindex(3, 3):
        times = {"EchoTime": 5 * (echo + 1), "AcquisitionTime": "101500", "ImageType": ["ORIGINAL", "PRIMARY", kind]}
        save(folder / f"{kind}{echo}{z}.dcm", classic(pixels[echo, z], 3 * z, **times | attributes))
    return folder


def pixels(folder):
    return np.reshape([read(path).pixel_array for path in sorted(folder.glob("M*"))], DECAY.shape)


def as_dicom_lies(array):
    return coil2coil.denoise(nib.Nifti1Image(array.T, np.diag([-1, -1, 3, 1]))).dataobj.T


def test_dicom_echoes_are_denoised_together_whether_classic_or_enhanced(tmp_path):
    denoise(save_dicom(tmp_path / "in", MAGNITUDE), tmp_path / "out")
    np.testing.assert_allclose(pixels(tmp_path / "out"), as_dicom_lies(MAGNITUDE), atol=0.51)
    frames = [frame(3 * z, echo=5.0 * (echo + 1)) for echo, z in np.ndindex(3, 3)]
    denoise(save(tmp_path / "one.dcm", enhanced(MAGNITUDE.reshape(9, 48, 40), frames)), tmp_path / "out.dcm")
    np.testing.assert_array_equal(read(tmp_path / "out.dcm").pixel_array.reshape(DECAY.shape), pixels(tmp_path / "out"))


@pytest.mark.parametrize(("number", "time", "used"), [(7, "101500", True), (8, "101500", True), (8, "102000", False)])
def test_a_dicom_phase_counts_if_it_was_acquired_with_the_magnitude(tmp_path, number, time, used):
    source = save_dicom(tmp_path / "in", MAGNITUDE)
    first = denoise(source, tmp_path / "out", "--json").summary["series"][0]["output_uid"]
    save_dicom(source, SIEMENS, "P", SeriesNumber=number, AcquisitionTime=time)
    assert (denoise(source, tmp_path / "out", "--json").summary["series"][0]["output_uid"] != first) == used
    expected = as_dicom_lies((MAGNITUDE * np.exp(2j * np.pi * (SIEMENS / 4096))).astype("c8") if used else MAGNITUDE)
    np.testing.assert_allclose(pixels(tmp_path / "out"), np.abs(expected), atol=1.5)


def test_a_series_has_one_noise_map_and_the_summary_its_snr(tmp_path):
    summary = denoise(
        save_nifti(tmp_path / "in.nii", MAGNITUDE.T), tmp_path / "out.nii", "--noise-map", "--json"
    ).summary
    noise = voxels(tmp_path / "out_noise.nii").T
    assert np.median(noise[~AIR[0]]) == pytest.approx(60, rel=0.08)
    assert summary["series"][0]["snr"] == pytest.approx(0.7 * 610 / 60, rel=0.15)


def test_a_dicom_noise_map_is_in_the_images_units(tmp_path):
    source = save_dicom(tmp_path / "in", MAGNITUDE, RescaleSlope=0.5, RescaleIntercept=0)
    denoise(source, tmp_path / "out", "--noise-map")
    noise = read(tmp_path / "out/noise/M01.dcm")
    assert np.median(noise.pixel_array[~AIR[0, 1]]) * noise.RescaleSlope == pytest.approx(30, rel=0.08)
    assert (noise.SeriesNumber, noise.SeriesDescription) == (70007, "t2_tse noise")


def test_a_real_field_map_keeps_its_values(data, tmp_path):
    folder = data / "formats/nifti_multiecho_gre"
    denoise(folder, tmp_path)
    turn = np.ptp(voxels(folder / "Phase.nii"))

    def steps(place):
        image = voxels(place / "Mag.nii") * np.exp(2j * np.pi * voxels(place / "Phase.nii") / turn)
        return np.angle(image[..., 1:] * image[..., :-1].conj())

    before, after = steps(folder), steps(tmp_path)
    slope, offset = np.polyfit(before[..., 0].ravel(), after[..., 1].ravel(), 1) - np.polyfit(
        *before.reshape(-1, 2).T, 1
    )
    assert abs(slope) < 0.03 and abs(offset) < 0.01
    assert np.diff(after).std() < np.diff(before).std()
