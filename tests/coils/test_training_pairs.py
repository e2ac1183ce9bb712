"""Monte Carlo: every voxel of a uniform slice is one trial, with the true maps and covariance."""

import numpy as np
import pytest
from scans import correlated, fft, ifft, noise, sensitivities
from scipy import ndimage

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.null_space import real_label
from coil2coil.coils.training_pairs import draw_noise, null_pair, paper_pair
from coil2coil.errors import InputError

SHAPE = (240, 240)


def uniform_slice(n_coils, snr, seed=0):
    """One voxel's coils, repeated. The signal is 1."""
    maps = np.broadcast_to(sensitivities(n_coils, 9, 9)[:, 3:4, 5:6], (n_coils, *SHAPE))
    covariance = np.outer(*[np.linspace(0.8, 1.2, n_coils)] * 2) * (0.45 + 0.55 * np.eye(n_coils)) * 2 / snr**2
    phase = maps[:, 0, 0] / np.abs(maps[:, 0, 0])
    covariance = covariance * np.outer(phase, phase.conj())  # so that the correlation survives the combination
    images = maps * np.exp(0.7j) + noise(covariance, SHAPE, np.random.default_rng(seed))
    return CoilSlice(images.astype("c8"), maps, covariance, np.ones(SHAPE, bool))


def correlation(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1])


def bias(pair):
    """The loss's minimiser over the input's noise-free value, less 1."""
    return abs(np.mean(pair.label / pair.label_sensitivity) - 1)


@pytest.mark.parametrize("n_coils", [2, 3, 7, 8, 16])
@pytest.mark.parametrize("make", [paper_pair, null_pair])
def test_noise_is_independent_and_the_label_unbiased(make, n_coils):
    pair = make(uniform_slice(n_coils, 60), np.random.default_rng(n_coils))
    assert pair.mask.all()
    assert correlation(pair.input, pair.label) < 0.02
    assert bias(pair) < 0.01
    assert np.mean(pair.input / pair.input_sensitivity) == pytest.approx(1, abs=0.01)


def test_without_decorrelation_the_halves_share_noise():
    pair = paper_pair(uniform_slice(8, 60), np.random.default_rng(0), decorrelate=False)
    assert correlation(pair.input, pair.label) > 0.5


def test_the_formulas_as_printed_fail():
    slice = uniform_slice(8, 60)
    right, plain = (paper_pair(slice, np.random.default_rng(0), decorrelate=d) for d in (True, False))
    halves = np.column_stack([plain.input.ravel(), plain.label.ravel()]).astype(float)
    alpha, beta = np.linalg.lstsq(halves, right.label.ravel())[0]
    s_j, s_k = plain.input_sensitivity[0, 0], plain.label_sensitivity[0, 0]
    maps = slice.maps[np.random.default_rng(0).permutation(8), 0, 0]
    assert np.sum(np.abs(maps[:4]) ** 2) == pytest.approx(s_j)
    printed_j, printed_k = abs(maps[:4].sum()), abs(maps[4:].sum())

    def label_over_truth(input_sensitivity, label_sensitivity):
        return right.label.mean() * input_sensitivity / label_sensitivity / s_j

    assert label_over_truth(s_j, alpha * s_j + beta * s_k) == pytest.approx(1, abs=0.01)
    assert label_over_truth(s_j, alpha * s_k + beta * s_j) != pytest.approx(1, abs=0.1)  # J and K swapped
    assert label_over_truth(printed_j, alpha * printed_j + beta * printed_k) != pytest.approx(1, abs=0.1)  # |Σ s|
    assert label_over_truth(printed_j, alpha * printed_k + beta * printed_j) != pytest.approx(1, abs=0.1)  # both


def test_each_call_splits_anew_and_a_seed_replays():
    slice, rng = uniform_slice(8, 60), np.random.default_rng(0)
    first, second = paper_pair(slice, rng), paper_pair(slice, rng)
    assert not np.allclose(first.input, second.input)
    assert np.array_equal(first.label, paper_pair(slice, np.random.default_rng(0)).label)


