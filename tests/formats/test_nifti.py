import gzip
import json
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from exports import denoise, halve, network, phantom, refusal, save_nifti, voxels

VOLUME = phantom(sigma=40).T


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image])
@pytest.mark.parametrize(("ending", "endianness"), [(".nii", ">"), (".nii.gz", "<")])
def test_the_header_is_kept_and_the_scaling_applied(tmp_path, kind, ending, endianness):
    image = kind(VOLUME.astype(np.int16), None, kind.header_class(endianness=endianness), dtype=np.int16)
    image.set_qform(np.diag([-1.0, 1, 3, 1]), code=1)
    image.set_sform(np.array([[1, 0.1, 0, 5], [0, 1, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1]]), code=4)
    image.header.set_xyzt_units("mm", "msec")
    image.header.set_dim_info(1, 2, 0)
    image.header.set_slope_inter(0.25, 10)
    image.header["descrip"] = "TE=90;Time=120000.000"
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"a remark"))
    nib.save(image, tmp_path / f"in{ending}")
    with network(halve):
        denoise(tmp_path / f"in{ending}", tmp_path / f"out{ending}")
    before, after = (nib.load(tmp_path / f"{name}{ending}") for name in ("in", "out"))
    assert type(after) is kind
    changed = {key for key in before.header if before.header[key].tobytes() != after.header[key].tobytes()}
    assert changed == {"datatype", "bitpix", "descrip"}
    assert after.header["descrip"].item().endswith(b"TE=90;Time=120000.000")
    assert after.header.extensions == before.header.extensions
    assert (after.get_data_dtype().name, after.dataobj.slope, after.dataobj.inter) == ("float32", 1, 0)
    np.testing.assert_array_equal(after.get_fdata(), (VOLUME.astype(np.int16) * 0.25 + 10) / 2)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "c8", "c16"])
@pytest.mark.parametrize("shape", [(9, 8), (9, 8, 3, 1), (9, 8, 1, 3)])
def test_any_data_type_in_the_source_shape(tmp_path, dtype, shape):
    array = np.random.default_rng(0).integers(1, 100, shape).astype(dtype)
    if array.dtype.kind == "c":
        array *= 1 - 2j
    with network(halve):
        denoise(save_nifti(tmp_path / "in.nii.gz", array), tmp_path / "out.nii")
    np.testing.assert_array_equal(voxels(tmp_path / "out.nii"), array / 2, strict=False)
    assert voxels(tmp_path / "out.nii").shape == shape


def test_the_network_keeps_a_complex_image_complex(tmp_path):
    array = (VOLUME * np.exp(1j)).astype(np.complex64)
    denoise(save_nifti(tmp_path / "in.nii", array), tmp_path / "out.nii")
    assert np.median(np.angle(voxels(tmp_path / "out.nii"))) == pytest.approx(1, abs=0.01)


def test_units_count_and_dim_info_does_not(tmp_path):
    image = nib.Nifti1Image(np.ones((20, 30, 40), np.float32), np.diag([0.001, 0.004, 0.001, 1]))
    image.header.set_xyzt_units("meter")
    image.header.set_dim_info(slice=2)
    nib.save(image, tmp_path / "in.nii")
    with network() as calls:
        denoise(tmp_path / "in.nii", tmp_path / "out.nii")
    assert [(len(stack), size) for stack, size in calls] == [(30, (4, 1, 1))]


