import base64
import re
import zlib

import nibabel as nib
import numpy as np
import pytest
from exports import contents, denoise, halve, network, phantom, refusal, save_nifti, save_series, stored
from scipy.ndimage import gaussian_filter

from coil2coil.report import page as report_page
from coil2coil.report import series_section
from coil2coil.report.volume_encoding import pack


@pytest.fixture
def run(tmp_path):
    """Gives the page for tmp_path/in, and the summary."""

    def with_network(function, *options):
        with network(function):
            result = denoise(tmp_path / "in", tmp_path / "out", "--report", tmp_path / "r.html", "--json", *options)
        return (tmp_path / "r.html").read_text(), result.summary

    return with_network


@pytest.mark.parametrize(
    ("function", "flagged"),
    [(lambda stack, _: gaussian_filter(stack, (0, 1, 1)), True), (lambda stack, _: phantom(stack.shape), False)],
)
def test_the_flag_reaches_the_page_and_the_json(run, tmp_path, function, flagged):
    save_series(tmp_path / "in", stored((4, 96, 96)))
    page, summary = run(function)
    assert ("Shows anatomy" in page) == summary["series"][0]["shows_anatomy"] == flagged


def test_burned_in_text_is_not_shown(run, tmp_path):
    save_series(tmp_path / "in", BurnedInAnnotation="YES")
    page = run(halve)[0]
    assert "application/json" not in page and "text is burned into them" in page


def test_a_report_can_follow_the_run_and_replaces_only_its_own(run, tmp_path):
    save_nifti(tmp_path / "in/t1.nii")
    page, _ = run(halve)
    assert run(halve)[0].partition("<nav")[2] == page.partition("<nav")[2]
    assert "--overwrite" in refusal(tmp_path / "in", tmp_path / "other", "--report", tmp_path / "r.html")
    assert not (tmp_path / "other").exists()


def test_a_long_series_says_how_much_of_it_is_shown(run, tmp_path, monkeypatch):
    monkeypatch.setattr(series_section, "SHOWN_VOXELS", 3 * stored().size)
    save_nifti(tmp_path / "in/bold.nii", np.stack([stored().T] * 9, -1))
    page = run(halve)[0]
    assert '"count":9' in page and page.count('"index":') == 3


def test_an_unknown_orientation_is_not_guessed(run, tmp_path):
    (tmp_path / "in").mkdir()
    nib.save(nib.Nifti1Image(stored().T, None), tmp_path / "in/scan.nii")
    assert '"oriented":false' in run(halve)[0]


def test_a_run_in_which_all_fails_still_gets_a_dated_page(tmp_path):
    (tmp_path / "in.nii").touch()
    denoise(tmp_path / "in.nii", tmp_path / "out.nii", "--report", tmp_path / "r.html", code=1)
    assert re.search(r"\d{4}-\d\d-\d\d .*1 file failed: not a NIfTI image", (tmp_path / "r.html").read_text(), re.S)


def test_bids_rows_show_their_entities_unless_a_header_makes_them_an_identifier(run, tmp_path):
    for label in ("01", "Quixote"):
        save_nifti(tmp_path / f"in/sub-{label}/anat/sub-{label}_run-2_T1w.nii")
    (tmp_path / "in/dataset_description.json").write_text("{}")
    (tmp_path / "in/sub-Quixote/anat/sub-Quixote_run-2_T1w.json").write_text('{"PatientName": "Quixote"}')
    assert re.findall(r">(sub-.*?),", run(halve)[0]) == ["sub-01 run-2 T1w", "sub-*** run-2 T1w"]


def test_files_beside_the_page_are_those_that_it_names(run, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "PAGE_BYTES", 0)
    save_nifti(tmp_path / "in/a.nii")
    (tmp_path / "r_data").mkdir()
    (tmp_path / "r_data/mine.js").touch()
    named = []
    for seed in range(2):
        save_nifti(tmp_path / "in/b.nii", stored(seed=seed).T)
        named += re.findall('data-script="(.*?)"', run(halve)[0])
        assert set(contents(tmp_path / "r_data")) == {"mine.js", named[-1]}
    assert len(set(named)) == 2


def test_a_series_that_cannot_be_drawn_gets_a_note_and_its_output(run, tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "PAGE_BYTES", 0)
    for name in "ab":
        save_nifti(tmp_path / f"in/{name}.nii")
    (tmp_path / "r_data").touch()
    page, summary = run(halve)
    (note,) = summary["series"][1]["notes"]
    assert summary["counts"]["denoised"] == 2 and note.startswith("no pictures in the report") and note[:20] in page


@pytest.mark.parametrize("bits", [10, 16])
def test_packing_keeps_each_value_whatever_lies_beside_it(bits):
    rng, largest = np.random.default_rng(0), np.finfo(np.float32).max
    whole = np.arange(-(2**bits), 2**bits + 1)
    values = np.concatenate([whole, rng.normal(size=999) * 10.0 ** rng.integers(-30, 30, 999)]).astype(np.float32)
    values[-5:] = np.nan, np.inf, -np.inf, largest, -largest
    planes = np.frombuffer(zlib.decompress(base64.b64decode(pack(values[None, None], bits))), np.uint8).reshape(3, -1)
    unpacked = np.vstack([planes, 0 * planes[:1]]).T.copy().view(">f4").ravel()
    np.testing.assert_allclose(unpacked[:-2], values[:-2], rtol=2.0**-bits)
    np.testing.assert_allclose(unpacked[-2:], values[-2:], rtol=2.0**-15)
    assert np.array_equal(unpacked[: len(whole)], whole)


def test_a_phase_file_is_named_as_one_and_is_not_measured(tmp_path):
    y = np.linspace(0, 12, 48)[:, None]
    image = phantom() * np.exp(1j * y) + np.random.default_rng(0).normal(0, 30, (3, 4, 48, 80)).view(complex)
    save_nifti(tmp_path / "in/s_part-mag_T2starw.nii", np.abs(image).astype(np.float32).T)
    save_nifti(tmp_path / "in/s_part-phase_T2starw.nii", np.angle(image).astype(np.float32).T)
    summary = denoise(tmp_path / "in", tmp_path / "out", "--report", tmp_path / "r.html", "--json").summary
    magnitude, phase = re.findall(r'href="#series-\d">(.*?)<', (tmp_path / "r.html").read_text())
    assert phase == f"{magnitude}, phase"
    assert summary["series"][1]["snr"] is None and "shows_anatomy" not in summary["series"][1]
