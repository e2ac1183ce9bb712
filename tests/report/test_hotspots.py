from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from coil2coil.report import hotspots as search


@pytest.mark.parametrize("shape", [(3, 20, 17), (2, 1, 4), (1, 6, 1)])
@pytest.mark.parametrize("width", [2, 3, 5, 7, 15])
def test_the_box_mean_is_scipys(shape, width):
    stack = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    for layout in (stack, np.asfortranarray(stack), stack[::-1, ::-1]):
        expected = ndimage.uniform_filter(layout, (1, width, width))
        np.testing.assert_allclose(search.box_mean(layout, width), expected, atol=1e-6)


def test_a_lost_lesion_is_listed_first_however_the_slices_are_shared_out(monkeypatch):
    after = np.zeros((7, 64, 50), np.float32)
    after[1:, 5:-6, 4:-5] = 100
    before = after + np.random.default_rng(0).normal(0, 10, after.shape).astype(np.float32)
    before[4, 30:33, 20:23] += 40
    whole = search.find_hotspots(before, after, 10, 5)
    assert (whole[0].voxel, len(whole)) == ((4, 31, 21), 5)
    assert whole[0].score > 1.5 * abs(whole[1].score)  # the others are chance

    monkeypatch.setattr(search, "SLAB_VOXELS", 2 * after[0].size)
    with ThreadPoolExecutor(2) as pool:
        assert search.find_hotspots(before, after, 10, 5, pool.map) == whole
    assert search.find_hotspots(after, after, 10, 5) == []
