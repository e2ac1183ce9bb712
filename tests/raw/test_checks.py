"""Raw data that are not what their counters and headers say."""

import numpy as np
import pytest
from scans import acquisition, anatomy, error, fft, ifft, lines, magnitudes, mrd_xml, phantom, run, scan_of, write_mrd
from scipy import ndimage

from coil2coil.errors import InputError
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import read_scan
from coil2coil.raw.reconstruction import Reconstruction

CASE = phantom(8, 96, 80, snr=30)
ROWS = np.arange(96)
CENTRIC = np.argsort(np.abs(ROWS - 47.9))
ORDERS = {
    "centric": CENTRIC,
    "from outside in": CENTRIC[::-1],
    **{f"{n} shots": np.argsort(ROWS % n, kind="stable") for n in (2, 3, 8, 12, 32, 48)},
    "random": np.random.default_rng(0).permutation(96),
}


def counted(tmp_path, kspace):
    return write_mrd(tmp_path / "scan.h5", lines(kspace), mrd_xml((kspace.shape[2], kspace.shape[1], 1)))


def echoes(count):
    turn = np.exp(0.4j * np.linspace(-1, 2, 80))
    return np.stack([fft(phantom(8, 96, 80, 30, n).images * (0.8 * turn) ** n) for n in range(count)], 2)


@pytest.mark.parametrize("n_coils", [1, 8])
@pytest.mark.parametrize("name", ORDERS)
def test_lines_out_of_order_are_refused_until_their_order_is_stated(tmp_path, name, n_coils):
    kspace = CASE.kspace[:n_coils]
    np.savetxt(tmp_path / "order.txt", ORDERS[name] - 48, "%d")
    np.save(tmp_path / "scan.npy", kspace[:, ORDERS[name]].T)
    for path in counted(tmp_path, kspace[:, ORDERS[name]]), tmp_path / "scan.npy":
        with pytest.raises(InputError, match=r"out of order|cross the centre"):
            Reconstruction(read_scan(path))
        stated = read_scan(path, Layout(line_order=tmp_path / "order.txt"))
        assert np.array_equal(stated.geometry.to_volume(stated.read(0, 0).kspace), kspace.T)
        assert not Reconstruction(stated).findings.notes


@pytest.mark.parametrize("n_coils", [1, 8])
@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("axes", [(1, 2), (2, 1)])
def test_unlabelled_echoes_are_refused_until_they_are_stated(tmp_path, count, axes, n_coils):
    kspace = echoes(count)[:n_coils]
    path = counted(tmp_path, kspace.transpose(0, *axes, 3).reshape(n_coils, -1, 80))
    with pytest.raises(InputError, match="several"):
        Reconstruction(read_scan(path))
    np.savetxt(tmp_path / "order.csv", np.indices((96, count)).transpose(0, *axes).reshape(2, -1).T, "%d", ",")
    stated = read_scan(path, Layout(line_order=tmp_path / "order.csv"))
    assert np.array_equal(np.stack([stated.read(n, 0).kspace for n in range(count)], 2), kspace)
    assert stated.geometry.voxel_size is None


def bipolar(count, n_coils):
    """(n_coils, 96, count, 96): off-resonance parts the echoes, and every other one is read backwards."""
    off_resonance = ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 60, (96, 96)), 12)
    images = [phantom(n_coils, truth=textured(1), seed=n).images * np.exp(1j * n * off_resonance) for n in range(count)]
    return np.stack([fft(image)[..., :: (-1) ** n] for n, image in enumerate(images)], 2)


@pytest.mark.parametrize("n_coils", [1, 8])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_bipolar_echoes_are_refused_and_once_stated_are_turned_round(tmp_path, count, n_coils):
    path = counted(tmp_path, bipolar(count, n_coils).reshape(n_coils, -1, 96))
    with pytest.raises(InputError, match=r"out of order.*as from several echoes.*`line_order`"):
        Reconstruction(read_scan(path))
    line, echo = np.indices((96, count)).reshape(2, -1)
    for columns in (line, echo), (line, echo, (-1) ** echo):
        np.savetxt(tmp_path / "order.txt", np.transpose(columns), "%d", ";", encoding="utf-16")
        images = magnitudes(read_scan(path, Layout(line_order=tmp_path / "order.txt")))
        assert error(images[:, 0], np.stack([textured(1)] * count)) < 0.05


@pytest.mark.parametrize("n_coils", [1, 8])
def test_unflagged_epi_is_refused(n_coils):
    kspace = CASE.kspace[:n_coils]
    kspace[:, 1::2] = kspace[:, 1::2, ::-1]
    with pytest.raises(InputError, match="EPI"):
        Reconstruction(scan_of(kspace))


def test_one_list_holds_for_every_slice_and_for_readouts_with_no_counters(tmp_path):
    readouts = [acquisition(CASE.kspace[:, row] * (n + 1), slice=n) for row in CENTRIC for n in range(2)]
    path = write_mrd(tmp_path / "scan.h5", readouts, mrd_xml((80, 96, 1)))
    (tmp_path / "order.txt").write_text("\ufeff" + ", ".join(map(str, CENTRIC + 1)) + "\r\n")
    stated = read_scan(path, Layout(line_order=tmp_path / "order.txt"))
    assert error(magnitudes(stated)[0], np.multiply.outer([1, 2], CASE.truth)) < 0.05


@pytest.mark.parametrize(
    ("text", "cause"), [("", "lists 0"), ("1\n2\n", "lists 2"), ("line\n1\n", "whole numbers"), ("0.5\n" * 96, "whole")]
)
def test_a_bad_list_gets_one_line(tmp_path, text, cause):
    (tmp_path / "order.txt").write_text(text)
    assert cause in run("inspect", counted(tmp_path, CASE.kspace), "--line-order", tmp_path / "order.txt", fails=True)