def test_a_time_series_too_long_to_keep_is_held_one_volume_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("coil2coil.study.jobs.image_source.MAX_CACHED_BYTES", 2**24)
    monkeypatch.setattr("coil2coil.denoising.joint.volume_store.MAX_BYTES_IN_MEMORY", 2**24)
    array = np.ones((64, 64, 16, 100), np.float32)
    source = save_nifti(tmp_path / "in.nii.gz", array)
    denoise(source, tmp_path / "warm.nii", "--dry-run")
    tracemalloc.start()
    denoise(source, tmp_path / "out.nii", "--strength", 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 2


@pytest.mark.parametrize(
    ("name", "sidecar", "reason"),
    [
        ("gre_e2_ph", {}, "phase"),
        ("Phase", {}, "phase"),
        ("gre_real", {}, "real"),
        ("gre_imaginary", {}, "imaginary"),
        ("b0_fieldmaphz", {}, "map"),
        ("dti_ADC", {}, "map"),
        ("sub-01_T1map", {}, "map"),
        ("t1_brain_mask", {}, "mask"),
        ("scan", {"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}, "phase"),
        ("scan", {"Units": "Hz"}, "map"),
        ("scan", {"Modality": "PT"}, "not an MR"),
    ],
)
def test_what_is_not_magnitude_is_skipped_even_by_force(tmp_path, name, sidecar, reason):
    (tmp_path / f"{name}.json").write_text(json.dumps(sidecar))
    assert reason in refusal(save_nifti(tmp_path / f"{name}.nii"), tmp_path / "out.nii", "--force", code=3)
    assert not (tmp_path / "out.nii").exists()


@pytest.mark.parametrize(
    "name", ["dixon_in_phase", "liver arterial phase", "phase1_study_t1", "gre_fa_15", "real", "t1_masked", "graph"]
)
def test_names_that_only_look_otherwise_are_denoised(tmp_path, name):
    assert "would denoise" in denoise(save_nifti(tmp_path / f"{name}.nii"), tmp_path / "out.nii", "--dry-run").out


def test_the_header_or_the_values_give_away_the_rest(tmp_path):
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, VOLUME.shape).astype(np.float32)
    save_nifti(tmp_path / "in/signed.nii", angle - np.pi)
    save_nifti(tmp_path / "in/wrapped.nii", angle)
    save_nifti(tmp_path / "in/rgb.nii", np.zeros((8, 8, 2), [(name, "u1") for name in "RGB"]))
    statistic = nib.Nifti1Image(VOLUME, np.eye(4))
    statistic.header.set_intent("z score")
    nib.save(statistic, tmp_path / "in/z.nii")
    reasons = denoise(tmp_path / "in", tmp_path / "out", "--json", code=3).reasons
    kinds = {"signed": "a signed image", "wrapped": "a phase image", "rgb": "a colour image", "z": "intent code 5"}
    for name, kind in kinds.items():
        assert kind in reasons[f"{name}.nii"]
    assert not list(tmp_path.glob("out/*"))


def test_denoised_images_are_skipped_unless_forced(tmp_path):
    denoise(save_nifti(tmp_path / "in.nii"), tmp_path / "ours.nii")
    (tmp_path / "in.json").write_text('{"DeepLearning": true}', encoding="utf-8-sig")
    for name, reason in (("ours", "by coil2coil"), ("in", "scanner's network")):
        assert reason in refusal(tmp_path / f"{name}.nii", tmp_path / f"{name}2.nii", code=3)
        denoise(tmp_path / f"{name}.nii", tmp_path / f"{name}2.nii", "--force")


def damaged(whole):
    huge = bytearray(whole)
    huge[42:48] = np.array([30000] * 3, "<i2").tobytes()
    bad_sum = bytearray(gzip.compress(whole))
    bad_sum[-6] ^= 1
    yield b"", "not a NIfTI"
    yield b"text " * 200, "not a NIfTI"
    yield whole[:-1], "truncated"
    yield gzip.compress(whole)[:-500], "truncated"
    yield gzip.compress(whole[:-40]), "truncated"
    yield bad_sum, "damaged"
    yield huge, "over the limit"


def test_damaged_files_get_one_line_and_no_output(tmp_path):
    for content, cause in damaged(save_nifti(tmp_path / "whole.nii").read_bytes()):
        (tmp_path / "in.nii.gz").write_bytes(content)
        assert cause in refusal(tmp_path / "in.nii.gz", tmp_path / "out/out.nii")
        assert not list(tmp_path.glob("out/*"))


@pytest.mark.filterwarnings("ignore:Extension size")
def test_no_header_stops_the_run(tmp_path):
    whole, rng = save_nifti(tmp_path / "whole.nii", VOLUME[:8, :8]).read_bytes(), np.random.default_rng(0)
    (tmp_path / "in").mkdir()
    for index in range(400):
        content = bytearray(whole)
        at = 2 * rng.integers(176)
        content[at : at + 4] = rng.choice([b"\xff\xff\xff\xff", b"\1\0\0\0", b"\0\0\x80\x7f", rng.bytes(4)]).ljust(
            4, b"\0"
        )
        (tmp_path / f"in/{index}.nii").write_bytes(content)
    with network(halve):
        counts = denoise(tmp_path / "in", tmp_path / "out", "--json", code=1).summary["counts"]
    assert counts["denoised"] == len(list((tmp_path / "out").glob("*.nii"))) > 300
