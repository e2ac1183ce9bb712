"""The worked examples and the recipes in examples/, run as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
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


def run_example(name, folder, *arguments):
    """Run a worked example, and return the numbers on each line that it prints."""
    command = [sys.executable, EXAMPLES / f"{name}.py", folder, *arguments]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, encoding="utf-8").stdout
    assert (folder / f"{name.replace('_', '-')}.png").read_bytes().startswith(b"\x89PNG")
    return [[float(number) for number in re.findall(r"-?\d+\.\d+", line)] for line in printed.splitlines()]


def test_the_structural_example_finds_the_noise_level_and_removes_noise(tmp_path):
    (sigma,), (gain_db,) = run_example("structural_scan", tmp_path)
    assert sigma == pytest.approx(0.1, rel=0.1)
    assert gain_db > 8


def test_the_diffusion_example_brings_fa_nearer_to_the_truth(tmp_path):
    (noisy_error,), (denoised_error,), _ = run_example("diffusion_to_fa", tmp_path)
    assert denoised_error < 0.7 * noisy_error
    # Pure white matter has eigenvalues of 1.6, 0.4 and 0.4 µm²/ms, and so an FA of √½.
    assert np.max(nibabel.load(tmp_path / "truth_FA.nii.gz").get_fdata()) == pytest.approx(0.5**0.5, abs=1e-3)


def test_the_fine_tuning_example_gives_a_model_that_evaluate_scores_rightly(tmp_path):
    (_, _, bundled_gain), (estimate, error_bar, gain) = run_example("fine_tuning", tmp_path, "1")
    assert gain > max(1, bundled_gain - 0.2)
    assert estimate == pytest.approx(gain, abs=3 * error_bar)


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
