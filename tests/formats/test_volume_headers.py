"""What a volume file's header says beyond its voxels reaches the output, however the file was saved."""

import gzip
import struct
import subprocess
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK
from exports import contents, denoise, halve, network, refusal, save_nifti, stored, tool, voxels
from nibabel.parrec import PARRECHeader

from coil2coil.formats.volumes.data_files import source_files

VOLUME = stored((6, 20, 22)).T.astype(np.int16)
SERIES = np.stack([VOLUME + 2 * n for n in range(5)], -1)
AFFINE = nib.affines.from_matvec(np.diag([2, 2, 3]), (-20, -25, -4))
SAMPLES = Path(nib.__file__).parent / "tests/data"


def save_par(path, sample, angulation=None):
    """One of nibabel's headers at 16 x 16. A slice's pixels count the earlier slices at its place: 1000, 1010, ..."""
    lines, planes, seen = (SAMPLES / sample).read_text().splitlines(), {}, []
    for number, line in enumerate(lines):
        if line.strip() and line[0] not in "#.":
            fields = line.split()
            fields[9:14] = "16", "16", "0", "1", "1"  # the size, and a scale of one
            fields[16:19] = angulation or fields[16:19]
            planes[int(fields[6])] = np.full((16, 16), 1000 + 10 * seen.count(fields[0]), "<u2")
            seen.append(fields[0])
            lines[number] = " ".join(fields)
        elif angulation and "Angulation midslice" in line and line[0] == ".":
            lines[number] = line.partition(":")[0] + ":   " + "  ".join(angulation)
    path.write_bytes("\r\n".join([*lines, ""]).encode())
    np.stack([planes.get(index, planes[max(planes)]) for index in range(max(planes) + 1)]).tofile(
        path.with_suffix(".REC")
    )
    return path


@pytest.mark.parametrize(
    "sample", ["DTI.PAR", "DTIv40.PAR", "ASL_3D_Multiecho.PAR", "T1_3echo_mag_real_imag_phase.PAR"]
)
def test_par_volumes_keep_the_files_order(tmp_path, sample):
    denoise(save_par(tmp_path / "in.PAR", sample), tmp_path / "out.nii", "--strength", 0)
    result = voxels(tmp_path / "out.nii")
    np.testing.assert_array_equal(result, np.broadcast_to(1000 + 10 * np.arange(result.shape[3]), result.shape))


@pytest.mark.parametrize(("sample", "cause"), [("ADC_Map.PAR", "parameter map"), ("NA.PAR", "several planes")])
def test_a_par_map_or_survey_is_skipped_and_not_called_damaged(tmp_path, sample, cause):
    assert cause in refusal(save_par(tmp_path / "in.PAR", sample), tmp_path / "out.nii", code=3)


@pytest.mark.parametrize(("n_lines", "cause"), [(1, "lacks slices"), (9, "does not hold the images")])
def test_a_par_header_that_was_cut_is_refused(tmp_path, n_lines, cause):
    source = save_par(tmp_path / "in.PAR", "phantom_EPI_asc_CLEAR_2_1.PAR")
    source.write_text("\n".join(source.read_text().partition("\n\n# === END")[0].splitlines()[:-n_lines]))
    assert cause in refusal(source, tmp_path / "out.nii")


def world_gradients(image):
    """b-value times the outer product of the direction, in RAS, with each volume's value to know it by."""
    axes = nib.load(image).affine[:3, :3]
    axes = axes / np.linalg.norm(axes, axis=0) * (-np.sign(np.linalg.det(axes)), 1, 1)
    b_values, directions = np.loadtxt(image.with_suffix(".bval")), axes @ np.loadtxt(image.with_suffix(".bvec"))
    return dict(
        zip(voxels(image)[0, 0, 0].tolist(), np.einsum("n,in,jn->nij", b_values, directions, directions), strict=True)
    )


@pytest.mark.parametrize("angulation", [None, ("12.0", "-20.0", "25.0")])
def test_par_gradients_point_where_dcm2niix_has_them(tmp_path, angulation):
    source = save_par(tmp_path / "in.PAR", "DTI.PAR", angulation)
    denoise(source, tmp_path / "out.nii", "--strength", 0)
    subprocess.run([tool("dcm2niix"), "-g", "i", "-f", "theirs", "-o", tmp_path, source], capture_output=True)
    ours, theirs = world_gradients(tmp_path / "out.nii"), world_gradients(tmp_path / "theirs.nii")
    assert len(ours) == 8 and len(theirs) == 7  # dcm2niix drops the scanner's isotropic image
    np.testing.assert_allclose([ours[value] for value in theirs], list(theirs.values()), atol=3)


