from itertools import permutations, product

import numpy as np
import pytest
from exports import lopsided
from scipy.spatial.transform import Rotation

from coil2coil.series.geometry import Slicing

TURNS = [np.eye(3), *(Rotation.from_euler(axis, 45, degrees=True).as_matrix() for axis in "xyz")]
TURNS += list(Rotation.random(4, 0).as_matrix())


def apply_to_slices(function, volume, steps):
    slicing = Slicing(volume.shape, steps)
    return slicing.volume(function(slicing.stack(volume), slicing.voxel_size))


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize(("shape", "sizes"), [((17, 17, 17), (1, 1, 1)), ((18, 5, 20), (0.9, 3, 0.9))])
def test_every_order_and_flip_of_the_axes_gives_one_result(turn, shape, sizes):
    volume, steps = np.random.default_rng(0).random(shape), turn * sizes
    expected = apply_to_slices(lopsided, volume, steps)
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        flips = tuple(slice(None, None, sign) for sign in signs)
        as_stored = (steps[:, order] * signs).astype(np.float32)
        result = apply_to_slices(lopsided, volume.transpose(order)[flips], as_stored)
        np.testing.assert_array_equal(result, expected.transpose(order)[flips])


@pytest.mark.parametrize(
    ("shape", "sizes", "stack_shape"),
    [
        ((40, 50, 60), (1, 3, 1), (50, 60, 40)),  # the thickest axis
        ((40, 50, 60), (1, 1.01, 1), (40, 60, 50)),  # a tie: the fewest voxels
        ((40, 50, 40), (1, 1, 1), (40, 50, 40)),  # then axial
        ((40, 50, 4), (1, 1, 0.5), (4, 50, 40)),  # a thin slab stays whole
        ((40, 1, 60), (2, 1, 2), (1, 60, 40)),
    ],
)
def test_the_plane_follows_from_the_geometry(shape, sizes, stack_shape):
    assert Slicing(shape, np.diag(sizes)).stack(np.zeros(shape)).shape == stack_shape


def test_an_axial_slice_has_the_front_on_top_and_the_right_on_the_left():
    volume = np.zeros((20, 20, 3))
    volume[-1, -1] = 1  # right and anterior, in RAS
    assert Slicing(volume.shape, np.diag([1, 1, 3])).stack(volume)[:, 0, 0].all()


@pytest.mark.parametrize("steps", [None, np.zeros((3, 3)), np.full((3, 3), np.nan), np.ones((3, 3))])
def test_unusable_geometry_makes_slices_unrelated(steps):
    assert Slicing((20, 20, 20), steps).voxel_size is None
