"""What a derived image changes and keeps."""

import numpy as np
import pytest
from exports import classic, denoise, enhanced, frame, halve, item, network, read, save, save_series, stored
from pydicom import uid
from pydicom.dataelem import DataElement

import coil2coil
from coil2coil.denoising.model import load_model

PLANE = stored()[0]
SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian]


@pytest.fixture
def derived(tmp_path):
    """Gives a data set's source and output, as read from their files."""

    def run(dataset, function=halve, syntax=uid.ExplicitVRLittleEndian, options=()):
        with network(function):
            denoise(save(tmp_path / "in.dcm", dataset, syntax), tmp_path / "out.dcm", *options)
        return read(tmp_path / "in.dcm"), read(tmp_path / "out.dcm")

    return run


def code(sequence):
    return sequence[-1].CodingSchemeDesignator, sequence[-1].CodeValue


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_only_these_attributes_change(derived, syntax):
    order = "<" if syntax.is_little_endian else ">"
    kept = {"WindowCenter": 500, "WindowWidth": 900, "LossyImageCompression": "01", "RepetitionTime": 4000}
    stale = {"IconImageSequence": [item(Rows=1)], "DigitalSignaturesSequence": [item(MACIDNumber=1)]}
    dataset = classic(PLANE.astype(f"{order}u2"), **kept, **stale)
    dataset.add_new("LargestImagePixelValue", "US", int(PLANE.max()))
    dataset.private_block(0x2005, "Philips MR Imaging DD 001", create=True).add_new(0x0E, "FL", 0.25)
    dataset.private_block(0x0051, "ACME", create=True).add_new(0x01, "SQ", [item(EchoTime=3)])
    source, output = derived(dataset, syntax=syntax)
    different = {(source.get(tag) or output[tag]).keyword for tag in {*source.keys(), *output.keys()}
                 if source.get(tag) != output.get(tag)}  # fmt: skip
    assert different == {
        *("SOPInstanceUID", "SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "ImageType", "PixelData"),
        *("DerivationDescription", "DerivationCodeSequence", "SourceImageSequence", "ContributingEquipmentSequence"),
        *stale,
        "LargestImagePixelValue",
    }
    assert not any(keyword in output for keyword in [*stale, "LargestImagePixelValue", "RescaleSlope"])
    assert output.file_meta.TransferSyntaxUID == uid.ExplicitVRLittleEndian
    np.testing.assert_array_equal(output.pixel_array, PLANE / 2)


def test_the_derivation_is_recorded(derived):
    source, output = derived(classic(PLANE), options=("--strength", 0.5))
    assert output.ImageType == ["DERIVED", "SECONDARY", "M", "ND"]
    assert (output.SeriesNumber, output.SeriesDescription) == (50007, "t2_tse denoised 0.5")
    assert output.file_meta.MediaStorageSOPInstanceUID == output.SOPInstanceUID
    assert output.SOPInstanceUID.is_valid
    for fact in (coil2coil.__version__, load_model().sha256, "strength 0.5"):
        assert fact in output.DerivationDescription
    assert code(output.DerivationCodeSequence) == ("DCM", "113087")
    assert output.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert code(output.SourceImageSequence[0].PurposeOfReferenceCodeSequence) == ("DCM", "121322")
    assert code(output.ContributingEquipmentSequence[0].PurposeOfReferenceCodeSequence) == ("DCM", "109102")


def test_one_new_series_for_each_source_series_and_setting(tmp_path):
    for number in (1, 2):
        save_series(tmp_path / f"in/{number}", SeriesNumber=number)
    with network():
        denoise(tmp_path / "in", tmp_path / "full")
        denoise(tmp_path / "in", tmp_path / "half", "--strength", 0.5)
    found = {path: read(path) for path in tmp_path.rglob("*.dcm")}
    series = {(path.parent, dataset.SeriesInstanceUID) for path, dataset in found.items()}
    assert len(series) == len({series_uid for _, series_uid in series}) == 6
    assert len({dataset.SOPInstanceUID for dataset in found.values()}) == 24


@pytest.mark.parametrize("syntax", SYNTAXES[:2])
@pytest.mark.parametrize(
    ("character_set", "text"),
    [("ISO_IR 100", "Schädel"), ("ISO_IR 192", "頭部"), (["", "ISO 2022 IR 87"], "頭部"), ("GB18030", "头部")],
)
def test_any_character_set_and_a_long_description(derived, character_set, text, syntax):
    attributes = {"SpecificCharacterSet": character_set, "PatientName": f"{text}^A", "SeriesDescription": text * 9}
    source, output = derived(classic(PLANE, **attributes), syntax=syntax)
    assert output.PatientName == source.PatientName == f"{text}^A"
    assert output.SpecificCharacterSet == source.SpecificCharacterSet
    assert output.SeriesDescription.startswith(text * 7)
    assert output.SeriesDescription.endswith(" denoised")
    assert len(output.SeriesDescription) <= 64


@pytest.mark.parametrize("syntax", SYNTAXES[:2])
def test_a_name_in_a_misdeclared_character_set_keeps_its_bytes(tmp_path, syntax):
    source = save(tmp_path / "in.dcm", classic(PLANE, SpecificCharacterSet="ISO_IR 192", PatientName="Mxller"), syntax)
    source.write_bytes(source.read_bytes().replace(b"Mxller", b"M\xfcller"))
    denoise(source, tmp_path / "out.dcm")
    assert b"M\xfcller" in (tmp_path / "out.dcm").read_bytes()


@pytest.mark.parametrize(("dtype", "lowest", "highest"), [("u2", 0, 4095), ("i2", -2048, 2047)])
def test_integers_are_rounded_and_clipped(derived, dtype, lowest, highest):
    pixels = np.array([[0, 100, 101, 103, 2000]] * 5, dtype)
    _, output = derived(classic(pixels), lambda stack, _: (stack - 100) * 30.3)
    assert output.pixel_array[0].tolist() == [lowest, 0, 30, 91, highest]


def test_stray_high_bits_are_not_signal(derived):
    _, output = derived(classic(PLANE | 0xF000))
    np.testing.assert_array_equal(np.frombuffer(output.PixelData, "<u2"), PLANE.ravel() / 2)


def test_each_file_keeps_its_own_rescale_and_real_values_are_denoised(tmp_path):
    rescales = [(1, 0), (2, -100), (0.5, 20)]
    for index, (slope, intercept) in enumerate(rescales):
        pixels = np.full((8, 8), (400 - intercept) / slope, np.uint16)
        save(tmp_path / f"in/{index}", classic(pixels, 3 * index, RescaleSlope=slope, RescaleIntercept=intercept))
    with network(halve) as calls:
        denoise(tmp_path / "in", tmp_path / "out")
    np.testing.assert_array_equal(calls[0][0], np.full((3, 8, 8), 400))
    for index, rescale in enumerate(rescales):
        output = read(tmp_path / f"out/{index}")
        assert (output.RescaleSlope, output.RescaleIntercept) == rescale
        np.testing.assert_array_equal(output.pixel_array.astype(float) * rescale[0] + rescale[1], 200)


@pytest.mark.parametrize(
    ("padding", "row", "expected"),
    [
        ([DataElement("PixelPaddingValue", "SS", 50)], [50, 100, 8], [50, 51, 4]),
        ([DataElement("PixelPaddingValue", "US", 63536)], [-2000, 100, 8], [-2000, 50, 4]),
        (
            [DataElement("PixelPaddingValue", "SS", 0), DataElement("PixelPaddingRangeLimit", "SS", 9)],
            [7, 100, 12],
            [7, 50, 10],
        ),
    ],
)
def test_padding_is_kept_and_no_real_pixel_becomes_padding(derived, padding, row, expected):
    dataset = classic(np.array([row] * 3, np.int16))
    for element in padding:
        dataset.add(element)

    def check_and_halve(stack, _):
        assert np.isnan(stack).sum() == 3
        return stack / 2

    assert derived(dataset, check_and_halve)[1].pixel_array[0].tolist() == expected


def test_a_mosaic_is_denoised_as_its_tiles(tmp_path):
    tiles = np.concatenate([stored((7, 20, 16)), np.zeros((2, 20, 16), np.uint16)])
    picture = np.block([[tiles[3 * row + column] for column in range(3)] for row in range(3)])
    mosaic = classic(picture, ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"], SpacingBetweenSlices=3)
    mosaic.private_block(0x0019, "SIEMENS MR HEADER", create=True).add_new(0x0A, "US", 7)
    save(tmp_path / "in/mosaic.dcm", mosaic)
    save_series(tmp_path / "in", tiles[:7], SeriesNumber=8)
    with network():
        denoise(tmp_path / "in", tmp_path / "out")
    result = read(tmp_path / "out/mosaic.dcm").pixel_array.reshape(3, 20, 3, 16).swapaxes(1, 2).reshape(9, 20, 16)
    np.testing.assert_array_equal(result[:7], [read(tmp_path / f"out/{index}.dcm").pixel_array for index in range(7)])
    assert not result[7:].any()


def test_an_enhanced_image_records_its_derivation_frame_by_frame(derived):
    dataset = enhanced(stored(), [frame(3 * index) for index in range(4)], ContentQualification="PRODUCT")
    source, output = derived(dataset)
    assert output.ImageType == ["DERIVED", "PRIMARY", "T1", "NONE"]
    assert output.ContentQualification == "RESEARCH"
    (series,) = output.SourceImageEvidenceSequence[0].ReferencedSeriesSequence
    assert series.SeriesInstanceUID == source.SeriesInstanceUID
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    for number, group in enumerate(output.PerFrameFunctionalGroupsSequence, 1):
        assert group.MRImageFrameTypeSequence[0].FrameType == ["DERIVED", "PRIMARY", "T1", "NONE"]
        (derivation,) = group.DerivationImageSequence
        assert code(derivation.DerivationCodeSequence) == ("DCM", "113087")
        assert derivation.SourceImageSequence[0].ReferencedFrameNumber == number


def test_shuffled_frames_are_grouped_and_written_back_in_their_order(tmp_path):
    cases = [(z, part, echo) for z in (0, 3, 6) for part in ("MAGNITUDE", "PHASE") for echo in (5.0, 10.0)]
    cases = [cases[index] for index in np.random.default_rng(0).permutation(len(cases))]
    slopes = [1 + index % 2 for index in range(len(cases))]
    real = np.array([np.full((8, 8), 40 * echo + 4 * z) for z, _, echo in cases])
    pixels = (real / np.reshape(slopes, (-1, 1, 1))).astype(np.uint16)
    source = save(tmp_path / "in.dcm", enhanced(pixels, [frame(*x, y) for x, y in zip(cases, slopes, strict=True)]))
    with network(halve) as calls:
        assert "passed through" in denoise(source, tmp_path / "out.dcm").out
    assert sorted(stack[:, 0, 0].tolist() for stack, _ in calls) == [[224, 212, 200], [424, 412, 400]]
    output = read(tmp_path / "out.dcm")
    assert output.ImageType == ["MIXED", "PRIMARY", "T1", "NONE"]
    for index, (_, part, _) in enumerate(cases):
        origin, divisor = ("DERIVED", 2) if part == "MAGNITUDE" else ("ORIGINAL", 1)
        assert output.PerFrameFunctionalGroupsSequence[index].MRImageFrameTypeSequence[0].FrameType[0] == origin
        np.testing.assert_array_equal(output.pixel_array[index], pixels[index] / divisor)


def test_the_residual_is_a_signed_series_of_its_own(derived, tmp_path):
    dataset = classic(PLANE, RescaleSlope=2, RescaleIntercept=50, WindowCenter=500, WindowWidth=900)
    source, output = derived(dataset, lambda stack, _: np.full_like(stack, 650), options=["--residual"])
    residual = read(tmp_path / "out_residual.dcm")
    np.testing.assert_array_equal(residual.pixel_array, PLANE.astype(int) - 300)
    assert (residual.RescaleSlope, residual.RescaleIntercept, residual.WindowCenter) == (2, 0, 0)
    assert len({dataset.SeriesInstanceUID for dataset in (source, output, residual)}) == 3
