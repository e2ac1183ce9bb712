"""What the record lets a rerun know, and what it must not hold."""

import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest import mock

import nrrd
import numpy as np
import pytest
from exports import classic, contents, denoise, network, read, refusal, save, save_nifti, save_series, stored

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import load_model
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.formats.volumes import nifti
from coil2coil.study import record
from coil2coil.study.options import Options
from coil2coil.study.plan import make_plan

SLICES = stored((3, 24, 20))


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with network():
        yield


@pytest.fixture
def study(tmp_path):
    save_nifti(save_series(tmp_path / "in", SLICES) / "Quixote.nii", SLICES.T)
    (tmp_path / "in/Quixote.bvec").write_text("0\n1\n0\n")
    return tmp_path / "in"


@pytest.fixture
def old_files(monkeypatch):
    """Lets files be trusted by their times at once."""
    monkeypatch.setattr(record, "TIME_RESOLUTION_NS", -(10**9))


def counts(*words, **options):
    return {status: n for status, n in denoise(*words, "--json", **options).summary["counts"].items() if n}


def test_a_rerun_reads_no_pixel_of_what_has_not_changed(study, old_files):
    first = denoise(study, "out", "--json").summary
    with mock.patch.object(Pixels, "decode", side_effect=KeyError):
        with mock.patch.object(nifti.File, "open", side_effect=KeyError):
            second = denoise(study, "out", "--json").summary
        save_nifti(study / "Quixote.nii", SLICES.T + 2)
        assert counts(study, "out") == {"denoised": 1, "already_done": 3}
    assert second["series"] == first["series"]
    assert [file["output_uid"] for file in second["files"]] == [file["output_uid"] for file in first["files"]]


def test_an_edit_that_keeps_the_size_and_the_time_of_modification_is_seen(study, old_files):
    denoise(study, "out")
    before = (study / "Quixote.nii").stat()
    os.utime(save_nifti(study / "Quixote.nii", SLICES.T + 2), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert counts(study, "out")["denoised"] == 1


def test_a_file_that_has_just_changed_is_not_trusted_by_its_times(study):
    with mock.patch.object(record.time, "time_ns", lambda: (study / "0.dcm").stat().st_ctime_ns + 10**9):
        assert record.input_stamp([study / "0.dcm"]) is None


def test_the_record_holds_no_identifier(study, tmp_path, old_files):
    denoise(study, "out", "--residual")
    text = "".join(f"{path.name}{path.read_text()}" for path in tmp_path.glob("out/**/.coil2coil/.*"))
    source = read(study / "0.dcm")
    secrets = ["Quixote", "MRN4711", "19470929", "t2_tse", ".dcm", tmp_path.name, source.SOPInstanceUID]
    assert '"finished"' in text
    assert [word for word in secrets if word in text] == []


def test_a_study_that_was_moved_with_its_output_is_done(study, tmp_path):
    snrs = [series["snr"] for series in denoise(study, "out", "--json").summary["series"]]
    for name in ("in", "out"):
        shutil.copytree(name, f"moved/{name}")
    summary = denoise("moved/in", "moved/out", "--json").summary
    assert summary["counts"]["already_done"] == 4
    assert [series["snr"] for series in summary["series"]] == snrs != [None, None]


def test_outputs_without_a_record_are_never_replaced_unasked(study, tmp_path):
    denoise(study, "out")
    shutil.rmtree("out/.coil2coil")
    before = contents(tmp_path / "out")
    save_nifti(study / "Quixote.nii", SLICES.T + 2)
    assert counts(study, "out", code=1) == {"failed": 4}
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("junk", [b'{"kind":"written","na', b'\n{"kind":"written","version":2}\n', b"\xff\0"])
def test_a_line_that_is_cut_off_or_of_a_later_release_spoils_no_other(study, tmp_path, junk):
    denoise(study, "out")
    for path in tmp_path.glob("out/.coil2coil/.*"):
        path.write_bytes(path.read_bytes() + junk)
    for step in (2, 4):
        save_nifti(study / "Quixote.nii", SLICES.T + step)
        assert counts(study, "out") == {"denoised": 1, "already_done": 3}


def test_a_record_of_version_1_stays_readable(tmp_path):
    origin = '{"source":["a"],"settings":"b","pixels":"c","shares":["d"],"header":"e"}'
    (tmp_path / "r").write_text(f'{{"kind":"written","name":"n","content":"h","origin":{origin},"version":1}}\n')
    (found := record.Record(tmp_path / "r")).refresh()
    assert found.written == {"n": [record.Written("n", "h", record.Origin(("a",), "b", "c", ("d",), "e"))]}
    assert record.short_digest(name="t1.nii") == "a827ba688bd5079bbe5b1a32"


@pytest.mark.parametrize("field", ["PatientName", "ImageComments"])
def test_a_name_that_is_removed_from_a_source_leaves_its_output_but_the_uids_stay(tmp_path, field):
    for name in ("Jane Doe", "S01"):
        save(tmp_path / "in/0.dcm", classic(SLICES[0], SOPInstanceUID="2.25.5", **{field: name}))
        assert counts("in", "out") == {"denoised": 1}
        shutil.copy("out/0.dcm", name)
    assert b"Jane Doe" not in (tmp_path / "out/0.dcm").read_bytes()
    assert read("Jane Doe").SOPInstanceUID == read("S01").SOPInstanceUID


def test_a_gradient_that_is_corrected_in_a_header_reaches_the_output():
    for gradient in ("0 1 0", "0 -1 0"):
        nrrd.write("dwi.nrrd", SLICES.T, {"DWMRI_gradient_0000": gradient})
        denoise("dwi.nrrd", "out.nrrd")
        assert nrrd.read_header("out.nrrd")["DWMRI_gradient_0000"] == gradient


def test_a_table_that_the_user_has_mended_stays_until_overwrite(study, tmp_path):
    denoise(study / "Quixote.nii", "out.nii")
    (tmp_path / "out.bvec").write_text("0\n-1\n0\n")
    assert "changed since coil2coil wrote it" in refusal(study / "Quixote.nii", "out.nii")
    assert (tmp_path / "out.bvec").read_text() == "0\n-1\n0\n"
    denoise(study / "Quixote.nii", "out.nii", "--overwrite")
    assert (tmp_path / "out.bvec").read_text() == "0\n1\n0\n"


def test_an_output_that_the_user_edits_during_the_run_stays(study, tmp_path):
    denoise(study / "Quixote.nii", "out.nii")
    save_nifti(study / "Quixote.nii", SLICES.T + 2)
    with network(lambda stack, _: stack + 0 * (tmp_path / "out.nii").write_bytes(b"mine")):
        refusal(study / "Quixote.nii", "out.nii")
    assert (tmp_path / "out.nii").read_bytes() == b"mine"


def test_overwrite_rewrites_what_is_done(study, old_files):
    denoise(study, "out")
    assert counts(study, "out", "--overwrite") == {"denoised": 4}


def test_overwrite_spares_every_file_that_a_reader_opens(tmp_path):
    nrrd.write("scan.nhdr", SLICES.T, {"encoding": "raw"})
    (tmp_path / "scan.nhdr").rename("original.nhdr")
    save_nifti(tmp_path / "t1.nii", SLICES.T)
    save_nifti(tmp_path / "sigma.nii", np.ones_like(SLICES.T))
    before = contents(tmp_path)
    assert "land on an input" in refusal("original.nhdr", "scan.nhdr", "--overwrite")
    for option in ("--mask", "--noise-level"):
        assert "land on an input" in refusal("t1.nii", "sigma.nii", option, "sigma.nii", "--overwrite")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["Quixote.nii", "0.dcm"])
