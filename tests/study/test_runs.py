"""Whole studies: what is written where, and what happens when a run goes wrong."""

import errno
import os
import re
import signal
import subprocess
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from exports import COMMAND, contents, denoise, halve, network, read, refusal, save_nifti, save_series, stored, voxels

from coil2coil.files import atomic_write
from coil2coil.series.series import Result
from coil2coil.study import outputs


@pytest.fixture
def study(tmp_path):
    folder = tmp_path / "study"
    save_series(folder / "a/t2")
    save_series(folder / "flair", stored(seed=1), SeriesNumber=12, SeriesDescription="Ax FLAIR")
    save_nifti(folder / "a/t1.nii.gz")
    (folder / "notes.txt").write_text("not an image")
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_a_folder_gives_the_same_names_and_the_input_is_untouched(study, out):
    before = contents(study)
    result = denoise(study, out)
    assert set(contents(out)) == set(before) - {"notes.txt"}
    assert contents(study) == before
    assert "notes.txt: not an image or raw data" in result.out
    assert result.out.endswith("Files: 9 denoised, 1 skipped\n")


def test_a_second_run_finds_all_done(study, out):
    denoise(study, out)
    with network() as calls:
        assert denoise(study, out, "--json").summary["counts"]["already_done"] == 9
    assert not calls


def test_missing_outputs_are_made_as_in_one_run(study, out):
    with network():
        denoise(study, out, "--residual")
        whole = contents(out)
        for name in ("a/t2/1.dcm", "residual/flair/2.dcm", "residual/a/t1.nii.gz"):
            (out / name).unlink()
        assert denoise(study, out, "--residual", "--json").summary["counts"]["denoised"] == 3
    assert contents(out) == whole


@pytest.mark.parametrize("name", ["a/t1.nii.gz", "a/t2/1.dcm"])
@pytest.mark.parametrize("change", ["settings", "another input", "stranger", "truncated"])
def test_any_other_file_is_replaced_only_when_asked(study, tmp_path, name, change):
    source = study / name
    output, options = tmp_path / source.name, []
    denoise(source, output)
    if change == "settings":
        options = ["--strength", 0.5]
    elif change == "another input":
        save_series(study / "b/a/t2", stored(seed=2), SeriesInstanceUID="2.25.99")
        save_nifti(study / "b/a/t1.nii.gz", stored().T)
        source = study / "b" / name
    else:
        output.write_bytes(b"mine" if change == "stranger" else output.read_bytes()[:-100])
    before = output.read_bytes()
    # Each DICOM series has its own record, to which the output of another series is a foreign file.
    of_another_input = "another file is at" if name.endswith(".dcm") else "another source"
    causes = {"settings": "other settings", "another input": of_another_input}
    line = refusal(source, output, *options)
    assert causes.get(change, "changed since coil2coil wrote it") in line and "--overwrite" in line
    assert output.read_bytes() == before
    denoise(source, output, "--overwrite", *options)
    assert output.read_bytes() != before


@pytest.mark.posix
def test_no_output_lands_on_an_input(study, tmp_path):
    image = study / "a/t1.nii.gz"
    (tmp_path / "link").symlink_to(study)
    (tmp_path / "hard.nii.gz").hardlink_to(image)
    save_nifti(study / "a/a/t1.nii.gz")
    before = contents(study)
    cases = [(image, image), (image, image.parent), (image, tmp_path / "hard.nii.gz"), (study, study)]
    for source, output in [*cases, (study, tmp_path / "link"), (study / "a", study), (study, study / "a")]:
        assert re.search("inputs are never changed|holds some of the input", refusal(source, output, "--overwrite"))
    assert contents(study) == before


def test_an_output_folder_inside_the_input_is_not_read_as_input(study):
    denoise(study, study / "denoised")
    assert denoise(study, study / "denoised", "--force").out.endswith("Files: 9 already done, 1 skipped\n")


def test_two_runs_at_once_share_an_output_folder(study, out):
    runs = [subprocess.Popen([*COMMAND, study / name, "-o", out, "--threads", "1"]) for name in ("a", "flair")]
    assert [run.wait() for run in runs] == [0, 0]
    assert len(contents(out)) == 9


def test_a_bad_file_does_not_stop_the_rest_or_leave_its_neighbours_joined(study, out):
    (study / "a/t2/1.dcm").write_bytes((study / "a/t2/1.dcm").read_bytes()[:-10])
    (study / "a/empty.nii").touch()
    with network() as calls:
        result = denoise(study, out, "--exclude", "flair", code=1)
    assert sorted(line.split()[1] for line in result.err.splitlines()) == ["a/empty.nii:", "a/t2/1.dcm:"]
    assert set(contents(out)) == {"a/t1.nii.gz", "a/t2/0.dcm", "a/t2/2.dcm", "a/t2/3.dcm"}
    assert [len(stack) for stack, _ in calls] == [4, 1, 2]


