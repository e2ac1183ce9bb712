import json

import numpy as np
import pytest
from scans import acquisition, blur_as_the_model, lines, mrd_xml, noise, phantom, run, write_mrd


@pytest.fixture
def raw(tmp_path):
    np.save(tmp_path / "scan.npy", phantom(4, snr=6).kspace)
    return tmp_path / "scan.npy"


def test_one_file_and_one_model_give_one_object(raw, monkeypatch):
    blur_as_the_model(monkeypatch)
    result = json.loads(run("evaluate", raw, "--json"))
    assert result["gain_db"] > 1
    assert 0 < result["gain_db_error"] < 3
    assert f"{result['gain_db']:.2f} ± " in run("evaluate", raw)


def test_models_are_compared_on_the_same_noise(raw, monkeypatch):
    from coil2coil.denoising.model import load_model

    bundled = load_model()
    monkeypatch.setattr("coil2coil.denoising.model.load_model", lambda path: bundled)
    first, second = json.loads(run("evaluate", raw, "--model", "bundled", "--model", "own.onnx", "--json"))
    assert (first["model"], second["model"], first["gain_db"]) == ("bundled", "own.onnx", second["gain_db"])


def test_what_cannot_be_scored_fails(raw, tmp_path):
    np.save(tmp_path / "single.npy", phantom(1).kspace)
    assert "single.npy: it has one coil" in run("evaluate", tmp_path / "single.npy", fails=True)
    assert "no volume 1" in run("evaluate", raw, "--volume", 1, fails=True)
    assert f"skipped {tmp_path / 'single.npy'}: it has one coil" in run("evaluate", tmp_path, fails=True)


def test_a_noise_scan_that_was_set_aside_is_announced(tmp_path):
    case = phantom(4, snr=6)
    loud = noise(9 * case.covariance, (1024,), np.random.default_rng(0))
    write_mrd(
        tmp_path / "scan.h5",
        [acquisition(loud, flags=["NOISE_MEASUREMENT"]), *lines(case.kspace)],
        mrd_xml((64, 64, 1)),
    )
    assert "the data do not match the noise scan" in run("evaluate", tmp_path / "scan.h5", stream="err")
