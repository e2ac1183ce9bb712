"""Each stage of the joint denoiser on its own, against Monte Carlo or a known signal."""

import numpy as np
import pytest
from scipy import ndimage, stats

from coil2coil.denoising.joint import (
    noise_level,
    overlapping_windows,
    pca,
    phase,
    residual,
    rician_floor,
    volume_selection,
)
from coil2coil.denoising.joint.parameters import JointParameters

PARAMETERS = JointParameters()
EVERYWHERE = np.ones((64, 64), bool)


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def complex_noise(*shape):
    return gaussian(*shape, seed=1) + 1j * gaussian(*shape, seed=2)


def folds(seed):
    return 8 * (ndimage.gaussian_filter(gaussian(64, 64, seed=seed), 3) > 0).astype(np.float32)


@pytest.mark.parametrize("shape", [(1, 1), (7, 16), (33, 10)])
@pytest.mark.parametrize("side", [4, 16])
def test_tapered_windows_add_up_to_the_image(shape, side):
    image = gaussian(*shape)
    again = overlapping_windows.overlap_add(
        overlapping_windows.split(image, side) * overlapping_windows.taper(side) ** 2, shape
    )
    np.testing.assert_allclose(again, image, atol=1e-5)


def test_the_rician_moments_are_scipys():
    signal = np.linspace(0, 20, 81)
    np.testing.assert_allclose(rician_floor.expected_magnitude(signal), stats.rice.mean(signal), rtol=1e-6)
    variance = rician_floor.magnitude_variance(stats.rice.mean(signal))
    np.testing.assert_allclose(variance, stats.rice.var(signal), atol=0.01)


def test_removing_the_floor_finds_the_signal_and_never_gives_zero():
    signal = np.linspace(2, 30, 57)
    np.testing.assert_allclose(rician_floor.remove_floor(stats.rice.mean(signal), 0.25), signal, atol=0.04)
    assert rician_floor.remove_floor(np.geomspace(1e-6, 2, 500), 0.25).min() > 0
    assert rician_floor.remove_floor(np.array([-3.0]), 0.25) == -3


@pytest.mark.parametrize("count", [1, 4, 12])
def test_the_patch_noise_level_is_right_up_to_the_edge_of_a_mask(count):
    mask = np.hypot(*np.ogrid[-32:32, -32:32]) < 26
    level = noise_level.patch_noise(3 * gaussian(count, 64, 64) * mask, mask, 4)
    assert np.median(level[mask]) == pytest.approx(3, rel=0.04)
    assert level[mask & ~ndimage.binary_erosion(mask)].mean() == pytest.approx(3, rel=0.06)


def test_the_patch_noise_level_sets_local_signal_aside():
    signal = 5 * gaussian(12, 1, 1, seed=1) * gaussian(64, 64, seed=2)
    assert np.median(noise_level.patch_noise(gaussian(12, 64, 64) + signal, EVERYWHERE, 2)) == pytest.approx(
        1, rel=0.07
    )


@pytest.mark.parametrize("signal", [1.5, 3, 20])
def test_sigma_and_the_scatter_of_magnitudes_give_each_other(signal):
    means = noise_level.local_means(np.abs(signal + complex_noise(8, 64, 64)))
    scatter = np.full(EVERYWHERE.shape, stats.rice.std(signal), np.float32)
    from_scatter = noise_level.rician_sigma(means, EVERYWHERE, scatter, 5)
    from_sigma = noise_level.rician_voxel_std(means, EVERYWHERE, np.ones_like(scatter))
    assert from_scatter.mean() == pytest.approx(1, rel=0.04)
    assert from_sigma.mean() == pytest.approx(scatter.mean(), rel=0.04)


def test_the_first_direction_is_the_signals_course():
    course = np.exp(-np.arange(10) / 4)
    slices = [course[:, None, None] * folds(seed) + gaussian(10, 64, 64, seed=seed) for seed in (1, 2)]
    basis = pca.principal_directions(pca.second_moment(planes, PARAMETERS) for planes in slices)
    np.testing.assert_allclose(basis.T @ basis, np.eye(10), atol=1e-5)
    np.testing.assert_allclose(basis[:, 0], course / np.linalg.norm(course), atol=0.01)


def test_components_save_detail_only_where_the_volumes_are_related():
    def gain(seeds):
        planes = np.stack([folds(seed) for seed in seeds]) + gaussian(4, 64, 64)
        basis = pca.principal_directions([pca.second_moment(planes, PARAMETERS)])
        return volume_selection.coding_gain(planes, basis, EVERYWHERE)

    assert gain([1, 2, 3, 4]) < 0 < 0.4 < gain([1, 1, 1, 1])
    power = gaussian(10**5, 16).var(1, ddof=1)
    assert np.mean(power / (power + 2)) == pytest.approx(volume_selection.NOISE_COST, abs=0.001)


