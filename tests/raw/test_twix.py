import numpy as np
import pydicom
import pytest
import twixtools
from scans import ball, error, fft, lattice, magnitudes, noise, oversampled, phantom, twix_readout, write_twix
from scipy import ndimage

from coil2coil.errors import InputError
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.nifti_grid import scan_header
from coil2coil.raw.readers import read_scan

CASE = phantom(4)
KSPACE = oversampled(CASE.images)


def lines(kspace=KSPACE, rows=None, **fields):
    return [twix_readout(kspace[:, row], row, **fields) for row in rows or range(kspace.shape[1])]


@pytest.fixture
def scan(tmp_path):
    return lambda readouts, **protocol: read_scan(write_twix(tmp_path / "scan.dat", (readouts, protocol)))


@pytest.mark.parametrize("name", ["bottle_4ch_rep1", "brain_16ch", "phantom_32ch"])
def test_samples_are_those_that_twixtools_reads(data, name):
    path = data / "raw" / f"{name}.dat"
    theirs = twixtools.read_twix(str(path), verbose=False, parse_geometry=False, parse_pmu=False, keep_syncdata=False)
    samples = np.stack([line.data for line in theirs[-1]["mdb"]], 1)
    factors = read_scan(path).read(0, 0).kspace[:, :1, :1] / samples[:, :1, :1]
    np.testing.assert_allclose(read_scan(path).read(0, 0).kspace, factors * samples, rtol=1e-5)
    assert np.abs(factors) == pytest.approx(2.05 if theirs[-1]["mdb"][0].is_flag_set("RAWDATACORRECTION") else 1, 0.05)


def test_the_bottle_lies_where_the_scanners_own_picture_has_it(data):
    scan, dicom = read_scan(data / "raw/bottle_4ch_rep2.dat"), pydicom.dcmread(data / "raw/bottle_4ch_rep2_scanner.IMA")
    rows, cols = np.indices(dicom.pixel_array.shape).reshape(2, -1)
    along, down = np.reshape(dicom.ImageOrientationPatient, (2, 3)) * np.array(dicom.PixelSpacing)[::-1, None]
    ras = (np.array(dicom.ImagePositionPatient) + np.outer(cols, along) + np.outer(rows, down)) * (-1, -1, 1)
    voxels = np.linalg.solve(scan_header(scan).get_best_affine(), np.column_stack([ras, np.ones(len(ras))]).T)
    assert np.abs(voxels[2]).max() < 0.01
    ours = ndimage.map_coordinates(magnitudes(scan)[0, 0].T, voxels[:2], order=1, mode="nearest")
    assert np.corrcoef(ours, dicom.pixel_array.ravel())[0, 1] > 0.998


def test_a_pulseq_protocol_that_describes_another_scan_is_ignored(data):
    scan = read_scan(data / "raw/brain_16ch.dat")
    assert (scan.shape, scan.geometry.voxel_size, scan.geometry.affine) == ((1, 1, 16, 128, 128), None, None)


def test_the_product_scan_is_cropped_and_keeps_its_repetitions(data):
    scan = read_scan(data / "raw/structured_phantom_2ch_2rep.dat")
    first, second = magnitudes(scan)[:, 0]
    assert (first.shape, scan.geometry.voxel_size) == ((160, 160), (5, 1.375, 1.375))
    assert 0.01 < error(first, second) < 0.1


def test_flags_reflection_and_cut_off_samples(scan):
    junk = [
        line
        for flag in ("PHASCOR", "RTFEEDBACK", "PATREFSCAN", "NOISEADJSCAN")
        for line in lines(99 * KSPACE, [32], flags=[flag])
    ]
    padded = np.pad(KSPACE, ((0, 0), (0, 0), (2, 2)), constant_values=99)
    found = scan(junk + lines(padded, cut=(2, 2)) + lines(KSPACE[..., ::-1] / 2, Eco=1, flags=["REFLECT"]))
    first, second = magnitudes(found)[:, 0]
    assert max(error(first, CASE.truth), error(2 * second, CASE.truth)) < 0.04


def test_phase_oversampling_and_interleaved_slices(scan):
    kspace = oversampled(np.pad(CASE.images, ((0, 0), (8, 8), (0, 0))))
    readouts = [
        r for n, z in enumerate([0, 12, 6]) for r in lines(kspace * (1 + z), Sli=n, position=(0, 0, z), centre_line=40)
    ]
    found = scan(readouts, **{"sKSpace.dPhaseOversamplingForDialog": 0.25})
    assert error(magnitudes(found)[0], np.multiply.outer([1, 7, 13], CASE.truth)) < 0.04
    assert found.spacing == pytest.approx((6, 2, 2))


