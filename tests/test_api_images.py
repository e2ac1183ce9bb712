"""The kinds of image that `coil2coil.denoise` takes, and its options."""

import nibabel
import numpy as np
import pydicom
import pytest
import torch
from exports import denoise as command
from exports import halve, network, phantom, save_nifti, save_series, stored, voxels
from scans import fft

from coil2coil import InputError, denoise

NOISY = phantom(sigma=60).T
AFFINE = np.array([[0, 0, 3, 1], [-1, 0, 0, 2], [0, 1, 0, 3], [0, 0, 0, 1.0]])


@pytest.mark.parametrize("order", [(3, 0, 1, 2), (2, 1, 0, 3), (3, 2, 1, 0)])
def test_named_axes_give_the_result_of_the_usual_order(order):
    series, axes = np.stack([NOISY, 2 * NOISY], -1), [("x", "y", "z", "volume")[axis] for axis in order]
    mask = (NOISY > 300)[..., None].transpose(order).squeeze()
    with network():
        expected = denoise(series, voxel_size=(1, 1, 3), mask=NOISY > 300)
        result, noise = denoise(series.transpose(order), axes=axes, voxel_size=(1, 1, 3), mask=mask, noise_map=True)
    np.testing.assert_array_equal(result, expected.transpose(order))
    assert noise.squeeze().shape == mask.shape


@pytest.mark.parametrize(
    ("image", "options", "remedy"),
    [
        (NOISY[None], {}, 'axes="volume,x,y,z"'),
        (NOISY[None], {"voxel_size": (1, 1, 3)}, 'axes="volume,x,y,z"'),
        (NOISY.T, {}, 'axes="z,x,y"'),
        (NOISY, {"axes": "x,y"}, "names each axis"),
        (NOISY, {"axes": "x,y,coil"}, "Scan.from_images"),
        (fft(NOISY, (0, 1)), {}, "Scan.from_kspace"),
        (np.fft.fftn(NOISY), {}, "Scan.from_kspace"),
        (NOISY, {"mask": np.ones((3, 3))}, "another size"),
        (NOISY, {"mask": 0 * NOISY}, "empty"),
        (NOISY, {"noise_level": 1, "noise_scan": NOISY}, "give one of them"),
        (NOISY, {"noise_level": -1}, "positive"),
        (NOISY, {"together": True}, "a list"),
        ([NOISY, NOISY[1:]], {}, "one by one"),
        ([NOISY, NOISY[1:]], {"together": True}, "one size"),
    ],
)
def test_what_is_ambiguous_or_wrong_gets_the_remedy(image, options, remedy):
    with pytest.raises(InputError, match=remedy):
        denoise(image, **options)


def test_a_complex_image_of_a_small_object_is_not_taken_for_kspace():
    image = np.zeros((128, 128), np.complex64)
    image[56:72, 56:72] = 1
    with network(halve):
        np.testing.assert_array_equal(denoise(image), image / 2)
        np.testing.assert_array_equal(denoise(fft(image), assume_magnitude=True), fft(image) / 2)


@pytest.mark.parametrize("dtype", [torch.int16, torch.bfloat16, torch.float64, torch.complex64])
def test_a_tensor_comes_back_as_a_tensor(dtype):
    tensor = torch.arange(8 * 9.0, requires_grad=True).reshape(8, 9).to(dtype)
    with network(halve):
        result = denoise(tensor)
    torch.testing.assert_close(result, tensor.detach().to(torch.complex64 if dtype.is_complex else torch.float32) / 2)


def test_a_torchio_image_is_denoised_with_its_geometry():
    torchio = pytest.importorskip("torchio")
    image = torchio.ScalarImage(tensor=NOISY[None], affine=AFFINE, note="kept")
    with network():
        result, expected = denoise(image), denoise(nibabel.Nifti1Image(NOISY, AFFINE))
    np.testing.assert_array_equal(result.numpy()[0], expected.dataobj)
    np.testing.assert_array_equal(result.affine, AFFINE)
    np.testing.assert_array_equal(image.numpy()[0], NOISY)
    assert (type(result), result["note"]) == (torchio.ScalarImage, "kept")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("channel_first", [False, True])
@pytest.mark.parametrize("array", [NOISY[..., 0], NOISY, np.stack([NOISY, 2 * NOISY], -1)])
def test_a_monai_image_is_denoised_with_its_geometry(tmp_path, array, channel_first):
    transforms = pytest.importorskip("monai.transforms")
    path = save_nifti(tmp_path / "in.nii", array, AFFINE if array.ndim > 2 else np.eye(4))
    load = transforms.LoadImage(ensure_channel_first=channel_first)
    with network():
        result = denoise(load(path))
        nibabel.save(denoise(nibabel.load(path)), tmp_path / "out.nii")
    expected = load(tmp_path / "out.nii")
    np.testing.assert_array_equal(result.numpy(), expected.numpy())
    np.testing.assert_array_equal(result.affine, expected.affine)


def test_a_mask_is_placed_by_position(tmp_path):
    affine = np.diag([-1.0, -1, 3, 1])
    affine[:3, 3] = 20, 24, 3
    mask = nibabel.Nifti1Image(np.ones((10, 48, 1), np.uint8), affine)
    datasets = [pydicom.dcmread(path) for path in sorted(save_series(tmp_path).iterdir())]
    with network(halve):
        results = denoise(datasets, mask=mask)
    expected = np.stack([dataset.pixel_array for dataset in datasets])
    expected[1, :, :10] //= 2
    np.testing.assert_array_equal([result.pixel_array for result in results], expected)


def test_a_noise_level_is_a_number_a_map_or_a_noise_scan():
    truth, air = phantom().T, np.hypot(*np.random.default_rng(1).normal(0, 60, (2, *NOISY.shape, 4)))
    number, as_map, low = (denoise(NOISY, noise_level=level) for level in (60, np.full(NOISY.shape, 60), 10))
    np.testing.assert_allclose(as_map, number, atol=0.01)
    assert (low - truth).std() > 1.5 * (number - truth).std()
    assert (denoise(NOISY, noise_scan=air) - number).std() < 0.05 * 60


def test_a_list_denoised_together_gives_what_one_series_gives(tmp_path):
    volumes = [phantom(sigma=60, seed=seed).T for seed in range(3)]
    command(save_nifti(tmp_path / "in.nii", np.stack(volumes, -1), AFFINE), tmp_path / "out.nii")
    results = denoise([nibabel.Nifti1Image(volume, AFFINE) for volume in volumes], together=True)
    np.testing.assert_allclose(np.stack([one.dataobj for one in results], -1), voxels(tmp_path / "out.nii"), atol=0.01)


def test_datasets_denoised_together_give_what_their_files_give(tmp_path):
    for number in range(3):
        save_series(tmp_path / "in" / str(number), stored(seed=number), SeriesNumber=number + 1)
    command(tmp_path / "in", tmp_path / "out", "--together")
    sources, expected = ([*map(pydicom.dcmread, sorted(tmp_path.glob(f"{side}/*/*.dcm")))] for side in ("in", "out"))
    results = denoise(sources, together=True)
    np.testing.assert_array_equal([one.pixel_array for one in results], [one.pixel_array for one in expected])


def test_the_floor_can_be_kept():
    air = phantom().T == 0
    assert denoise(NOISY, keep_floor=True)[air].mean() == pytest.approx(1.25 * 60, rel=0.1)
    assert denoise(NOISY)[air].mean() < 0.6 * 60
