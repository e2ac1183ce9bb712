import h5py
import ismrmrd
import numpy as np
import pytest
from ismrmrd.serialization import ProtocolSerializer
from scans import (
    acquisition,
    anatomy,
    error,
    fft,
    lines,
    magnitudes,
    mrd_xml,
    noise,
    oversampled,
    phantom,
    tool,
    write_mrd,
)

from coil2coil.errors import InputError
from coil2coil.raw.calibration import Calibrator, calibrate
from coil2coil.raw.nifti_grid import scan_header
from coil2coil.raw.readers import read_scan

CASE = phantom(6)
XML = mrd_xml((64, 64, 1))
AXIAL = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}


@pytest.fixture
def scan(tmp_path):
    return lambda readouts, xml=XML: read_scan(write_mrd(tmp_path / "scan.h5", readouts, xml))


@pytest.mark.parametrize("options", [[], ["-a2", "-w24"], ["-a3", "-w32", "-r2"], ["-O1", "-k"]])
def test_files_of_ismrmrd_tools(tmp_path, options):
    tool("ismrmrd_generate_cartesian_shepp_logan", "-m96", "-n0.005", "-C", "-o", "scan.h5", *options, cwd=tmp_path)
    with h5py.File(tmp_path / "scan.h5") as file:
        truth = np.linalg.norm(file["dataset/coil_images"][0].view("c8"), axis=0)
    truth = truth[:, truth.shape[1] // 2 - 48 :][:, :96]
    scan = read_scan(tmp_path / "scan.h5")
    images = magnitudes(scan)[:, 0]
    if images.shape[2] < 96:  # without oversampling, the tool's header still halves the image
        truth = truth[:, 24:72]
    assert max(error(image, truth) for image in images) < 0.08
    assert next(calibrate(scan)).mask.sum() > 0.5 * (truth > 0.1).sum()


def test_oversampling_is_cropped_and_the_voxel_size_is_true(scan):
    wide = np.pad(CASE.images, ((0, 0), (8, 8), (0, 0)))
    found = scan(lines(oversampled(wide)), mrd_xml((128, 80, 1), (256, 240, 5), (64, 64, 1), (128, 192, 5)))
    assert error(magnitudes(found)[0, 0], CASE.truth) < 0.04
    assert scan_header(found).get_zooms() == (2, 3, 5)


def test_partial_fourier_and_an_asymmetric_echo_are_placed_by_their_centres(scan):
    kspace = CASE.kspace
    found = scan(lines(kspace[:, 16:, 12:], center_sample=20), mrd_xml((64, 64, 1), centre=16))
    kspace[:, :16] = kspace[:, :, :12] = 0
    assert np.array_equal(found.read(0, 0).kspace, kspace)


@pytest.mark.parametrize(
    "flag",
    [
        *("NOISE_MEASUREMENT", "PARALLEL_CALIBRATION", "NAVIGATION_DATA", "PHASECORR_DATA", "HPFEEDBACK_DATA"),
        *("DUMMYSCAN_DATA", "RTFEEDBACK_DATA", "SURFACECOILCORRECTIONSCAN_DATA", "PHASE_STABILIZATION"),
    ],
)
def test_flagged_lines_stay_out_of_the_image(scan, flag):
    others = lines(100 * phantom(6, seed=1).kspace, range(28, 36), flags=[flag])
    assert np.array_equal(scan(others + lines(CASE.kspace) + others).read(0, 0).kspace, CASE.kspace)


def test_separate_calibration_lines_of_another_contrast_and_size(scan):
    case, other = phantom(8, snr=200), phantom(8, snr=200, seed=1, truth=3.0 * (anatomy() > 0.3))
    reference = lines(other.kspace[:, 20:44, 8:56], flags=["PARALLEL_CALIBRATION"])
    found = scan(reference + lines(case.kspace, range(0, 64, 2)))
    assert error(magnitudes(found)[0, 0], case.truth) < 0.05
    assert error(np.abs(next(calibrate(found)).combined()), case.truth) < 0.05


def test_reversed_readouts_and_discarded_samples(scan):
    padded = np.pad(CASE.kspace, ((0, 0), (0, 0), (3, 3)), constant_values=99)
    fields = {"discard_pre": 3, "discard_post": 3}
    readouts = lines(padded, range(0, 64, 2), **fields) + lines(
        padded[..., ::-1], range(1, 64, 2), flags=["REVERSE"], **fields
    )
    assert np.array_equal(scan(readouts).read(0, 0).kspace, CASE.kspace)


def test_counters_place_shuffled_lines_and_positions_order_the_slices(scan):
    readouts = [
        line
        for repetition in range(2)
        for echo in range(2)
        for number, height in enumerate([5, 0, 10])
        for average in range(2)
        for line in lines(
            CASE.kspace[:2, 24:40, 24:40] * (1 + height + 100 * echo + 1000 * repetition + (-1) ** average / 2),
            repetition=repetition,
            contrast=echo,
            slice=number,
            average=average,
            position=(0, 0, height),
            **AXIAL,
        )
    ]
    np.random.default_rng(0).shuffle(readouts)
    found = scan(readouts, mrd_xml((16, 16, 1)))
    factors = [[abs(found.read(v, i).kspace[0, 8, 8] / CASE.kspace[0, 32, 32]) for i in range(3)] for v in range(4)]
    assert factors == pytest.approx(np.add.outer([0, 100, 1000, 1100], [1, 6, 11]), rel=1e-5)
    assert found.spacing == (5, 2, 2)
    assert found.read(0, 0).noise_gain == 0.5


def test_slices_with_a_gap_are_unrelated_and_claim_no_position(scan):
    found = scan(
        [r for n, z in enumerate([0, 4, 20]) for r in lines(CASE.kspace, slice=n, position=(0, 0, z), **AXIAL)]
    )
    assert found.spacing is None
    assert scan_header(found)["sform_code"] == 0


@pytest.mark.parametrize("vendor", ["", "SIEMENS"])
@pytest.mark.parametrize(("read", "phase"), [((1, 0, 0), (0, 1, 0)), ((0, -1, 0), (-0.6, 0, 0.8))])
def test_left_stays_left(scan, read, phase, vendor):
    """Siemens' samples are those of the opposite Fourier convention."""
    top = f"<acquisitionSystemInformation><systemVendor>{vendor}</systemVendor></acquisitionSystemInformation>"
    wide = fft(np.pad(CASE.images, ((0, 0), (8, 8), (0, 0))))
    place = {"position": (10, 20, 30), "read_dir": read, "phase_dir": phase, "slice_dir": tuple(np.cross(read, phase))}
    found = scan(lines(wide.conj() if vendor else wide, **place), mrd_xml((64, 80, 1), image=(64, 64, 1), top=top))
    volume = found.geometry.to_volume(magnitudes(found)[0])
    spot = scan_header(found).get_best_affine() @ (*np.unravel_index(volume.argmax(), volume.shape), 1)
    lps = np.array([10, 20, 30]) + 0.25 * 64 * np.array(read) - 0.3 * 64 * np.array(phase)
    assert spot[:3] == pytest.approx(lps * (-1, -1, 1), abs=1.5)


def test_without_directions_no_orientation_is_claimed(scan):
    header = scan_header(scan(lines(CASE.kspace)))
    assert (header["sform_code"], header["qform_code"], header.get_zooms()) == (0, 0, (2, 2, 4))


@pytest.mark.parametrize("step", [1, 2])
def test_3d_is_transformed_along_its_partitions(scan, step):
    case, weights = phantom(6, snr=300), np.array([0, 0.2, 0.5, 1, 0.9, 0.7, 0.3, 0])[:, None, None, None]
    images = weights * case.clean + noise(case.covariance, (8, 64, 64), np.random.default_rng(0)).swapaxes(0, 1)
    readouts = []
    for partition, kspace in enumerate(fft(images, (0, 2, 3))):
        readouts += lines(kspace, range(0, 64, step), kspace_encode_step_2=partition, **AXIAL)
        if step > 1 and 2 <= partition < 6:
            readouts += lines(kspace, range(20, 44), kspace_encode_step_2=partition, flags=["PARALLEL_CALIBRATION"])
    found = scan(readouts, mrd_xml((64, 64, 8), image=(64, 64, 6)))
    assert error(magnitudes(found)[0], weights[1:7, 0] * case.truth) < 0.05
    assert scan_header(found).get_best_affine()[2] == pytest.approx([0, 0, 4, -12])
    assert all(slice.mask.any() for slice in calibrate(found))


def noise_readouts(dwell):
    samples = noise(CASE.covariance * 5 / dwell, (128, 256), np.random.default_rng(5))
    return [acquisition(line, flags=["NOISE_MEASUREMENT"], sample_time_us=dwell) for line in samples.swapaxes(0, 1)]


def test_a_noise_scan_is_scaled_to_the_dwell_time(scan):
    found = Calibrator(scan(noise_readouts(20) + lines(CASE.kspace))).calibrate(0, 0).noise
    assert found.source == "the noise scan"
    assert found.covariance == pytest.approx(CASE.covariance, abs=0.05 * CASE.covariance[0, 0].real)


def test_a_noise_scan_in_another_file_is_found_by_its_id(scan, tmp_path):
    def xml(own, depends=""):
        return mrd_xml(
            (64, 64, 1),
            top=f"<measurementInformation><measurementID>{own}</measurementID>{depends}</measurementInformation>",
        )

    write_mrd(tmp_path / "a.h5", noise_readouts(1)[:1], xml("other"))
    write_mrd(tmp_path / "b.h5", noise_readouts(10), xml("wanted"))
    (tmp_path / "c.h5").write_text("broken")
    depends = "<dependencyType>Noise</dependencyType><measurementID>wanted</measurementID>"
    depends = f"<measurementDependency>{depends}</measurementDependency>"
    found = Calibrator(scan(lines(CASE.kspace), xml("scan", depends))).calibrate(0, 0).noise
    assert found.source == "the noise scan in a neighbouring file"
    with pytest.raises(InputError, match="only noise"):
        read_scan(tmp_path / "b.h5")


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (mrd_xml((64, 64, 1), trajectory="radial"), "non-Cartesian"),
        (mrd_xml((64, 64, 1), trajectory="epi"), "EPI"),
        (
            mrd_xml(
                (64, 64, 1),
                more="<parallelImaging><multiband><multiband_factor>2</multiband_factor></multiband></parallelImaging>",
            ),
            "simultaneous multi-slice",
        ),
        (mrd_xml((64, 60000, 1)), "limits"),
    ],
)
def test_other_sequences_are_refused_by_name(scan, xml, cause):
    with pytest.raises(InputError, match=cause):
        scan(lines(CASE.kspace), xml)


