"""A fine regular pattern is signal, and noise of any colour is not."""

import numpy as np
import pytest
from scipy import fft

from coil2coil.coils.white_noise import complex_noise
from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import denoise_stack
from coil2coil.simulation.head_phantom import head_phantom

MODEL = load_model()


def grid(shape, period, angle):
    rows, columns = np.indices(shape)
    turned = (rows + 1j * columns) * np.exp(1j * angle) * np.pi / period
    return ((1 - 0.6 * np.cos(turned.real) ** 2) * (1 - 0.6 * np.cos(turned.imag) ** 2)).astype(np.float32)


def loss(clean, snr, rng):
    """The squared error after, over that before."""
    noisy = np.abs(clean + clean.mean() / snr * complex_noise(clean.shape, rng))
    return np.mean((denoise_stack(noisy, MODEL, voxel_size=(1, 1, 1)) - clean) ** 2) / np.mean((noisy - clean) ** 2)


def test_no_tag_grid_comes_out_worse_than_it_went_in():
    rng, head = np.random.default_rng(0), head_phantom(1, 160)[:, 32:128, 32:128]
    for _ in range(24):
        clean = head * grid((96, 96), rng.uniform(2.5, 7), rng.uniform(0, np.pi))
        assert loss(clean, rng.uniform(5, 40), rng) < 1.05


@pytest.mark.parametrize("shape", [(64, 64), (20, 90), (33, 31), (420, 430)])
@pytest.mark.parametrize("n_slices", [1, 2])
def test_a_grid_with_nothing_around_it_stays(shape, n_slices):
    assert loss(np.stack([grid(shape, 4, 0.3)] * n_slices), 10, np.random.default_rng(0)) < 1.05


def test_the_rest_of_the_image_is_still_denoised():
    clean = np.ones((1, 100, 240), np.float32)
    clean[0, :, :50] += grid((100, 50), 5, 1) - 0.49
    noise = np.random.default_rng(0).normal(0, 0.05, clean.shape)
    error = denoise_stack(clean + noise, MODEL) - clean
    assert error[..., :50].std() < 0.05 and error[..., 120:].std() < 0.01


@pytest.mark.parametrize(("zoom", "left"), [((1, 1), 0.15), ((2, 2), 0.3), ((3, 3), 0.5), ((4, 4), 1), ((1, 4), 1)])
def test_zero_filled_noise_is_no_pattern(zoom, left):
    """Fourfold is past what the model learned; there it must do no harm."""
    small = complex_noise((192 // zoom[0], 192 // zoom[1]), np.random.default_rng(0))
    noise = fft.ifft2(fft.fftshift(fft.fft2(small)), (192, 192))
    centred = noise * np.exp(-1j * np.pi * np.tensordot(1 / np.array(zoom), np.indices((192, 192)), 1))
    noisy = np.abs(1 + 0.1 * centred / centred.std()).astype(np.float32)[None]
    assert denoise_stack(noisy, MODEL).std() < left * noisy.std()