@pytest.mark.parametrize("steps", [(1, 1), (2, 2)])
def test_a_3d_slab_runs_against_all_three_gradients(scan, steps):
    """The scanner's own transform is a forward one. The slab's rotation takes phase to +y, and the readout to −x."""
    truth, images = ball((32, 64, 64), 8)
    kspace = fft(oversampled(images), (0,)).conj()
    places = np.argwhere(lattice((64, 32), steps, 1, 16))
    readouts = [twix_readout(kspace[n, :, row], row, Par=n, position=(5, 6, 7)) for row, n in places]
    found = scan(readouts, **{"sKSpace.lImagesPerSlab": 32, "sSliceArray.asSlice[0].dThickness": 96})
    volume = found.geometry.to_volume(magnitudes(found)[0])
    spot = scan_header(found).get_best_affine() @ (*np.unravel_index(volume.argmax(), volume.shape), 1)
    assert spot[:3] == pytest.approx(np.array([5 - 16, 6 - 16, 7 + 12]) * (-1, -1, 1), abs=0.1)
    assert error(volume.T, np.roll(truth[::-1, ::-1, ::-1], 1, (0, 1, 2))) < 0.03


def test_lines_at_low_gain_are_corrected(scan):
    factors = np.array([2 + 0.3j, 2 - 0.3j, 2.1, 1.9 + 0.1j])
    rows = "".join(f'{{{{ "H{n}" }}{{ 8.8 }}{{ {f.real} }}{{ {f.imag or ""} }}}}' for n, f in enumerate(factors))
    config = f'<ParamDouble."dRawDataCorrectionFactorIm">{{ }} }} }} {{ {rows} }} }} <Method."ComputeScan">'
    centre = lines(KSPACE / factors[:, None, None], range(28, 36), flags=["RAWDATACORRECTION"])
    readouts = centre + lines(rows=[*range(28), *range(36, 64)])
    assert scan(readouts, Config=config).read(0, 0).kspace == pytest.approx(CASE.kspace, abs=1e-4)
    with pytest.raises(InputError, match="correction factors"):
        scan(readouts).read(0, 0)


def test_a_scans_own_noise_readouts_have_their_own_dwell_time(scan):
    quiet = noise(CASE.covariance * 5 / 60, (64, 128), np.random.default_rng(0))
    found = scan(lines(quiet, flags=["NOISEADJSCAN"]) + lines()).noise
    assert np.trace(found.covariance) == pytest.approx(np.trace(CASE.covariance), rel=0.03)


@pytest.mark.parametrize(
    ("protocol", "dwell"),
    [
        ({}, 30),
        ({"tProtocolName": '"AdjCoilSens"'}, 5),
        ({"tProtocolName": '"AdjQuietCoilSens"'}, 4),
        ({"Dicom": "syngo MR XA30"}, 5),
    ],
)
def test_the_noise_scan_of_an_earlier_measurement_has_the_converters_dwell_time(tmp_path, protocol, dwell):
    rng = np.random.default_rng(0)
    quiet = lines(noise(CASE.covariance * 5 / dwell, (128, 256), rng), flags=["NOISEADJSCAN"])
    adjustment = quiet + lines(KSPACE[:2]), protocol | {"sRXSPEC.alDwellTime[0]": 20000}
    kspace = oversampled(CASE.clean) + noise(CASE.covariance, (64, 128), rng)
    found = Calibrator(read_scan(write_twix(tmp_path / "scan.dat", adjustment, (lines(kspace), {})))).calibrate(0, 0)
    assert found.noise.source == "the noise scan of an earlier measurement"
    assert np.trace(found.noise.covariance) == pytest.approx(np.trace(CASE.covariance), rel=0.03)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("sKSpace.ucTrajectory", "non-Cartesian"),
        ("sFastImaging.lEPIFactor", "EPI"),
        ("sSliceAcceleration.lMultiBandFactor", "simultaneous multi-slice"),
    ],
)
def test_other_sequences_are_refused_by_name(scan, setting, cause):
    with pytest.raises(InputError, match=cause):
        scan(lines(rows=range(0, 64, 2)) + lines(rows=range(1, 64, 2), flags=["REFLECT"]), **{setting: 2})


def test_a_leftover_epi_factor_is_no_epi(scan):
    assert error(magnitudes(scan(lines(), **{"sFastImaging.lEPIFactor": 128}))[0, 0], CASE.truth) < 0.04


def test_readouts_without_counters_are_refused(scan):
    with pytest.raises(InputError, match="no line counters"):
        scan([twix_readout(KSPACE[:, row]) for row in range(64)], tSequenceFileName='"pulseq"')
