"""How often a run reads each input, the first time and when all is done."""

import os
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from exports import classic, contents, denoise, network, save, save_nifti, save_series, stored
from isal import igzip

from coil2coil.formats.dicom import reading
from coil2coil.formats.dicom.pixels import Pixels
from coil2coil.study import record

SLICES = stored((3, 24, 20))


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(record, "TIME_RESOLUTION_NS", -(10**9))


@pytest.fixture
def study(tmp_path):
    save_series(tmp_path / "in/a", SLICES, SeriesDescription="Sancho t2")
    save(tmp_path / "in/a/3.dcm", classic(SLICES[0] + 2, 9, AccessionNumber="Sancho"))
    save_series(tmp_path / "in/b", SLICES + 4, SeriesNumber=8)
    save_series(tmp_path / "in/c", SLICES, SeriesNumber=9, ImageType=["DERIVED", "PRIMARY", "ADC"])
    save_nifti(tmp_path / "in/t1.nii", SLICES.T)
    with network():
        denoise("in", "out")
        yield tmp_path / "in"


def rerun(*options, code=0):
    """What it prints, and the number of DICOM headers that it reads."""
    with mock.patch.object(reading, "read", side_effect=reading.read) as read:
        return denoise("in", "out", *options, code=code), read.call_count


@pytest.mark.parametrize("options", [["--json"], ["--verbose"]])
def test_a_finished_study_is_told_as_before_from_a_header_for_each_series_and_patient(study, tmp_path, options):
    recalled, n_read = rerun(*options)
    (note,) = tmp_path.glob("out/.coil2coil/.run-*")
    assert not any(word in note.read_text() for word in ("Quixote", "Sancho", ".dcm", '2.25.27"'))
    note.write_text("cut off")
    assert rerun(*options) == (recalled, 10)
    assert (n_read, rerun()[1]) == (4, 4)
    assert "Sancho" not in recalled.out


def test_any_change_to_an_input_an_output_or_the_options_is_seen(study, tmp_path):
    def changed(*options, code=0):
        files = rerun("--json", *options, code=code)[0].summary["files"]
        return Counter(file["status"] for file in files if file["status"] not in ("already_done", "skipped"))

    before = contents(tmp_path / "out")
    (tmp_path / "out/b/1.dcm").unlink()
    assert (changed(), contents(tmp_path / "out"), changed()) == ({"denoised": 1}, before, {})
    times = (study / "b/0.dcm").stat()
    save(study / "b/0.dcm", classic(SLICES[1], 0, InstanceNumber=1, SeriesNumber=8))
    os.utime(study / "b/0.dcm", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert changed("--dry-run", code=1) == {"would_denoise": 2, "failed": 1}
    assert changed(code=1) == {"denoised": 2, "failed": 1}  # the new file has another UID than its output's source
    assert changed(code=1) == {"failed": 1}
    assert changed("--overwrite") == {"denoised": 8}
    assert (changed(), changed("--strength", 0.5, code=1)) == ({}, {"failed": 8})


def test_a_gzipped_series_is_inflated_once(tmp_path):
    series = np.stack([stored(seed=seed).T for seed in range(8)], -1)
    save_nifti(tmp_path / "in.nii.gz", series)
    sizes, read = [], igzip.IGzipFile.read

    def counted(stream, size=-1):
        sizes.append(len(content := read(stream, size)))
        return content

    with mock.patch.object(igzip.IGzipFile, "read", counted):
        denoise("in.nii.gz", "out.nii", "--report", "report.html")
    assert series.nbytes < sum(sizes) < 1.1 * series.nbytes


def test_each_echo_is_decoded_once(tmp_path):
    for echo in range(3):
        save_series(tmp_path / f"in/{echo}", stored(seed=echo), EchoTime=10 * (echo + 1))
    with mock.patch.object(Pixels, "decode", side_effect=Pixels.decode) as decode:
        denoise("in", "out")
    assert decode.call_count == 12


def test_a_dicom_file_is_hashed_and_decoded_from_one_read(tmp_path):
    save_series(tmp_path / "in", SLICES)
    with (
        network(),
        mock.patch.object(reading, "read", side_effect=reading.read) as parsed,
        mock.patch.object(Path, "read_bytes", autospec=True, side_effect=Path.read_bytes) as read_whole,
    ):
        denoise("in", "out")
    assert [call.kwargs.get("pixels") for call in parsed.call_args_list] == [False] * 3  # only for planning
    assert sum(call.args[0].suffix == ".dcm" for call in read_whole.call_args_list) == 3
