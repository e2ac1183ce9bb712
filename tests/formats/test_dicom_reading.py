"""Encodings, objects that are not to be denoised, and damaged files."""

import subprocess
from pathlib import Path

import numpy as np
import pydicom
import pytest
from exports import classic, denoise, enhanced, frame, halve, item, network, read, refusal, save, stored, tool
from pydicom import uid
from pydicom.encaps import encapsulate

from coil2coil.formats.dicom import reading

PLANE = stored()[0]
SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def with_private(dataset, group, creator, element, vr, value):
    dataset.private_block(group, creator, create=True).add_new(element, vr, value)
    return dataset


def deep_resolve():
    private = with_private(item(), 0x0021, "SIEMENS MR SDI 02", 0x75, "CS", ["ORIGINAL", "PRIMARY", "M", "DRB"])
    return enhanced(PLANE, [with_private(frame(0), 0x0021, "SIEMENS MR SDI 02", 0xFE, "SQ", [private])])


def test_pydicoms_encodings_of_one_image_give_one_result(tmp_path):
    results = []
    for encoding in ("", "_implicit", "_bigendian", "_RLE", "_jp2klossless", "_jpeg_ls_lossless", "_padded"):
        with network():
            denoise(SAMPLES / f"MR_small{encoding}.dcm", tmp_path / f"out{encoding}.dcm")
        results.append(read(tmp_path / f"out{encoding}.dcm").PixelData)
    assert len(set(results)) == 1


def test_a_file_saved_without_preamble_or_ending(tmp_path):
    (tmp_path / "in").mkdir()
    pydicom.dcmwrite(tmp_path / "in/IM1", classic(PLANE), implicit_vr=True, little_endian=True)
    with network(halve):
        denoise(tmp_path / "in", tmp_path / "out")
    np.testing.assert_array_equal(read(tmp_path / "out/IM1").pixel_array, PLANE / 2)


@pytest.mark.parametrize("syntax", [uid.JPEGExtended12Bit, uid.HTJ2KLossless])
def test_other_encodings_are_refused_by_name(tmp_path, syntax):
    dataset = classic(PLANE)
    if syntax.is_encapsulated:
        dataset.PixelData = encapsulate([dataset.PixelData])
    assert syntax.name in refusal(save(tmp_path / "in.dcm", dataset, syntax), tmp_path / "out.dcm")


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        (lambda: classic(PLANE, ImageType=["ORIGINAL", "PRIMARY", "P", "ND"]), "phase"),
        (lambda: classic(PLANE, ImageType=["ORIGINAL", "PRIMARY", "R_IR", "R", "IR"]), "real"),
        (lambda: classic(PLANE, ComplexImageComponent="IMAGINARY"), "imaginary"),
        (lambda: with_private(classic(PLANE), 0x0043, "GEMS_PARM_01", 0x2F, "SS", 1), "phase"),
        (lambda: classic(PLANE, ImageType=["DERIVED", "PRIMARY", "DIFFUSION", "ADC"]), "map"),
        (lambda: classic(PLANE, ImageType=["ORIGINAL", "PRIMARY", "B0 MAP", "B0", "UNSPECIFIED"]), "map"),
        (lambda: classic(PLANE, ImageType=["DERIVED", "SECONDARY"], SeriesDescription="ADC (10^-6 mm2/s)"), "map"),
        (lambda: classic(PLANE, RescaleType="ms"), "map"),
        (lambda: classic(PLANE, ImageType=["DERIVED", "SECONDARY", "MIP_SAG"]), "projection"),
        (lambda: classic(PLANE.astype("i2") - 400, ImageType=["ORIGINAL", "PRIMARY", "OTHER"]), "signed"),
        (lambda: enhanced(PLANE, [frame(0, "PHASE")]), "phase"),
        (lambda: classic(PLANE, PhotometricInterpretation="PALETTE COLOR"), "colour"),
        (lambda: classic(PLANE, SOPClassUID=uid.CTImageStorage, Modality="CT"), "not an MR image (CT Image Storage)"),
    ],
)
def test_what_is_not_magnitude_mr_is_skipped_even_by_force(tmp_path, dataset, reason, syntax):
    assert reason in refusal(save(tmp_path / "in.dcm", dataset(), syntax), tmp_path / "out.dcm", "--force", code=3)
    assert not (tmp_path / "out.dcm").exists()


