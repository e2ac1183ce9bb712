"""Bare arrays, BART's files and fastMRI's layout."""

import h5py
import numpy as np
import pytest
from scans import (
    accelerated,
    error,
    fft,
    ifft,
    magnitudes,
    mrd_xml,
    oversampled,
    phantom,
    read_cfl,
    tool,
    write_cfl,
    write_fastmri,
)
from scipy import io, ndimage

from coil2coil.errors import InputError
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import read_scan

CASE = phantom(6, 64, 48, snr=100)


def written(path, layout=None):
    """The first volume as `denoise` writes it."""
    scan = read_scan(path, layout)
    return scan.geometry.to_volume(magnitudes(scan)[0]).squeeze()


def save(folder, array):
    np.save(folder / "scan.npy", array)
    return folder / "scan.npy"


@pytest.mark.parametrize("coil_axis", [0, 1, 2])
@pytest.mark.parametrize("domain", ["kspace", "images"])
def test_axes_and_domain_are_inferred_and_told(tmp_path, domain, coil_axis):
    path = save(tmp_path, np.moveaxis(getattr(CASE, domain), 0, coil_axis)[None].astype(complex))
    assert error(written(path), CASE.truth) < 0.02
    assert f"as {domain} with axes" in read_scan(path).notes[0]


@pytest.mark.parametrize(
    "transform",
    [
        np.fft.fft2,
        lambda x, norm: np.fft.fftshift(np.fft.fft2(x, norm=norm), (1, 2)),
        lambda x, norm: np.fft.ifftshift(fft(x), (1, 2)),
    ],
)
@pytest.mark.parametrize("case", [CASE, phantom(4, 63, 47, snr=100)])
def test_every_habit_of_fftshift_gives_the_same_image(tmp_path, transform, case):
    assert error(written(save(tmp_path, transform(case.images, norm="ortho"))), case.truth) < 0.02


def test_an_uncentred_image_is_noticed_at_low_snr(tmp_path):
    case = phantom(4, 96, 96, snr=3)
    assert error(written(save(tmp_path, np.fft.fft2(case.images, norm="ortho"))), case.truth) < 0.45


def test_an_object_that_is_brightest_at_the_edges_is_not_moved(tmp_path):
    truth = 0.25 + np.add.outer(np.linspace(-1, 1, 64) ** 2, np.linspace(-0.9, 1, 48) ** 2)
    assert error(written(save(tmp_path, phantom(6, snr=200, truth=truth).kspace)), truth) < 0.02


def test_acceleration_along_either_axis_and_in_aliased_images(tmp_path):
    kspace = accelerated(CASE.kspace, 2)
    assert error(written(save(tmp_path, kspace)), CASE.truth) < 0.04
    assert error(written(save(tmp_path, kspace.swapaxes(1, 2))), CASE.truth.T) < 0.04
    assert error(written(save(tmp_path, ifft(kspace))), CASE.truth) < 0.04


def test_the_readout_is_told_by_its_damped_ends(tmp_path):
    case = phantom(4, 128, 96, snr=20)
    damping = np.interp(np.abs(np.linspace(-1, 1, 128)), [0.72, 1], [1, 0.3])[:, None]
    slice = next(calibrate(read_scan(save(tmp_path, case.images * damping))))
    assert np.trace(slice.covariance) == pytest.approx(np.trace(case.covariance), rel=0.05)


def test_what_is_ambiguous_names_the_option_that_settles_it(tmp_path):
    stack = np.stack([CASE.kspace, 2 * CASE.kspace, 3 * CASE.kspace], -1)
    np.savez(tmp_path / "scan.npz", kspace=stack, maps=CASE.maps, notes=np.arange(3))
    with pytest.raises(InputError, match=r"`variable`.*kspace.*maps"):
        read_scan(tmp_path / "scan.npz")
    with pytest.raises(InputError, match="`axes="):
        read_scan(tmp_path / "scan.npz", Layout("kspace"))
    with pytest.raises(InputError, match="`axes` names 3 axes"):
        read_scan(tmp_path / "scan.npz", Layout("kspace", ("x", "y", "coil")))
    with pytest.raises(InputError, match="`domain="):
        read_scan(save(tmp_path, CASE.images - CASE.clean))
    volume = written(tmp_path / "scan.npz", Layout("kspace", ("coil", "x", "y", "slice")))
    assert error(volume, CASE.truth[..., None] * [1, 2, 3]) < 0.02


def test_matlab_old_and_new(tmp_path):
    array = np.moveaxis(CASE.kspace, 0, -1)
    io.savemat(tmp_path / "old.mat", {"data": array, "te": 4.0, "name": "x"})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["data"] = np.ascontiguousarray(array.T).view([("real", "f4"), ("imag", "f4")])
    assert error(written(tmp_path / "old.mat"), CASE.truth) < 0.02
    assert np.array_equal(written(tmp_path / "new.mat"), written(tmp_path / "old.mat"))


