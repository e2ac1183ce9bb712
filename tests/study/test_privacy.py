import pytest
from exports import denoise, save_nifti, save_series

from coil2coil.study.privacy import scrubber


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
    for options in (["--dry-run"], ["--json"], ["--report", tmp_path / "report.html"]):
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