def test_a_source_that_has_become_one_to_skip_is_warned_of(study, tmp_path, name):
    denoise(study, "out")
    assert denoise(study, "out", "--json", "--include", "nothing", code=3).summary["warnings"] == []
    before, kind = contents(tmp_path / "out"), ["DERIVED", "PRIMARY", "ADC"]
    if name == "0.dcm":
        save(study / name, classic(SLICES[0], ImageType=kind))
    else:
        (study / "Quixote.json").write_text(str({"ImageType": kind}).replace("'", '"'))
    assert [warning["input"] for warning in denoise(study, "out", "--json").summary["warnings"]] == [name]
    assert "stale" in denoise(study, "out", "--quiet").err
    assert contents(tmp_path / "out") == before


def test_a_rerun_of_many_series_in_one_folder_opens_each_output_once(tmp_path):
    for number in range(12):
        save(tmp_path / f"in/{number}a.dcm", classic(SLICES[0], SeriesNumber=number))
    denoise("in", "out")
    for number in range(12):
        save(tmp_path / f"in/{number}b.dcm", classic(SLICES[1], 3, SeriesNumber=number))
    with mock.patch.object(type(tmp_path), "open", autospec=True, side_effect=type(tmp_path).open) as opened:
        assert counts("in", "out") == {"denoised": 24}
    assert sum(call.args[0].match("out/*.dcm") for call in opened.call_args_list) == 12


def run_pickled(job):
    with network():
        return pickle.loads(job).run(Denoiser(load_model(threads=1)))


@pytest.mark.slow
@pytest.mark.linux
def test_a_job_is_a_value_that_another_process_can_run(study, tmp_path):
    denoise(study, "expected")
    jobs = make_plan([study], tmp_path / "out", Denoiser(load_model()), Options()).jobs
    pickled = list(map(pickle.dumps, jobs))
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        outcomes = list(pool.map(run_pickled, pickled))
    assert [file.status for outcome in outcomes for file in outcome.files] == ["denoised"] * 4
    assert contents(tmp_path / "out") == contents(tmp_path / "expected")
    for job in jobs:
        job.run(Denoiser(load_model()))
    assert list(map(pickle.dumps, jobs)) == pickled