@pytest.mark.parametrize("options", [["-k", "-x64"], ["-x64"], ["-k", "-3", "-x24"]])
def test_barts_own_phantoms(tmp_path, options):
    tool("bart", "phantom", "-s4", *options, "scan", cwd=tmp_path)
    tool("bart", "fft", "-i", "-u", 7 * ("-k" in options), "scan", "coils", cwd=tmp_path)
    tool("bart", "rss", 8, "coils", "rss", cwd=tmp_path)
    for name in "scan.cfl", "scan.hdr", "scan":
        assert error(written(tmp_path / name), read_cfl(tmp_path / "rss").real) < 0.02


def test_barts_slice_axis_and_slices_in_place_of_partitions(tmp_path):
    stack = np.moveaxis(CASE.kspace, 0, -1)[:, :, None] * np.array([1.0, 2, 3, 2])[:, None]
    for array in stack, stack.swapaxes(2, 3).reshape(64, 48, 1, 6, *[1] * 9, 4):
        assert error(written(write_cfl(tmp_path / "scan", array)), CASE.truth[..., None] * [1, 2, 3, 2]) < 0.02


def test_3d_kspace_with_a_small_calibration_block(tmp_path):
    weights = np.array([0.1, 0.2, 0.5, 1, 0.9, 0.7, 0.3, 0.1])
    kspace = fft(weights[:, None, None, None] * CASE.images, (0, 2, 3))
    sampled = accelerated(kspace, 2, n_calibration=0)
    sampled[2:6] = accelerated(kspace[2:6], 2)
    for array, truth in (sampled, CASE.truth), (sampled.swapaxes(2, 3), CASE.truth.T):
        assert (
            error(written(save(tmp_path, array), Layout(axes=("z", "coil", "x", "y"))), truth[..., None] * weights)
            < 0.05
        )


def test_fastmri_brain(tmp_path):
    """Twofold readout oversampling, zero-padded phase encodes, tiny values, and a header larger than the data."""
    kspace = 1e-3 * oversampled(np.stack([CASE.images, CASE.images / 2]))
    kspace[:, :, :3] = kspace[:, :, -3:] = 0
    xml = mrd_xml((96, 58, 1), (192, 128, 7.5), (48, 80, 1), (96, 160, 5))
    scan = read_scan(write_fastmri(tmp_path / "scan.h5", kspace, xml, (48, 80)))
    truth = np.linalg.norm(ifft(kspace), axis=1)[:, :, 24:72]
    assert error(written(tmp_path / "scan.h5"), truth.T) < 0.02
    assert (scan.spacing, scan.geometry.affine) == ((5, 2, 2), None)
    assert all(slice.mask.any() for slice in calibrate(scan))


@pytest.mark.parametrize(
    "xml", ["no XML", mrd_xml((48, 50, 1), (96, 128, 4)).replace("<x>", "<ns0:x>").replace("</x>", "</ns0:x>")]
)
def test_m4raw(tmp_path, xml):
    """A header that is not valid, and an echo off centre."""
    path = write_fastmri(tmp_path / "scan.h5", np.roll(CASE.kspace, 9, 1)[None], xml, (48, 64))
    assert error(written(path), CASE.truth.T) < 0.02
    assert read_scan(path).spacing == (None if xml == "no XML" else (4, 2, 2))


def test_fastmri_files_with_a_random_mask_are_refused(tmp_path):
    mask = (np.random.default_rng(0).random(64) < 0.25) | (np.abs(np.arange(64) - 32) < 6)
    path = write_fastmri(tmp_path / "scan.h5", CASE.kspace[None] * mask[:, None], mrd_xml((48, 64, 1)), mask=mask)
    with pytest.raises(InputError, match="undersampled"):
        written(path)


def test_axes_that_disagree_with_the_header_are_not_cropped_the_wrong_way(tmp_path):
    kspace, xml = oversampled(CASE.images)[None], mrd_xml((96, 64, 1), image=(48, 64, 1))
    assert error(written(write_fastmri(tmp_path / "swapped.h5", kspace.swapaxes(2, 3), xml)), CASE.truth.T) < 0.02
    with pytest.raises(InputError, match=r"readout of 96 samples.*`axes"):
        read_scan(write_fastmri(tmp_path / "cropped.h5", CASE.kspace[None], xml))


