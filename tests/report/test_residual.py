import nibabel as nib
import numpy as np
import pytest
from exports import phantom
from scipy.ndimage import gaussian_filter

from coil2coil.report.residual import measure_residual

SHAPE = (4, 128, 128)


def blur(stack, width=1.0):
    return gaussian_filter(stack, (0, width, width))


@pytest.mark.parametrize("sigma", [5, 30, 100])
@pytest.mark.parametrize("width", [0.7, 2])
def test_a_blur_raises_the_flag(sigma, width):
    noisy = phantom(SHAPE, sigma)
    assert measure_residual(noisy, blur(noisy, width)).shows_anatomy


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["white", "correlated", "uneven"])
@pytest.mark.parametrize("share_left", [0, 0.5, 0.9])
def test_a_residual_of_pure_noise_does_not(seed, kind, share_left):
    rng = np.random.default_rng(seed)
    noise = rng.normal(0, rng.uniform(5, 100), SHAPE)
    noise = {"white": noise, "correlated": 2 * blur(noise, 0.7), "uneven": noise * np.linspace(0.5, 1.5, 128)}[kind]
    truth = phantom(SHAPE) + 50
    assert not measure_residual(truth + noise, truth + share_left * noise).shows_anatomy


def test_nor_does_a_blur_of_pure_noise():
    noisy = np.random.default_rng(0).normal(100, 10, SHAPE)
    assert not measure_residual(noisy, blur(noisy)).shows_anatomy


@pytest.mark.parametrize("name", ["colin27_t1", "ms03_flair", "px0218_t2"])
@pytest.mark.parametrize("snr", [25, 4])
def test_on_real_anatomy_a_blur_raises_it_and_the_truth_does_not(data, name, snr):
    image = nib.load(data / f"anatomy/test/{name}.nii.gz")
    middle = image.shape[2] // 2
    truth = np.asarray(image.dataobj[:, :, middle - 2 : middle + 2], np.float32).T
    noise = np.random.default_rng(0).normal(0, truth[truth > truth.mean()].mean() / snr, (2, *truth.shape))
    noisy = np.hypot(truth + noise[0], noise[1])
    assert measure_residual(noisy, blur(noisy)).shows_anatomy
    assert not measure_residual(noisy, truth).shows_anatomy


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_amount_is_measured_in_tissue_at_any_scale(scale):
    truth = 500.0 * (phantom(SHAPE) > 0)
    noisy = np.where(truth > 0, truth + np.random.default_rng(0).normal(0, 50, SHAPE), 0)
    noisy[0, 64, 64] = np.nan
    residual = measure_residual(scale * noisy, scale * truth)
    assert (residual.rms / scale, residual.percent) == pytest.approx((50, 10), rel=0.02)


@pytest.mark.parametrize("image", [np.zeros(SHAPE), phantom(SHAPE, 30)], ids=["empty", "phantom"])
def test_no_change_is_no_residual(image):
    residual = measure_residual(image, image)
    assert (residual.percent, residual.shows_anatomy) == (0, False)


@pytest.mark.parametrize("has_noise_map", [True, False])
def test_a_residual_of_next_to_nothing_raises_no_flag(has_noise_map):
    noisy = phantom(SHAPE, 30)
    after = noisy + 0.007 * (blur(noisy) - noisy)
    residual = measure_residual(noisy, after, np.full(SHAPE, 30) if has_noise_map else None)
    assert residual.percent < 0.1 and not residual.shows_anatomy


def test_a_blur_raises_the_flag_where_the_noise_is_known():
    noisy = phantom(SHAPE, 30)
    assert measure_residual(noisy, blur(noisy), np.full(SHAPE, 30)).shows_anatomy
