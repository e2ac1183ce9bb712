from dataclasses import replace

import numpy as np
import pytest

from coil2coil.training.data.batches import Batches, Batching
from coil2coil.training.data.split import ScanPart, split
from coil2coil.training.methods import build_method


def batches(scan, method="c2c", normalisation="scale", patch=None, batch_size=5, neighbours=0, **ranks):
    batching = Batching(batch_size, patch, neighbours, normalisation)
    return Batches([ScanPart(scan, tuple(range(5)))], build_method(method, complex=False), batching, 0, **ranks)


def test_a_batch_depends_on_its_step_alone(prepared):
    first, second = (batches(prepared[0], "c2c-null", patch=32, neighbours=2) for _ in range(2))
    for step in range(4):
        first(step)
    assert first(4).input.shape == (5, 5, 32, 32)
    np.testing.assert_array_equal(first(4).input, second(4).input)


def test_each_epoch_splits_the_coils_anew(prepared):
    stream = batches(max(prepared, key=lambda scan: scan.shape[1]))
    assert stream.steps_per_epoch == 1
    assert len({image.tobytes() for epoch in range(3) for image in stream(epoch).input}) >= 13


def test_ranks_share_out_the_slices(prepared):
    masks = [batches(prepared[0], batch_size=2, rank=rank, n_ranks=2)(0).weight for rank in range(2)]
    assert len({mask.tobytes() for mask in np.concatenate(masks)}) == 4


@pytest.mark.parametrize("normalisation", ["scale", "standardise"])
def test_normalisation_leaves_eq_4_unbiased(prepared, normalisation):
    batch = batches(prepared[0], normalisation=normalisation)(0)
    bright = (batch.weight > 0) & (batch.label > 0)
    error = (batch.gain * batch.input - batch.label)[batch.weight > 0]
    assert abs(error.mean()) < 0.05 * batch.label[bright].mean()
    if normalisation == "standardise":
        assert batch.input.mean() == pytest.approx(0, abs=0.05)


def test_held_out_data_is_never_trained_on(prepared):
    rng = np.random.default_rng(0)
    echoes = [*prepared, *(replace(scan, volume=1) for scan in prepared)]
    by_scan = split(echoes, rng)
    assert (len(by_scan.training), len(by_scan.held_out)) == (4, 1)
    assert {part.scan.source for part in by_scan.training}.isdisjoint(part.scan.source for part in by_scan.held_out)

    by_slice = split(prepared[:1], rng)
    assert sorted(by_slice.training[0].indices + by_slice.held_out[0].indices) == list(range(5))

    by_region = split([replace(prepared[0], usable=(0, 0, 900, 0, 0))], rng)
    assert (by_region.training[0].columns ^ by_region.held_out[0].columns).all()
    assert (by_scan.unit, by_slice.unit, by_region.unit) == ("scan", "slice", "region")
