from functools import partial

import numpy as np
import pytest
from exports import save_nifti
from repeats import acquire, anatomy, series
from scans import run
from scipy import ndimage

import coil2coil
from coil2coil.training import run as runs
from coil2coil.training.data.cache import prepare_scans
from coil2coil.training.data.split import split_repeats
from coil2coil.training.methods import build_method


def test_labels_from_drifting_repeats_are_sharp_and_have_no_floor(tmp_path):
    """A network converges to the label's mean, so this is what it can learn. The ventricle's floor is 4.8."""
    truths = [anatomy((6, 64, 64), shift=(0, drift, drift)) for drift in (0, 0.5)]
    volumes = [acquire(truth, seed) for seed, truth in enumerate(truths)]
    scans = prepare_scans([volume.T for volume in volumes], tmp_path, repeats=True).scans
    method = build_method("repeats", complex=False)
    for scan, truth, volume in zip(scans, truths, volumes, strict=True):
        examples = [method.example(scan, index, None) for index in range(6)]
        stacks = (np.concatenate([getattr(one, name) for one in examples]) for name in ("input", "label", "weight"))
        input, label, mask = (stack[:, ::-1, ::-1][::-1] for stack in stacks)
        np.testing.assert_array_equal(input, volume)
        fine, true_fine = ((one - ndimage.gaussian_filter(one, (0, 1, 1)))[mask] for one in (label, truth))
        assert fine @ true_fine / (true_fine @ true_fine) == pytest.approx(1, abs=0.03)
        ventricle = ndimage.binary_fill_holes(truth > 50, np.ones((1, 3, 3))) & (truth < 15)
        assert abs((label - truth)[ventricle].mean()) < 0.5 * (volume - truth)[ventricle].mean()


def test_no_repeat_of_a_held_out_slice_is_trained_on(tmp_path):
    scans = prepare_scans([series(3, shape=(5, 64, 64)), series(2, seed=1)], tmp_path, repeats=True).scans
    parts = split_repeats(scans, np.random.default_rng(0))
    training, held_out = (
        {(part.scan.source, index) for part in side for index in part.indices}
        for side in (parts.training, parts.held_out)
    )
    assert (len(training), len(held_out), len(training | held_out)) == (7, 2, 9)


def test_fine_tuning_on_repeats_lowers_the_true_error(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "TrainingConfig", partial(runs.TrainingConfig, n_validations=1))
    path = save_nifti(tmp_path / "scan.nii", series(2, shape=(5, 64, 64)))
    said = run("train", path, "--repeats", "-o", tmp_path / "m.onnx", "--epochs", 1, "--batch-size", 8)
    assert "split by slice" in said
    truth = anatomy((5, 64, 64)).T
    noisy = acquire(truth, 99)
    bundled, tuned = (
        np.mean((coil2coil.denoise(noisy, voxel_size=(1, 1, 3), model=model) - truth)[truth > 5] ** 2)
        for model in (None, tmp_path / "m.onnx")
    )
    assert tuned < 0.97 * bundled


def test_repeats_are_a_method_of_their_own(tmp_path):
    said = run("train", tmp_path, "--repeats", "--method", "c2c", "-o", tmp_path / "m.onnx", fails=True)
    assert "leave out --method" in said
