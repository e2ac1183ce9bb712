"""Scans ordered by their Pulseq file. The readouts are rows of a known k-space, picked without any trajectory."""

import gc

import numpy as np
import pypulseq as pp
import pytest
from scans import acquisition, error, fft, magnitudes, mrd_xml, phantom, run, twix_readout, write_mrd, write_twix

from coil2coil.errors import InputError
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import read_scan
from coil2coil.raw.readers.pulseq import read_trajectory
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan_files import scan_files

ROWS, COLS, FOV = 32, 48, (0.24, 0.192, 0.005)
CASE = phantom(4, ROWS, COLS, snr=200)
LINEAR = np.arange(ROWS)
CENTRIC = np.argsort(np.abs(LINEAR - 15.9))
PULSEQ_PROTOCOL = {"tSequenceFileName": '"%CustomerSeq%\\pulseq"'}
old_format = pytest.mark.filterwarnings("ignore:Loading older Pulseq format")


def write_sequence(path, shots, *, directions=(1,), n_samples=COLS, skipped=0, fov=FOV, axes="xyz", noise=False):
    """A gradient echo. Each shot is (line, partition, slice offset in m), and reads its line once for each direction.

    `n_samples` above COLS oversample the readout, and `skipped` ones make the echo asymmetric.
    """
    sequence = pp.Sequence()
    read, _, across = axes
    flat_area = (n_samples - skipped) / n_samples * COLS / FOV[0]
    readout = pp.make_trapezoid(read, flat_area=flat_area, flat_time=(n_samples - skipped) * 4e-5)
    adc = pp.make_adc(n_samples - skipped, dwell=4e-5, delay=readout.rise_time)
    lead = (readout.area - flat_area) / 2 + (n_samples / 2 - skipped) / n_samples * COLS / FOV[0]
    rf, selection, rephasing = pp.make_sinc_pulse(0.2, duration=1e-3, slice_thickness=0.005, return_gz=True)
    selection.channel = across
    if noise:
        sequence.add_block(adc, pp.make_delay(5e-3))
    for line, partition, offset in shots:
        rf.freq_offset = selection.amplitude * offset
        sequence.add_block(rf, selection)
        areas = -lead, (line - ROWS // 2) / FOV[1], rephasing.area + partition / 0.04
        sequence.add_block(
            *(pp.make_trapezoid(axis, area=a, duration=2e-3) for axis, a in zip(axes, areas, strict=True))
        )
        for direction in directions:
            sequence.add_block(pp.scale_grad(readout, direction), adc)
    if fov is not None:
        sequence.set_definition("FOV", list(fov))
    sequence.write(str(path), check_timing=False)
    return path


def plain(lines):
    return [(line, 0, 0) for line in lines]


def write_scan(path, rows, **more):
    """As the scanner saves a sequence with no labels: its line counter only counts the readouts."""
    return write_twix(path, ([twix_readout(row, n, **more) for n, row in enumerate(rows)], PULSEQ_PROTOCOL))


def test_bipolar_echoes_in_a_centric_order(tmp_path):
    sequence = write_sequence(tmp_path / "any.seq", plain(CENTRIC), directions=(1, -1, 1))
    rows = [0.8**echo * CASE.kspace[:, line, :: (-1) ** echo] for line in CENTRIC for echo in range(3)]
    scan = read_scan(write_scan(tmp_path / "scan.dat", rows), Layout(sequence=sequence))
    assert scan.shape == (3, 1, 4, ROWS, COLS)
    assert scan.geometry.voxel_size == pytest.approx((5, 6, 5), 1e-4)
    for echo in range(3):
        assert np.allclose(scan.read(echo, 0).kspace, 0.8**echo * CASE.kspace)


def test_the_sequence_beside_a_scan_is_used_and_is_part_of_it(tmp_path):
    path = write_scan(tmp_path / "scan.dat", CASE.kspace[:, CENTRIC].swapaxes(0, 1))
    assert "--sequence" in run("denoise", path, "-o", tmp_path / "out.nii", fails=True)
    sequence = write_sequence(tmp_path / "scan.seq", plain(CENTRIC))
    assert error(magnitudes(read_scan(path))[0, 0], CASE.truth) < 0.02
    assert scan_files(path) == [path, sequence]


def test_interleaved_slices_are_sorted_and_repetitions_are_not_averaged(tmp_path):
    shots = [(line, 0, offset) for _ in range(2) for line in LINEAR for offset in (0.007, -0.007, 0)]
    rows = [CASE.kspace[:, line] * (2 + offset / 0.007) * (1 + n // 96) for n, (line, _, offset) in enumerate(shots)]
    path = write_mrd(tmp_path / "scan.h5", [acquisition(row) for row in rows], mrd_xml((64, 64, 1)))
    scan = read_scan(path, Layout(sequence=write_sequence(tmp_path / "any.seq", shots)))
    assert scan.spacing == pytest.approx((7, 6, 5), 1e-3)
    assert error(magnitudes(scan), np.multiply.outer([[1, 2, 3], [2, 4, 6]], CASE.truth)) < 0.02


def test_3d_with_the_readout_along_another_axis(tmp_path):
    weights = np.array([0.2, 0.5, 1, 0.8])
    kspace = fft(weights[:, None, None, None] * CASE.images, (0, 2, 3))
    shots = [(line, partition, 0) for line in LINEAR for partition in (1, 0, -1, -2)]
    sequence = write_sequence(tmp_path / "any.seq", shots, axes="yxz", fov=(FOV[1], FOV[0], 0.04))
    rows = [kspace[partition + 2, :, line] for line, partition, _ in shots]
    scan = read_scan(write_scan(tmp_path / "scan.dat", rows), Layout(sequence=sequence))
    assert scan.spacing == pytest.approx((10, 6, 5), 1e-3)
    assert error(magnitudes(scan)[0], np.multiply.outer(weights, CASE.truth)) < 0.02


@pytest.mark.parametrize("fov", [FOV, np.multiply(FOV, 1000)])
@pytest.mark.filterwarnings("ignore:.*FOV")
def test_oversampling_partial_fourier_and_a_noise_readout(tmp_path, fov):
    kspace = fft(np.pad(CASE.images, [(0, 0), (0, 0), (COLS // 2, COLS // 2)]))
    sequence = write_sequence(tmp_path / "any.seq", plain(LINEAR[6:]), n_samples=96, skipped=16, fov=fov, noise=True)
    rows = [kspace[:, 0, 16:], *kspace[:, 6:, 16:].swapaxes(0, 1)]
    scan = read_scan(write_scan(tmp_path / "scan.dat", rows), Layout(sequence=sequence))
    assert scan.shape == (1, 1, 4, ROWS, COLS)
    assert scan.geometry.voxel_size == pytest.approx((5, 6, 5), 1e-3)
    assert error(magnitudes(scan)[0, 0], CASE.truth) < 0.06


def test_acceleration_is_not_taken_for_a_smaller_field_of_view(tmp_path):
    sequence = write_sequence(tmp_path / "any.seq", plain(LINEAR[::2]))
    scan = read_scan(write_scan(tmp_path / "scan.dat", CASE.kspace[:, ::2].swapaxes(0, 1)), Layout(sequence=sequence))
    with pytest.raises(InputError, match="2-fold with too few calibration lines"):
        Reconstruction(scan)


def test_an_array_of_unsorted_readouts(tmp_path):
    np.save(tmp_path / "scan.npy", CASE.kspace[:, CENTRIC].transpose(2, 0, 1))
    scan = read_scan(tmp_path / "scan.npy", Layout(sequence=write_sequence(tmp_path / "any.seq", plain(CENTRIC))))
    assert np.allclose(scan.read(0, 0).kspace, CASE.kspace)


def write_radial(path):
    sequence = pp.Sequence()
    readout = pp.make_trapezoid("x", flat_area=COLS / FOV[0], flat_time=COLS * 4e-5)
    rewinder = pp.make_trapezoid("x", area=-readout.area / 2, duration=1e-3)
    for angle in np.pi * LINEAR / ROWS:
        sequence.add_block(pp.make_block_pulse(0.2, duration=1e-3))
        sequence.add_block(*pp.rotate(rewinder, angle=angle, axis="z"))
        sequence.add_block(
            *pp.rotate(readout, pp.make_adc(COLS, dwell=4e-5, delay=readout.rise_time), angle=angle, axis="z")
        )
    sequence.write(str(path), check_timing=False)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (write_radial, "not on a Cartesian grid: its readouts differ in direction"),
        (lambda path: write_sequence(path, plain(LINEAR + 0.4 * (LINEAR % 3 == 1))), "not evenly spaced"),
        (lambda path: write_sequence(path, plain([16, *LINEAR[1:]])), "some lines more often"),
        (lambda path: write_sequence(path, plain(LINEAR[1:])), "31 readouts of 48 samples, and the scan has 32 of 48"),
        (lambda path: path.write_text("[VERSION]\nmajor one\n"), "damaged"),
    ],
)
@pytest.mark.filterwarnings("ignore::ResourceWarning")  # pypulseq leaves a file open if it cannot parse it
def test_other_sequences_are_refused_with_the_cause(tmp_path, write, cause):
    write(tmp_path / "any.seq")
    path = write_scan(tmp_path / "scan.dat", CASE.kspace.swapaxes(0, 1))
    assert cause in run("inspect", path, "--sequence", tmp_path / "any.seq", fails=True)
    gc.collect()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_sequence_that_an_editor_saved_is_read_and_one_that_was_cut_off_is_refused(tmp_path):
    write_sequence(path := tmp_path / "any.seq", plain(LINEAR))
    expected, unsigned = read_trajectory(path), path.read_text().partition("[SIGNATURE]")[0].rstrip()
    path.write_text(f"# für Köpfe\n{unsigned}", "utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(read_trajectory(path).start, expected.start)
    path.write_text(unsigned[: unsigned.index("[SHAPES]") + 60])
    with pytest.raises(InputError, match="damaged"):
        read_trajectory(path)
    gc.collect()


def test_without_the_extra_a_scan_is_read_by_its_counters(tmp_path, monkeypatch):
    for module in "layout", "readers.pulseq":
        monkeypatch.setattr(f"coil2coil.raw.{module}.find_spec", lambda _: None)
    path = write_scan(tmp_path / "scan.dat", CASE.kspace.swapaxes(0, 1))
    (tmp_path / "scan.seq").write_text("[VERSION]\n")
    assert np.allclose(read_scan(path).read(0, 0).kspace, CASE.kspace)
    assert "[pulseq]" in run("inspect", path, "--sequence", tmp_path / "scan.seq", fails=True)


@old_format
def test_real_scans(data, tmp_path):
    path = data / "pulseq/bipolar_3echo.dat"
    echoes = magnitudes(read_scan(path))
    assert np.corrcoef(echoes.reshape(3, -1)).min() > 0.97

    alone = tmp_path / "alone.dat"
    alone.write_bytes(path.read_bytes())
    with pytest.raises(InputError, match="each line comes 3 times"):
        Reconstruction(read_scan(alone))
    np.savetxt(tmp_path / "order.txt", np.indices((256, 3)).reshape(2, -1).T, "%d")
    assert np.allclose(magnitudes(read_scan(alone, Layout(line_order=tmp_path / "order.txt"))), echoes, atol=1e-9)

    scans, sequences = data / "raw_out_of_order", data / "pulseq"
    segmented = read_scan(scans / "segmented_1ch.dat", Layout(sequence=sequences / "segmented_1ch.seq"))
    readout = np.arange(255)
    np.savetxt(tmp_path / "order.txt", np.c_[readout // 3 + readout % 3 * 85, 0 * readout, (-1) ** (readout % 3)], "%d")
    listed = read_scan(scans / "segmented_1ch.dat", Layout(line_order=tmp_path / "order.txt"))
    assert np.array_equal(segmented.read(0, 0).kspace[:, :255], listed.read(0, 0).kspace)
    with pytest.raises(InputError, match="EPI on the ramps"):
        read_scan(scans / "epi_4ch.dat", Layout(sequence=sequences / "epi_4ch.seq"))