@pytest.mark.parametrize(
    "image_type",
    [r"DERIVED\PRIMARY\M\ND\UNI", r"DERIVED\PRIMARY\DIXON\WATER", r"ORIGINAL\PRIMARY\IN_PHASE\NONE", "ORIGINAL", None],
)
def test_other_magnitude_images_are_denoised(tmp_path, image_type):
    source = save(tmp_path / "in.dcm", classic(PLANE, ImageType=image_type, SeriesDescription="gre field map"))
    assert denoise(source, tmp_path / "out.dcm", "--json").summary["counts"]["denoised"] == 1


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    "dataset",
    [
        lambda: classic(PLANE, ImageType=["ORIGINAL", "PRIMARY", "M", "DRG", "DRS"]),
        deep_resolve,
        lambda: with_private(classic(PLANE), 0x0043, "GEMS_PARM_01", 0xCA, "LO", ["0.75", "High"]),
    ],
)
def test_a_vendors_denoising_and_our_own_are_skipped_unless_forced(tmp_path, dataset, syntax):
    source = save(tmp_path / "in.dcm", dataset(), syntax)
    assert "scanner's network" in refusal(source, tmp_path / "out.dcm", code=3)
    denoise(source, tmp_path / "out.dcm", "--force")
    assert "by coil2coil" in refusal(tmp_path / "out.dcm", tmp_path / "again.dcm", code=3)


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    claims = {
        "over the limit": classic(PLANE, Rows=65535, Columns=65535),
        "frames": classic(PLANE, NumberOfFrames=10**6),
        "truncated": classic(PLANE, Rows=16000, Columns=16000),
        "number of slices": classic(PLANE, ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"]),
    }
    for cause, dataset in claims.items():
        assert cause in refusal(save(tmp_path / "in.dcm", dataset), tmp_path / "out.dcm")


def test_a_file_cut_off_anywhere_fails(tmp_path):
    whole = save(tmp_path / "whole", classic(PLANE[:8, :8])).read_bytes()
    (tmp_path / "in").mkdir()
    for length in range(0, len(whole), 3):
        (tmp_path / f"in/{length}.dcm").write_bytes(whole[:length])
    summary = denoise(tmp_path / "in", tmp_path / "out", "--json", code=1).summary
    assert [file for file in summary["files"] if file["status"] != "failed"] == []
    assert not (tmp_path / "out").exists()


def test_no_header_stops_the_run(tmp_path):
    dataset = enhanced(stored((2, 8, 8)), [frame(0), frame(3)], SOPInstanceUID="2.25.9000")
    whole, rng = save(tmp_path / "whole", dataset).read_bytes(), np.random.default_rng(0)
    (tmp_path / "in").mkdir()
    for index in range(150):
        content = bytearray(whole.replace(b"2.25.9000", b"2.25.9%03d" % index))
        content[rng.integers(132, len(whole) - 256)] = rng.choice([0, 255, *b"9e\\-", rng.integers(256)])
        (tmp_path / f"in/{index}.dcm").write_bytes(content)
    with network(halve):
        counts = denoise(tmp_path / "in", tmp_path / "out", "--json", "--residual", code=1).summary["counts"]
    assert counts["denoised"] == len(list(tmp_path.glob("out/*.dcm"))) == len(list(tmp_path.glob("out/*/*.dcm"))) > 50


def test_a_damaged_jpeg_stream_fails_only_its_own_file(tmp_path):
    (tmp_path / "in").mkdir()
    source = save(tmp_path / "plain.dcm", classic(PLANE))
    subprocess.run([tool("dcmcjpeg"), source, tmp_path / "in/c_sound"], check=True)
    whole = (tmp_path / "in/c_sound").read_bytes()
    precision = whole.index(b"\xff\xc3") + 4
    (tmp_path / "in/a_crash").write_bytes(whole[:precision] + b"\x1c" + whole[precision + 1 :])
    (tmp_path / "in/b_garbled").write_bytes(whole[:-1500] + bytes(1000) + whole[-500:])
    with network(halve):
        assert set(denoise(tmp_path / "in", tmp_path / "out", "--json", code=1).reasons) == {"a_crash", "b_garbled"}
    np.testing.assert_array_equal(read(tmp_path / "out/c_sound").pixel_array, PLANE / 2)


def test_a_file_that_says_explicit_and_is_implicit(tmp_path):
    dataset = classic(PLANE)
    save(tmp_path / "in.dcm", dataset)
    dataset.preamble = bytes(128)
    dataset.file_meta.update({"MediaStorageSOPClassUID": dataset.SOPClassUID})
    pydicom.dcmwrite(tmp_path / "in.dcm", dataset, implicit_vr=True, little_endian=True, force_encoding=True)
    with network(halve):
        denoise(tmp_path / "in.dcm", tmp_path / "out.dcm")
    np.testing.assert_array_equal(read(tmp_path / "out.dcm").pixel_array, PLANE / 2)


def test_a_deflated_file_gives_what_a_plain_one_does(tmp_path):
    for name, syntax in ("plain", uid.ExplicitVRLittleEndian), ("deflated", uid.DeflatedExplicitVRLittleEndian):
        denoise(save(tmp_path / name, classic(PLANE), syntax), tmp_path / f"{name}.dcm")
    assert (tmp_path / "plain.dcm").read_bytes() == (tmp_path / "deflated.dcm").read_bytes()


def test_a_file_that_inflates_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "MAX_INFLATED_BYTES", 2**21)
    source = save(tmp_path / "in", classic(np.zeros((2048, 2048), "u2")), uid.DeflatedExplicitVRLittleEndian)
    assert "over the limit" in refusal(source, tmp_path / "out.dcm")