@pytest.mark.posix
def test_clutter_is_passed_over(study, out):
    (study / "._t1.nii").write_bytes(b"\0\5\26\7")
    save_nifti(study / ".git/annex.nii")
    (study / "a/loop").symlink_to(study)
    os.mkfifo(study / "pipe")
    for name in ("export.zip", "meas.dat", "old.img"):
        (study / name).write_bytes(b"x" * 200)
    reasons = denoise(study, out, "--json").reasons
    assert set(reasons) == {"._t1.nii", ".git", "pipe", "export.zip", "meas.dat", "old.img", "notes.txt"}
    assert "unpack" in reasons["export.zip"]
    assert "not a Siemens twix file" in reasons["meas.dat"]


@pytest.mark.linux
def test_after_a_kill_nothing_is_half_written_and_the_same_command_finishes(study, out, tmp_path):
    kill_on_the_fourth_file = (
        "import itertools, os, sys; count = itertools.count()\n"
        "def kill(event, arguments):\n"
        "    if event in ('os.link', 'os.rename') and '__pycache__' not in str(arguments) and next(count) == 3:\n"
        "        os.kill(os.getpid(), 9)\n"
        "sys.addaudithook(kill)\n"
    )
    command = [
        sys.executable,
        "-c",
        kill_on_the_fourth_file + COMMAND[2],
        "denoise",
        study,
        "-o",
        out,
        "--threads",
        "1",
    ]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    denoise(study, tmp_path / "whole", "--threads", 1)
    whole = contents(tmp_path / "whole")
    named = {name: content for name, content in contents(out).items() if not name.endswith(".partial")}
    assert named == {name: whole[name] for name in ("a/t1.nii.gz", "a/t2/0.dcm", "a/t2/1.dcm")}
    denoise(study, out, "--threads", 1)
    assert contents(out) == whole
    assert len({read(path).SeriesInstanceUID for path in out.glob("a/t2/*.dcm")}) == 1


@pytest.mark.posix
def test_a_write_that_the_system_cuts_short_leaves_nothing(study, out):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))\n"
    command = [sys.executable, "-B", "-c", limit + COMMAND[2], "denoise", study, "-o", out]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("File too large"), contents(out)) == (1, 1, {})
    assert " and 8 more" in result.stderr


def test_a_full_disk_ends_the_run_at_once(study, out):
    def full_for_dicom(path, **options):
        if path.suffix == ".dcm":
            raise OSError(errno.ENOSPC, "full")
        return atomic_write(path, **options)

    with network() as calls, mock.patch.object(outputs, "atomic_write", full_for_dicom):
        result = denoise(study, out, "--json", code=1)
    assert sum("disk is full" in reason for reason in result.reasons.values()) == 8
    assert len(calls) == 2
    assert denoise(study, out, "--json").summary["counts"]["denoised"] == 8


def test_beyond_what_is_kept_memory_follows_the_volume_and_not_the_series(tmp_path, out, monkeypatch):
    monkeypatch.setattr("coil2coil.formats.dicom.series.MAX_CACHED_BYTES", 2**20)
    volume = np.ones((2, 256, 256), np.uint16)
    for time in range(40):
        save_series(tmp_path / f"in/{time}", volume, TemporalPositionIdentifier=time)
    denoise(tmp_path / "in/0", tmp_path / "warm")
    with mock.patch("coil2coil.denoising.denoiser.estimate_stack", lambda stack, *_, **__: Result(stack, stack)):
        tracemalloc.start()
        denoise(tmp_path / "in", out, "--separately")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 40 * volume.nbytes


@pytest.mark.parametrize(
    ("options", "folders"),
    [
        (["--include", "flair"], {"flair"}),
        (["--include", "7", "--include", "t1"], {"a/t2", "a"}),
        (["--include", "t?_*"], {"a/t2"}),
        (["--exclude", "12", "--exclude", "TSE"], {"a"}),
    ],
)
def test_series_are_picked_by_description_or_number(study, out, options, folders):
    denoise(study, out, *options)
    assert {name.rpartition("/")[0] for name in contents(out)} == folders


def test_a_dry_run_foretells_the_run_and_writes_nothing(study, out):
    options = ("--json", "--residual", "--report", out / "report.html")
    with network() as calls:
        planned = denoise(study, out, "--dry-run", *options).summary["files"]
    assert not out.exists()
    assert not calls
    done = denoise(study, out, *options).summary["files"]
    assert [file | {"status": file["status"].replace("would_denoise", "denoised")} for file in planned] == done


def test_the_residual_is_input_minus_output(study, out):
    with network(halve):
        denoise(study / "a/t1.nii.gz", f"{out}/", "--residual")
    np.testing.assert_array_equal(voxels(out / "t1_residual.nii.gz"), voxels(study / "a/t1.nii.gz") / 2)
