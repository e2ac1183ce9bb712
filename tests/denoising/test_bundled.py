"""The bundled model must help, and must not change what people measure."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import coil2coil
from coil2coil.denoising.model import BUNDLED_MODEL
from coil2coil.evaluation.phantom import head_phantom


def rician(clean, sigma, seed=0):
    noise = np.random.default_rng(seed).normal(0, sigma, (2, *clean.shape))
    return np.hypot(clean + noise[0], noise[1])


@pytest.fixture(scope="module")
def colin(data):
    """Twenty central slices at SNR 8: clean, noisy, denoised, and the brain mask."""
    clean, brain = (
        nibabel.load(data / "anatomy" / name).dataobj[:, :, 80:100].astype(float)
        for name in ("test/colin27_t1.nii.gz", "masks/colin27_brain.nii.gz")
    )
    noisy = rician(clean, clean[brain > 0].mean() / 8)
    return clean, noisy, coil2coil.denoise(noisy, voxel_size=(1, 1, 1)), brain > 0


def test_the_file_is_small():
    assert BUNDLED_MODEL.stat().st_size < 10e6


def test_it_gains_on_colin27(colin):
    clean, noisy, denoised, brain = colin
    assert 10 * np.log10(np.mean((noisy - clean)[brain] ** 2) / np.mean((denoised - clean)[brain] ** 2)) > 8


def test_grey_and_white_matter_come_closer(colin):
    *images, brain = colin
    centres = np.percentile(images[0][brain], [5, 40, 85])
    for _ in range(20):  # k-means on the clean volume
        borders = (centres[1:] + centres[:-1]) / 2
        centres = ndimage.mean(images[0][brain], np.digitize(images[0][brain], borders), range(3))
    clean, noisy, denoised = (np.digitize(image[brain], borders) for image in images)
    assert np.mean(denoised != clean) < 0.5 * np.mean(noisy != clean)
    # The noisy image's errors happen to cancel in one class, so the two volumes are judged together.
    before, after = (np.abs(np.bincount(labels) - np.bincount(clean))[1:].sum() for labels in (noisy, denoised))
    assert after < before


def test_decay_rates_hold():
    radius = np.hypot(*np.ogrid[-48:48, -48:48])[..., None].repeat(5, 2)
    rates = np.select([radius < 16, radius < 30], [30.0, 20.0], 10.0)
    times = np.linspace(0.005, 0.04, 5)
    echoes = (radius < 44)[..., None] * np.exp(-rates[..., None] * times)
    denoised = coil2coil.denoise(rician(echoes, np.exp(-30 * times[0]) / 20), voxel_size=(1, 1, 2))
    for rate in (10, 20, 30):
        uniform = ndimage.binary_erosion((rates == rate) & (radius < 44), np.ones((5, 5, 1)))
        assert -np.polyfit(times, np.log(denoised[uniform].T), 1)[0].mean() == pytest.approx(rate, rel=0.02)


def test_a_lesion_in_one_slice_stays_there():
    plain = np.moveaxis(rician(head_phantom(7, 96), 0.05), 0, 2)
    lesion = np.zeros_like(plain)
    lesion[30:33, 34:37, 3] = 0.4
    change = coil2coil.denoise(plain + lesion, voxel_size=(1, 1, 1)) - coil2coil.denoise(plain, voxel_size=(1, 1, 1))
    through_slices = change[30:33, 34:37].mean((0, 1)) / 0.4
    assert through_slices[3] > 0.85
    assert np.abs(np.delete(through_slices, 3)).max() < 0.1
