import numpy as np
import pytest
from scans import accelerated, anatomy, fft, ifft, phantom, scan_of

from coil2coil.coils.noise_covariance import NoiseEstimate
from coil2coil.raw.calibration import Calibrator, calibrate
from coil2coil.raw.readers import read_scan


def estimate(kspace, **more):
    return Calibrator(scan_of(kspace, **more)).calibrate(0, 0).noise


def distance(covariance, truth):
    return np.linalg.norm(covariance - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(("n_coils", "snr"), [(2, 20), (8, 3), (8, 300), (15, 20)])
def test_covariance_from_the_air(n_coils, snr):
    case = phantom(n_coils, 128, 128, snr)
    found = estimate(case.kspace)
    assert found.source == "air beside the object"
    assert distance(found.covariance, case.covariance) < 0.05


def test_corners_damped_by_the_receiver_do_not_lower_it():
    case = phantom(8, 128, 128, 20)
    damping = np.interp(np.abs(np.linspace(-1, 1, 128)), [0.65, 1], [1, 0.3]).astype("f4")
    assert distance(estimate(fft(case.images * damping)).covariance, case.covariance) < 0.05


def test_scarce_air_beside_the_object_gives_way_to_any_air_at_the_null_spaces_level():
    case = phantom(8, 64, 64, 20)
    found = estimate(case.kspace)
    assert found.source == "air, scaled to the null space"
    assert distance(found.covariance, case.covariance) < 0.1


def test_with_no_air_it_comes_from_the_null_space():
    case = phantom(8, snr=20, truth=0.5 + anatomy(128, 128))
    found = estimate(case.kspace)
    assert found.source == "the coils' null space"
    assert distance(found.covariance, case.covariance) < 0.08


def test_air_that_was_zeroed_is_not_taken_for_noise():
    case = phantom(8, 128, 128, 20)
    assert distance(estimate(fft(case.images * (case.truth > 0.3))).covariance, case.covariance) < 0.2


def test_zero_padding_and_partial_fourier_lower_a_voxels_noise():
    case = phantom(8, 128, 128, 20)
    kspace = case.kspace
    kspace[:, :40] = kspace[:, -8:] = 0
    slice = next(calibrate(scan_of(kspace)))
    assert distance(slice.covariance, case.covariance * 80 / 128) < 0.07
    assert slice.mask[case.truth > 0.3].mean() > 0.97


@pytest.mark.parametrize("step", [1, 3])
def test_a_noise_scan_is_used_only_if_the_data_bear_it_out(step):
    case = phantom(8, 96, 96, 30)
    kspace = accelerated(case.kspace, step)
    good = estimate(kspace, noise=NoiseEstimate(case.covariance, 0.001, "the noise scan"))
    assert good.source == "the noise scan"
    assert good.covariance == pytest.approx(step * case.covariance, rel=0.03)
    for wrong in 4 * case.covariance, case.covariance / 4, case.covariance * np.diag([5, 1, 1, 1, 1, 1, 1, 0.2]):
        bad = estimate(kspace, noise=NoiseEstimate(wrong, 0.001, "the noise scan"))
        assert "do not match the noise scan" in bad.source
        assert distance(bad.covariance, step * case.covariance) < 0.15


def test_the_bottles_noise_is_what_its_two_repeats_show(data):
    first, second = (read_scan(data / "raw" / f"bottle_4ch_rep{n}.dat") for n in (1, 2))
    slice = next(calibrate(first))
    images = (np.abs(np.sum(slice.maps.conj() * ifft(scan.read(0, 0).kspace), 0)) for scan in (first, second))
    repeats = np.subtract(*images)[slice.mask].std() / np.sqrt(2)
    assert np.sqrt(slice.unfolding().variance[slice.mask].mean() / 2) == pytest.approx(repeats, rel=0.1)