def test_unlabelled_slices_are_not_averaged_into_one(scan):
    with pytest.raises(InputError, match="cannot be told apart"):
        scan(lines(CASE.kspace) + lines(CASE.kspace[:, ::-1]))


def test_epi_that_calls_itself_cartesian_is_refused(scan):
    readouts = lines(CASE.kspace, range(0, 64, 2)) + lines(CASE.kspace, range(1, 64, 2), flags=["REVERSE"])
    with pytest.raises(InputError, match="EPI"):
        scan(lines(CASE.kspace, [32], flags=["PHASECORR_DATA"]) + readouts)


def test_the_real_phantoms_air_bubble_is_at_the_top(data):
    scan = read_scan(data / "raw" / "phantom_14ch_r3_ismrmrd.h5")
    bottle = magnitudes(scan)[0, 0][:, :96] > 0.15 * np.quantile(magnitudes(scan), 0.9)
    rows = np.flatnonzero(bottle.sum(1) > 15)
    dented = [row for row in (*rows[:3], *rows[-3:]) if np.abs(np.diff(bottle[row].astype(int))).sum() > 2]
    anterior = scan_header(scan).get_best_affine()[1, 1]
    assert dented
    assert all((row - rows.mean()) * anterior > 0 for row in dented)


@pytest.mark.parametrize("all_lines", [False, True])
def test_the_surface_coil_flag_counts_only_beside_ordinary_lines(tmp_path, all_lines):
    """siemens_to_ismrmrd sets it on every image line."""
    case = phantom(4)
    flagged = lines(case.kspace if all_lines else case.kspace[:, ::-1])
    for readout in flagged:
        readout.set_flag(29)
    path = write_mrd(tmp_path / "scan.h5", flagged + ([] if all_lines else lines(case.kspace)), mrd_xml((64, 64, 1)))
    np.testing.assert_allclose(read_scan(path).read(0, 0).kspace, case.kspace, atol=1e-5)