def test_par_version_4_has_b_values_and_no_directions(tmp_path):
    denoise(source := save_par(tmp_path / "in.PAR", "DTIv40.PAR"), tmp_path / "out/dwi.nii", "--noise-map")
    with source.open() as stream:
        expected = PARRECHeader.from_fileobj(stream).get_bvals_bvecs()[0]
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "out/dwi.bval"), expected)
    assert set(contents(tmp_path / "out")) == {"dwi.nii", "dwi.bval", "dwi_noise.nii"}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "shift_jis"])
def test_a_par_header_may_be_in_any_code_page(tmp_path, encoding):
    source = save_par(tmp_path / "in.PAR", "phantom_EPI_asc_CLEAR_2_1.PAR")
    text = source.read_text().replace("Konvertertest", "頭部" if encoding == "shift_jis" else "Schädel…")
    source.write_bytes(text.encode(encoding))
    assert not source.read_bytes().isascii()
    denoise(source, tmp_path / "out.nii", "--strength", 0)
    assert voxels(tmp_path / "out.nii")[0, 0, 0].tolist() == [1000, 1010, 1020]


@pytest.mark.parametrize(("ending", "pack"), [(".mgh", bytes), (".mgz", gzip.compress)])
def test_mgh_keeps_all_but_its_voxels(tmp_path, ending, pack):
    image = nib.MGHImage(VOLUME, AFFINE)
    image.header["tr"] = 2300
    transform = b"../mri/transforms/talairach.xfm\0"
    content = image.to_bytes() + struct.pack(">iq", 31, len(transform)) + transform
    (tmp_path / f"in{ending}").write_bytes(pack(content))
    denoise(tmp_path / f"in{ending}", output := tmp_path / f"out{ending}", "--strength", 0, "--keep-dtype")
    assert (gzip.decompress if ending == ".mgz" else bytes)(output.read_bytes()).startswith(content)
    denoise(output, tmp_path / f"twice{ending}", "--force")
    assert "already done" in denoise(output, tmp_path / f"twice{ending}", "--force").out


def test_every_output_of_an_analyze_image_lies_where_it_does(tmp_path):
    turned = AFFINE[:, [1, 0, 2, 3]]  # only the .mat file can hold this
    nib.save(nib.Spm2AnalyzeImage(SERIES, turned), tmp_path / "in.hdr")
    with network(halve):
        denoise(tmp_path / "in.hdr", tmp_path / "out.hdr", "--noise-map", "--residual")
    for name in ("out", "out_noise", "out_residual"):
        np.testing.assert_allclose(nib.load(tmp_path / f"{name}.hdr").affine, turned)


def save_unplaced(path, array):
    """With voxel sizes at most."""
    if path.name in ("pair.hdr", "analyze.hdr", "single.nii"):
        kind = {"pair": nib.Nifti1Pair, "analyze": nib.Spm2AnalyzeImage, "single": nib.Nifti1Image}[path.stem]
        image = kind(array, None)
        image.header.set_zooms((2, 2, 3))
        nib.save(image, path)
    elif path.name == "spacings.nrrd":
        nrrd.write(str(path), array, {"spacings": [2, 2, 3]})
    elif path.name == "no_origin.nrrd":
        nrrd.write(str(path), array, {"space": "RAS", "space directions": np.diag([2, 2, 3])})
    elif path.suffix == ".mgh":
        content = bytearray(nib.MGHImage(array, np.diag([2, 2, 3, 1])).to_bytes())
        struct.pack_into(">h", content, 28, 0)  # goodRASFlag
        path.write_bytes(content)
    elif path.name == "no_offset.mha":
        head = "NDims = 3\nDimSize = {} {} {}\nElementSpacing = 2 2 3\n".format(*array.shape)
        path.write_bytes(f"{head}ElementType = MET_UCHAR\nElementDataFile = LOCAL\n".encode() + array.tobytes("F"))
    else:
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array.T), path)
    return path


@pytest.mark.parametrize(
    "name",
    ["pair.hdr", "analyze.hdr", "single.nii", "spacings.nrrd", "no_origin.nrrd", "a.mgh", "no_offset.mha", "bare.nii"],
)
def test_a_mask_with_no_position_is_laid_voxel_for_voxel(tmp_path, name):
    inside = np.zeros(VOLUME.shape, "u1")
    inside[3:9, 5:16, 1:4] = 1
    source = save_nifti(tmp_path / "in.nii", VOLUME, AFFINE)
    with network(halve):
        denoise(source, tmp_path / "out.nii", "--mask", save_unplaced(tmp_path / name, inside))
    np.testing.assert_array_equal(voxels(tmp_path / "out.nii"), np.where(inside, VOLUME / 2, VOLUME))


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("field", ["space directions", "spacings"])
def test_a_4d_nrrd_without_kinds_lists_volumes_on_the_axis_with_no_direction(tmp_path, axis, field):
    steps = np.diag([1.0, 1, 3]) if field == "space directions" else np.array([1.0, 1, 3])
    header = {field: np.insert(steps, axis, np.nan, 0)} | ({"space": "LPS"} if steps.ndim == 2 else {})
    nrrd.write(str(tmp_path / "in.nrrd"), series := np.moveaxis(SERIES, 3, axis), header)
    with network(halve) as calls:
        denoise(tmp_path / "in.nrrd", tmp_path / "out.nrrd", "--noise-map")
    assert [(stack.shape, size) for stack, size in calls] == [((6, 20, 22), (3, 1, 1))] * 5
    np.testing.assert_array_equal(nrrd.read(str(tmp_path / "out.nrrd"))[0], series / 2)
    assert SimpleITK.ReadImage(tmp_path / "out_noise.nrrd").GetSpacing() == (1, 1, 3)


