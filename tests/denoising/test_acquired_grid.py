"""Interpolated exports, made by zero-filling the Fourier transform of a phantom with known noise."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import coil2coil
from coil2coil.cli.main import main
from coil2coil.denoising.acquired_grid import AcquiredGrid
from coil2coil.denoising.band_edge import acquired_shape
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.denoising.stack import estimate_stack
from coil2coil.series.noise_level import NoiseLevel
from coil2coil.series.region import Region
from coil2coil.series.series import Planes, Series, Volume

SIGMA, SIDE = 30.0, 64
DENOISER = Denoiser(load_model(threads=1))


def anatomy(n_slices=2, side=SIDE):
    z, y, x = np.ogrid[-0.3 : 0.3 : n_slices * 1j, -1 : 1 : side * 1j, -1 : 1 : side * 1j]
    shapes = 300.0 * (np.maximum(abs(x), abs(y)) < 0.8) + 150 * ((x - 0.2) ** 2 + y**2 + z**2 < 0.15)
    return ndimage.gaussian_filter(shapes, (0, 0.7, 0.7))


def noisy(clean, seed=0):
    return clean + np.random.default_rng(seed).normal(0, SIGMA, (*clean.shape, 2)) @ [1, 1j]


def zero_filled(images, factors=(2, 2)):
    kspace = np.fft.fftshift(np.fft.fft2(images, norm="forward"), (-2, -1))
    margins = [(0, 0)] * (images.ndim - 2) + [(round(SIDE * (factor - 1) / 2),) * 2 for factor in factors]
    return np.fft.ifft2(np.fft.ifftshift(np.pad(kspace, margins), (-2, -1)), norm="forward")


def series_of(*volumes, sizes=(0.5, 0.5, 3)):
    is_complex = np.iscomplexobj(volumes[0])
    volumes = [volume.astype("c8" if is_complex else "f4") for volume in volumes]
    return Series(volumes[0].shape, [Volume()] * len(volumes), volumes.__getitem__, np.diag(sizes), is_complex)


def denoised(image, sizes=(0.5, 0.5, 3), **settings):
    return next(replace(DENOISER, **settings)(series_of(image, sizes=sizes), noise_map=True))


def gain(before, after, truth):
    tissue = np.abs(truth) > 100
    return 20 * np.log10(np.linalg.norm((before - truth)[tissue]) / np.linalg.norm((after - truth)[tissue]))


TRUTH, EXPORT = np.abs(zero_filled(anatomy())), np.abs(zero_filled(noisy(anatomy()))).astype("f4")
TISSUE, AIR = TRUTH > 250, TRUTH < 5


@pytest.mark.parametrize("factors", [(2, 2), (4, 4), (3, 1), (1.5, 2.5)])
@pytest.mark.parametrize("part", [np.abs, np.real, np.asarray])
def test_the_acquired_matrix_is_found(factors, part):
    assert acquired_shape(part(zero_filled(noisy(anatomy()), factors)).round()) == pytest.approx((SIDE, SIDE), rel=0.1)


@pytest.mark.parametrize("blur", [0, 1, 2, 3, 5, 8])
def test_a_smooth_image_is_not_taken_for_an_interpolated_one(blur):
    texture = 500 + np.random.default_rng(blur).normal(0, 100, (4, 192, 192))
    stripes = 300 + 100 * np.sin(np.arange(192) * 2 * np.pi / (4 + blur)) * np.ones_like(texture)
    for image in (texture, stripes, anatomy(4, 192), noisy(anatomy(4, 192)).real):
        assert acquired_shape(ndimage.gaussian_filter(image, (0, blur, blur)).astype("f4")) == (192, 192)


def test_an_image_as_acquired_goes_to_the_network_as_it_is():
    series = series_of(np.abs(noisy(anatomy(2, 128))))
    plain = estimate_stack(series.upright(series.read(0)), DENOISER.model, voxel_size=series.slicing.voxel_size)
    assert np.array_equal(next(DENOISER(series)).image, series.as_stored(plain.image))


@pytest.mark.parametrize("factors", [(2, 2), (4, 4), (1, 3)])
def test_an_export_gains_as_much_as_the_acquired_image_and_has_its_noise_level(factors):
    acquired = np.abs(noisy(anatomy()))
    truth, export = (np.abs(zero_filled(image, factors)) for image in (anatomy(), noisy(anatomy())))
    result = denoised(export, (1 / factors[1], 1 / factors[0], 3))
    assert gain(export, result.image, truth) > gain(acquired, denoised(acquired, (1, 1, 3)).image, anatomy()) - 1
    assert np.median(result.noise[truth > 250]) == pytest.approx(SIGMA, rel=0.1)
    assert result.image[truth > 250].mean() == pytest.approx(truth[truth > 250].mean(), rel=0.005)
    assert result.image.min() > 0


def test_a_faint_complex_export_keeps_its_signal():
    clean = anatomy() / 3
    truth, export = np.abs(zero_filled(clean)), zero_filled(noisy(clean))
    export[0, 5, 5], export[1, 5, 5] = np.nan, np.inf
    image = denoised(export).image
    assert np.abs(image)[TISSUE].mean() == pytest.approx(truth[TISSUE].mean(), rel=0.01)
    assert np.array_equal(np.isfinite(image), np.isfinite(export))


def test_a_small_negative_region_in_an_export_is_denoised_as_signed():
    clean = np.full((2, SIDE, SIDE), 300.0)
    clean[:, 28:36, 28:36] = -1200
    truth, export = zero_filled(clean).real, zero_filled(noisy(clean)).real
    negative = truth < -600
    assert gain(export[negative], denoised(export).image[negative], truth[negative]) > 1


def test_small_lesions_keep_as_much_contrast_as_in_the_acquired_image():
    plain, lesions = noisy(anatomy()), np.zeros((2, SIDE, SIDE))
    lesions[0, 12:54:13, 12:54:13] = 4 * SIGMA
    lesions = ndimage.maximum_filter(lesions, (1, 2, 2))

    def kept(export, sizes):
        without, added = np.abs(export(plain)), np.abs(export(plain + lesions)) - np.abs(export(plain))
        change = denoised(without + added, sizes).image - denoised(without, sizes).image
        return np.sum(change * added) / np.sum(added**2)

    assert kept(zero_filled, (0.5, 0.5, 3)) > max(0.7, kept(np.asarray, (1, 1, 3)) - 0.05)


@pytest.mark.parametrize("fill", [0, 0.01, np.nan, np.inf, 3.4e38])
def test_what_lies_outside_the_image_stays_and_leaves_no_rim(fill):
    within = np.zeros(EXPORT.shape, bool)
    within[:, 21:108, 20:105] = True
    image = np.where(within, EXPORT, np.float32(fill))
    result, rim = denoised(image), within & ~ndimage.binary_erosion(within, np.ones((1, 5, 5)))
    assert np.array_equal(result.image[~within], image[~within], equal_nan=True)
    assert np.array_equal(result.noise > 0, within)
    assert gain(EXPORT[rim], result.image[rim], TRUTH[rim]) > 6
    assert abs(np.mean((result.image - TRUTH)[rim])) < 0.15 * SIGMA


def test_settings_mean_what_they_do_on_any_image():
    full = denoised(EXPORT).image
    assert np.array_equal(denoised(EXPORT, strength=0).image, EXPORT)
    assert denoised(EXPORT, strength=0.5).image == pytest.approx((full + EXPORT) / 2, abs=1e-3)
    assert np.array_equal(denoised(EXPORT, mask=Region(TISSUE, None)).image, np.where(TISSUE, full, EXPORT))
    assert full[AIR].mean() < 1.1 * denoised(np.abs(noisy(anatomy())), (1, 1, 3)).image[anatomy() < 5].mean()
    assert denoised(EXPORT, keep_floor=True).image[AIR].mean() == pytest.approx(1.25 * SIGMA, rel=0.1)
    told = denoised(EXPORT, noise_level=NoiseLevel.uniform(SIGMA))
    assert (told.noise == SIGMA).all()
    assert gain(EXPORT, told.image, TRUTH) > gain(EXPORT, full, TRUTH) - 0.5


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_neither_the_scale_nor_the_order_of_the_axes_matters(scale):
    export = np.abs(zero_filled(noisy(anatomy()), (2, 3)))
    usual = series_of(export, sizes=(0.33, 0.5, 3))
    turned = replace(series_of(scale * export.T[::-1]), steps=usual.steps[:, ::-1] * [1, 1, -1])
    assert next(DENOISER(turned)).image[::-1].T / scale == pytest.approx(next(DENOISER(usual)).image, abs=0.1)


@pytest.mark.parametrize("part", [np.abs, np.real, np.asarray])
def test_a_series_is_denoised_jointly_on_its_grid(part):
    factors = np.linspace(1, -1, 8) if part is np.real else np.exp((0.3j - 0.1) * np.arange(8))
    clean = anatomy() * factors[:, None, None, None]
    truth, export = (part(zero_filled(volumes, (4, 4))) for volumes in (clean, noisy(clean)))
    results = list(DENOISER(series_of(*export, sizes=(0.25, 0.25, 3))))
    assert all(result.is_joint for result in results)
    assert np.median(results[0].noise[np.abs(truth[0]) > 250]) == pytest.approx(SIGMA, rel=0.1)
    magnitudes = np.real if part is np.real else np.abs
    assert gain(*map(magnitudes, (export, np.stack([result.image for result in results]), truth))) > 8


@pytest.mark.parametrize(("other", "shares_grid"), [(zero_filled(noisy(0 * anatomy())), True), (noisy(TRUTH), False)])
def test_volumes_share_a_coarser_grid_only_if_all_were_interpolated(other, shares_grid):
    assert bool(AcquiredGrid.find(series_of(EXPORT, np.abs(other)), [0, 1])) == shares_grid


@pytest.mark.parametrize(("part", "dtype"), [(np.abs, "f4"), (np.asarray, "c8")])
def test_thorough_gains_on_an_isotropic_volume(part, dtype):
    clean = anatomy(32, 40)
    image = part(noisy(clean)).astype(dtype)
    image[:, :6, :6], image[9, 20, 20] = 0.01, np.nan
    usual, thorough = (denoised(image, (1, 1, 1), thorough=choice) for choice in (False, True))
    known = np.isfinite(image) & (image != np.float32(0.01))
    assert (usual.planes, thorough.planes) == (Planes.ONE, Planes.THREE)
    assert np.array_equal(thorough.image[~known], image[~known], equal_nan=True)
    assert gain(abs(usual.image[known]), abs(thorough.image[known]), clean[known]) > 0.2


def test_thorough_keeps_the_thin_vessels_that_the_usual_plane_keeps():
    plain, vessels = np.abs(noisy(np.full((32, 64, 64), 300))), np.zeros((32, 64, 64))
    along = np.arange(4, 60)
    vessels[4::8, along, np.rint(32 + 8 * np.sin(along / 12)).astype(int)] = 2.5 * SIGMA

    def kept(thorough):
        without, added = (denoised(image, (1, 1, 1), thorough=thorough).image for image in (plain, plain + vessels))
        return np.sum((added - without) * vessels) / np.sum(vessels**2)

    assert kept(True) > 0.9 * kept(False) > 0.3


@pytest.mark.parametrize(("n_slices", "sizes"), [(32, (1, 1, 3)), (4, (1, 1, 1))])
def test_thorough_changes_nothing_elsewhere(n_slices, sizes):
    image = np.abs(noisy(anatomy(n_slices, 32)))
    result = denoised(image, sizes, thorough=True)
    assert result.planes is Planes.ONE_THOUGH_THOROUGH
    assert np.array_equal(result.image, denoised(image, sizes).image)
    assert str(replace(DENOISER, thorough=True).provenance) != str(DENOISER.provenance)


def test_the_function_warns_only_where_thorough_changes_nothing(recwarn):
    image = np.abs(noisy(anatomy(32, 32)))
    thorough = coil2coil.denoise(image, voxel_size=(1, 1, 1), thorough=True, model=DENOISER.model)
    assert not recwarn
    assert not np.array_equal(thorough, coil2coil.denoise(image, voxel_size=(1, 1, 1), model=DENOISER.model))
    with pytest.warns(UserWarning, match="changed nothing"):
        coil2coil.denoise(image, voxel_size=(1, 1, 3), thorough=True, model=DENOISER.model)


@pytest.mark.parametrize(("thickness", "changes"), [(1, True), (3, False)])
def test_the_command_says_where_thorough_changes_nothing(tmp_path, capsys, thickness, changes):
    source = tmp_path / "in.nii"
    nib.save(nib.Nifti1Image(np.abs(noisy(anatomy(32, 32))).T, np.diag([1, 1, thickness, 1])), source)
    for name, flags in (("usual.nii", []), ("thorough.nii", ["--thorough"])):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["denoise", str(source), "-o", str(tmp_path / name), *flags])
    usual, thorough = (nib.load(tmp_path / name).get_fdata() for name in ("usual.nii", "thorough.nii"))
    assert np.array_equal(usual, thorough) != changes
    assert ("--thorough changed nothing" in capsys.readouterr().out) != changes
