"""Each format's geometry is held against a reader other than the one that wrote it."""

import gzip
import shutil
import zipfile
from pathlib import Path

import h5py
import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK
from exports import (
    classic,
    contents,
    denoise,
    halve,
    network,
    read,
    refusal,
    save,
    save_nifti,
    save_series,
    stored,
    voxels,
)
from scipy.spatial.transform import Rotation

VOLUME = stored((18, 20, 22)).T.astype(np.int16)
AFFINE = nib.affines.from_matvec(
    Rotation.from_euler("xz", (80, 10), degrees=True).as_matrix() * (1, 3, 1.5), (4, -5, 6)
)
SAMPLES = Path(nib.__file__).parent / "tests/data"


def place(path):
    image = SimpleITK.ReadImage(path)
    return np.concatenate([image.GetOrigin(), image.GetSpacing(), image.GetDirection()])


@pytest.fixture
def expected(tmp_path):
    """What the lopsided stand-in makes of the volume as NIfTI. Any slip of geometry would change it."""
    with network():
        denoise(save_nifti(tmp_path / "plain.nii", VOLUME, AFFINE), tmp_path / "expected.nii")
        yield voxels(tmp_path / "expected.nii")


@pytest.mark.parametrize("ending", [".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("keep", [False, True])
def test_what_itk_writes(tmp_path, expected, ending, keep):
    (tmp_path / "in").mkdir()
    SimpleITK.WriteImage(SimpleITK.ReadImage(tmp_path / "plain.nii"), source := tmp_path / f"in/scan{ending}")
    denoise(tmp_path / "in", tmp_path / "out", *["--keep-dtype"] * keep)
    assert set(contents(tmp_path / "out")) == set(contents(tmp_path / "in"))
    result = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(output := tmp_path / f"out/scan{ending}")).T
    np.testing.assert_array_equal(result, np.rint(expected).astype("i2") if keep else expected, strict=True)
    np.testing.assert_allclose(place(output), place(source), atol=1e-6)
    assert "1 already done" in denoise(tmp_path / "in", tmp_path / "out", *["--keep-dtype"] * keep).out
    assert "by coil2coil" in refusal(output, tmp_path / f"again{ending}", code=3)


@pytest.mark.parametrize(("ending", "kind"), [(".mgz", nib.MGHImage), (".mgh", nib.MGHImage), (".img", nib.Nifti1Pair)])
def test_what_nibabel_writes(tmp_path, expected, ending, kind):
    nib.save(kind(VOLUME, AFFINE), source := tmp_path / f"scan{ending}")
    denoise(source, f"{tmp_path}/out/", "--residual")
    result = nib.load(tmp_path / f"out/scan{ending}")
    assert type(result) is kind
    np.testing.assert_array_equal(result.dataobj, expected)
    np.testing.assert_allclose(result.affine, AFFINE, atol=1e-4)
    assert "already done" in denoise(source, tmp_path / "out", "--residual").out


def test_analyze_keeps_its_scale_and_the_orientation_beside_it(tmp_path):
    image = nib.Spm2AnalyzeImage(VOLUME, AFFINE)
    image.header.set_slope_inter(0.5)
    (tmp_path / "in").mkdir()
    nib.save(image, tmp_path / "in/scan.hdr")
    with network(halve):
        assert denoise(tmp_path / "in", tmp_path / "out", "--keep-dtype").out.endswith("Files: 1 denoised\n")
    result = nib.load(tmp_path / "out/scan.hdr")
    assert (result.get_data_dtype(), result.dataobj.slope) == ("i2", 0.5)
    np.testing.assert_array_equal(result.get_fdata(), VOLUME / 4)
    np.testing.assert_allclose(result.affine, AFFINE)


def test_a_diffusion_nrrd_keeps_its_gradients_and_its_order_of_axes(tmp_path):
    series = np.stack([VOLUME, VOLUME + 2])
    directions = np.vstack([np.full(3, np.nan), np.diag([1, 1, 3])])
    header = {"kinds": ["list", *["space"] * 3], "space": "left-posterior-superior", "space directions": directions}
    nrrd.write(str(tmp_path / "in.nrrd"), series, header | {"DWMRI_gradient_0001": "1 0 0"})
    with network(halve) as calls:
        denoise(tmp_path / "in.nrrd", tmp_path / "out.nrrd", "--noise-map")
    result, header = nrrd.read(str(tmp_path / "out.nrrd"))
    np.testing.assert_array_equal(result, series / 2)
    assert (header["DWMRI_gradient_0001"], [size for _, size in calls]) == ("1 0 0", [(3, 1, 1)] * 2)
    assert SimpleITK.ReadImage(tmp_path / "out_noise.nrrd").GetSize() == VOLUME.shape


@pytest.mark.parametrize("name", ["small.mnc", "minc1_4d.mnc", "minc2_4d.mnc", "phantom_EPI_asc_CLEAR_2_1.PAR"])
def test_minc_and_par_come_out_as_nifti(tmp_path, name):
    with network(halve):
        denoise(SAMPLES / name, tmp_path, "--assume-magnitude")
    source = nib.load(SAMPLES / name, **({"scaling": "fp"} if name.endswith("PAR") else {}))
    result, values = nib.load(tmp_path / f"{name[:-4]}.nii.gz"), source.get_fdata()
    np.testing.assert_allclose(result.dataobj, (np.moveaxis(values, 0, -1) if "4d" in name else values) / 2, rtol=1e-5)
    np.testing.assert_allclose(result.affine, source.affine, atol=1e-4)
    if name.endswith("PAR"):
        source.dataobj.file_like.close_if_mine()


@pytest.mark.parametrize("ending", [".mgz", ".nrrd", ".mha", ".mnc"])
@pytest.mark.parametrize("cut", [False, True])
def test_a_damaged_file_gets_one_line(tmp_path, ending, cut):
    source = tmp_path / f"in{ending}"
    if ending == ".mnc":
        shutil.copy(SAMPLES / "small.mnc", source)
    elif ending == ".mgz":
        nib.save(nib.MGHImage(VOLUME, AFFINE), source)
    else:
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VOLUME), source)
    source.write_bytes(source.read_bytes()[:-900] if cut else b"text " * 99)
    assert "damaged" in refusal(source, f"{tmp_path}/out/")


