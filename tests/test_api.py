import nibabel as nib
import numpy as np
import pytest
from exports import denoise as command
from exports import halve, network, phantom, save_nifti, voxels

from coil2coil.api import denoise
from coil2coil.errors import InputError
from coil2coil.inference.model import load_model


def test_noise_falls_and_the_input_is_untouched():
    truth, noisy = phantom().T, phantom(sigma=60).T
    noisy.setflags(write=False)
    result = denoise(noisy, voxel_size=(1, 1, 3), model=load_model(threads=1))
    assert result.dtype == np.float32
    assert np.square(result - truth)[truth > 0].mean() < 0.7 * np.square(noisy - truth)[truth > 0].mean()


def test_strength_zero_returns_the_input():
    noisy = phantom(sigma=60).T
    np.testing.assert_array_equal(denoise(noisy, strength=0), noisy)


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 1), (9, 7, 30), (9, 7, 3, 2)])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f8", "c16"])
def test_shape_and_order_are_kept(shape, dtype):
    array = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    with network(halve):
        np.testing.assert_array_equal(denoise(array), array / 2)


def test_without_a_voxel_size_slices_lie_on_the_third_axis_and_are_unrelated():
    with network() as calls:
        denoise(np.ones((20, 30, 40)))
        denoise(np.ones((20, 30, 40)), voxel_size=(4, 1, 2))
    assert [(stack.shape, size) for stack, size in calls] == [((40, 30, 20), None), ((20, 40, 30), (4, 2, 1))]


def test_masked_voxels_take_no_part():
    array = np.ma.masked_equal(np.arange(64.0).reshape(8, 8), 5)
    with network(halve):
        assert np.flatnonzero(np.isnan(denoise(array))).tolist() == [5]


def test_an_image_gives_what_its_file_gives(tmp_path):
    affine = np.array([[0, 0, 3, 1], [-1, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1]])
    source = save_nifti(tmp_path / "in.nii", phantom(sigma=40).T.astype(np.int16), affine)
    with network():
        command(source, tmp_path / "command.nii")
        nib.save(denoise(nib.load(source)), tmp_path / "api.nii")
    np.testing.assert_array_equal(voxels(tmp_path / "api.nii"), voxels(tmp_path / "command.nii"))
    image = nib.load(tmp_path / "api.nii")
    np.testing.assert_array_equal(image.affine, affine)
    assert image.header["descrip"].item().startswith(b"coil2coil")


@pytest.mark.parametrize("kind", [nib.Nifti2Image, nib.Nifti1Pair, nib.MGHImage, nib.AnalyzeImage])
def test_other_kinds_of_image_come_back_as_they_came(kind):
    image = kind(np.full((8, 8, 3), 5, np.int16), np.diag([1, 1, 3, 1]))
    with network(halve):
        result = denoise(image)
    assert type(result) is kind
    assert result.get_data_dtype().kind == "f"
    np.testing.assert_array_equal(result.get_fdata(), 2.5)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.ones(9), {}, "2D, 3D or 4D"),
        (np.ones((2,) * 5), {}, "2D, 3D or 4D"),
        (np.ones((0, 4)), {}, "2D, 3D or 4D"),
        (np.ones((4, 4), bool), {}, "numbers"),
        ("scan.nii", {}, "nibabel.load"),
        (np.ones((4, 4, 4)), {"voxel_size": (1, 1)}, "voxel_size"),
        (np.ones((4, 4, 4)), {"voxel_size": (1, 1, 0)}, "voxel_size"),
        (np.ones((4, 4)), {"strength": np.nan}, "strength"),
    ],
)
def test_bad_arguments_are_named(image, options, cause):
    with pytest.raises(InputError, match=cause):
        denoise(image, **options)
