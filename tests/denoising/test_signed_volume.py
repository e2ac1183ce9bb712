"""One volume with negative tissue, such as a z-scored image, is denoised as well as a magnitude is."""

import numpy as np
import pytest
from exports import phantom

from coil2coil import denoise
from coil2coil.denoising.signed_data import NegativeValues, Signs, classify_signs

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
    assert np.median(noise[TISSUE]) == pytest.approx(SIGMA, rel=0.25)


def test_a_constant_background_and_missing_voxels_stay():
    signed = np.float32(np.where(TISSUE, NOISY, 0) - 600)
    signed[20, 20, 1] = np.nan
    image = denoise(signed, voxel_size=(1, 1, 3))
    np.testing.assert_array_equal(image[:3], signed[:3])
    np.testing.assert_array_equal(np.isnan(image), np.isnan(signed))


def test_a_negative_fill_value_is_not_taken_for_negative_tissue():
    assert classify_signs(NegativeValues.of(np.where(TISSUE, np.abs(NOISY), -1024).T)) is not Signs.SIGNED_TISSUE


def test_one_rule_tells_magnitudes_from_signed_noise_and_signed_tissue():
    resampled, with_inverted_spot = np.abs(NOISY), np.abs(NOISY)
    resampled[0] *= -0.1
    resampled[0, ::2] *= -1
    with_inverted_spot[18:22, 18:22] = -4 * NOISY.max()  # too few voxels to count, but much energy
    with_inverted_spot[18:22, 18:22] += NOISY[18:22, 18:22]
    found = [classify_signs(NegativeValues.of(image.T)) for image in (resampled, NOISY, with_inverted_spot)]
    assert found == [Signs.MAGNITUDE, Signs.SIGNED_NOISE, Signs.SIGNED_TISSUE]
