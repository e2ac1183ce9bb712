"""A header's acquisition matrix is used where the spectrum bears it out, and a stale one changes nothing."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import fft, ndimage

from coil2coil.denoising.acquired_grid import AcquiredGrid
from coil2coil.denoising.band_edge import acquired_shape
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.formats.image_listing import files_below, list_images
from coil2coil.series.series import AcquisitionMatrix, Series, Volume

SIGMA, SIDE = 30.0, 96
DISC = 600.0 * (np.hypot(*np.ogrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]) < 0.95) * np.ones((2, 1, 1))


def exported(shape, sigma=SIGMA, seed=0):
    """The disc with noise, under a soft k-space filter, zero-filled to this shape."""
    noise = np.random.default_rng(seed).normal(0, sigma, (*DISC.shape, 2)) @ [1, 1j]
    frequencies = np.arange(SIDE) / SIDE
    window = np.exp(-0.9 * (frequencies[:, None] ** 2 + frequencies**2) ** 2)
    kspace = fft.dctn(ndimage.gaussian_filter(DISC, (0, 1, 1)) + noise, axes=(1, 2), norm="forward") * window
    return np.abs(fft.idctn(kspace, s=shape, axes=(1, 2), norm="forward")).astype(np.float32)


def series_of(*volumes, rows=None, columns=None):
    stated = AcquisitionMatrix(None, rows, columns)
    steps = np.diag([1, 1, 3.0])
    return Series(volumes[0].shape, [Volume()] * len(volumes), volumes.__getitem__, steps, acquisition_matrix=stated)


@pytest.mark.parametrize("shape", [(SIDE, 132), (128, 140), (200, 250)])
def test_a_true_header_gives_the_exact_matrix(shape):
    assert acquired_shape(exported(shape), AcquisitionMatrix(None, SIDE, SIDE)) == (SIDE, SIDE)


def test_the_stated_axis_is_followed_however_the_volume_is_stored():
    series = series_of(exported((SIDE, 132)), columns=SIDE)
    volume = series.read(0)
    turned = replace(series_of(volume.T), steps=series.steps[:, ::-1])
    turned = replace(turned, acquisition_matrix=AcquisitionMatrix(SIDE, None, None))
    assert AcquiredGrid.find(series, [0]).shape == AcquiredGrid.find(turned, [0]).shape == (SIDE, SIDE)


def test_an_image_that_was_not_interpolated_is_untouched_by_any_header():
    rng = np.random.default_rng(0)
    texture = 500 + rng.normal(0, 100, (2, 192, 192))
    images = [ndimage.gaussian_filter(texture, (0, blur, blur)) for blur in (0, 0.7, 1, 2, 4)]
    for image in (*images, exported((SIDE, SIDE))):
        for count in np.linspace(1, image.shape[1], 12).astype(int).tolist():
            assert acquired_shape(image, AcquisitionMatrix(None, count, count)) == image.shape[1:]


@pytest.mark.parametrize("count", [24, 48, 64, 80, 88])
def test_a_header_that_understates_the_band_is_ignored(count):
    image = exported((192, 192))
    assert acquired_shape(image, AcquisitionMatrix(None, count, count)) == acquired_shape(image)


def test_a_pattern_beyond_the_stated_band_contradicts_it():
    image = exported((SIDE, 132)) + SIGMA * np.cos(0.9 * np.pi * np.arange(132))
    assert acquired_shape(image, AcquisitionMatrix(None, SIDE, SIDE)) == (SIDE, 132)


@pytest.mark.parametrize(("extra_noise", "shares_grid"), [(0, True), (SIGMA, False)])
def test_the_other_volumes_must_bear_the_header_out_too(extra_noise, shares_grid):
    second = exported((SIDE, 132), seed=1) + np.random.default_rng(2).normal(0, extra_noise, (2, SIDE, 132))
    assert bool(AcquiredGrid.find(series_of(exported((SIDE, 132)), second, columns=SIDE), [0, 1])) == shares_grid


def test_a_sharp_detail_that_the_spectrum_misses_survives_on_the_stated_grid():
    plain, denoiser = exported((SIDE, 132)), Denoiser(load_model(threads=1))
    marked = plain.copy()
    marked[:, 40:43, 60:68:2] += 15 * SIGMA
    assert AcquiredGrid.find(series_of(marked, columns=SIDE), [0])
    without, with_marks = (next(denoiser(series_of(image, columns=SIDE))).image for image in (plain, marked))
    added = marked - plain
    assert np.sum((with_marks - without) * added) / np.sum(added**2) > 0.9


@pytest.mark.parametrize(("folder", "shape"), [("siemens_no_extension", (512, 269)), ("ge_localizer", (256, 192))])
def test_real_exports_bear_their_headers_out(data, folder, shape):
    images, _ = list_images(files_below([data / "formats" / folder]))
    largest = max(images, key=lambda image: image.series.shape[1]).series
    assert AcquiredGrid.find(largest, [0]).shape == shape
