"""The rows of "any image" that the runtime answers for, with the bundled model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import denoise_stack, estimate_stack
from coil2coil.denoising.tiles import run_tiled
from coil2coil.errors import InputError
from coil2coil.simulation.head_phantom import head_phantom

MODEL = load_model()
THIN = (1, 1, 1)


def rician(clean, sigma, seed=0):
    noise = np.random.default_rng(seed).normal(0, sigma, (2, *clean.shape))
    return np.hypot(clean + noise[0], noise[1]).astype("f4")


@pytest.fixture(scope="module")
def noisy():
    return rician(head_phantom(4, 64), 0.1)


@pytest.mark.parametrize("k", [1e-20, 1e-6, 3.7, 1e6, 1e20])
def test_the_result_scales_with_the_image(noisy, k):
    scaled = denoise_stack(noisy * np.float32(k), MODEL, voxel_size=THIN)
    np.testing.assert_allclose(scaled / k, denoise_stack(noisy, MODEL, voxel_size=THIN), atol=1e-4)


def test_strength_runs_from_the_input_to_the_full_result(noisy):
    full = denoise_stack(noisy, MODEL)
    np.testing.assert_array_equal(denoise_stack(noisy, MODEL, strength=0), noisy)
    np.testing.assert_allclose(denoise_stack(noisy, MODEL, strength=0.25), 0.75 * noisy + 0.25 * full, atol=1e-6)


@pytest.mark.parametrize("strength", [-0.1, 1.5, np.nan])
def test_other_strengths_are_refused(noisy, strength):
    with pytest.raises(InputError, match="between 0 and 1"):
        denoise_stack(noisy, MODEL, strength=strength)


def test_non_finite_voxels_stay_and_do_not_spread(noisy):
    holed = noisy.copy()
    holed[1, 20, 20], holed[2, 40, 30:33] = np.nan, (np.inf, -np.inf, np.nan)
    bad = ~np.isfinite(holed)
    result = denoise_stack(holed, MODEL, voxel_size=THIN)
    np.testing.assert_array_equal(result[bad], holed[bad])
    assert np.abs(result - denoise_stack(noisy, MODEL, voxel_size=THIN))[~bad].mean() < 0.002


def test_zero_padding_changes_nothing(noisy):
    border = ((2, 1), (5, 18), (3, 0))
    padded = denoise_stack(np.pad(noisy, border), MODEL, voxel_size=THIN)
    np.testing.assert_array_equal(padded, np.pad(denoise_stack(noisy, MODEL, voxel_size=THIN), border))


def test_a_mask_leaves_no_dark_rim():
    radius = np.hypot(*np.ogrid[-32:32, -32:32])
    result = denoise_stack(rician(np.ones((6, 64, 64)), 0.1) * (radius < 25), MODEL, voxel_size=THIN)
    assert not result[:, radius >= 25].any()
    assert result[:, (radius > 23.5) & (radius < 25)].mean() == pytest.approx(1, abs=0.015)


def test_noisier_air_does_not_blur_the_tissue():
    clean = head_phantom(3, 128)
    tissue = np.broadcast_to(np.hypot(*np.ogrid[-64:64, -64:64]) < 40, clean.shape)
    noisy = np.where(tissue, rician(clean, 0.03), np.random.default_rng(1).uniform(0, 1.3, clean.shape))
    error = denoise_stack(noisy, MODEL, voxel_size=THIN) - clean
    assert error[tissue].std() < 0.03


def test_a_few_negative_voxels_are_no_obstacle(noisy):
    shifted = noisy - 0.02
    result = denoise_stack(shifted, MODEL)
    assert result.min() >= shifted.min() < 0
    assert np.abs(result + 0.02 - denoise_stack(noisy, MODEL)).mean() < 0.02


@pytest.mark.parametrize("voxel_size", [None, (10, 1, 1)])
def test_unrelated_slices_do_not_draw_on_each_other(noisy, voxel_size):
    alone = np.concatenate([denoise_stack(image[None], MODEL) for image in noisy])
    np.testing.assert_allclose(denoise_stack(noisy, MODEL, voxel_size=voxel_size), alone, atol=1e-5)


def test_a_constant_image_stays_as_it_is():
    np.testing.assert_array_equal(denoise_stack(np.full((2, 9, 9), 7), MODEL, voxel_size=THIN), 7)


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.tuples(st.integers(1, 4), st.integers(1, 40), st.integers(1, 40)), st.floats(0, 1))
def test_any_shape_gives_finite_non_negative_values_and_keeps_zeros(shape, share_of_zeros):
    rng = np.random.default_rng(0)
    stack = rng.exponential(100, shape) * (rng.random(shape) > share_of_zeros)
    result = denoise_stack(stack, MODEL, voxel_size=THIN)
    assert result.shape == shape
    assert np.isfinite(result).all()
    assert result.min() >= 0
    assert not result[stack == 0].any()


def test_threads_do_not_change_the_result(noisy):
    one, many = (denoise_stack(noisy, load_model(threads=n), voxel_size=THIN) for n in (1, 5))
    np.testing.assert_allclose(one, many, atol=1e-6)


@pytest.mark.parametrize(("voxel_size", "expected_sizes"), [((3, 1, 1), [4, 2, 2, 2]), (THIN, [2, 2, 2])])
def test_batches_do_not_change_the_result(voxel_size, expected_sizes):
    stack = rician(head_phantom(11, 48), 0.1)
    stack[2], stack[5, :9], stack[6, :9] = 0, 0, 0
    sizes = []

    class Batched(type(MODEL)):
        def graph(self, threads):
            return lambda batch, n: sizes.append(len(batch["input"])) or MODEL.graph()(batch, n)

    batched = Batched(**vars(MODEL) | {"batch_pixels": 4 * 48 * 48, "threads": 1})
    single = type(MODEL)(**vars(MODEL) | {"batch_pixels": 0})
    one, many = (estimate_stack(stack, model, voxel_size=voxel_size, noise_map=True) for model in (single, batched))
    assert sizes == expected_sizes
    np.testing.assert_allclose([many.image, many.noise], [one.image, one.noise], atol=1e-5)


def test_tiled_equals_untiled():
    channels = rician(np.tile(head_phantom(7, 64), (1, 1, 11))[:, :40, :701], 0.1)
    tiled, whole = (run_tiled(MODEL.graph(), MODEL.info, [{"input": channels}], 1, n)["output"] for n in (1, 1024))
    np.testing.assert_allclose(tiled, whole, atol=1e-5)


def test_a_magnitude_model_keeps_the_phase(noisy):
    phase = np.exp(1j * np.linspace(0, 6, 64))
    np.testing.assert_allclose(denoise_stack(noisy * phase, MODEL), denoise_stack(noisy, MODEL) * phase, atol=1e-4)


@pytest.mark.parametrize("constant", [0.01, -3, 0.6, 1e5])
def test_any_constant_background_is_as_good_as_zeros(noisy, constant):
    kept = np.broadcast_to(np.hypot(*np.ogrid[-32:32, -32:32]) < 22, noisy.shape)
    result, with_zeros = (
        denoise_stack(np.where(kept, noisy, np.float32(x)), MODEL, voxel_size=THIN) for x in (constant, 0)
    )
    np.testing.assert_array_equal(result, np.where(kept, with_zeros, np.float32(constant)))


@pytest.mark.parametrize("fill", [3.4e38, -3.4e38, 1e10])
def test_a_fill_value_stays_and_spreads_nowhere(noisy, fill):
    filled, holed = noisy.copy(), noisy.copy()
    filled[1, 30, 30], holed[1, 30, 30] = fill, np.nan
    expected = np.nan_to_num(denoise_stack(holed, MODEL, voxel_size=THIN), nan=fill)
    np.testing.assert_array_equal(denoise_stack(filled, MODEL, voxel_size=THIN), expected)