def test_the_real_label_has_no_rician_bias():
    pair = null_pair(uniform_slice(8, 4), np.random.default_rng(0))
    assert pair.input.mean() > 1.07
    assert pair.label[pair.mask].mean() == pytest.approx(1, abs=0.025)


@pytest.mark.parametrize("known", [True, False])
def test_fine_phase_costs_the_label_no_signal(known):
    rng = np.random.default_rng(0)
    signal = np.full(SHAPE, 30, complex)
    signal[::7, ::5] *= np.exp(1j * rng.uniform(-np.pi, np.pi, signal[::7, ::5].shape))
    input = signal + noise(np.array([[2.0]]), SHAPE, rng)[0]
    label, valid = real_label(input, signal, np.full(SHAPE, 2.0) if known else None)
    assert valid.mean() > 0.99
    assert label[valid].min() > 29


@pytest.mark.parametrize("a", [0.5, 1.0])
def test_complex_pair(a):
    slice = uniform_slice(5, 10)
    pair = null_pair(slice, np.random.default_rng(0), a=a, complex=True)
    variance = slice.unfolding().variance.mean()
    assert correlation(pair.input, pair.label) < 0.02
    assert pair.label.mean() == pytest.approx(np.exp(0.7j), abs=0.01)
    assert (pair.input.var(), pair.label.var()) == pytest.approx((variance * (1 + a**2), variance * (1 + a**-2)), 0.03)


@pytest.mark.parametrize(("n_coils", "step"), [(4, 2), (9, 2), (12, 3)])
def test_accelerated_noise_has_the_g_factor_and_the_aliases_correlation(n_coils, step):
    maps = np.repeat(np.repeat(sensitivities(n_coils, 2 * step + 1, 5)[:, 1::2, 1:2], 200, 1), 200, 2)
    covariance = correlated(n_coils) / 100
    signal = np.arange(1, step + 1).repeat(200)[:, None]
    folded = sum(np.split(maps * signal, step, 1)) + noise(covariance, (200, 200), np.random.default_rng(0))
    slice = CoilSlice(np.tile(folded, (1, step, 1)).astype("c8"), maps, covariance, np.ones(maps.shape[1:], bool), step)
    aliases = maps[:, ::200, 0]
    expected = np.linalg.inv(aliases.conj().T @ np.linalg.solve(covariance, aliases))

    unfolding = slice.unfolding()
    for sample in unfolding.image - signal, draw_noise(unfolding, np.random.default_rng(1)):
        assert np.cov(sample.reshape(step, -1)) == pytest.approx(expected, abs=0.03 * abs(expected).max())
    assert unfolding.variance[::200, 0] == pytest.approx(np.diag(expected).real, 1e-3)
    pair = null_pair(slice, np.random.default_rng(2), complex=True)
    assert correlation(pair.input - signal, pair.label - signal) < 0.02
    assert np.mean(pair.label / signal) == pytest.approx(1, abs=0.01)
    with pytest.raises(InputError, match="c2c-null"):
        paper_pair(slice, np.random.default_rng(0))


def test_filtered_noise_stays_independent_between_neighbours_too():
    covariance, maps = correlated(6), sensitivities(6, *SHAPE)
    kspace = fft(noise(covariance, SHAPE, np.random.default_rng(0)))
    kspace[:, :70] = kspace[:, -50:] = 0
    slice = CoilSlice(ifft(kspace), maps, covariance / 2, np.ones(SHAPE, bool))
    pair = null_pair(slice, np.random.default_rng(1), complex=True)
    assert correlation(pair.input[1:], pair.input[:-1]) > 0.5
    assert correlation(pair.input[1:], pair.label[:-1]) < 0.02
    assert correlation(ndimage.uniform_filter(pair.input, 3), pair.label) < 0.02
