from dataclasses import replace

import numpy as np
import pytest
from scans import accelerated, fft, phantom, scan_of
from scipy import ndimage

from coil2coil.errors import InputError
from coil2coil.evaluation.null_space_score import RECORRUPTION, NullSpaceScorer
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.readers import read_scan


def score(denoise, slices, **options):
    return NullSpaceScorer.of_slices(slices, **options).score(denoise)


def blur(width):
    return lambda stack: ndimage.gaussian_filter(stack, (0, width, width))


def median(stack):
    return ndimage.median_filter(stack, (1, 3, 3))


def true_gain(scorer, denoise, truth):
    noisy = scorer.image + RECORRUPTION * scorer.noises[0]
    noisy = noisy if np.iscomplexobj(truth) else np.abs(noisy)
    before, after = (np.mean(np.abs(image - truth)[scorer.mask] ** 2) for image in (noisy, denoise(noisy)))
    return 10 * np.log10(before / after)


def zero_filled(kspace):
    return kspace * (np.abs(np.arange(kspace.shape[1]) - kspace.shape[1] // 2) < 48)[:, None]


@pytest.mark.parametrize(
    ("n_coils", "snr", "sample"),
    [(2, 10, np.copy), (7, 5, np.copy), (8, 30, np.copy), (8, 8, zero_filled), (12, 15, lambda k: accelerated(k, 2))],
)
def test_the_gain_is_within_three_tenths_of_a_decibel_of_the_truth(n_coils, snr, sample):
    cases = [phantom(n_coils, 160, 160, snr, seed) for seed in range(4)]
    slices = list(calibrate(scan_of(*[sample(case.kspace) for case in cases])))
    scorer = NullSpaceScorer.of_slices(slices, draws=2)
    clean = next(calibrate(scan_of(sample(fft(cases[0].clean) + 1e-3 * fft(cases[0].images - cases[0].clean))))).images
    truth = np.stack([replace(slice, images=clean).combined() for slice in slices])
    for denoise, complex in (blur(0.7), False), (median, False), (blur(0.7), True):
        found = scorer.score(denoise, complex=complex)
        assert found.gain_db == pytest.approx(true_gain(scorer, denoise, truth if complex else np.abs(truth)), abs=0.3)
        assert 0 < found.gain_db_error < 1.2


def test_doing_nothing_scores_zero_and_harm_scores_below_it():
    slices = list(calibrate(scan_of(phantom(8, 96, 96, 20).kspace)))
    assert score(np.copy, slices).gain_db == pytest.approx(0, abs=0.25)
    assert score(blur(3), slices).gain_db < -3
    assert score(lambda stack: 0.9 * stack, slices).gain_db < -3
    assert score(median, slices, seed=3) == score(median, slices, seed=3) != score(median, slices, seed=4)


def test_a_perfect_denoiser_gets_a_finite_lower_bound():
    case = phantom(8, 96, 96, 20)
    found = score(lambda stack: case.truth[None], calibrate(scan_of(case.kspace)))
    assert 12 < found.gain_db < 25
    assert found.gain_db_error > 1.5
    assert found.at_least
    assert not score(median, calibrate(scan_of(case.kspace))).at_least


def test_nothing_to_score_and_a_broken_denoiser_are_errors():
    case = phantom()
    with pytest.raises(InputError, match="nothing to score"):
        score(np.copy, calibrate(scan_of(fft(case.images - case.clean))))
    with pytest.raises(InputError, match="NaN"):
        score(lambda stack: stack * np.nan, calibrate(scan_of(case.kspace)))


@pytest.mark.parametrize("name", ["brain_16ch.dat", "brain_7ch_images.npz", "phantom_14ch_r3_ismrmrd.h5"])
def test_doing_nothing_scores_zero_on_real_scans(data, name):
    assert score(np.copy, calibrate(read_scan(data / "raw" / name))).gain_db == pytest.approx(0, abs=0.4)


def test_the_bottles_gain_is_what_its_repeat_shows(data):
    first, second = (next(calibrate(read_scan(data / "raw" / f"bottle_4ch_rep{n}.dat"))) for n in (1, 2))
    scorer, repeat = NullSpaceScorer.of_slices([first]), np.abs(replace(first, images=second.images).combined())
    variance = (np.abs(first.combined()) - repeat)[first.mask].var() / 2
    for denoise in blur(0.5), blur(3), median:
        output = denoise(np.abs(scorer.image + RECORRUPTION * scorer.noises[0]))[0]
        shown = 10 * np.log10((1 + RECORRUPTION**2) * variance / ((output - repeat)[first.mask].var() - variance))
        assert scorer.score(denoise).gain_db == pytest.approx(shown, abs=1.5)
