import subprocess
import sys

import nibabel
from matplotlib.image import imread
from scans import run


def test_the_demo_leaves_a_picture_and_can_be_run_again(tmp_path):
    said = run("demo", "-o", tmp_path)
    assert float(said.split(" dB")[0].split()[-1]) > 6
    assert imread(tmp_path / "demo.png").std() > 0.1
    assert nibabel.load(tmp_path / "denoised.nii").shape == nibabel.load(tmp_path / "noisy.nii").shape
    assert run("demo", "-o", tmp_path) == said


def test_the_demo_replaces_no_other_file(tmp_path):
    (tmp_path / "noisy.nii").write_text("mine")
    assert "--overwrite" in run("demo", "-o", tmp_path, fails=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_start_up_imports_nothing_slow():
    code = "import sys, coil2coil.cli.main; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "scipy", "onnxruntime", "matplotlib", "pydicom", "nibabel", "h5py"} & set(modules)
