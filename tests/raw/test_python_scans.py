"""`coil2coil.Scan`, and what Python can do with one."""

import json
import runpy
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch
from exports import voxels
from scans import accelerated, anatomy, correlated, error, noise, phantom, read_cfl, run, sensitivities, tool, write_cfl

import coil2coil
from coil2coil import InputError, Scan
from coil2coil.training.data.cache import prepare_scans

CASE = phantom(8, 64, 48, snr=10)


def test_a_scan_gives_what_its_file_gives(tmp_path):
    np.save(path := tmp_path / "scan.npy", CASE.kspace)
    run("denoise", path, "-o", tmp_path / "out.nii", "--noise-map")
    claimed = json.loads(run("evaluate", path, "--json"))["gain_db"]
    scans = Scan.open(path, axes="coil,x,y"), Scan.from_images(torch.tensor(CASE.images).permute(1, 2, 0), "x,y,coil")
    for scan in scans:
        np.testing.assert_allclose(coil2coil.denoise(scan), voxels(tmp_path / "out.nii"), atol=2e-3)
        assert coil2coil.evaluate(scan).gain_db == pytest.approx(claimed, abs=0.05)


def test_an_array_of_the_other_domain_is_refused_as_that():
    with pytest.raises(InputError, match="holds k-space"):
        Scan.from_images(CASE.kspace, "coil,x,y")
    with pytest.raises(InputError, match="holds coil images"):
        Scan.from_kspace(CASE.images, "coil,x,y")


def test_the_reconstruction_is_what_strength_zero_returns():
    scan = Scan.from_kspace(np.stack([CASE.kspace, 2 * CASE.kspace]), "volume,coil,x,y")
    image = coil2coil.reconstruct(scan)
    assert image.shape == (64, 48, 1, 2)
    assert error(image[:, :, 0, 1], 2 * CASE.truth) < 0.12
    np.testing.assert_allclose(np.abs(coil2coil.reconstruct(scan, complex=True)), image, rtol=1e-5)
    np.testing.assert_allclose(coil2coil.denoise(scan, strength=0), image, atol=1e-5)


def test_reference_lines_noise_samples_and_voxel_size(tmp_path):
    case = phantom(8, 64, 48, snr=40)
    kspace, reference = accelerated(case.kspace, 2, n_calibration=0), phantom(8, 64, 48, 40, seed=1).kspace[:, 20:44]
    samples = noise(case.covariance, (2000,), np.random.default_rng(2))
    with pytest.raises(InputError, match="too few calibration lines"):
        coil2coil.reconstruct(Scan.from_kspace(kspace, "coil,x,y"))
    scan = Scan.from_kspace(
        kspace, "coil,x,y", reference_lines=reference, noise_samples=samples.T, voxel_size=(1, 2, 5)
    )
    image = coil2coil.reconstruct(scan)
    assert error(image[..., 0], case.truth) < 0.06
    np.testing.assert_allclose(scan.noise.covariance, case.covariance, atol=0.1 * case.covariance[0, 0].real)

    for name, array in {"scan": kspace, "lines": reference}.items():
        np.save(tmp_path / name, array)
    options = ["--reference-lines", tmp_path / "lines.npy", "--noise-samples", write_cfl(tmp_path / "noise", samples)]
    options += ["--voxel-size", "1,2,5", "--axes", "coil,x,y", "--strength", 0]
    run("denoise", tmp_path / "scan.npy", "-o", tmp_path / "out.nii", *options)
    np.testing.assert_allclose(voxels(tmp_path / "out.nii"), image, atol=1e-4)
    assert nibabel.load(tmp_path / "out.nii").header.get_zooms() == (1, 2, 5)


@pytest.mark.parametrize(
    ("array", "options", "cause"),
    [
        (np.abs(CASE.kspace), {}, "with their phase"),
        (CASE.kspace, {"axes": "coil,x"}, "names each axis"),
        (CASE.kspace, {"voxel_size": (1, 1)}, "three positive"),
        (CASE.kspace, {"noise_samples": np.ones((3, 100), complex)}, "lack the 8 coils"),
        (CASE.kspace, {"reference_lines": CASE.kspace[:4]}, "do not fit"),
    ],
)
def test_bad_arguments_are_named(array, options, cause):
    with pytest.raises(InputError, match=cause):
        coil2coil.reconstruct(Scan.from_kspace(array, **options))


