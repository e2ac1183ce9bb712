"""Bruker ParaVision studies, written here to the format's description."""

import json

import nibabel as nib
import numpy as np
import pytest
from scans import accelerated, ball, error, fft, magnitudes, phantom, run

from coil2coil.errors import InputError, Skip
from coil2coil.formats.volumes.volume_file import open_file
from coil2coil.raw.nifti_grid import scan_header
from coil2coil.raw.readers import path_without_identifiers, read_scan

ROWS, COLS = 32, 48
CASE = phantom(4, ROWS, COLS, snr=300)
STEPS = np.arange(ROWS) - ROWS // 2


def write_parameters(path, **parameters):
    """JCAMP-DX. A string is written as it is."""
    lines = ["##TITLE=Parameter List", "##JCAMPDX=4.24", "##DATATYPE=Parameter Values", "##ORIGIN=Bruker", "##OWNER=x"]
    for name, value in parameters.items():
        if not isinstance(value, str) and np.ndim(value):
            value = f"( {', '.join(map(str, np.shape(value)))} )\n" + " ".join(map(str, np.ravel(value)))
        lines.append(f"##${name}={value}")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([*lines, "##END=", ""]))


def write_raw(folder, readouts, *, is_360=False, offsets=(0,), acqp=(), method=()):
    """`readouts` are (n, n_coils, n_samples), of axial slices with 0.5 mm voxels."""
    n_readouts, n_coils, n_samples = np.shape(readouts)
    words = np.rint(1e4 * np.array(readouts, "c8").view("f4")).astype("<i4").reshape(n_readouts, -1)
    layout = {"ACQ_size": [2 * n_samples, ROWS], "GO_block_size": "Standard_KBlock_Format"}
    layout |= {"ACQ_sw_version": "( 65 )\n<PV 6.0.1>", "GO_raw_data_format": "GO_32BIT_SGN_INT"}
    if is_360:
        job = f"( 1 )\n({2 * n_samples}, 1, 1, {n_readouts}, 101, 5000, {n_readouts}, 1, <job0>)"
        layout = {"ACQ_size": [1024, 1], "ACQ_jobs": job, "ACQ_word_size": "_32_BIT"}
        layout |= {"ACQ_sw_version": "( 65 )\n<PV-360.3.6>", "ACQ_patient_pos": "Foot_Supine"}
    common = {
        "PULPROG": "( 32 )\n<FLASH.ppg>",
        "BYTORDA": "little",
        "ACQ_dim": 2,
        "ACQ_dim_desc": ["Spatial", "Spatial"],
        "ACQ_fov": [COLS / 20, ROWS / 20],
        "ACQ_slice_thick": 1,
        "ACQ_slice_offset": offsets,
        "ACQ_grad_matrix": [np.eye(3)] * len(offsets),
        "ACQ_read_offset": [0],
        "ACQ_phase1_offset": [0],
        "ACQ_phase_factor": 1,
        "ACQ_obj_order": np.arange(len(offsets)),
        "NSLICES": len(offsets),
        "NI": len(offsets),
        "NR": 1,
    }
    write_parameters(folder / "acqp", **common | layout | dict(acqp))
    encoding = {"PVM_EncMatrix": [n_samples, ROWS], "PVM_Fov": [COLS / 2, ROWS / 2], "PVM_EncSteps1": STEPS}
    write_parameters(folder / "method", PVM_EncNReceivers=n_coils, **encoding | dict(method))
    path = folder / ("rawdata.job0" if is_360 else "fid")
    path.write_bytes((words if is_360 else np.pad(words, [(0, 0), (0, -words.shape[1] % 256)])).tobytes())
    return path


def write_images(folder, frames, groups, offsets=(0,), **more):
    """`frames` are (n, rows, cols), in the order of the frame `groups`, whose first is the fastest."""
    described = " ".join(f"({length}, <{name}>, <>, 0, 0)" for name, length in groups.items())
    parameters = {
        "VisuCreatorVersion": "( 65 )\n<6.0.1>",
        "VisuCoreFrameCount": len(frames),
        "VisuCoreDim": 2,
        "VisuCoreSize": [COLS, ROWS],
        "VisuCoreDimDesc": ["spatial", "spatial"],
        "VisuCoreExtent": [COLS / 2, ROWS / 2],
        "VisuCoreFrameThickness": [1],
        "VisuCoreOrientation": [np.eye(3).ravel()] * len(offsets),
        "VisuCorePosition": [(-COLS / 4, -ROWS / 4, offset) for offset in offsets],
        "VisuCoreDataOffs": np.zeros(len(frames)),
        "VisuCoreDataSlope": 1e-3 * (1 + np.arange(len(frames)) % 2),
        "VisuCoreFrameType": ["MAGNITUDE_IMAGE"],
        "VisuCoreWordType": "_16BIT_SGN_INT",
        "VisuCoreByteOrder": "littleEndian",
        "VisuFGOrderDesc": f"( {len(groups)} )\n{described}",
        "VisuSubjectName": "( 65 )\n<Zqxmark>",
    }
    write_parameters(folder / "pdata/1/visu_pars", **parameters | more)
    path = folder / "pdata/1/2dseq"
    path.write_bytes(np.rint(frames / parameters["VisuCoreDataSlope"][:, None, None]).astype("<i2").tobytes())
    return path


