"""MRtrix's own commands write each input and read each output."""

import json
import subprocess

import nibabel as nib
import numpy as np
import pytest
from exports import denoise, halve, network, refusal, save_nifti, stored, tool, voxels
from scipy.spatial.transform import Rotation

SERIES = np.stack([stored((18, 20, 22), seed).T for seed in range(3)], -1).astype(np.int16)
ROTATION = Rotation.from_euler("xz", (20, 10), degrees=True).as_matrix()
AFFINE = nib.affines.from_matvec(ROTATION * (1, 1.5, 3), (4, -5, 6))


def mrtrix(command, *arguments):
    subprocess.run([tool(command), "-quiet", "-force", "-nthreads", "0", *map(str, arguments)], check=True, timeout=60)


def header(path):
    mrtrix("mrinfo", path, "-json_all", path.with_name("header.json"))
    fields = json.loads(path.with_name("header.json").read_text())
    return fields | fields.pop("keyval") | {"name": None, "keyval": None}


def values(path):
    mrtrix("mrconvert", path, path.with_name("values.nii"), "-strides", "1,2,3,4", "-datatype", "cfloat32")
    return voxels(path.with_name("values.nii"))


@pytest.fixture
def convert(tmp_path):
    def run(name, *options, array=SERIES):
        mrtrix("mrconvert", save_nifti(tmp_path / "plain.nii", array, AFFINE), tmp_path / name, *options)
        return tmp_path / name

    return run


@pytest.mark.parametrize(
    ("ending", "strides", "datatype"),
    [(".mif", "-1,2,3,4", "int16le"), (".mif.gz", "2,-4,-3,1", "uint16be"), (".mif", "3,1,-2,-4", "float64be")],
)
def test_any_layout_gives_what_nifti_gives_and_keeps_its_header(tmp_path, convert, ending, strides, datatype):
    (tmp_path / "grad.b").write_text("0 0 0 0\n1 0 0 1000\n0 0.6 0.8 2000\n")
    options = "-grad", tmp_path / "grad.b", "-set_property", "comments", "Schädel: axial"
    source, output = (
        convert(f"in{ending}", "-strides", strides, "-datatype", datatype, *options),
        tmp_path / f"out{ending}",
    )
    with network():
        denoise(tmp_path / "plain.nii", tmp_path / "expected.nii")
        denoise(source, output, "--noise-map")
        assert "already done" in denoise(source, output, "--noise-map").out
    np.testing.assert_array_equal(values(output), voxels(tmp_path / "expected.nii"))
    before, after, noise = map(header, (source, output, tmp_path / f"out_noise{ending}"))
    assert after.pop("coil2coil") and len(after["dw_scheme"]) == 3
    assert after == before | {"datatype": "Float32LE"}
    assert (noise["size"], noise["transform"]) == (before["size"][:3], before["transform"])
    assert "dw_scheme" not in noise
    assert "by coil2coil" in refusal(output, tmp_path / f"again{ending}", code=3)


@pytest.mark.parametrize("keep", [False, True])
def test_scaled_integers_are_denoised_as_real_values(tmp_path, convert, keep):
    source = convert("in.mif", "-datatype", "int16", "-scaling", "-10,0.5")
    with network(halve):
        denoise(source, tmp_path / "out.mif", *["--keep-dtype"] * keep)
    np.testing.assert_array_equal(values(tmp_path / "out.mif"), SERIES / 2)
    assert header(tmp_path / "out.mif")["intensity_scale"] == (0.5 if keep else 1)


def test_a_complex_image_stays_complex_and_may_lose_its_compression(tmp_path, convert):
    image = (SERIES[..., 0] * np.exp(0.5j)).astype(np.complex64)
    denoise(convert("in.mif.gz", array=image), tmp_path / "out.mif", "--strength", 0)
    mrtrix("mrconvert", tmp_path / "out.mif", tmp_path / "out.nii")
    np.testing.assert_allclose(voxels(tmp_path / "out.nii"), image, rtol=1e-6)


def test_a_mask_of_bits_serves_as_a_mask_and_is_not_denoised(tmp_path, convert):
    inside = np.random.default_rng(0).random(SERIES.shape[:3]) < 0.5
    mask = convert("brain.mif", "-datatype", "bit", "-strides", "-2,1,3", array=inside.astype("u1"))
    with network(halve):
        denoise(save_nifti(tmp_path / "in.nii", SERIES, AFFINE), tmp_path / "out.nii", "--mask", mask)
    np.testing.assert_array_equal(voxels(tmp_path / "out.nii"), np.where(inside[..., None], SERIES / 2, SERIES))
    assert "mask" in refusal(mask, tmp_path / "out.mif", code=3)


def test_a_fitted_map_is_known_by_its_history(tmp_path, convert):
    (tmp_path / "grad.b").write_text("0 0 0 0\n1 0 0 1000\n0 0.6 0.8 2000\n")
    mrtrix("dwi2adc", convert("in.mif", "-grad", tmp_path / "grad.b"), tmp_path / "fit.mif")
    assert "command history" in refusal(tmp_path / "fit.mif", tmp_path / "out.mif", code=3)


@pytest.mark.parametrize("ending", [".mif", ".mif.gz"])
@pytest.mark.parametrize("kept", [0, 40, -900])
def test_a_truncated_file_gets_one_line(tmp_path, convert, ending, kept):
    source = convert(f"in{ending}")
    source.write_bytes(source.read_bytes()[:kept])
    assert "damaged" in refusal(source, tmp_path / f"out{ending}")