def test_scans_in_memory_are_cached_by_their_content(tmp_path):
    scans = [Scan.from_kspace(kspace) for kspace in (CASE.kspace, CASE.kspace.copy(), 2 * CASE.kspace)]
    first, second = prepare_scans(scans, tmp_path).scans
    np.testing.assert_allclose(second.slice(0).images, 2 * first.slice(0).images, atol=1e-5)


@pytest.fixture(scope="module")
def radial(tmp_path_factory):
    """BART samples 8 coils along 151 spokes. Gives its gridding of the signal, and of two draws of correlated noise."""
    folder = tmp_path_factory.mktemp("radial")
    write_cfl(folder / "coils", (sensitivities(8, 96, 96) * anatomy(96, 96)).transpose(1, 2, 0)[:, :, None])
    tool("bart", "traj", "-r", "-x", 384, "-y", 151, "wide", cwd=folder)
    tool("bart", "scale", 0.25, "wide", "spokes", cwd=folder)  # so fine that a ramp is the right density
    tool("bart", "nufft", "spokes", "coils", "samples", cwd=folder)
    samples, radius = read_cfl(folder / "samples"), np.abs(np.arange(384) - 191.5)[:, None, None]

    def grid(values):
        write_cfl(folder / "weighted", (values * radius)[None])
        tool("bart", "nufft", "-a", "-d", "96:96:1", "spokes", "weighted", "images", cwd=folder)
        return read_cfl(folder / "images")

    clean, rng = grid(samples), np.random.default_rng(0)
    draws = np.stack([grid(noise(correlated(8, 0.5), samples.shape[:2], rng).transpose(1, 2, 0)) for _ in range(2)])
    return clean, *(draws * np.linalg.norm(clean[48, 48]) / 40 / draws.std())


@pytest.mark.parametrize("method", ["c2c", "c2c-null"])
@pytest.mark.parametrize(
    ("has_samples", "bound"), [(True, 0.05), (False, 0.1)], ids=["noise samples", "noise from air"]
)
def test_pairs_from_radial_coil_images_share_their_signal_and_not_their_noise(radial, method, has_samples, bound):
    """The same seed splits the coils alike. Opposite noise then gives each image's signal and its noise."""
    clean, added, samples = radial
    options = {"axes": "x,y,coil", "noise_samples": samples if has_samples else None}
    plus, minus = (coil2coil.pairs(Scan.from_images(clean + sign * added, **options), method) for sign in (1, -1))
    usable = (plus.weight > 0) & (minus.weight > 0)
    assert usable.sum() > 0.8 * (anatomy(96, 96) > 0.5).sum()
    input_noise, label_noise = plus.input - minus.input, (plus.label - minus.label) * plus.weight**0.5
    assert abs(np.corrcoef(input_noise[usable], label_noise[usable])[0, 1]) < bound
    input, label = (np.average(total, weights=plus.weight * usable) for total in np.add(plus, minus)[:2])
    assert label == pytest.approx(input, rel=0.02)


def test_pairs_lie_as_the_array_did():
    for kspace in CASE.kspace, accelerated(CASE.kspace.swapaxes(1, 2), 2, n_calibration=20).swapaxes(1, 2):
        assert coil2coil.pairs(Scan.from_kspace(kspace, "coil,x,y"), "c2c-null").input.shape == (1, 64, 48)


def test_the_dataset_draws_anew_and_follows_torchs_seed():
    data = coil2coil.PairDataset([Scan.from_kspace(1e-6 * CASE.kspace)], "c2c-null", patch=16)
    torch.manual_seed(0)
    first, second = data[0], data[0]
    torch.manual_seed(0)
    torch.testing.assert_close(data[0], first)
    assert not torch.equal(first[0], second[0])
    assert 0.5 < first[0][first[2] > 0].mean() < 1.5


def test_the_example_trains_a_network_that_lowers_the_true_error(tmp_path, monkeypatch):
    np.save(tmp_path / "scan.npy", CASE.kspace)
    monkeypatch.setattr("sys.argv", ["own_network.py", str(tmp_path / "scan.npy"), "150"])
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_network.py"))
    before, after = (error(names[name][0, 0].numpy(), CASE.truth) for name in ("slices", "denoised"))
    assert after < 0.85 * before
