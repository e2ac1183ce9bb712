"""A fine regular pattern is signal, and noise of any colour is not."""

import numpy as np
import pytest
from scipy import fft

from coil2coil.coils.arrays import complex_noise
from coil2coil.denoising.model import load_model
from coil2coil.denoising.patterns import doubt
from coil2coil.denoising.stack import denoise_stack
from coil2coil.evaluation.phantom import head_phantom


def grid(shape, period, angle):
    rows, columns = np.indices(shape)
    turned = (rows + 1j * columns) * np.exp(1j * angle) * np.pi / period
    return ((1 - 0.6 * np.cos(turned.real) ** 2) * (1 - 0.6 * np.cos(turned.imag) ** 2)).astype(np.float32)


def test_no_tag_grid_comes_out_worse_than_it_went_in():
    rng, model, losses = np.random.default_rng(0), load_model(), {False: [], True: []}
    for _ in range(24):
        clean = head_phantom(1, 160)[:, 32:128, 32:128] * grid((96, 96), rng.uniform(2.5, 7), rng.uniform(0, np.pi))
        noisy = np.abs(clean + clean.mean() / rng.uniform(5, 40) * complex_noise(clean.shape, rng))
        for guard, found in losses.items():
            output = denoise_stack(noisy, model, keep_patterns=guard)
            found.append(np.mean((output - clean) ** 2) / np.mean((noisy - clean) ** 2))
    assert max(losses[True]) < 1.05
    assert max(losses[False]) > 2  # or the model no longer needs the guard


@pytest.mark.parametrize("shape", [(64, 64), (20, 90), (33, 31), (420, 430)])
@pytest.mark.parametrize("components", [1, 2])
def test_an_erased_grid_is_wholly_taken_back(shape, components):
    noisy = 1 + 0.05 * np.random.default_rng(0).standard_normal((components, *shape), np.float32)
    noisy[-1] *= grid(shape, 4, 0.3)
    np.testing.assert_array_equal(doubt(noisy, np.ones_like(noisy)), np.ones(shape))


def test_the_rest_of_the_image_is_still_denoised():
    noisy = 1 + 0.05 * np.random.default_rng(0).standard_normal((1, 100, 240), np.float32)
    noisy[0, :, :50] += grid((100, 50), 5, 1) - 0.49
    taken_back = doubt(noisy, np.ones_like(noisy))
    assert (taken_back[:, :50] == 1).all() and (taken_back[:, 120:] == 0).all()


@pytest.mark.parametrize("zoom", [(1, 1), (2, 2), (3, 3), (4, 4), (1, 4)])
def test_zero_filled_noise_is_no_pattern(zoom):
    small = complex_noise((192 // zoom[0], 192 // zoom[1]), np.random.default_rng(0))
    noise = fft.ifft2(fft.fftshift(fft.fft2(small)), (192, 192))
    centred = noise * np.exp(-1j * np.pi * np.tensordot(1 / np.array(zoom), np.indices((192, 192)), 1))
    noisy = np.abs(1 + 0.1 * centred / centred.std()).astype(np.float32)[None]
    for denoised in np.ones_like(noisy), denoise_stack(noisy, load_model(), keep_patterns=False):
        assert np.mean(doubt(noisy, denoised)) < 0.02


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 2, 50), (1, 40, 40)])
def test_no_change_raises_no_doubt(shape):
    assert doubt(np.ones(shape, np.float32), np.ones(shape, np.float32)) == 0
