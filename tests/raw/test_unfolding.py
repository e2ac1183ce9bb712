import itertools

import numpy as np
import pytest
from scans import (
    accelerated,
    anatomy,
    ball,
    error,
    fft,
    ifft,
    lattice,
    lines,
    magnitudes,
    mrd_xml,
    noise,
    oversampled,
    phantom,
    read_cfl,
    scan_of,
    tool,
    write_cfl,
    write_mrd,
)
from scipy import ndimage

from coil2coil.coils.noise_covariance import NoiseEstimate
from coil2coil.coils.training_pairs import null_pair
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.evaluation.scan_scorer import ScanScorer
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.layout import Layout
from coil2coil.raw.nifti_grid import scan_header
from coil2coil.raw.readers import read_scan
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan import RawSlice, Scan


def partial(kspace, axis=-2, share=0.25):
    kspace = kspace.copy()
    np.moveaxis(kspace, axis, 0)[: int(share * kspace.shape[axis])] = 0
    return kspace


@pytest.mark.parametrize(("step", "snr"), [(4, 20), (4, 60), (2, 20)])
def test_eight_coils_unfold_as_well_as_bart(tmp_path, step, snr):
    case = phantom(8, 128, 96, snr=snr)
    kspace = accelerated(case.kspace, step)
    write_cfl(tmp_path / "k", kspace.T[:, :, None])
    tool("bart", "ecalib", "-m1", "k", "maps", cwd=tmp_path)
    tool("bart", "pics", "-S", "k", "maps", "x", cwd=tmp_path)
    assert error(magnitudes(scan_of(kspace))[0, 0], case.truth) < error(np.abs(read_cfl(tmp_path / "x")).T, case.truth)


@pytest.mark.parametrize(
    ("steps", "shift", "shape"),
    [((2, 2), 0, (64, 48)), ((2, 2), 1, (63, 50)), ((1, 3), 1, (64, 47)), ((3, 2), 1, (70, 48)), ((1, 4), 2, (64, 48))],
)
def test_any_lattice_is_unfolded_and_gives_pairs(steps, shift, shape):
    case = phantom(16, *shape, snr=300)
    scan = scan_of(case.kspace * lattice(shape, steps, shift))
    assert error(magnitudes(scan)[0, 0], case.truth) < 0.03
    coils = next(calibrate(scan))
    pair = null_pair(coils, np.random.default_rng(0))
    assert pair.mask.sum() > 0.6 * (case.truth > 0.3).sum()
    label, truth = (image[image > 0.5] for image in (pair.label * pair.mask, case.truth))
    assert np.median(label) == pytest.approx(np.median(truth), rel=0.02)


@pytest.mark.parametrize("readout", [2, 3])
def test_a_3d_array_with_caipirinha_an_elliptical_shutter_and_any_readout_axis(tmp_path, readout):
    truth, images = ball((32, 48, 20))
    shutter = np.hypot(*np.ix_(np.linspace(-1, 1, 32), np.linspace(-1, 1, 48))) < 1.1
    kspace = fft(images, (0, 2, 3)) * shutter[:, None, :, None]
    truth = np.linalg.norm(ifft(kspace, (0, 2, 3)), axis=1)
    np.save(tmp_path / "scan.npy", (kspace * lattice((48, 32), (2, 2), 1, 16).T[:, None, :, None]).swapaxes(readout, 3))
    scan = read_scan(tmp_path / "scan.npy", Layout(axes=("z", "coil", "x", "y")))
    assert error(scan.geometry.to_volume(magnitudes(scan)[0]), truth.transpose(1, 2, 0).swapaxes(0, 3 - readout)) < 0.03