def test_the_noise_scan_of_an_earlier_group_is_found(tmp_path):
    """As siemens_to_ismrmrd -Z -M writes it."""
    groups = {"dataset_1": noise_readouts(10), "dataset_2": lines(CASE.kspace / 9), "dataset_10": lines(CASE.kspace)}
    with ismrmrd.File(str(tmp_path / "scan.h5"), "w") as file:
        for name, readouts in groups.items():
            file[name].acquisitions = readouts
    found = Calibrator(read_scan(tmp_path / "scan.h5")).calibrate(0, 0).noise
    assert found.source == "the noise scan of an earlier measurement"


def test_a_saved_stream_is_the_same_scan(scan, tmp_path):
    readouts = noise_readouts(10) + lines(CASE.kspace, contrast=1, discard_pre=1, position=(1, 2, 3), **AXIAL)
    xml = XML.replace("<encoding>", "<experimentalConditions><H1resonanceFrequency_Hz>1</H1resonanceFrequency_Hz>"
                      "</experimentalConditions><encoding>")  # fmt: skip
    waveform = ismrmrd.Waveform.from_array(np.ones((3, 5), np.uint32))
    with (tmp_path / "scan.mrd").open("wb") as stream, ProtocolSerializer(stream) as serializer:
        for message in (ismrmrd.xsd.CreateFromDocument(xml), waveform, *readouts):
            serializer.serialize(message)
    streamed, stored = read_scan(tmp_path / "scan.mrd"), scan(readouts)
    assert np.array_equal(streamed.read(0, 0).kspace, stored.read(0, 0).kspace)
    assert np.array_equal(streamed.noise.covariance, stored.noise.covariance)
    assert np.array_equal(streamed.geometry.affine, stored.geometry.affine)
    (tmp_path / "cut.mrd").write_bytes((tmp_path / "scan.mrd").read_bytes()[:-5000])
    with pytest.raises(InputError, match="truncated"):
        read_scan(tmp_path / "cut.mrd")
