import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import accelerated, anatomy, error, fft, ifft, magnitudes, noise, phantom, scan_of

from coil2coil.coils.training_pairs import null_pair, paper_pair
from coil2coil.errors import InputError
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.reconstruction import Reconstruction


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 12), st.integers(40, 80), st.integers(40, 80), st.integers(-12, 12))
def test_any_size_and_scale_gives_the_truth_in_the_datas_units(n_coils, rows, cols, exponent):
    case, scale = phantom(n_coils, rows, cols), np.float32(10.0**exponent)
    scan = scan_of(case.kspace * scale)
    assert error(magnitudes(scan)[0, 0] / scale, case.truth) < 0.04
    slice = next(calibrate(scan))
    assert slice.mask[case.truth > 0.3].mean() > 0.8
    for make in null_pair, paper_pair:
        pair = make(slice, np.random.default_rng(0))
        assert np.isfinite([pair.input, pair.label, pair.label_sensitivity]).all()
        assert (pair.input.dtype, pair.label.dtype) == (np.float32, np.float32)


@pytest.mark.parametrize(("step", "first", "rows"), [(2, 0, 96), (2, 1, 95), (3, 2, 100), (4, 1, 96)])
def test_uniform_acceleration_is_unfolded(step, first, rows):
    case = phantom(16, rows, 80, snr=300)
    scan = scan_of(accelerated(case.kspace, step, first))
    image = magnitudes(scan)[0, 0]
    assert error(image, case.truth) < 0.04
    assert image[case.truth < 0.01].mean() < 0.04
    slice = next(calibrate(scan))
    assert slice.acceleration == step
    assert slice.mask.sum() > (0.7 if step < 4 else 0.1) * (case.truth > 0.3).sum()  # at 4 the g-factor passes 10
    assert np.median(np.abs(slice.combined())[slice.mask]) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("step", [1, 2])
def test_wrapped_anatomy_loses_no_signal_and_is_not_trained_on(step):
    case = phantom(12, 160, 96, snr=500)
    wrapped = case.clean[:, 40:120].copy()
    wrapped[:, :40] += case.clean[:, 120:]
    wrapped[:, 40:] += case.clean[:, :40]
    truth = np.linalg.norm(wrapped, axis=0)
    scan = scan_of(accelerated(fft(wrapped + noise(case.covariance, truth.shape, np.random.default_rng(0))), step))
    ratio = (magnitudes(scan)[0, 0] / np.maximum(truth, 0.3))[truth > 0.3]
    assert np.quantile(ratio, 0.002) > 0.9
    assert ratio.mean() == pytest.approx(1, abs=0.01)
    overlap = (case.truth[120:] > 0.3) & (case.truth[40:80] > 0.3)
    assert next(calibrate(scan)).mask[:40][overlap].mean() < 0.05


def test_a_faint_small_object_far_from_the_rest_keeps_its_signal():
    truth = anatomy(128, 128)
    truth[8:10, 110:112] = 0.5
    assert magnitudes(scan_of(phantom(16, truth=truth).kspace))[0, 0, 8:10, 110:112].mean() == pytest.approx(0.5, 0.1)


def test_slices_and_echoes_share_one_scale_and_one_phase():
    first, second = phantom(seed=1), phantom(seed=2)
    stack = Reconstruction(scan_of(first.kspace, second.kspace * np.complex64(0.25j))).series(complex=True).read(0)
    assert np.median((stack[1] / stack[0])[first.truth > 0.3]) == pytest.approx(0.25j, abs=0.01)


def test_an_echo_off_centre_gives_the_same_image_and_label():
    case = phantom(8, 96, 96, snr=6)
    scan = scan_of(np.roll(case.kspace, (20, -9), (1, 2)))
    assert error(magnitudes(scan)[0, 0], magnitudes(scan_of(case.kspace))[0, 0]) < 0.05
    pair = null_pair(next(calibrate(scan)), np.random.default_rng(0))
    assert pair.mask.sum() > 0.9 * (case.truth > 0.3).sum()
    assert pair.label[pair.mask].mean() == pytest.approx(case.truth[pair.mask].mean(), 0.02)


