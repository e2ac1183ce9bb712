import json
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from exports import denoise, halve, network, voxels
from scans import accelerated, blur_as_the_model, error, lines, mrd_xml, phantom, read_cfl, run, write_cfl, write_mrd

CASE = phantom(4, 64, 48, snr=12)


@pytest.fixture
def raw(tmp_path):
    axial = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}
    readouts = lines(CASE.kspace, **axial) + lines(CASE.kspace / 4, contrast=1, **axial)
    return write_mrd(tmp_path / "scan.h5", readouts, mrd_xml((48, 64, 1)))


def test_strength_zero_is_the_plain_reconstruction_and_one_is_cleaner(raw, tmp_path):
    run("denoise", raw, "-o", tmp_path / "plain.nii", "--strength", 0)
    run("denoise", raw, "-o", tmp_path / "clean.nii.gz")
    plain, clean = nib.load(tmp_path / "plain.nii"), nib.load(tmp_path / "clean.nii.gz")
    assert (plain.shape, plain.get_data_dtype(), nib.aff2axcodes(plain.affine)) == ((48, 64, 1, 2), "f4", tuple("LPS"))
    first, second = plain.get_fdata()[:, :, 0].T
    assert 4 * second == pytest.approx(first, abs=1e-3)
    assert error(first, np.abs(np.sum(CASE.maps.conj() * CASE.images, 0))) < 0.05
    assert error(clean.get_fdata()[:, :, 0, 0].T, CASE.truth) < error(first, CASE.truth)


def test_an_output_is_done_or_left_alone(raw, tmp_path):
    output = tmp_path / "out.nii"
    run("denoise", raw, "-o", output, "--strength", 0)
    before = output.read_bytes()
    assert "already done" in run("denoise", raw, "-o", output, "--strength", 0)
    assert "--overwrite" in run("denoise", raw, "-o", output, fails=True)
    assert output.read_bytes() == before
    run("denoise", raw, "-o", output, "--overwrite")
    assert output.read_bytes() != before


