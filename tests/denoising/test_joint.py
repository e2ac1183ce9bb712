"""Series with a known truth: together must beat separately, never lose to it, and keep what people measure."""

import numpy as np
import pytest
from exports import phantom
from scipy import fft, ndimage, stats

import coil2coil
from benchmarks import random_series
from coil2coil.denoising.joint import volume_store
from coil2coil.simulation.head_phantom import head_phantom

MODEL = coil2coil.load_model()
HEAD = np.moveaxis(head_phantom(4, 72), 0, 2).astype(float)
TISSUE = HEAD > 0.3
SIGMA = 0.06


def noisy(clean, sigma=SIGMA, seed=0):
    noise = np.random.default_rng(seed).normal(size=(2, *clean.shape))
    return clean + sigma * (noise[0] + 1j * noise[1])


def denoise(image, **options):
    return coil2coil.denoise(image, voxel_size=(2, 2, 2), model=MODEL, **options)


def repeated(count):
    return np.repeat(HEAD[..., None], count, -1)


def echoes(count):
    return HEAD[..., None] ** 0.5 * np.exp(-np.arange(count) * (0.3 - 0.2 * HEAD.clip(0, 1))[..., None])


def errors(clean, sigma=SIGMA):
    """Each volume's squared error in noise variances: together, and separately."""
    image, where = np.abs(noisy(clean, sigma)), clean.max(-1) > 0.3 * clean.max()
    return [np.mean(((denoise(image, separately=apart) - clean) / sigma)[where] ** 2, 0) for apart in (False, True)]


@pytest.mark.parametrize(("clean", "decibels"), [(repeated(2), 1), (echoes(3), 1), (echoes(8), 2.5), (repeated(20), 3)])
def test_together_beats_separately_from_two_volumes_up(clean, decibels):
    together, apart = errors(clean)
    assert 10 * np.log10(apart.mean() / together.mean()) > decibels


def test_a_short_series_noise_map_is_right_under_any_draw_of_the_noise():
    clean = phantom((3, 48, 40)).T[..., None] * np.array([1, 0.7, 0.5])
    for seed in range(20):
        noise = denoise(np.abs(noisy(clean, 60, seed)), noise_map=True)[1]
        assert np.median(noise[clean[..., 0] > 0]) == pytest.approx(60, rel=0.05)


def head_motion():
    moves = np.random.default_rng(0).normal(0, 1.5, (8, 2))
    return np.stack([ndimage.shift(HEAD, (*move, 0), order=1) for move in moves], -1)


def beating_heart():
    radius = np.hypot(*np.ogrid[-30:42, -36:36])[..., None, None]
    return repeated(10) + 0.6 * (radius < 8 + 3 * np.sin(np.arange(10) * np.pi / 5))


def contrast_arriving():
    radius = np.hypot(*np.ogrid[-40:32, -30:42])[..., None, None]
    return repeated(10) * (1 + (radius < 6) * (np.arange(10) > 3) + (HEAD[..., None] > 0.9) * np.arange(10) / 9)


def dropped_slice():
    series = repeated(8)
    series[:, :, 2, 3] *= 0.05
    return series


def unrelated():
    return np.stack([HEAD, np.roll(HEAD.swapaxes(0, 1), 19, 0), np.roll(HEAD[::-1], 25, 1) ** 2], -1)


@pytest.mark.parametrize("case", [head_motion, beating_heart, contrast_arriving, dropped_slice, unrelated])
def test_it_is_never_worse_than_separately(case):
    together, apart = errors(case())
    assert together.mean() <= 1.02 * apart.mean()
    assert (together <= 1.15 * apart).all()


def test_volumes_of_noise_alone_take_on_no_anatomy():
    empty = denoise(np.abs(noisy(repeated(6) * [1, 1, 1, 1, 0, 0])))[..., 4:]
    assert empty[TISSUE].mean() == pytest.approx(empty[HEAD == 0].mean(), abs=0.1 * SIGMA)
    assert empty.mean() < 0.7 * SIGMA  # their floor was 1.25 σ


def test_nor_where_volumes_differ_in_scale_and_noise():
    scales = np.array([1, 1000, 1, 0.01, 1, 1])
    together, apart = errors(echoes(6) * scales, SIGMA * scales * [1, 1, 0.3, 1, 3, 1])
    assert (together <= 1.15 * apart).all() and together.mean() < 0.8 * apart.mean()


@pytest.mark.parametrize("count", [3, 12])
@pytest.mark.parametrize("height", [5, 15])
@pytest.mark.parametrize("moves", [False, True])
def test_a_spot_stays_in_its_own_volume(count, height, moves):
    spots = np.zeros((*HEAD.shape, count))
    for index in range(min(count, 6)) if moves else [1]:
        spots[24:48:16, 22 + 5 * index : 52 : 30 if moves else 9, :, index] = (
            height * SIGMA * np.eye(2)[:, None, [0, 1, 0, 1]]
        )
    spots = ndimage.maximum_filter(spots, (2, 2, 1, 1))
    result, place = denoise(np.abs(noisy(repeated(count) + spots))) - repeated(count), spots.any(-1)
    assert result[spots > 0].mean() > 0.8 * height * SIGMA
    assert abs(result[place][spots[place] == 0].mean()) < 0.3 * SIGMA