def test_slices_without_anatomy_are_kept_with_an_empty_mask():
    case = phantom()
    scan = scan_of(case.kspace, fft(case.images - case.clean), np.zeros_like(case.images))
    slices = list(calibrate(scan))
    assert [slice.mask.any() for slice in slices] == [True, False, False]
    assert all(np.isfinite(null_pair(slice, np.random.default_rng(0)).label).all() for slice in slices)
    assert all(np.isfinite(paper_pair(slice, np.random.default_rng(0)).label).all() for slice in slices)
    images = magnitudes(scan)[0]
    assert images[1].max() < 0.2
    assert not images[2].any()


def test_one_coil_is_reconstructed_but_cannot_train():
    case = phantom(1)
    assert error(magnitudes(scan_of(case.kspace))[0, 0], case.truth) < 0.04
    with pytest.raises(InputError, match="one coil"):
        next(calibrate(scan_of(case.kspace)))


def test_dead_channels_are_dropped_and_copied_ones_give_no_pair():
    case = phantom(4)
    dead, copied = (scan_of(np.concatenate([case.kspace, case.kspace[:1] * factor])) for factor in (0, 1))
    assert error(magnitudes(dead)[0, 0], case.truth) < 0.04
    assert next(calibrate(dead)).images.shape == case.images.shape
    assert error(magnitudes(copied)[0, 0], np.linalg.norm(ifft(copied.read(0, 0).kspace), axis=0)) < 0.04
    assert not next(calibrate(copied)).mask.any()


def test_channels_of_very_unequal_gain_still_give_a_pair():
    case, gains = phantom(5, 96, 96, snr=20), np.array([1, 1e-3, 1, 30, 1], "f4")[:, None, None]
    slice = next(calibrate(scan_of(case.kspace * gains)))
    assert slice.mask[case.truth > 0.3].mean() > 0.9
    assert slice.unfolding().null_energy[slice.mask].mean() == pytest.approx(1, abs=0.05)


def test_a_channel_that_only_some_slices_use_is_not_dropped_from_them():
    kspace = phantom(4).kspace
    with pytest.raises(InputError, match="active coils change"):
        magnitudes(scan_of(kspace, *[kspace * (np.arange(4) > 0)[:, None, None]] * 7))


def test_data_without_noise_are_reconstructed_and_zeros_stay_zero():
    case = phantom(truth=anatomy() * (anatomy() > 0.3))
    image = magnitudes(scan_of(fft(case.clean)))[0, 0]
    assert error(image, case.truth) < 0.01
    assert not image[case.truth == 0].any()
    assert not next(calibrate(scan_of(fft(case.clean)))).mask.any()


def radial(kspace):
    angle, radius = np.linspace(0, np.pi, 64, endpoint=False)[:, None], np.arange(-31.5, 32) * 0.98
    return kspace[:, np.rint(32 + radius * np.sin(angle)).astype(int), np.rint(32 + radius * np.cos(angle)).astype(int)]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda k: k * (np.random.default_rng(0).random((64, 1)) < 0.5), "irregularly"),
        (lambda k: k * (np.arange(64) != 40)[:, None], "lines are missing"),
        (lambda k: k * (np.random.default_rng(0).random((64, 64)) < 0.5), "at random"),
        (lambda k: accelerated(k, 2, n_calibration=0), "calibration lines"),
        (lambda k: accelerated(k[:1], 2), "so few coils"),
        (radial, "non-Cartesian"),
        (lambda k: radial(k).swapaxes(1, 2), "non-Cartesian"),
        (lambda k: np.concatenate([k, k], 1), "several images"),
        (lambda k: k * 0, "only zeros"),
        (lambda k: np.where(np.eye(64, dtype=bool), np.nan, k), "NaN"),
    ],
)
def test_what_would_come_out_wrong_is_refused(spoil, cause):
    scan = scan_of(spoil(phantom().kspace))
    for use in magnitudes, calibrate:
        with pytest.raises(InputError, match=cause):
            next(use(scan))


def test_too_few_coils_for_the_acceleration_cannot_train():
    with pytest.raises(InputError, match="needs 6 coils"):
        next(calibrate(scan_of(accelerated(phantom(5).kspace, 3))))
