"""One volume with negative tissue, such as a z-scored image, is denoised as well as a magnitude is."""

import numpy as np
import pytest
from exports import phantom

from coil2coil import denoise
from coil2coil.series.values import negative_energy

SIGMA = 50
TRUTH = phantom((3, 48, 40)).T
NOISY = TRUTH + np.random.default_rng(0).normal(0, SIGMA, TRUTH.shape)
TISSUE = TRUTH > 0


def error_in_db(image):
    return 10 * np.log10(np.mean((image - TRUTH)[TISSUE] ** 2))


@pytest.mark.parametrize("options", [{}, {"noise_level": SIGMA}, {"keep_floor": True}], ids=str)
@pytest.mark.parametrize("offset", [NOISY.mean(), 600, 2000])
def test_an_offset_costs_next_to_nothing(offset, options):
    as_magnitude = denoise(np.abs(NOISY), voxel_size=(1, 1, 3))
    image, noise = denoise(NOISY - offset, voxel_size=(1, 1, 3), noise_map=True, **options)
    assert error_in_db(image + offset) < error_in_db(as_magnitude) + 1
    assert np.mean((image + offset - TRUTH)[TISSUE]) == pytest.approx(0, abs=0.1 * SIGMA)
    assert np.median(noise[TISSUE]) == pytest.approx(SIGMA, rel=0.2)


def test_a_constant_background_and_missing_voxels_stay():
    signed = np.float32(np.where(TISSUE, NOISY, 0) - 600)
    signed[20, 20, 1] = np.nan
    image = denoise(signed, voxel_size=(1, 1, 3))
    np.testing.assert_array_equal(image[:3], signed[:3])
    np.testing.assert_array_equal(np.isnan(image), np.isnan(signed))


def test_a_negative_fill_value_does_not_make_a_magnitude_signed():
    assert negative_energy(np.where(TISSUE, np.abs(NOISY), -1024).T) < 0.01