def test_two_accelerated_axes_keep_the_grid_of_the_full_scan(tmp_path):
    """With oversampling on all axes, and separate calibration lines."""
    truth, images = ball((36, 44, 20))
    axial = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1), "position": (3, 4, 5)}
    kspace, xml = fft(oversampled(images), (0,)), mrd_xml((40, 44, 36), image=(20, 40, 30))

    def readouts(pattern, **more):
        planes = enumerate(zip(kspace, pattern.T, strict=True))
        return [
            r
            for n, (k, rows) in planes
            for r in lines(k, np.flatnonzero(rows), kspace_encode_step_2=n, **axial, **more)
        ]

    reference = readouts(
        lattice((44, 36), (99, 99), 0, 16) & (np.arange(44) > 0)[:, None], flags=["PARALLEL_CALIBRATION"]
    )
    fast = read_scan(write_mrd(tmp_path / "fast.h5", reference + readouts(lattice((44, 36), (2, 2), 0, 0)), xml))
    full = read_scan(write_mrd(tmp_path / "full.h5", readouts(np.ones((44, 36), bool)), xml))
    assert scan_header(fast).get_best_affine() == pytest.approx(scan_header(full).get_best_affine())
    assert error(Reconstruction(fast).series().read(0), truth[3:33, 2:42]) < 0.03


@pytest.mark.parametrize("axis", [0, 2, 3])
def test_partial_fourier_is_recovered_along_any_axis(tmp_path, axis):
    truth, images = ball((40, 40, 40), 4, snr=500)
    kspace = partial(fft(images * np.exp(1j * np.linspace(0, 2, 40)), (0, 2, 3)), axis)
    np.save(tmp_path / "scan.npy", kspace)
    scan = read_scan(tmp_path / "scan.npy", Layout(axes=("z", "coil", "x", "y")))
    found = scan.geometry.to_volume(magnitudes(scan)[0]).transpose(2, 0, 1)
    assert error(found, truth) < 0.7 * error(np.linalg.norm(ifft(kspace, (0, 2, 3)), axis=1), truth)


def test_an_asymmetric_echo_is_recovered_through_readout_oversampling(tmp_path):
    case = phantom(4, snr=500)
    readouts = lines(oversampled(case.images)[..., 32:], center_sample=32)
    scan = read_scan(write_mrd(tmp_path / "scan.h5", readouts, mrd_xml((128, 64, 1), image=(64, 64, 1))))
    write_cfl(tmp_path / "k", (case.kspace * (np.arange(64) < 48)).T[:, :, None])  # BART wants the end cut off
    tool("bart", "homodyne", "-C", 0, 0.75, "k", "coils", cwd=tmp_path)
    theirs = np.linalg.norm(read_cfl(tmp_path / "coils"), axis=2).T
    zero_filled = np.linalg.norm(ifft(partial(case.kspace, -1)), axis=0)
    ours, *others = (error(image, case.truth) for image in (magnitudes(scan)[0, 0], theirs, zero_filled))
    assert ours < min(others)


def test_a_rough_phase_is_left_zero_filled():
    case = phantom(4, 96, 96, snr=500)
    rough = np.exp(6j * ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(96, 96)), 1.2))
    kspace = partial(fft(case.images * rough))
    zero_filled = np.linalg.norm(ifft(kspace), axis=0)
    assert error(magnitudes(scan_of(kspace))[0, 0], case.truth) < 1.05 * error(zero_filled, case.truth)


def worst_against_zero_filling(kspace, truth=None):
    """The largest ratio of the two errors, over both axes, both sides and two fractions."""
    truth = magnitudes(scan_of(kspace))[0, 0] if truth is None else truth
    ratios = []
    for axis, side, fraction in itertools.product((1, 2), (1, -1), (5 / 8, 13 / 16)):
        kept = (np.arange(kspace.shape[axis]) < fraction * kspace.shape[axis])[::side]
        source = Reconstruction(scan_of(kspace * (kept[:, None] if axis == 1 else kept)))
        found = source.volume(0, lambda one, _: {"zero-filled": np.abs(one.image)})
        ratios.append(error(np.abs(found["image"][0]), truth) / error(found["zero-filled"][0], truth))
    return max(ratios)


@pytest.mark.parametrize("snr", [4, 15, 100])
def test_partial_fourier_does_not_mirror_noise(snr):
    case = phantom(2, snr=snr)
    assert worst_against_zero_filling(case.kspace, case.truth) < 1.002