@pytest.mark.parametrize("is_360", [False, True])
def test_interleaved_rare_off_centre(tmp_path, is_360):
    """The object lies 2 mm along the phase gradient, which is 4 rows against the image's, and the view follows it."""
    steps = STEPS.reshape(4, 8).T
    kspace = fft(np.roll(CASE.images, -4, 1))
    readouts = [(1 + index) * kspace[:, step + 16] for shot in steps for index in (0, 2, 1) for step in shot]
    acqp = {"ACQ_rare_factor": 4, "ACQ_phase_factor": 1 if is_360 else 4, "ACQ_obj_order": [0, 2, 1]}
    method = {"PVM_EncGenSteps1" if is_360 else "PVM_EncSteps1": steps.ravel()}
    acqp["ACQ_phase1_offset"] = [2, 2, 2]
    scan = read_scan(write_raw(tmp_path, readouts, is_360=is_360, offsets=(-1.5, 0, 1.5), acqp=acqp, method=method))
    assert error(magnitudes(scan)[0], 1e4 * np.multiply.outer([1, 2, 3], CASE.truth)) < 0.02
    affine = [[-0.5, 0, 0, 12], [0, -0.5, 0, 10], [0, 0, 1.5, -1.5], [0, 0, 0, 1]]
    assert scan_header(scan).get_best_affine() == pytest.approx(np.array(affine))


def test_bipolar_echoes_slices_and_repetitions(tmp_path):
    def readout(repetition, line, number):
        return (1 + number + 4 * repetition) * CASE.kspace[:, line, :: (-1) ** number]

    readouts = [readout(rep, line, number) for rep in range(2) for line in range(ROWS) for number in (2, 3, 0, 1)]
    acqp = {"NI": 4, "NR": 2, "ACQ_n_echo_images": 2, "ACQ_obj_order": [2, 3, 0, 1]}
    scan = read_scan(write_raw(tmp_path, readouts, offsets=(0, 2), acqp=acqp, method={"EchoAcqMode": "allEchoes"}))
    assert error(magnitudes(scan), 1e4 * np.multiply.outer([[1, 3], [2, 4], [5, 7], [6, 8]], CASE.truth)) < 0.02
    assert scan.contrasts == (0, 1, 0, 1)


def test_acceleration_with_an_asymmetric_echo(tmp_path):
    lines = np.flatnonzero(accelerated(CASE.kspace, 2, n_calibration=16).any((0, 2)))
    method = {"PVM_EncSteps1": STEPS[lines], "PVM_EchoPosition": 40}
    scan = read_scan(write_raw(tmp_path, CASE.kspace[:, lines, 8:].swapaxes(0, 1), method=method))
    assert error(magnitudes(scan)[0, 0], 1e4 * CASE.truth) < 0.06


def test_3d_with_slab_oversampling(tmp_path):
    truth, images = ball((10, ROWS, COLS), 4)
    readouts = fft(images, (0, 2, 3)).swapaxes(1, 2).reshape(-1, 4, COLS)
    acqp = {
        "ACQ_dim": 3,
        "ACQ_dim_desc": ["Spatial"] * 3,
        "ACQ_fov": [2.4, 1.6, 1],
        "ACQ_sw_version": "( 9 )\n<PV 5.1>",
    }
    method = {"PVM_EncSteps2": np.arange(10) - 5, "PVM_EncMatrix": [COLS, ROWS, 10], "PVM_Fov": [24, 16, 8]}
    scan = read_scan(write_raw(tmp_path, readouts, acqp=acqp, method=method))
    assert scan.spacing == pytest.approx((1, 0.5, 0.5))
    assert error(magnitudes(scan)[0], 1e4 * truth[1:9]) < 0.03


@pytest.mark.parametrize(
    ("change", "error_type", "cause"),
    [
        ({"method": {"PVM_EpiNShots": 1}}, Skip, "EPI"),
        ({"method": {"NPro": 32}}, Skip, "radial"),
        ({"method": {"PVM_EncSteps1": STEPS[:16]}}, Skip, "plain Cartesian"),
        ({"acqp": {"ACQ_dim_desc": ["Spectroscopic", "Spatial"]}}, Skip, "spectroscopy"),
        ({"acqp": {"NR": 10**9}}, InputError, "truncated"),
    ],
)
def test_other_scans_are_named(tmp_path, change, error_type, cause):
    with pytest.raises(error_type, match=cause):
        read_scan(write_raw(tmp_path, CASE.kspace.swapaxes(0, 1), **change))


