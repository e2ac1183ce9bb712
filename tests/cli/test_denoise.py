import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from exports import COMMAND, contents, denoise, phantom, refusal, save_nifti, save_series

import coil2coil
from coil2coil.cli.flag_names import with_flags


@pytest.mark.parametrize(
    ("source", "output", "options", "cause"),
    [
        ("missing.nii", "out.nii", [], "does not exist"),
        ("in.nii", "out.png", [], ".nii or .nii.gz"),
        ("series/0.dcm", "out.nii", [], "dcm2niix"),
        ("series", "out.nii", [], "must be a folder"),
        ("in.nii", "out.nii", ["--strength", 2], "between 0 and 1"),
        ("in.nii", "out.nii", ["--report", "report.txt"], ".html"),
        ("in.nii", "in.nii/out.nii", [], "check the input and the output"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(tmp_path, monkeypatch, source, output, options, cause):
    monkeypatch.chdir(tmp_path)
    save_nifti(tmp_path / "in.nii")
    save_series(tmp_path / "series")
    before = contents(tmp_path)
    assert cause in refusal(source, output, *options)
    assert contents(tmp_path) == before


def test_nothing_to_denoise_is_not_a_success(tmp_path):
    (tmp_path / "in").mkdir()
    assert "nothing to denoise" in refusal(tmp_path / "in", tmp_path / "out", code=3)
    assert denoise(save_series(tmp_path / "in"), tmp_path / "out", "--include", 99, "--json", code=3).reasons


def test_a_dicomdir_stands_for_its_folder(tmp_path):
    save_series(tmp_path / "cd/DICOM")
    (tmp_path / "cd/DICOMDIR").touch()
    denoise(tmp_path / "cd/DICOMDIR", tmp_path / "out")
    assert len(contents(tmp_path / "out/DICOM")) == 4


def test_a_terminal_gets_a_progress_bar(tmp_path):
    ours, theirs = pty.openpty()
    command = [*COMMAND, save_series(tmp_path / "in"), "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"}) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
    assert process.returncode == 0
    assert b"Denoising" in shown
    assert b"4/4" in shown


def test_one_dicom_slice_loads_no_slow_library(tmp_path):
    listing = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    source = save_series(tmp_path / "in") / "0.dcm"
    command = [sys.executable, "-c", listing + COMMAND[2], "denoise", source, "-o", tmp_path / "out.dcm"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"scipy", "matplotlib", "nibabel", "h5py", "jinja2", "torch"}.intersection(modules)


def test_a_raw_file_is_handed_on(tmp_path):
    rng = np.random.default_rng(0)
    coils = phantom((1, 48, 48)) * np.exp(1j * np.arange(4))[:, None, None] + rng.normal(0, 20, (4, 48, 96)).view(
        complex
    )
    np.save(tmp_path / "coils.npy", coils)
    arguments = (tmp_path / "coils.npy", f"{tmp_path}/out/", "--axes", "coil,x,y", "--domain", "images")
    for status in ("denoised", "already_done"):
        (file,) = denoise(*arguments, "--json").summary["files"]
        assert (file["output"], file["status"]) == ("coils.nii.gz", status)


def test_output_in_a_narrow_encoding_takes_any_description(tmp_path):
    source = save_series(tmp_path / "in", SpecificCharacterSet="ISO_IR 192", SeriesDescription="头部")
    command = [*COMMAND, source, "-o", tmp_path / "out", "--dry-run"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert rb"\u5934\u90e8" in done.stdout


def test_only_the_command_line_speaks_of_flags():
    package = Path(coil2coil.__file__).parent
    library = [path for path in package.rglob("*.py") if path.parent.name != "cli"]
    assert package / "study/plan.py" in library
    assert [path.name for path in library if re.search(r"(?<![\w-])--[a-z]", path.read_text())] == []
    message = 'use `overwrite=True`, `start` or `axes=("x", "y")`, as `coil2coil train` does'
    assert with_flags(message) == "use --overwrite, --from or --axes x,y, as `coil2coil train` does"
