"""The recipes in examples/, run as a user would."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from exports import contents, phantom, save_nifti, voxels

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[1] / "examples"
TRUTH = phantom().T


def start(folder, *command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HOME": str(folder), "NO_ET": "1", "NIPYPE_NO_ET": "1"} | variables
    return subprocess.Popen(command, cwd=folder, env=environment)


def is_denoised(path):
    return (voxels(path) - TRUTH)[TRUTH > 0].std() < 20


def test_snakemake(tmp_path):
    save_nifti(tmp_path / "scans/a b.nii.gz")
    assert start(tmp_path, "snakemake", "--cores", "1", "-s", EXAMPLES / "Snakefile", "--quiet").wait() == 0
    assert is_denoised(tmp_path / "denoised/a b.nii.gz")


def test_nipype(tmp_path):
    assert (
        start(tmp_path, "python", EXAMPLES / "nipype_node.py", save_nifti(tmp_path / "t1.nii.gz"), "work").wait() == 0
    )
    assert is_denoised(tmp_path / "work/preprocess/denoise/t1_denoised.nii.gz")


@pytest.mark.posix
def test_the_tasks_of_an_array_fill_one_data_set(tmp_path):
    for label in "ab":
        save_nifti(tmp_path / f"in/sub-{label}/anat/sub-{label}_T1w.nii")
    for name in ("dataset_description.json", "README"):
        (tmp_path / "in" / name).write_text("{}")
    tasks = [start(tmp_path, "bash", EXAMPLES / "slurm_array.sh", "in", "out", SLURM_ARRAY_TASK_ID=n) for n in "01"]
    assert [task.wait() for task in tasks] == [0, 0]
    assert set(contents(tmp_path / "out")) > set(contents(tmp_path / "in"))
    assert is_denoised(tmp_path / "out/sub-b/anat/sub-b_T1w.nii")