def test_echoes_are_not_taken_for_coils_beside_axes_of_length_one(tmp_path):
    path = save(tmp_path, CASE.kspace[0] * np.array([1, 0.5, 0.2]).reshape(1, 3, 1, 1, 1))
    with pytest.raises(InputError, match=r'guessed to be coil,x,y.*shaded alike.*"volume", "x", "y"'):
        written(path)
    assert read_scan(path, Layout(axes=("slice", "volume", "coil", "x", "y"))).shape[:3] == (3, 1, 1)


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_is_read_in_pieces(tmp_path, monkeypatch, order):
    monkeypatch.setattr("coil2coil.raw.readers.arrays._PIECE_BYTES", 20_000)
    assert np.array_equal(read_scan(save(tmp_path, CASE.kspace.copy(order))).read(0, 0).kspace, CASE.kspace)


def test_matlab_structs_and_cells(tmp_path):
    array, expected = np.moveaxis(CASE.kspace, 0, -1), written(save(tmp_path, CASE.kspace))
    cells = np.empty(2, object)
    cells[:] = "note", {"data": array}
    io.savemat(tmp_path / "one.mat", {"scan": {"header": {"te": 4.0, "name": "x"}, "raw": {"kspace": array}}})
    io.savemat(tmp_path / "two.mat", {"scan": {"maps": CASE.maps}, "runs": cells})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["scan/kspace"] = np.ascontiguousarray(array.T).view([("real", "f4"), ("imag", "f4")])
    assert np.allclose(written(tmp_path / "one.mat"), expected)
    with pytest.raises(InputError, match=r"scan\.maps .*runs\{2\}\.data"):
        read_scan(tmp_path / "two.mat")
    assert np.allclose(written(tmp_path / "two.mat", Layout("runs{2}.data")), expected)
    assert np.allclose(written(tmp_path / "new.mat", Layout("scan.kspace")), expected)


@pytest.mark.parametrize("name", ["pairs.npy", "pairs.npz", "pairs.h5", "old.mat", "new.mat"])
def test_real_and_imaginary_parts_on_the_last_axis(tmp_path, name):
    pairs = np.stack([CASE.kspace.real, CASE.kspace.imag], -1)
    np.save(tmp_path / "pairs.npy", pairs)
    np.savez(tmp_path / "pairs.npz", kspace=pairs, mask=np.ones((64, 48)))
    io.savemat(tmp_path / "old.mat", {"kspace": pairs.astype(float)})
    with h5py.File(tmp_path / "pairs.h5", "w") as plain, h5py.File(tmp_path / "new.mat", "w") as matlab:
        plain["kspace"], matlab["kspace"] = pairs, pairs.T
    assert np.array_equal(read_scan(tmp_path / name).read(0, 0).kspace, CASE.kspace)


def test_two_magnitude_images_are_no_real_and_imaginary_parts(tmp_path):
    with pytest.raises(InputError, match="pairs of magnitudes"):
        read_scan(save(tmp_path, np.abs(CASE.images[:2]).transpose(1, 2, 0)))


@pytest.mark.parametrize("axes", [None, ("coil", "x", "y"), ("slice", "coil", "x", "y"), ("coil", "x", "y", "z")])
def test_axes_of_length_one_need_no_name(tmp_path, axes):
    path = save(tmp_path, CASE.kspace.reshape(1, 1, 6, 64, 1, 48, 1))
    assert np.array_equal(read_scan(path, Layout(axes=axes)).read(0, 0).kspace, CASE.kspace)


def test_slices_taken_for_coils_are_refused_with_the_guess(tmp_path):
    rng = np.random.default_rng(0)
    slices = phantom(1, 96, 96).clean * (1 + ndimage.gaussian_filter(rng.normal(0, 1.5, (5, 96, 96)), (0, 1, 1)))
    with pytest.raises(InputError, match=r'guessed to be coil,x,y.*different images.*"slice", "x", "y"'):
        written(save(tmp_path, fft(slices)))


SPOKES = np.outer(np.exp(1j * np.pi * np.arange(40) / 40), np.arange(-48, 48) / 2)
SPIRAL = np.outer(np.exp(2j * np.pi * np.arange(16) / 16), 24 * (t := np.linspace(0, 1, 300)) * np.exp(4j * np.pi * t))


@pytest.mark.parametrize("trajectory", [SPOKES, SPOKES.T, SPOKES[:, 48:], SPIRAL, np.tile(SPOKES.ravel(), (1, 2))])
def test_non_cartesian_arrays_are_named(tmp_path, trajectory):
    rows, cols = (
        np.exp(-2j * np.pi * np.multiply.outer(k, np.arange(n) / n - 0.5))
        for k, n in ((trajectory.real, 64), (trajectory.imag, 48))
    )
    samples = np.stack([((rows @ image) * cols).sum(-1) for image in CASE.images])
    with pytest.raises(InputError, match=r"non-Cartesian.*grid it first"):
        read_scan(save(tmp_path, samples))
