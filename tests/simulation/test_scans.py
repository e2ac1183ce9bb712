"""The simulator's labels and noise maps are held against the statistics of its own images."""

import numpy as np
import pytest

from coil2coil.simulation.acquisition import acquire, coil_pair, less_noise_beneath
from coil2coil.simulation.anatomy import Slab, Volume, crop_kspace, draw_slab, slice_profiles
from coil2coil.simulation.fine_structure import add_spots
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.simulation.objects import draw_tissue
from coil2coil.simulation.post_processing import post_process
from coil2coil.simulation.scans import SHAPE, Spots, draw_scan
from coil2coil.training.data.simulated_patches import LABELLED, Sampling, SimulatedPatches


def tissue(shape, snr, large_voxels, rng):
    return Slab(draw_tissue(shape, rng), snr)


def test_the_two_halves_of_a_pair_have_independent_noise_of_the_stated_size():
    noisy, label = coil_pair(
        np.zeros((8, 64, 64), np.float32), np.full((64, 64), 2, np.float32), np.random.default_rng(0)
    )
    assert noisy.real.std() == pytest.approx(2, rel=0.02)
    assert label.real.std() == pytest.approx(2 / 8, rel=0.02)
    assert abs(np.corrcoef(noisy.real.ravel(), label.real.ravel())[0, 1]) < 0.02


def test_the_noise_map_of_an_export_is_the_noise_that_it_has():
    """In bright flat tissue, through filters, zero-filling, sums of squares, interpolation and rounding."""
    signal, ratios = np.ones((6, 48, 48), np.float32), []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        export = acquire(signal, 0 * signal, np.full((48, 48), 0.02, np.float32), signal, (48, 48 + seed), rng)
        export = post_process(export, rng)
        error = ((export.input - export.label) / export.noise)[export.input > 0]
        ratios.append(error.std())
    assert np.median(ratios) == pytest.approx(1, abs=0.03)
    assert min(ratios) > 0.75 and max(ratios) < 1.2


def test_a_matched_filter_finds_a_decoy_at_its_own_strength_whatever_the_noise():
    noise, decoys = np.random.default_rng(0).standard_normal((3, 20, 20), np.float32), np.zeros((2, 3, 20, 20))
    decoys[0, 1, 2:4, 2:4], decoys[1, :2, 10, 10:13] = 2.5, (-1, -3, -1)
    with_decoys = noise + less_noise_beneath(decoys.sum(0), noise)
    for decoy in decoys:
        assert np.sum(with_decoys * decoy) / np.sum(decoy**2) == pytest.approx(1, abs=1e-5)
    np.testing.assert_array_equal(with_decoys[~decoys.any(0)], noise[~decoys.any(0)])


def test_a_spot_has_the_norm_that_was_asked_for():
    plain = np.ones((20, 60, 60), np.float32)
    norms = [
        np.linalg.norm(add_spots(plain, np.array([0.3, 0.3]), 1 / plain.size, np.random.default_rng(n)) - 1)
        for n in range(30)
    ]
    counts = np.square(norms) / 0.3**2
    np.testing.assert_allclose(counts, np.round(counts), atol=1e-3)
    assert counts.sum() > 15


def test_lowering_the_resolution_keeps_the_mean():
    image = head_phantom(6, 64)
    assert crop_kspace(image, (20, 31)).mean() == pytest.approx(image.mean(), rel=1e-5)
    np.testing.assert_allclose(slice_profiles(6, 2, 3, 1.5), [[2 / 3, 1 / 3, 0, 0, 0, 0], [0, 0, 0, 2 / 3, 1 / 3, 0]])


def test_noisy_anatomy_is_never_scanned_at_a_higher_snr_than_it_has():
    image = head_phantom(9, 64)
    volume = Volume(image, (10.0, 3.8, 3.8), 0 * image, own_noise=0.1)
    slabs = [draw_slab([volume], SHAPE, 100, False, np.random.default_rng(seed)) for seed in range(10)]
    assert max(slab.snr for slab in slabs) <= 10
    assert not any(slab.related for slab in slabs)


@pytest.mark.parametrize("seed", range(12))
def test_every_scan_is_finite_and_gives_no_weight_outside_its_image(seed):
    export = draw_scan(tissue, Spots(), np.random.default_rng(seed)).export
    assert all(np.isfinite(array).all() and array.shape == export.input.shape for array in vars(export).values())
    assert (export.noise > 0).all() and not export.weight[export.input == 0].any()


def test_patches_depend_on_the_step_alone_and_each_label_belongs_to_its_slice():
    sampling = Sampling(side=32, pool=3, shuffled=0.5, displaced=0.5, banded=0.5)
    unbroken, resumed = (SimulatedPatches(tissue, 6, [0], sampling, Spots()) for _ in range(2))
    patches = [patch for step in range(4) for patch in unbroken(step)]
    np.testing.assert_array_equal(patches[-1].input, resumed(3)[-1].input)
    for patch in patches:
        error = (patch.input[np.add(LABELLED, 3)] - patch.label) / patch.noise
        assert np.sum(error**2 * (patch.weight > 0)) <= 2.5 * np.count_nonzero(patch.weight)