def test_images_are_scaled_and_their_frames_sorted(tmp_path):
    weights = np.arange(1, 7)
    groups = {"FG_ECHO": 2, "FG_SLICE": 3}
    file = open_file(write_images(tmp_path, np.multiply.outer(weights, CASE.truth), groups, (-2, 0, 2)))
    with file.open() as series:
        volumes = np.stack([series.read(echo) for echo in range(2)])
        assert np.allclose(volumes, np.multiply.outer(weights.reshape(3, 2).T, CASE.truth), atol=2e-3)
        assert np.allclose(series.affine, [[-0.5, 0, 0, 12], [0, -0.5, 0, 8], [0, 0, 2, -2], [0, 0, 0, 1]])


def test_a_diffusion_scan_keeps_its_table_and_a_time_series_its_interval(tmp_path):
    frames, direction = np.linalg.norm([CASE.images] * 4, axis=1), np.array([0.6, 0, 0.8])
    table = {"VisuAcqDiffusionBMatrix": [np.diag([0, 0, 5]).ravel(), 1000 * np.outer(direction, direction).ravel()]}
    write_images(tmp_path / "in/1", frames, {"FG_DIFFUSION": 2, "FG_CYCLE": 2}, **table)
    write_images(tmp_path / "in/2", frames, {"FG_CYCLE": 4}, VisuAcqScanTime=6000)
    run("denoise", tmp_path / "in", "-o", tmp_path / "out", "--strength", 0)
    assert np.loadtxt(tmp_path / "out/1/pdata/1/2dseq.bval").tolist() == [5, 1000, 5, 1000]
    written = np.loadtxt(tmp_path / "out/1/pdata/1/2dseq.bvec")[:, 3]
    assert abs(written @ [-0.6, 0, 0.8]) == pytest.approx(1)  # FSL reverses x, since the determinant is positive
    assert nib.load(tmp_path / "out/2/pdata/1/2dseq.nii.gz").header.get_zooms()[3] == 1.5


def test_complex_images_keep_their_phase(tmp_path):
    image = CASE.images[0]
    more = {"VisuCoreFrameType": ["REAL_IMAGE", "IMAGINARY_IMAGE"]}
    path = write_images(tmp_path, np.stack([image.real, image.imag]), {"FG_COMPLEX": 2}, **more)
    run("denoise", path, "-o", tmp_path / "out.nii", "--strength", 0)
    assert np.allclose(np.asarray(nib.load(tmp_path / "out.nii", mmap=False).dataobj)[..., 0].T, image, atol=2e-3)


def test_a_whole_study(tmp_path):
    study, frames = tmp_path / "Zqxmark_1", np.linalg.norm([CASE.images] * 2, axis=1)
    raw = write_raw(study / "1", CASE.kspace.swapaxes(0, 1))
    write_parameters(study / "subject", SUBJECT_id="( 60 )\n<Zqxmark>")
    write_images(study / "1", frames[:1], {"FG_SLICE": 1})
    planes = [np.eye(3).ravel(), np.roll(np.eye(3), 1, 0).ravel()]
    write_images(study / "2", frames, {"FG_SLICE": 2}, (0, 1), VisuCoreOrientation=planes)
    write_images(study / "3", frames, {"FG_ISA": 2}, VisuSeriesTypeId="( 65 )\n<DERIVED_ISA>")
    write_images(study / "4", frames, {"FG_ECHO": 2}, VisuAcqSequenceName="( 40 )\n<Bruker:FieldMap>")
    write_images(study / "5", frames, {"FG_ECHO": 2}, VisuCoreFrameType=["PHASE_IMAGE"])
    write_images(study / "6", frames, {"FG_ECHO": 2}).write_bytes(b"")

    summary = json.loads(run("denoise", study, "-o", tmp_path / "out", "--strength", 0, "--json"))
    written = {file["output"] for file in summary["files"] if file["status"] == "denoised"}
    assert written == {"1/fid.nii.gz", "1/pdata/1/2dseq.nii.gz", "2/pdata/1/2dseq.nii.gz"}
    from_raw, from_images, localizer = (nib.load(tmp_path / "out" / name) for name in sorted(written))
    assert error(from_raw.get_fdata() / 1e4, from_images.get_fdata()) < 0.01
    assert from_raw.affine == pytest.approx(from_images.affine)
    assert localizer.header["sform_code"] == 0
    assert "Zqxmark" not in path_without_identifiers(raw)


def test_damage_and_a_missing_extra_are_named(tmp_path, monkeypatch):
    path = write_images(tmp_path, CASE.truth[None], {"FG_SLICE": 1})
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match="truncated"):
        open_file(path)
    monkeypatch.setattr("coil2coil.formats.volumes.paravision.find_spec", lambda _: None)
    with pytest.raises(Skip, match=r"\[bruker\]"):
        open_file(path)
    (tmp_path / "fid").write_bytes(b"x")
    with pytest.raises(Skip, match="no acqp or method"):
        read_scan(tmp_path / "fid")