def test_a_wrong_list_is_obeyed_with_a_warning(tmp_path):
    np.savetxt(tmp_path / "order.txt", ROWS, "%d")
    options = ("-o", tmp_path / "out.nii", "--line-order", tmp_path / "order.txt", "--strength", 0)
    assert "may be wrong" in run("denoise", counted(tmp_path, CASE.kspace[:, CENTRIC]), *options)


def test_real_scans_out_of_order_are_refused(data, tmp_path):
    for path in sorted((data / "raw_out_of_order").iterdir()):
        assert "can train    no: the lines of k-space are out of order" in run("inspect", path)
        assert "lines of k-space are out of order" in run("denoise", path, "-o", tmp_path / "out.nii", fails=True)


BOX, BOTTLES = np.zeros((2, 64, 64))
BOX[16:48, 16:48] = BOTTLES[6:26, 20:40] = BOTTLES[36:56, 20:40] = 1
TAGS = np.cos(np.pi * np.arange(96) / 8) ** 2


@pytest.mark.parametrize("n_coils", [1, 8])
@pytest.mark.parametrize("truth", [BOX, BOTTLES, np.ones((64, 64)), anatomy(96, 96) * np.outer(TAGS, TAGS)])
def test_regular_objects_are_not_taken_for_disorder(truth, n_coils):
    assert error(magnitudes(scan_of(phantom(n_coils, truth=truth).kspace))[0, 0], truth) < 0.05


@pytest.mark.parametrize("n_coils", [2, 8])
@pytest.mark.parametrize("snr", [4, 30])
def test_a_filtered_scan_is_not_taken_for_two_images(n_coils, snr):
    case, window = phantom(n_coils, 128, 128, snr=snr), np.outer(*[np.hamming(128)] * 2)
    truth = np.linalg.norm(ifft(fft(case.clean) * window), axis=0)
    assert error(magnitudes(scan_of(case.kspace * window))[0, 0], truth) < 0.6 / snr


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_asymmetric_echo_is_not_taken_for_epi(seed):
    kspace = phantom(2, snr=4, seed=seed).kspace * (np.arange(64) >= 24)
    assert not Reconstruction(scan_of(kspace)).findings.notes


def test_two_objects_half_a_view_apart_are_told_from_copies_by_the_coils():
    truth = np.tile(anatomy(48, 64), (2, 1))
    assert error(magnitudes(scan_of(phantom(8, truth=truth).kspace))[0, 0], truth) < 0.05


def textured(seed):
    return anatomy(96, 96) * (1 + ndimage.gaussian_filter(np.random.default_rng(seed).normal(0, 0.7, (96, 96)), 1))


def test_simultaneous_slices_are_found_from_the_data_or_the_counters(tmp_path):
    first, second = (phantom(12, truth=textured(seed), seed=seed) for seed in (1, 2))
    with pytest.raises(InputError, match="simultaneous multi-slice"):
        Reconstruction(scan_of(first.kspace + np.roll(second.kspace, 4, 0)))
    references = [
        r for n in range(2) for r in lines(first.kspace, range(36, 60), slice=n, flags=["PARALLEL_CALIBRATION"])
    ]
    with pytest.raises(InputError, match="simultaneous multi-slice"):
        read_scan(write_mrd(tmp_path / "scan.h5", references + lines(first.kspace), mrd_xml((96, 96, 1))))


def filled(kspace, step):
    """Each skipped row from the two measured around it, fitted by least squares, as GRAPPA does."""
    kspace, rows = kspace.copy(), np.arange(0, kspace.shape[1] - step, step)
    sources = np.concatenate([kspace[:, rows], kspace[:, rows + step]]).reshape(2 * len(kspace), -1).T
    for gap in range(1, step):
        weights = np.linalg.lstsq(sources, kspace[:, rows + gap].reshape(len(kspace), -1).T)[0]
        kspace[:, rows + gap] = (sources @ weights).T.reshape(len(kspace), len(rows), -1)
    return kspace


def geometric(images, count):
    """Compressed anew at each readout position."""
    planes = (
        np.linalg.svd(plane, full_matrices=False)[0][:, :count].conj().T @ plane for plane in images.transpose(2, 0, 1)
    )
    return fft(np.stack(list(planes), 2))


@pytest.mark.parametrize(
    ("kspace", "cause"),
    [
        (filled(CASE.kspace, 2), "GRAPPA"),
        (filled(CASE.kspace, 3).swapaxes(1, 2), "GRAPPA"),
        (geometric(CASE.images, 5), "compress"),
    ],
)
def test_mixed_channels_give_an_image_but_no_pair(kspace, cause):
    assert cause in Reconstruction(scan_of(kspace)).findings.notes[0]
    assert error(magnitudes(scan_of(kspace))[0, 0], np.linalg.norm(ifft(kspace), axis=0)) < 0.05
    with pytest.raises(InputError, match=cause):
        next(calibrate(scan_of(kspace)))


@pytest.mark.parametrize(("size", "snr", "truth"), [(160, 5000, None), (64, 300, BOTTLES)])
def test_signal_at_the_edge_of_k_space_is_not_taken_for_mixing(size, snr, truth):
    assert next(calibrate(scan_of(phantom(8, size, size, snr, truth=truth).kspace))).mask.any()


def test_one_matrix_for_all_samples_does_no_harm():
    matrix = np.linalg.svd(CASE.kspace.reshape(8, -1), full_matrices=False)[0][:, :5].conj().T
    coils = next(calibrate(scan_of(np.tensordot(matrix, CASE.kspace, 1))))
    assert np.trace(coils.covariance) == pytest.approx(np.trace(matrix @ CASE.covariance @ matrix.conj().T), rel=0.05)
