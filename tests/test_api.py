import copy
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK
from exports import classic, halve, network, phantom, read, save, save_nifti, save_series, stored, tool, voxels
from exports import denoise as command

from coil2coil import denoise
from coil2coil.denoising.model import load_model
from coil2coil.errors import InputError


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


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_gives_what_an_array_gives():
    plane = phantom(sigma=40)[0]
    np.testing.assert_array_equal(denoise(np.matrix(plane)), denoise(plane))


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


def test_datasets_give_what_their_files_give_and_stay_as_they_are(tmp_path):
    names = ["2.dcm", "0.dcm", "3.dcm", "1.dcm", "0.dcm"]
    command(save_series(tmp_path / "in"), tmp_path / "out")
    datasets = [pydicom.dcmread(tmp_path / "in" / name) for name in names]
    before = copy.deepcopy(datasets)
    assert denoise(datasets) == [read(tmp_path / "out" / name) for name in names]
    assert datasets == before


def test_a_dataset_that_was_never_a_file():
    dataset = classic(stored()[0], PixelPaddingValue=0, SpecificCharacterSet="ISO_IR 192", PatientName="山田")
    with network(halve):
        result = denoise(dataset)
    np.testing.assert_array_equal(result.pixel_array, stored()[0] / 2)
    assert (result.PatientName, result.PixelPaddingValue) == ("山田", 0)
    assert not hasattr(dataset, "file_meta")


def test_a_dataset_that_cannot_be_denoised_is_named():
    with pytest.raises(InputError, match=r"data set 1 .*phase"):
        denoise([classic(stored()[1]), classic(stored()[0], 9, ImageType=["ORIGINAL", "PRIMARY", "P"])])


@pytest.mark.parametrize("shape", [(20, 18), (20, 18, 17), (20, 18, 17, 2)])
def test_a_simpleitk_image_gives_what_its_file_gives(tmp_path, shape):
    affine = np.array([[0, 0, 1, 1], [-3, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1]]) if len(shape) > 2 else np.eye(4)
    source = save_nifti(tmp_path / "in.nii", np.random.default_rng(0).integers(1, 99, shape, np.int16), affine)
    image = SimpleITK.ReadImage(source)
    with network():
        command(source, tmp_path / "out.nii", "--force")
        result = denoise(image)
    np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(result).T, voxels(tmp_path / "out.nii"))
    assert (result.GetOrigin(), result.GetDirection()) == (image.GetOrigin(), image.GetDirection())


def test_threads_get_their_own_pixels_and_change_no_setting(tmp_path):
    planes, model = stored((12, 32, 32)), load_model(threads=1)
    for index, plane in enumerate(planes):
        subprocess.run([tool("dcmcjpeg"), save(tmp_path / "plain", classic(plane)), tmp_path / str(index)], check=True)
    datasets = [pydicom.dcmread(tmp_path / str(index)) for index in range(len(planes))]

    def settings():
        return dict(vars(pydicom.config.settings)), pydicom.config.convert_wrong_length_to_UN, list(warnings.filters)

    before = settings()
    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(denoise, one, strength=0, model=model) for one in 3 * datasets]
        for future, plane in zip(futures, [*planes] * 3, strict=True):
            assert settings() == before
            np.testing.assert_array_equal(future.result().pixel_array, plane)
