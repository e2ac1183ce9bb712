"""The bundled model must help, and must not change what people measure."""

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import coil2coil
from coil2coil.coils.white_noise import complex_noise
from coil2coil.denoising.model import BUNDLED_MODEL
from coil2coil.simulation.anatomy import crop_kspace
from coil2coil.simulation.head_phantom import head_phantom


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
    assert 10 * np.log10(np.mean((noisy - clean)[brain] ** 2) / np.mean((denoised - clean)[brain] ** 2)) > 9.5


def test_grey_and_white_matter_come_closer(colin):
    *images, brain = colin
    centres = np.percentile(images[0][brain], [5, 40, 85])
    for _ in range(20):  # k-means on the clean volume
        borders = (centres[1:] + centres[:-1]) / 2
        centres = ndimage.mean(images[0][brain], np.digitize(images[0][brain], borders), range(3))
    clean, noisy, denoised = (np.digitize(image[brain], borders) for image in images)
    assert np.mean(denoised != clean) < 0.5 * np.mean(noisy != clean)
    for tissue in 1, 2:
        before, after = (np.sum((labels == tissue) != (clean == tissue)) for labels in (noisy, denoised))
        assert after < 0.5 * before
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


@pytest.mark.parametrize("calibration", [1, 0.6])
def test_faint_uniform_tissue_gains_no_streaks(calibration):
    """At SNR 2.5, with white noise and with that of parallel imaging, whose middle lines are quieter."""
    colour = np.where(np.abs(np.fft.fftfreq(160)) < 0.08, calibration, 1)[:, None, None]
    noise = np.fft.ifft(np.fft.fft(complex_noise((160, 160, 7), np.random.default_rng(0)), axis=0) * colour, axis=0)
    denoised = coil2coil.denoise(np.abs(2.5 + noise / noise.real.std()), voxel_size=(1, 1, 1))
    fine = denoised - ndimage.gaussian_filter(denoised, 3, axes=(0, 1))
    lines = [ndimage.convolve(fine, np.rot90(np.eye(7), n)[..., None] / 7) for n in (0, 1)]
    lines += [ndimage.uniform_filter1d(fine, 7, axis) for axis in (0, 1)]
    assert np.percentile(np.abs(lines).max(0)[8:-8, 8:-8], 99) < 0.13  # in units of σ; streaks give about 0.2


@pytest.mark.parametrize("sign", [1, -1])
def test_a_faint_winding_vessel_survives(sign):
    plain, vessels = rician(np.ones((128, 128, 5)), 0.1), np.zeros((128, 128, 5))
    along = np.arange(8, 120)
    for n in range(4):
        vessels[np.rint(20 + 28 * n + 8 * np.cos(along / 14 + n)).astype(int), along, 1 + n % 3] = 0.2 * sign
    without, with_them = (coil2coil.denoise(image, voxel_size=(1, 1, 1)) for image in (plain, plain + vessels))
    assert np.sum((with_them - without) * vessels) / np.sum(vessels**2) > 0.4


@pytest.mark.parametrize("snr", [200, 800])
@pytest.mark.parametrize("period", [2, 3, 5])
def test_resolution_bars_at_a_very_high_snr_come_out_no_worse(snr, period):
    rows, columns = np.mgrid[-96:96:0.5, -96:96:0.5]
    region = (abs(rows) < 50) & (abs(columns) < 16)
    phantom = snr * (np.hypot(rows, columns) < 80) * ~(region & (rows % period < period / 2))
    clean = np.abs(crop_kspace(phantom[None].astype(float), (192, 192))[0])
    noisy, bars = rician(clean, 1), region[::2, ::2]
    assert np.mean((coil2coil.denoise(noisy) - clean)[bars] ** 2) < 1.02 * np.mean((noisy - clean)[bars] ** 2)
