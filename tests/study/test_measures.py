import numpy as np
import pytest
from exports import phantom

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import estimate_stack
from coil2coil.series.series import Result, Series, Volume
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.study.measures import Measures, measure, median_measures


@pytest.mark.parametrize("strength", [0, 0.33, 1])
@pytest.mark.parametrize("signal", [3, 10, 30])
def test_the_share_removed_is_the_true_one_for_a_wiener_filter(strength, signal):
    rng, sigma = np.random.default_rng(0), 10
    truth = rng.normal(500, signal, (4, 128, 128))
    noisy = truth + rng.normal(0, sigma, truth.shape)
    image = noisy - strength * (noisy - 500) * sigma**2 / (sigma**2 + signal**2)
    found = measure(Result(noisy, image, np.full(truth.shape, sigma)))
    assert found.snr == pytest.approx(50, rel=0.01)
    true_share = 1 - np.mean((image - truth) ** 2) / np.mean((noisy - truth) ** 2)
    assert found.noise_removed(strength) == pytest.approx(true_share, abs=0.015)


@pytest.mark.parametrize("snr", [5, 20])
def test_the_bundled_model_is_measured_as_its_truth_shows(snr):
    truth = head_phantom(3, 96)
    tissue = truth > 0.4 * np.average(truth, weights=truth)
    noise = np.random.default_rng(0).normal(0, truth[tissue].mean() / snr, (2, *truth.shape))
    noisy = np.hypot(truth + noise[0], noise[1]).astype(np.float32)
    result = estimate_stack(noisy, load_model(), voxel_size=(1, 1, 1), noise_map=True)
    true_share = 1 - np.mean((result.image - truth)[tissue] ** 2) / np.mean((noisy - truth)[tissue] ** 2)
    assert measure(result).snr == pytest.approx(snr, rel=0.15)
    assert measure(result).noise_removed(1) == pytest.approx(true_share, abs=0.1)


def test_a_joint_series_is_measured_as_its_truth_shows_although_some_residual_is_put_back():
    truth = head_phantom(3, 64)
    tissue = truth > 0.4 * np.average(truth, weights=truth)
    noise = np.random.default_rng(0).normal(0, truth[tissue].mean() / 10, (2, 24, *truth.shape))
    noisy = np.hypot(truth + noise[0], noise[1]).astype(np.float32)
    series = Series(truth.shape, [Volume()] * len(noisy), noisy.__getitem__, np.eye(3))
    results = list(Denoiser(load_model())(series, noise_map=True))
    images = np.stack([result.image for result in results])
    true_share = 1 - np.mean((images - truth)[:, tissue] ** 2) / np.mean((noisy - truth)[:, tissue] ** 2)
    assert results[0].returned_fraction > 0
    assert median_measures(map(measure, results)).noise_removed(1) == pytest.approx(true_share, abs=0.1)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_scale_phase_and_voxels_outside_the_image_change_nothing(scale):
    noisy, truth, sigma = phantom(sigma=20), phantom(), np.full(phantom().shape, 20, np.float32)
    sigma[:, 20] = 0
    expected = measure(Result(noisy, truth, sigma))
    noisy, truth = (np.where(sigma > 0, image * np.complex64(1j * scale), np.nan) for image in (noisy, truth))
    found = measure(Result(noisy, truth, sigma * scale))
    assert (found.snr, found.residual_power) == pytest.approx((expected.snr, expected.residual_power), rel=1e-4)


def test_volumes_that_were_passed_through_take_no_part():
    passed_through = measure(Result(phantom(), phantom(), np.zeros(phantom().shape)))
    assert median_measures([passed_through, Measures(10, 0.5), Measures(20, 0.7)]) == Measures(15, 0.6)
    assert median_measures([passed_through]) is None