def test_a_t_test_keeps_its_level_and_a_response_its_size():
    task = np.arange(60) // 6 % 2
    active = np.zeros(HEAD.shape, bool)
    active[28:44:12, 26:50:10, 1] = True
    active = ndimage.maximum_filter(active, (3, 3, 1))
    result = denoise(np.abs(noisy(repeated(60) + SIGMA * active[..., None] * task)))
    on, off = result[..., task == 1], result[..., task == 0]
    quiet = TISSUE & ~ndimage.maximum_filter(active, 5)
    assert 0.004 < np.mean(stats.ttest_ind(on[quiet], off[quiet], axis=1).pvalue < 0.01) < 0.018
    assert (on - off)[active].mean() == pytest.approx(SIGMA, rel=0.12)


@pytest.mark.parametrize("count", [1, 6])
def test_the_phase_removes_the_noise_floor(count):
    clean = 0.12 * echoes(count) / echoes(count).max()
    winding = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=clean.shape), (12, 12, 0, 0))
    image = noisy(clean * np.exp(1j * winding / winding.std()))
    by_phase, by_magnitude = ((np.abs(denoise(x)) - clean)[TISSUE] for x in (image, np.abs(image)))
    assert np.mean(by_phase**2) < 0.9 * np.mean(by_magnitude**2)
    assert abs(by_phase.mean()) < 0.1 * SIGMA


def test_a_field_map_keeps_its_values_and_loses_noise():
    x, y = np.ogrid[-1:1:72j, -1:1:72j]
    field = (0.8 * x + 0.6 * y**2)[..., None] + 0.25 * (HEAD > 0.9)
    image = noisy(echoes(4) * np.exp(1j * field[..., None] * np.arange(1, 5)))
    before, after = (np.angle(np.sum(z[..., 1:] * z[..., :-1].conj(), -1)) - field for z in (image, denoise(image)))
    assert after[TISSUE].std() < 0.7 * before[TISSUE].std()
    assert abs(after[HEAD > 0.9].mean()) < 0.02


@pytest.mark.parametrize("count", [1, 10])
def test_the_noise_map_is_within_eight_percent_in_tissue(count):
    x, y = np.ogrid[-1:1:72j, -1:1:72j]
    truth = np.broadcast_to(SIGMA * (0.8 + 0.4 * np.exp(-2 * (x**2 + y**2)))[..., None], HEAD.shape)
    _, noise = denoise(np.abs(noisy(echoes(count), truth[..., None])), noise_map=True)
    assert np.median(np.abs(noise / truth - 1)[TISSUE]) < 0.08


def test_the_noise_map_follows_a_steep_g_factor():
    x, y = np.ogrid[-1:1:72j, -1:1:72j]
    truth = np.broadcast_to(SIGMA * (0.1 + np.exp(-3 * (x**2 + y**2)))[..., None], HEAD.shape)
    _, noise = denoise(np.abs(noisy(repeated(24), truth[..., None])), noise_map=True)
    assert np.median((noise / truth)[30:42, 30:42]) == pytest.approx(1, abs=0.15)  # smoothing flattens the peak


def test_scale_strength_and_what_is_outside_hold_as_for_one_volume():
    image = np.abs(noisy(echoes(4))).astype(np.float32)
    image[:9], image[30, 30, 1, 2], image[:, :, 3, 1] = 0, np.nan, 0
    full = denoise(image)
    np.testing.assert_array_equal(full[~(image > 0)], image[~(image > 0)])
    np.testing.assert_allclose(denoise(image, strength=0.25), 0.75 * image + 0.25 * full, atol=1e-6)
    for scale in (1e-6, 1e6):
        assert np.nanmean(np.abs(denoise(image * np.float32(scale)) / scale - full)) < 0.002 * SIGMA


def test_a_series_too_large_for_memory_gives_the_same_result(monkeypatch):
    for image in (np.abs(noisy(echoes(4))), noisy(echoes(3))):
        monkeypatch.undo()
        in_memory = denoise(image)
        monkeypatch.setattr(volume_store, "MAX_BYTES_IN_MEMORY", 0)
        np.testing.assert_allclose(denoise(image), in_memory, atol=1e-3 * SIGMA)


def test_a_long_series_has_one_baseline():
    result = denoise(np.abs(noisy(repeated(300)[8:64, 8:64, 1:2])))[TISSUE[8:64, 8:64, 1:2]]
    assert np.mean(stats.ttest_ind(result[:, :150], result[:, 150:], axis=1).pvalue < 0.01) < 0.02