def test_a_mean_of_two_volumes_is_found_with_its_weights():
    planes = folds(1) + gaussian(8, 64, 64)
    planes[3] = (planes[2] + planes[4]) / 2
    found = volume_selection.regress_volumes(planes, np.ones(8), PARAMETERS)
    assert np.flatnonzero(found.is_dependent).tolist() == [3]
    np.testing.assert_allclose(found.weights, [[0, 0, 0.5, 0.5, 0, 0, 0]], atol=0.01)


@pytest.mark.parametrize("scatter", [0.02, 0.06, 0.09])
def test_only_a_truly_noisier_volume_gets_a_scale_of_its_own(scatter):
    truth = np.where(np.arange(80) < 4, 4, 1)
    for errors in np.exp(scatter * gaussian(50, 80)):
        errors[-1] = 1.9
        scales = volume_selection.relative_scales(truth * errors, truth, PARAMETERS)
        assert (scales[:4] > 1.5).all() and (scales[4:] == 1).all()


@pytest.mark.parametrize("n_volumes", [1, 3, 33, 300])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_the_bound_on_a_patchs_largest_eigenvalue_is_close_to_lapacks(n_volumes, scale):
    patches = np.float32(scale) * gaussian(500, 16, n_volumes)
    patches[0] = 0
    grams = patches @ patches.swapaxes(1, 2)
    bounds, exact = residual.largest_eigenvalues(grams), np.linalg.eigvalsh(grams.astype(float))[:, -1]
    assert bounds[0] == 0
    assert (bounds >= exact * (1 - 1e-5)).all()
    assert np.median(bounds[1:] / exact[1:]) < 1.01


def test_a_small_place_with_its_own_course_is_recovered_and_noise_is_not():
    signal = np.zeros((100, 64, 64), np.float32)
    signal[:, 30:33, 30:33] = np.sign(gaussian(100, 1, 1, seed=1))
    found = residual.local_signal(signal + gaussian(100, 64, 64), EVERYWHERE, PARAMETERS).signal
    assert np.sum(found * signal) / np.sum(signal**2) > 0.55
    assert np.mean(found[:, :24] ** 2) < 1e-3


@pytest.mark.parametrize("blur", [0, 1])
def test_a_lone_event_is_restored_and_noise_of_any_colour_is_not(blur):
    noise = ndimage.gaussian_filter(gaussian(20, 64, 64), (0, blur, blur), mode="wrap")
    noise /= noise.std()
    noise[7, 30:32, 30:32] += 8
    share = residual.outlier_share(noise, EVERYWHERE, PARAMETERS)
    assert share[7, 30:32, 30:32].min() == 1
    assert np.delete(share, 7, 0).mean() < 1e-4


def test_more_is_returned_in_the_dropped_components():
    basis, removed = np.eye(3)[:, :1], np.ones((3, 1, 1))
    kept, dropped = PARAMETERS.returned, PARAMETERS.returned + PARAMETERS.returned_of_dropped
    np.testing.assert_allclose(residual.returned_part(removed, basis, PARAMETERS).ravel(), [kept, dropped, dropped])


def test_adding_keeps_a_positive_value_positive():
    image = np.array([0.1, 100, 100, -5])
    result = residual.add_keeping_positive(image, np.array([-50, -0.1, 0.1, -1]))
    assert result[0] > 0
    np.testing.assert_allclose(result[1:], [99.9, 100.1, -6], atol=1e-3)


@pytest.mark.parametrize("radians_per_pixel", [0, 1.3, 3])
def test_the_local_phase_follows_any_frequency(radians_per_pixel):
    truth = np.exp(1j * radians_per_pixel * np.arange(64)) * np.ones((2, 64, 1))
    volume = (1.5 * truth + complex_noise(2, 64, 64)).astype(np.complex64)
    found = phase.local_phase(volume, np.full(volume.shape, 1.5, np.float32), PARAMETERS)
    assert np.mean(found * truth.conj()).real > 0.96


def test_noise_does_not_pull_the_local_phase_towards_itself():
    volume = complex_noise(8, 64, 64)
    found = phase.local_phase(volume, np.zeros(volume.shape, np.float32), PARAMETERS)
    assert abs(np.mean(volume * found.conj()).real) < 0.1  # a magnitude's floor is 1.25


@pytest.mark.parametrize("is_followed", [True, False])
def test_the_part_along_the_phase_has_the_signal_as_its_mean(is_followed):
    volume, signal = 1.5 + complex_noise(4, 64, 64), np.full((4, 64, 64), 1.5)
    estimate = np.ones(signal.shape) if is_followed else np.exp(100j * gaussian(4, 64, 64, seed=3))
    assert phase.part_along(volume, signal, estimate, PARAMETERS).mean() == pytest.approx(1.5, abs=0.03)


def test_the_linear_phase_is_that_of_an_echo_off_centre():
    truth = np.exp(1j * np.add.outer(0.4 * np.arange(20), -2.5 * np.arange(30)))
    np.testing.assert_allclose(phase.linear_phase(1e-20 * np.stack([truth, 2j * truth])), truth, atol=1e-5)
