"""What holds for any image, from file to file and with the real network."""

import numpy as np
import pytest
from exports import classic, denoise, phantom, read, save, save_nifti, stored, voxels

NOISY = phantom(sigma=50).T
TRUTH = phantom().T


@pytest.fixture
def through_nifti(tmp_path):
    def run(array, *options):
        denoise(save_nifti(tmp_path / "in.nii", array), tmp_path / "out.nii", "--overwrite", *options)
        return voxels(tmp_path / "out.nii")

    return run


def error(image, where=TRUTH > 0):
    return np.sqrt(np.square(image - TRUTH)[where].mean())


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_any_scale(through_nifti, scale):
    np.testing.assert_allclose(through_nifti(NOISY * np.float32(scale)) / scale, through_nifti(NOISY), atol=0.5)


def test_small_integers_do_not_become_zeros(tmp_path):
    pixels = np.rint(stored()[0] / 200).astype(np.uint16)
    denoise(save(tmp_path / "in.dcm", classic(pixels)), tmp_path / "out.dcm")
    tissue = TRUTH.T[0] > 0
    assert read(tmp_path / "out.dcm").pixel_array[tissue].mean() == pytest.approx(pixels[tissue].mean(), rel=0.03)


def test_non_negative_stays_non_negative(through_nifti):
    assert through_nifti(NOISY).min() >= 0


def test_nan_and_infinity_stay_put_and_are_counted(tmp_path):
    array = NOISY.copy()
    array[20, 20, 1], array[10, 30, 2], array[5, 5, 0] = np.nan, np.inf, -np.inf
    result = denoise(save_nifti(tmp_path / "in.nii", array), tmp_path / "out.nii", "--residual")
    assert "3 NaN or infinite voxels" in result.out
    output, finite = voxels(tmp_path / "out.nii"), np.isfinite(array)
    np.testing.assert_array_equal(output[~finite], array[~finite])
    assert np.isfinite(output[finite]).all()


def test_zero_regions_stay_zero_without_a_dark_rim(through_nifti):
    kept = np.zeros(NOISY.shape, bool)
    kept[:20] = TRUTH[:20] > 0
    result = through_nifti(NOISY * kept)
    assert not result[~kept].any()
    assert result[19][kept[19]].mean() == pytest.approx(TRUTH[19][kept[19]].mean(), rel=0.03)


def test_air_that_is_noisier_than_tissue_does_not_set_the_noise_level(through_nifti):
    rng = np.random.default_rng(0)
    texture = 60 * np.sin(np.arange(40) * np.pi / 3)[:, None, None]
    clean = TRUTH + texture
    noisy = np.where(TRUTH > 0, clean + rng.normal(0, 10, TRUTH.shape), rng.uniform(0, 1200, TRUTH.shape))
    core = np.s_[16:26, 30:38]
    assert np.std((through_nifti(noisy.astype(np.float32)) - clean)[core]) < 0.4 * texture.std()


def test_a_few_negative_voxels_are_still_magnitude(through_nifti):
    array = NOISY - 40
    assert (array < 0).mean() > 0.05
    assert error(through_nifti(array) + 40) < 0.85 * error(NOISY)


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 1), (33, 17, 3), (1, 9, 9)])
def test_odd_shapes_and_constant_images(through_nifti, shape):
    np.testing.assert_allclose(through_nifti(np.full(shape, 7, np.uint8)), np.full(shape, 7), rtol=1e-4)


def test_separately_gives_each_volume_on_its_own_and_in_order(through_nifti):
    volumes = [NOISY, 1000 * phantom(sigma=20, seed=1).T]
    together = through_nifti(np.stack(volumes, -1), "--separately")
    for index, volume in enumerate(volumes):
        np.testing.assert_array_equal(together[..., index], through_nifti(volume))


def test_any_thread_count(through_nifti, tmp_path):
    one = through_nifti(NOISY, "--threads", 1)
    (tmp_path / "out.nii").unlink()
    np.testing.assert_allclose(through_nifti(NOISY, "--threads", 2), one, atol=0.05)


def test_strength_zero_returns_the_input(through_nifti, tmp_path):
    np.testing.assert_array_equal(through_nifti(NOISY, "--strength", 0), NOISY)
    source = save(tmp_path / "in.dcm", classic(stored()[0], RescaleSlope=0.37, RescaleIntercept=1e5))
    denoise(source, tmp_path / "out.dcm", "--strength", 0)
    assert read(tmp_path / "out.dcm").PixelData == read(source).PixelData
