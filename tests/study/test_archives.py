"""Zipped studies: nothing in one is lost, and nothing of one stays behind."""

import os
import signal
import subprocess
import sys
import tempfile
import warnings
import zipfile

import pytest
from exports import COMMAND, classic, contents, denoise, network, save, save_nifti, stored

from coil2coil.files import private_folder, remove_abandoned_folders


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    with network():
        yield folder


def pack(*members):
    with zipfile.ZipFile("study.zip", "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, content in members:
            archive.writestr(name, content)


def test_a_changed_archive_renews_its_outputs(tmp_path, scratch):
    for seed in (0, 1):
        pack(("t1.nii", save_nifti(tmp_path / "t1.nii", stored(seed=seed).T).read_bytes()))
        assert denoise("study.zip", "out", "--json").summary["counts"]["denoised"] == 1
    assert not list(scratch.iterdir())


def test_a_name_that_stands_twice_gives_two_outputs_each_with_its_sidecar(tmp_path):
    members = []
    for number in (1, 2):
        members.append(("a/IM1", save(tmp_path / "one", classic(stored()[0], SeriesNumber=number)).read_bytes()))
        members.append(("t1.nii", save_nifti(tmp_path / "one.nii", stored(seed=number).T).read_bytes()))
        members.append(("t1.bval", str(number)))
    pack(*members)
    denoise("study.zip", "out")
    written = contents(tmp_path / "out")
    assert set(written) == {"a/IM1", "a/repeat-2/IM1", "t1.nii", "t1.bval", "repeat-2/t1.nii", "repeat-2/t1.bval"}
    assert (written["t1.bval"], written["repeat-2/t1.bval"]) == (b"1", b"2")


@pytest.mark.posix
@pytest.mark.parametrize(("ending", "code"), [("SIGTERM", 143), ("SIGHUP", 129), ("SIGKILL", -9)])
def test_an_ended_run_leaves_nothing_unpacked_beyond_the_next(tmp_path, scratch, ending, code):
    pack(("t1.nii", save_nifti(tmp_path / "t1.nii").read_bytes()))
    script = (
        "import os, signal, coil2coil.study.run as r; signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        f"r.run = lambda *_: os.kill(os.getpid(), {getattr(signal, ending)})\n"
    )
    command = [sys.executable, "-c", script + COMMAND[2], "denoise", "study.zip", "-o", "out"]
    assert subprocess.run(command, env=os.environ | {"TMPDIR": str(scratch)}).returncode == code
    assert any(scratch.rglob("t1.nii")) == (ending == "SIGKILL")
    denoise("t1.nii", "other.nii")
    assert not list(scratch.iterdir())


def test_a_folder_in_use_is_not_cleared():
    with private_folder() as folder:
        remove_abandoned_folders()
        assert folder.is_dir()