@pytest.mark.parametrize("seed", range(6, 22, 2))
def test_a_random_series_is_never_worse_than_its_input_or_than_separately(seed):
    one = random_series.draw(seed)
    assert random_series.holds(found := random_series.gains(one, MODEL)), (one.about, found)


def test_signed_data_keep_their_sign_and_magnitudes_stay_positive():
    clean = repeated(3) * np.where(HEAD > 0.9, -1, 1)[..., None]
    assert np.mean((denoise(noisy(clean).real) - clean)[HEAD > 0.9]) == pytest.approx(0, abs=0.1 * SIGMA)
    for count in (1, 8):
        assert denoise(np.abs(noisy(0.2 * echoes(count)))).min() > 0


def copied(image):
    return image[..., 0]


def averaged(image):
    return image[..., :2].mean(-1)


def trace(image):
    return np.exp(np.log(image).mean(-1))


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize("compute", [copied, averaged, trace])
def test_a_computed_volume_harms_neither_the_others_nor_the_noise_map(compute, count):
    image = np.abs(noisy(repeated(count)))
    result, noise = denoise(np.concatenate([image, compute(image)[..., None]], -1), noise_map=True)
    errors = [np.mean((one - HEAD[..., None])[TISSUE] ** 2) for one in (result, denoise(image))]
    assert errors[0] < 1.1 * errors[1]
    assert np.median(noise[TISSUE]) == pytest.approx(SIGMA, rel=0.15)


def test_an_interpolated_series_is_still_denoised():
    def finer(series):
        return np.abs(fft.idctn(fft.dctn(series, axes=(0, 1)), s=(144, 144), axes=(0, 1)))

    clean, image = finer(repeated(12)[:, :, 1:2]), finer(np.abs(noisy(repeated(12)[:, :, 1:2])))
    results = denoise(image), denoise(image, separately=True)
    together, apart = (np.mean((one - clean)[clean > 0.3 * clean.max()] ** 2) for one in results)
    assert together < 0.6 * apart


@pytest.mark.parametrize("radians_per_pixel", [0.5, 1.5, 3])
def test_a_steep_phase_erases_no_faint_tissue(radians_per_pixel):
    x, y = np.ogrid[-36:36, -36:36]
    phase = (radians_per_pixel * (x**2 + y**2) / 60)[..., None, None] * np.linspace(0.25, 1, 4)
    clean = 0.2 * repeated(4)
    result = np.abs(denoise(noisy(clean * np.exp(1j * phase))))
    assert result[TISSUE][:, -1].mean() == pytest.approx(clean[TISSUE].mean(), rel=0.04)


def test_a_phase_that_cannot_be_followed_costs_nothing():
    clean = 0.2 * repeated(4)
    image = noisy(clean * np.exp(2j * np.pi * np.random.default_rng(1).random(clean.shape)))
    by_phase, by_magnitude = (np.mean((np.abs(denoise(x)) - clean)[TISSUE] ** 2) for x in (image, np.abs(image)))
    assert by_phase < 1.07 * by_magnitude


@pytest.mark.parametrize("height", [3, 6, 15])
def test_a_lesion_in_one_contrast_does_not_appear_in_another(height):
    contrasts = [HEAD, (1.4 - HEAD) * (HEAD > 0.1), HEAD**2]
    lesions = np.zeros(HEAD.shape, bool)
    lesions[24:50:8, 24:50:8, 1:3] = True
    lesions = ndimage.maximum_filter(lesions, (3, 3, 1))
    plain = noisy(np.stack(contrasts, -1))
    spotted = plain + height * SIGMA * lesions[..., None] * [1, 0, 0]
    together, apart = (
        (denoise(np.abs(spotted), separately=one) - denoise(np.abs(plain), separately=one))[lesions].mean(0) / SIGMA
        for one in (False, True)
    )
    assert together[0] > apart[0] - 0.1 * height
    assert np.abs(together[1:]).max() < 0.05 * height


@pytest.mark.parametrize("count", [1, 6])
@pytest.mark.parametrize("is_complex", [False, True])
def test_the_floor_can_be_kept(count, is_complex):
    image = noisy(0.15 * repeated(count))
    result = np.abs(denoise(image if is_complex else np.abs(image), keep_floor=True))
    expected = stats.rice.mean(0.15 * HEAD / SIGMA) * SIGMA
    for where in (TISSUE, HEAD == 0):
        assert np.mean((result - expected[..., None])[where]) == pytest.approx(0, abs=0.08 * SIGMA)


@pytest.mark.parametrize("count", [1, 6])
def test_a_given_noise_level_is_used(count):
    image = np.abs(noisy(echoes(count)))
    (right, noise), (low, _) = (denoise(image, noise_level=level, noise_map=True) for level in (SIGMA, SIGMA / 4))
    np.testing.assert_allclose(noise, SIGMA, rtol=1e-5)
    errors = [np.mean((one - echoes(count))[TISSUE] ** 2) for one in (right, denoise(image), low)]
    assert errors[0] < 1.05 * errors[1] < 0.6 * errors[2]