def test_a_header_that_describes_less_than_the_file_holds_is_refused(tmp_path):
    source = save(tmp_path / "in.dcm", classic(stored()[0], Columns=39))
    assert "more pixels" in refusal(source, tmp_path / "out.dcm")
    content = bytearray(save_nifti(tmp_path / "in.nii", VOLUME).read_bytes())
    content[42] -= 1
    (tmp_path / "in.nii").write_bytes(content)
    assert "more than its header" in refusal(tmp_path / "in.nii", tmp_path / "out.nii")


@pytest.mark.posix
def test_absurd_claims_and_link_loops_get_one_line(tmp_path):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.create_dataset("kspace", (10**8, 2, 32, 32), "c8", chunks=(1, 2, 32, 32))
        file["ismrmrd_header"] = ""
    assert "limit" in refusal(tmp_path / "scan.h5", tmp_path / "out.nii")
    (tmp_path / "loop").symlink_to("loop")
    denoise(save_series(tmp_path / "in"), tmp_path / "loop", code=1)
    assert refusal(save_nifti(tmp_path / "in.nii"), tmp_path / "loop/out.nii")


def test_gzipped_and_zipped_dicom_give_what_plain_files_give(tmp_path):
    denoise(save_series(tmp_path / "in"), tmp_path / "plain")
    (tmp_path / "packed").mkdir()
    with zipfile.ZipFile(tmp_path / "study.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents(tmp_path / "in").items():
            (tmp_path / f"packed/{name}.gz").write_bytes(gzip.compress(content))
            archive.writestr(f"../{name}", content)
    denoise(tmp_path / "study.zip", tmp_path / "unzipped")
    denoise(tmp_path / "packed", tmp_path / "out")
    unpacked = {name[:-3]: gzip.decompress(content) for name, content in contents(tmp_path / "out").items()}
    assert contents(tmp_path / "unzipped") == unpacked == contents(tmp_path / "plain")
    assert "4 already done" in denoise(tmp_path / "packed", tmp_path / "out").out


def test_several_inputs_keep_their_names_and_their_sidecars(tmp_path):
    inputs = [save_nifti(tmp_path / "a/dwi.nii"), save_series(tmp_path / "b/t2", stored()[:1])]
    for ending in ("json", "bval", "bvec"):
        (tmp_path / f"a/dwi.{ending}").write_text("{}")
    assert denoise(inputs[0], tmp_path / "out", inputs[1], "--quiet").out == ""
    assert set(contents(tmp_path / "out")) == {"dwi.nii", "dwi.json", "dwi.bval", "dwi.bvec", "t2/0.dcm"}
    assert "same name" in refusal(inputs[0], tmp_path / "out", save_nifti(tmp_path / "c/dwi.nii"))


def test_a_mask_is_placed_by_position_and_nothing_outside_it_changes(tmp_path):
    inside = np.zeros(stored().shape, bool)
    inside[1:3, 10:30, 5:12] = True
    turned = np.array(
        [[0, 0, -1, 20], [0, 1, 0, -23], [3, 0, 0, 0], [0, 0, 0, 1]]
    )  # the series' grid, stored otherwise
    mask = save_nifti(tmp_path / "mask.nii", inside[:, ::-1].astype("u1"), turned)
    with network(halve):
        denoise(save_series(tmp_path / "in"), tmp_path / "out", "--mask", mask, "--strength", 0.5)
    results = [read(tmp_path / f"out/{index}.dcm") for index in range(4)]
    np.testing.assert_array_equal([one.pixel_array for one in results], np.where(inside, stored() / 2, stored()))
    assert results[0].SeriesDescription == "t2_tse denoised 0.5"
    assert "--overwrite" in denoise(tmp_path / "in", tmp_path / "out", "--strength", 0.5, code=1).err


def test_keep_dtype_rounds_and_clips_under_the_sources_scaling(tmp_path):
    image = nib.Nifti1Image(np.array([[[0], [101], [200], [255]]] * 4, "u1"), np.eye(4))
    image.header.set_slope_inter(2, 10)
    nib.save(image, tmp_path / "in.nii")
    with network(lambda stack, _: 1.5 * stack - 20):
        denoise(tmp_path / "in.nii", tmp_path / "out.nii", "--keep-dtype", "--assume-magnitude")
    result = nib.load(tmp_path / "out.nii").dataobj
    assert (result.get_unscaled()[0].ravel().tolist(), result.slope, result.inter) == ([0, 144, 255, 255], 2, 10)


def test_a_complete_copy_of_any_folder_has_every_file(tmp_path):
    save_series(tmp_path / "in/t2")
    save_nifti(tmp_path / "in/t1.nii")
    save_nifti(tmp_path / "in/t1_mask.nii")
    for name in ("t1.json", "t1_mask.json", "notes.txt"):
        (tmp_path / "in" / name).write_text("{}")
    for _ in range(2):
        denoise(tmp_path / "in", tmp_path / "out", "--complete", "--exclude", 7)
        before, after = contents(tmp_path / "in"), contents(tmp_path / "out")
        assert [name for name in before | after if before[name] != after[name]] == ["t1.nii"]


def test_a_complete_copy_inside_its_source_never_replaces_an_original(tmp_path):
    save_nifti(tmp_path / "t1_mask.nii")
    save_nifti(tmp_path / "a/t1_mask.nii", VOLUME)
    assert "input's images" in refusal(tmp_path, tmp_path / "a", "--complete", "--overwrite")
    save_nifti(tmp_path / "t1.nii")
    for _ in range(2):
        denoise(tmp_path, tmp_path / "copy", "--complete")


def test_an_mgz_with_a_wrong_checksum_is_refused(tmp_path):
    content = bytearray(gzip.compress(nib.MGHImage(VOLUME, AFFINE).to_bytes() + bytes(9000), 0))
    content[2000] ^= 16
    (tmp_path / "in.mgz").write_bytes(content)
    assert "damaged" in refusal(tmp_path / "in.mgz", tmp_path / "out.mgz")
