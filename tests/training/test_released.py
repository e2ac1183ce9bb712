"""What a release wrote must open in every later one. The release's own code, from git, writes it here."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import coil2coil
from coil2coil.denoising.model import BUNDLED_MODEL
from coil2coil.training import migrations, run
from coil2coil.training.export import export, load_network
from coil2coil.training.networks import build_network

RELEASE = "ed36365"
TRAIN_UNTIL_A_CHECKPOINT = """
import functools, os, sys, coil2coil, coil2coil.training.run as run
assert coil2coil.__version__ == "0.2.0" and "inference" in os.listdir(coil2coil.__path__[0])
run.Plan = functools.partial(run.Plan, checkpoint_seconds=0)
runs = {"tuned": {}, "scratch": {"start": "scratch"}, "ssdn": {"method": "ssdn", "network": "ssdn-tiny"}}
for name, options in runs.items():
    def stop(*_):
        if os.path.exists(f"{name}.checkpoint"):
            raise KeyboardInterrupt
    try:
        layout = coil2coil.Layout(axes=("coil", "y", "x"), domain="images")
        coil2coil.train("scan.npy", f"{name}.onnx", epochs=1, layout=layout, progress=stop, **options)
    except KeyboardInterrupt:
        pass
coil2coil.train("scan.npy", "finished_ssdn.onnx", epochs=0.5, layout=layout, **runs["ssdn"])
"""
LAYOUT = coil2coil.Layout(axes=("coil", "y", "x"), domain="images")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder with the release's source, a scan, its cache, three stopped runs, and a finished one."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this copy of the project lacks commit {RELEASE}")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    disc = np.add.outer(*[np.arange(-32, 32) ** 2] * 2) < 500
    noise = np.random.default_rng(0).normal(0, 5, (2, 4, 64, 64))
    np.save(folder / "scan.npy", np.multiply.outer([40, 30j, -50, 20 + 20j], disc) + noise[0] + 1j * noise[1])
    environment = os.environ | {"PYTHONPATH": "src"}
    subprocess.run([sys.executable, "-c", TRAIN_UNTIL_A_CHECKPOINT], cwd=folder, env=environment, check=True)
    return folder


@pytest.mark.parametrize(("name", "start"), [("tuned", None), ("scratch", "scratch")])
def test_its_checkpoint_resumes(released, name, start):
    arguments, steps = (released / "scan.npy", released / f"{name}.onnx"), []
    with pytest.raises(coil2coil.InputError, match="other data or settings"):
        coil2coil.train(*arguments, start=start, epochs=1, layout=LAYOUT, batch_size=7)
    coil2coil.train(*arguments, start=start, epochs=1, layout=LAYOUT, progress=lambda text, _: steps.append(text))
    assert next(text for text in steps if text.startswith("training")).startswith("training, step 2,")


def test_its_ssdn_checkpoint_resumes_as_ssdn_local_however_often_it_is_stopped(released, monkeypatch):
    def stop(text, share):
        if text.startswith("training"):
            steps.append(text)
            raise KeyboardInterrupt

    monkeypatch.setattr(run, "TrainingConfig", partial(run.TrainingConfig, n_validations=1, checkpoint_seconds=0))
    options = {"method": "ssdn", "network": "ssdn-tiny", "epochs": 2, "layout": LAYOUT}
    train, steps = partial(coil2coil.train, released / "scan.npy", released / "ssdn.onnx", **options), []
    with pytest.raises(KeyboardInterrupt):
        train(progress=stop)
    assert steps[0].startswith("training, step 2,")
    assert coil2coil.load_model(train().model).info.card["method"] == "ssdn-local"


def test_its_ssdn_model_reloads_as_it_runs_and_is_fine_tuned_as_ssdn_local(released, tmp_path):
    stored, noisy = released / "finished_ssdn.onnx", np.random.default_rng(0).normal(100, 10, (64, 64))
    (again := tmp_path / "again.onnx").write_bytes(export(load_network(stored)[0], "scale", {}))
    np.testing.assert_allclose(*(coil2coil.denoise(noisy, model=model) for model in (stored, again)), atol=0.01)
    options = {"method": "ssdn", "start": stored, "epochs": 0.5, "layout": LAYOUT}
    tuned = coil2coil.train(released / "scan.npy", tmp_path / "tuned.onnx", **options).model
    assert coil2coil.load_model(tuned).info.card["method"] == "ssdn-local"


@pytest.mark.parametrize(
    ("stored", "wanted", "is_same"),
    [("c2c", "c2c", True), (None, None, True), ("ssdn", "ssdn-local", True), ("ssdn", "ssdn", False)],
)
def test_format_2_knows_ssdn_local_by_its_former_name(stored, wanted, is_same):
    assert migrations.is_same_run({"format_version": 2, "run": {"method": stored}}, {"method": wanted}) == is_same


def test_its_model_denoises_and_can_be_trained_further(released):
    path = released / "src/coil2coil/inference/bundled.onnx"
    noisy = np.random.default_rng(0).normal(100, 10, (64, 64))
    assert coil2coil.denoise(noisy, model=path).std() < 2
    with pytest.raises(coil2coil.InputError, match="no noise map"):
        coil2coil.denoise(noisy, model=path, noise_map=True)
    assert load_network(path)[1].card["parameters"] == 281378


def test_a_model_with_the_first_line_finder_reloads_whole(tmp_path):
    shown = ["git", "show", "5bda052:src/coil2coil/denoising/bundled.onnx"]
    stored = subprocess.run(shown, cwd=Path(__file__).parents[2], capture_output=True)
    if stored.returncode:
        pytest.skip("this copy of the project lacks release 0.4.0")
    (path := tmp_path / "old.onnx").write_bytes(stored.stdout)
    network, info = load_network(path)
    assert sum(weight.numel() for weight in network.parameters()) == info.card["parameters"]
    (again := tmp_path / "again.onnx").write_bytes(export(network, "scale", {}))
    noisy = np.random.default_rng(0).normal(1000, 10, (64, 64)) + 30 * np.eye(64)
    np.testing.assert_allclose(*(coil2coil.denoise(noisy, model=model) for model in (path, again)), atol=0.5)


def test_a_run_resumes_after_the_bundled_model_has_changed(site, cache, tmp_path, monkeypatch):
    def stop(text, share):
        if (tmp_path / "m.checkpoint").exists():
            raise KeyboardInterrupt

    options = {"cache": cache, "epochs": 1, "batch_size": 60}
    monkeypatch.setattr(run, "TrainingConfig", partial(run.TrainingConfig, n_validations=1, checkpoint_seconds=0))
    with pytest.raises(KeyboardInterrupt):
        coil2coil.train(site, tmp_path / "m.onnx", progress=stop, **options)
    began_from = coil2coil.load_model().sha256[:12]
    (later := tmp_path / "later.onnx").write_bytes(export(build_network("unet", {"widths": [8, 8, 8]}), "scale", {}))
    monkeypatch.setattr("coil2coil.training.options.BUNDLED_MODEL", later)
    teachers, with_replay = [], run.with_replay
    monkeypatch.setattr(run, "with_replay", lambda *args: teachers.append(args[1]) or with_replay(*args))
    result = coil2coil.train(site, tmp_path / "m.onnx", **options)
    (teacher,) = teachers
    torch.testing.assert_close(teacher.state_dict(), load_network(BUNDLED_MODEL, for_training=True)[0].state_dict())
    assert began_from in coil2coil.load_model(result.model).info.card["started_from"]
