"""The one command that builds the bundled model, at a tiny length on generated heads."""

import hashlib
import json

import nibabel
import numpy as np
import pytest

from coil2coil.denoising.model import load_model
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.training.data.simulated_patches import Sampling
from coil2coil.training.distributed import launch
from experiments.bundled import build, data
from experiments.bundled.stages import EXACT_SPOTS, Stage

SAMPLING = Sampling(side=32, pool=2)
STAGES = [
    Stage("first", 2, 1e-3, 1e-3, sampling=SAMPLING),
    Stage("second", 2, 1e-3, 1e-3, adjacent_depth=2, sampling=SAMPLING, spots=EXACT_SPOTS),
]


@pytest.fixture
def manifest(tmp_path):
    entries = []
    for seed, use in enumerate(("training", "validation")):
        path = tmp_path / f"{use}.nii"
        head = head_phantom(8, 64, seed) + 0.03 * np.random.default_rng(seed).random((8, 64, 64), np.float32)
        nibabel.save(nibabel.Nifti1Image(np.moveaxis(head, 0, 2), np.diag([1, 1, 3, 1])), path)
        entries.append({"file": path.name, "use": use, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()})
    (tmp_path / "manifest.json").write_text(json.dumps(entries))
    return tmp_path / "manifest.json"


@pytest.mark.slow
def test_it_builds_from_scratch_and_a_stopped_build_ends_in_the_same_model(manifest, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "BATCH", 3)
    monkeypatch.setattr(build, "VALIDATION_BATCHES", 1)
    run = build.Build(launch("cpu"), data.checked_files(tmp_path, manifest), tmp_path / "run", compile=False)
    run.run(STAGES, finder_steps=2)
    unbroken = load_model(run.folder / "bundled.onnx")
    assert (unbroken.info.card["started_from"], unbroken.info.slices_per_pass) == ("scratch", 3)

    for name in "first.checkpoint", "second.onnx", "second.checkpoint", "line_finder.safetensors", "bundled.onnx":
        (run.folder / name).unlink()
    run.run(STAGES, finder_steps=2)
    assert load_model(run.folder / "bundled.onnx").sha256 == unbroken.sha256


def test_a_file_that_differs_from_the_manifest_stops_the_build(manifest, tmp_path):
    (tmp_path / "training.nii").write_bytes(b"another scan")
    with pytest.raises(SystemExit, match=r"training\.nii"):
        data.checked_files(tmp_path, manifest)


def test_the_manifest_credits_every_file_and_holds_nothing_that_is_scored():
    entries = json.loads(data.MANIFEST.read_text())
    assert all(entry["address"].startswith("https://") and entry["licence"] and entry["credit"] for entry in entries)
    files = {entry["file"] for entry in entries}
    raw = {file for file in files if not file.startswith("anatomy/train/")}
    assert raw == {"raw/brain_7ch_images.npz", "raw/phantom_32ch.dat"}
    assert "anatomy/train/epi_bold_forrest.nii.gz" not in files