@pytest.mark.parametrize("ending", [".nrrd", ".mha"])
def test_itk_reads_the_map_of_its_own_4d_image(tmp_path, ending):
    image = SimpleITK.GetImageFromArray(SERIES.T, isVector=False)
    image.SetOrigin((4, 5, 6, 0))
    SimpleITK.WriteImage(image, tmp_path / f"in{ending}")
    with network(halve):
        denoise(tmp_path / f"in{ending}", tmp_path / f"out{ending}", "--noise-map")
    assert SimpleITK.ReadImage(tmp_path / f"out{ending}").GetOrigin() == (4, 5, 6, 0)
    assert SimpleITK.ReadImage(tmp_path / f"out_noise{ending}").GetOrigin() == (4, 5, 6)


def save_detached(path, data_file):
    path.parent.mkdir(exist_ok=True)
    sizes = " ".join(map(str, VOLUME.shape))
    if path.suffix == ".nhdr":
        head = f"NRRD0005\ntype: short\ndimension: 3\nsizes: {sizes}\nendian: little\nencoding: raw\ndata file:"
    else:
        head = f"NDims = 3\nDimSize = {sizes}\nElementType = MET_SHORT\nElementDataFile ="
    path.write_bytes(f"{head} {data_file}\n".encode())
    return path


@pytest.mark.parametrize("ending", [".nhdr", ".mhd"])
@pytest.mark.parametrize("data_file", ["./scan.raw", "data/voxels.bin", "Schädel 2.raw"])
def test_a_detached_header_finds_its_data(tmp_path, ending, data_file):
    (tmp_path / data_file).parent.mkdir(exist_ok=True)
    (tmp_path / data_file).write_bytes(VOLUME.tobytes("F"))
    source = save_detached(tmp_path / f"scan{ending}", data_file)
    assert source_files(source) == [source, tmp_path / data_file]
    with network(halve):
        denoise(source, output := tmp_path / f"out/größer{ending}")
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(output)).T, VOLUME / 2)


@pytest.mark.parametrize("ending", [".nhdr", ".mhd"])
@pytest.mark.parametrize(("data_file", "cause"), [("../scan.raw", "another folder"), ("gone.raw", "missing")])
def test_data_that_are_missing_or_elsewhere_are_named_as_such(tmp_path, ending, data_file, cause):
    (tmp_path / "scan.raw").write_bytes(VOLUME.tobytes("F"))
    assert cause in refusal(save_detached(tmp_path / f"in/scan{ending}", data_file), tmp_path / f"out{ending}")


@pytest.mark.parametrize("ending", [".nhdr", ".mhd"])
@pytest.mark.parametrize("data_file", ["z%02d.raw 1 5 2", "LIST\nz01.raw\nz03.raw\nz05.raw"])
def test_every_file_of_a_list_or_a_pattern_counts_as_an_input(tmp_path, ending, data_file):
    listed = source_files(save_detached(tmp_path / f"scan{ending}", data_file))
    assert [path.name for path in listed] == [f"scan{ending}", "z01.raw", "z03.raw", "z05.raw"]


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f8"])
def test_a_compressed_metaimage_keeps_its_type_and_text_in_any_encoding(tmp_path, dtype):
    array = (VOLUME // 16 * 2).astype(dtype)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array.T), source := tmp_path / "in.mha", useCompression=True)
    line = "Protocol = Schädel\n".encode("cp1252")
    source.write_bytes(source.read_bytes().replace(b"DimSize", line + b"DimSize"))
    with network(halve):
        denoise(source, output := tmp_path / "out.mha", "--keep-dtype", "--assume-magnitude")
    result = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(output)).T
    np.testing.assert_array_equal(result, array // 2, strict=True)
    assert line in output.read_bytes()


def test_a_header_that_was_corrected_gives_a_new_output(tmp_path):
    for gradient in ("1 0 0", "-1 0 0"):
        nrrd.write(str(tmp_path / "in.nrrd"), VOLUME, {"DWMRI_gradient_0000": gradient})
        denoise(tmp_path / "in.nrrd", tmp_path / "out.nrrd", "--strength", 0)
        assert nrrd.read_header(str(tmp_path / "out.nrrd"))["DWMRI_gradient_0000"] == gradient