@pytest.mark.parametrize("name", ["brain_16ch.dat", "brain_body_coil_2ch.dat"])
def test_partial_fourier_is_no_worse_than_zero_filling_in_real_brains(data, name):
    assert worst_against_zero_filling(read_scan(data / "raw" / name).read(0, 0).kspace) < 1.002


SAMPLINGS = {
    "full": np.copy,
    "fourfold": lambda k: accelerated(k, 4),
    "caipirinha": lambda k: k * lattice(k.shape[1:], (2, 2), 1),
    "partial": lambda k: partial(accelerated(k, 2)),
}


@pytest.mark.parametrize("name", SAMPLINGS)
def test_the_noise_map_and_the_g_factor_are_those_of_monte_carlo(name):
    cases = [phantom(8, 96, 80, snr=60, seed=seed) for seed in range(12)]
    scanned = NoiseEstimate(cases[0].covariance, 0.001, "the noise scan")
    fast, full = (
        Reconstruction(scan_of(*[f(c.kspace) for c in cases], noise=scanned)).series().reconstruction_maps(0)
        for f in (SAMPLINGS[name], np.copy)
    )
    tissue = ndimage.binary_erosion(cases[0].truth > 0.3, iterations=3)

    def noise_std(found):
        return np.sqrt(ndimage.uniform_filter(np.abs(found.image).var(0, ddof=1), 5))[tissue]

    def stated(values):
        return np.sqrt(ndimage.uniform_filter(np.mean(values**2, 0), 5))[tissue]

    assert np.median(np.abs(stated(fast.noise) / noise_std(fast) - 1)) < 0.08
    if name != "partial":
        share = np.mean(SAMPLINGS[name](cases[0].kspace) != 0)
        assert np.median(stated(fast.g_factor) / (noise_std(fast) / noise_std(full) * share**0.5)) == pytest.approx(
            1, 0.08
        )


@pytest.mark.parametrize("name", SAMPLINGS)
def test_evaluate_scores_what_denoise_writes(name):
    cases = [phantom(8, 128, 128, snr=30, seed=seed) for seed in range(2)]
    source, denoiser = Reconstruction(scan_of(*[SAMPLINGS[name](c.kspace) for c in cases])), Denoiser(load_model())
    result, scorer = next(denoiser(source.series())), ScanScorer(source)
    before, after = (
        np.mean((image - cases[0].truth)[scorer.null_space.mask] ** 2) for image in (result.source, result.image)
    )
    score = scorer.score(denoiser)
    assert score.gain_db == pytest.approx(10 * np.log10(before / after), abs=max(1.5, 2 * score.gain_db_error))


def test_aliasing_that_remains_is_announced():
    """The head moved between the calibration lines and the scan."""
    case = phantom(8, 96, 96, snr=200)
    for moved in 0, 12:
        reference = fft(np.roll(case.maps, moved, 1) * case.truth + case.images - case.clean)[:, 36:60]
        raw = RawSlice(accelerated(case.kspace, 3, n_calibration=0), reference)
        source = Reconstruction(Scan("test", (1, 1, 8, 96, 96), lambda *_, raw=raw: raw))
        is_aliased = error(source.series().read(0)[0], case.truth) > 0.04
        assert is_aliased == bool(moved) == any("aliasing remains" in note for note in source.findings.notes)


@pytest.mark.parametrize("snr", [60, 200])
def test_folded_anatomy_leaves_no_seam(snr):
    case = phantom(8, snr=snr, truth=ndimage.gaussian_filter(anatomy(160, 96), 3), correlation=0.6)
    wrapped = case.clean[:, 40:120] + np.concatenate([case.clean[:, 120:], case.clean[:, :40]], 1)
    truth = np.linalg.norm(wrapped, axis=0)
    noises = (noise(case.covariance, truth.shape, np.random.default_rng(seed)) for seed in range(8))
    mean = magnitudes(scan_of(*[fft(wrapped + each) for each in noises]))[0].mean(0)
    assert np.abs(ndimage.uniform_filter(mean - truth, 3))[truth > 0.8].max() < 0.012
