import re

import pytest
from exports import classic, denoise, network, read, save, save_nifti, save_series, stored
from pydicom import uid
from scans import run

from coil2coil.privacy import scrubber


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("MUELLER_LI.MR.0007.IMA", "***_***.MR.0007.IMA"),
        ("Mu\u0308ller/Muller slices", "***/*** slices"),
        ("ab-123456/29.09.1947/1947-09-29", "***/***/***"),
        ("山田さん", "***さん"),
        ("t1\x1b[2J\n\u202e", "t1?[2J??"),
    ],
)
def test_identifiers_are_blanked_however_they_are_spelled(text, expected):
    assert scrubber(["Müller^Li=山田", "AB-123456", "19470929"])(text) == expected


def test_nothing_printed_or_reported_names_the_patient(tmp_path):
    folder = save_series(tmp_path / "in/QUIXOTE_ALONSO_19470929", SeriesDescription="t2 Quixote MRN4711")
    (folder / "3.dcm").write_bytes((folder / "3.dcm").read_bytes()[:-2000])
    (folder / "letter for Alonso.txt").write_text("Dear Alonso")
    save_nifti(folder / "quixote.nii")
    texts = []
    for options in (["--dry-run"], ["--report", tmp_path / "report.html"]):
        result = denoise(tmp_path / "in", tmp_path / "out", *options, code=1)
        texts += [result.out, result.err]
    everything = " ".join([*texts, (tmp_path / "report.html").read_text()]).lower()
    assert "t2 *** ***" in everything
    assert not [word for word in ("quixote", "alonso", "19470929", "mrn4711") if word in everything]


def test_a_report_names_no_file_or_folder(tmp_path):
    save_nifti(tmp_path / "in/Dulcinea/Toboso.nii")
    (tmp_path / "in/Dulcinea/Toboso_2.nii").touch()
    denoise(tmp_path / "in", tmp_path / "out", "--report", tmp_path / "report.html", code=1)
    page = (tmp_path / "report.html").read_text()
    assert not [word for word in ("Dulcinea", "Toboso", tmp_path.name) if word in page]


@pytest.mark.parametrize(
    ("identifier", "text", "expected"),
    [
        ("000077123", "77123_scan/0077123.dcm", "***_scan/00***.dcm"),
        ("MRN0004711", "4711/14711", "***/14711"),
        ("CS", "t2_CS2 CS_t2", "t2_CS2 ***_t2"),
        ("Mark^Ann", "landmarks annex", "landmarks annex"),
        ("Mark^Ann", "annmark jmark2 scanMark AnnScan", "*** ***2 scan*** ***Scan"),
        ("1", "1.dcm", "1.dcm"),
        ("ProstateX-0218", "dyn_TT=218.8s 218ms 218_scan 0218.1.dcm", "dyn_TT=218.8s 218ms ***_scan ***.1.dcm"),
        ("0218", "TT=218.8s TE=0.218s 218", "TT=218.8s TE=0.218s ***"),
    ],
)
def test_the_identifier_goes_and_innocent_words_stay(identifier, text, expected):
    assert scrubber([identifier])(text) == expected


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian])
def test_a_file_that_cannot_be_parsed_does_not_give_its_patient_away(tmp_path, syntax):
    whole = save(tmp_path / "in/Quixote_MRN4711.dcm", classic(stored()[0]), syntax).read_bytes()
    (tmp_path / "in/Quixote_MRN4711.dcm").write_bytes(whole.replace(b"\2\0\x10\0UI", b"\2\0\x10\0??"))
    assert denoise(tmp_path / "in", tmp_path / "out", code=1).err.split()[:2] == ["failed", "***_***.dcm:"]


def test_nor_does_a_deflated_file_that_is_cut_off(tmp_path):
    source = save(tmp_path / "in/Quixote.dcm", classic(stored()[0]), uid.DeflatedExplicitVRLittleEndian)
    source.write_bytes(source.read_bytes()[:-500])
    assert denoise(tmp_path / "in", tmp_path / "out", code=1).err.split()[:2] == ["failed", "***.dcm:"]


def test_nor_does_a_broken_sidecar(tmp_path):
    save_nifti(tmp_path / "Müller_4711.nii")
    (tmp_path / "Müller_4711.json").write_text('{"PatientID": 4711, "PatientName": "M\\u00fcller", ')
    assert "***_***.nii" in denoise(tmp_path / "Müller_4711.nii", tmp_path / "out.nii", code=1).err


@pytest.mark.parametrize(
    ("ending", "header"),
    [
        (".dat", b'<ParamString."tPatientName">  { "Quixote^Alonso"  }'),
        (".h5", b"<subjectInformation><patientName>Quixote</patientName>"),
    ],
)
@pytest.mark.parametrize("command", ["denoise", "inspect", "evaluate", "simulate", "train"])
def test_no_command_names_the_patient_of_a_raw_file(tmp_path, ending, header, command):
    (source := tmp_path / f"meas_QUIXOTE{ending}").write_bytes(bytes(99) + header)
    output = {"denoise": "out.nii", "simulate": "out", "train": "m.onnx"}.get(command)
    assert f"meas_***{ending}" in run(command, source, *["-o", tmp_path / output] if output else [], fails=True)


def test_the_json_is_an_index_that_a_script_can_follow(tmp_path):
    save_series(tmp_path / "in/Quixote")
    summary = denoise(tmp_path / "in", tmp_path / "out", "--json").summary
    for file in summary["files"]:
        source, output = read(tmp_path / "in" / file["input"]), read(tmp_path / "out" / file["output"])
        assert (file["source_uid"], file["output_uid"]) == (source.SOPInstanceUID, output.SOPInstanceUID)
    (series,) = summary["series"]
    assert (series["source_uid"], series["output_uid"]) == (source.SeriesInstanceUID, output.SeriesInstanceUID)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ['"Müller^Jo"', '{"Alphabetic": "Müller^Jo"}', '"Müller^Jo", broken'])
def test_a_sidecar_in_any_encoding_does_not_give_its_patient_away(tmp_path, encoding, name):
    save_nifti(tmp_path / "in/Müller.nii", stored((1, 16, 16)).T)
    text = f'{{"SeriesDescription": "t1 Müller", "PatientName": {name}}}'
    (tmp_path / "in/Müller.json").write_bytes(text.encode(encoding))
    with network():
        result = denoise(
            tmp_path / "in", tmp_path / "out", "-v", "--report", tmp_path / "r.html", code="broken" in name
        )
    everything = result.out + result.err + (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "***" in everything
    assert not re.search(r"M\W?\w{1,5}ller", everything)