def test_a_refusal_leaves_nothing(tmp_path):
    np.save(tmp_path / "scan.npy", CASE.kspace * (np.random.default_rng(0).random((64, 48)) < 0.5))
    assert "scan.npy: undersampled" in run("denoise", tmp_path / "scan.npy", "-o", tmp_path / "out.nii", fails=True)
    assert "must end in .nii" in run("denoise", tmp_path / "scan.npy", "-o", tmp_path / "out.npy", fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["scan.npy"]


def test_a_complex_model_keeps_the_phase_between_echoes(tmp_path, monkeypatch):
    np.save(tmp_path / "scan.npy", np.stack([CASE.images, 1j * CASE.images]))
    blur_as_the_model(monkeypatch)
    model = SimpleNamespace(info=SimpleNamespace(complex=True), sha256="0", threads=1, outputs=())
    monkeypatch.setattr("coil2coil.denoising.model.load_model", lambda *_, **__: model)
    run("denoise", tmp_path / "scan.npy", "-o", tmp_path / "out.nii", "--axes", "volume,coil,x,y")
    image = nib.load(tmp_path / "out.nii")
    values = np.asarray(image.dataobj)[:, :, 0][CASE.truth > 0.3]
    assert (image.get_data_dtype(), image.header["sform_code"], image.header["qform_code"]) == ("c8", 0, 0)
    assert values[:, 1] == pytest.approx(1j * values[:, 0], abs=1e-3)


def test_raw_files_are_ordinary_jobs_of_a_folder(raw, tmp_path):
    np.save(tmp_path / "scan.npy", CASE.kspace)
    np.save(tmp_path / "left out.npy", CASE.kspace)
    np.save(tmp_path / "weights.npy", np.ones((20, 20)))
    (tmp_path / "flirt.mat").write_text("1 0 0 0\n" * 40)
    out = tmp_path / "out"
    options = ("--exclude", "left", "--residual", "--report", out / "report.html", "--json")
    planned = denoise(tmp_path, out, *options, "--dry-run").summary["counts"]
    assert (planned["would_denoise"], planned["skipped"], out.exists()) == (2, 3, False)
    with network(halve):
        denoise(tmp_path, out, *options)
    for name in ("scan.h5.nii.gz", "scan.npy.nii.gz"):
        denoise(tmp_path / name.removesuffix(".nii.gz"), out / "plain.nii", "--strength", 0, "--overwrite")
        assert voxels(out / name) + voxels(out / "residual" / name) == pytest.approx(
            voxels(out / "plain.nii"), abs=1e-5
        )
    assert (out / "report.html").read_text().count("Raw scan, ") >= 2


def test_the_phase_and_the_noise_level_beat_the_magnitude_at_low_snr(tmp_path):
    case = phantom(8, 96, 96, snr=2)
    np.save(tmp_path / "scan.npy", case.kspace)
    denoise(tmp_path / "scan.npy", tmp_path / "direct.nii")
    denoise(tmp_path / "scan.npy", tmp_path / "plain.nii", "--strength", 0)
    denoise(tmp_path / "plain.nii", tmp_path / "after.nii", "--force")
    direct, after = (nib.load(tmp_path / name).get_fdata()[..., 0] for name in ("direct.nii", "after.nii"))
    assert np.mean((direct - case.truth) ** 2) < 0.8 * np.mean((after - case.truth) ** 2)
    assert direct[case.truth > 0.3].mean() == pytest.approx(case.truth[case.truth > 0.3].mean(), rel=0.03)


def test_complex_outputs_maps_and_the_sidecar(tmp_path):
    case = phantom(8, 64, 48, snr=40)
    np.save(tmp_path / "Doe.npy", accelerated(case.kspace, 2))
    run("denoise", tmp_path / "Doe.npy", "-o", tmp_path / "size.nii", "--noise-map", "--g-factor")
    run("denoise", tmp_path / "Doe.npy", "-o", tmp_path / "both.nii", "--complex")
    options = ("--noise-map", "--report", tmp_path / "report.html")
    run("denoise", tmp_path / "Doe.npy", "-o", tmp_path / "bart.cfl", *options)
    size, both, noise, g = (
        np.asarray(nib.load(tmp_path / f"{name}.nii").dataobj)[..., 0]
        for name in ("size", "both", "size_noise", "size_gfactor")
    )
    assert np.abs(both) == pytest.approx(size, abs=1e-4)
    assert np.array_equal(read_cfl(tmp_path / "bart"), both)
    assert np.array_equal(read_cfl(tmp_path / "bart_noise"), noise)
    assert 1 < np.median(g[case.truth > 0.3]) < 1.5
    facts = json.loads(text := (tmp_path / "size_recon.json").read_text())
    assert (facts["Acceleration"], facts["CalibrationSamples"], facts["UnexplainedShare"]) == ([2, 1], [25, 48], 0)
    assert "Doe" not in text
    assert "already done" in run("denoise", tmp_path / "Doe.npy", "-o", tmp_path / "bart.cfl", "--noise-map")
    assert "already denoised" in run("denoise", tmp_path / "bart.cfl", "-o", tmp_path / "twice.nii", fails=True)


def test_a_cfl_input_is_never_written_over(tmp_path):
    source = write_cfl(tmp_path / "scan", np.moveaxis(CASE.kspace, 0, -1)[:, :, None])
    assert "never changed" in run("denoise", source, "-o", source, "--overwrite", fails=True)


def test_one_coil_has_no_g_factor_and_an_image_takes_no_raw_option(tmp_path):
    np.save(tmp_path / "one.npy", phantom(1).kspace)
    assert "no g-factor" in run("denoise", tmp_path / "one.npy", "-o", tmp_path / "a.nii", "--g-factor", fails=True)
    assert "network's estimate" in run("denoise", tmp_path / "one.npy", "-o", tmp_path / "a.nii", "--noise-map")
    assert "for raw files" in run("denoise", tmp_path / "a.nii", "-o", tmp_path / "b.nii", "--complex", fails=True)
