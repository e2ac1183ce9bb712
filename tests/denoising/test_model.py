import hashlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from scans import run

from coil2coil.denoising.info import FORMAT_VERSION
from coil2coil.denoising.model import BUNDLED_MODEL, load_model
from coil2coil.errors import InputError


def with_metadata(path, change):
    model = onnx.load(BUNDLED_MODEL)
    fields = json.loads(model.metadata_props[0].value)
    model.metadata_props[0].value = json.dumps(change(fields))
    onnx.save(model, path)
    return path


def test_version_names_the_model():
    assert hashlib.sha256(BUNDLED_MODEL.read_bytes()).hexdigest()[:12] in run("--version")


@pytest.mark.parametrize("content", [b"", b"not a model", BUNDLED_MODEL.read_bytes()[:5000]], ids=len)
def test_a_broken_file_is_named(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"m\.onnx is damaged"):
        load_model(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda fields: {**fields, "format_version": FORMAT_VERSION + 1}, "upgrade"),
        (lambda fields: {}, "no valid coil2coil card"),
        (lambda fields: [], "no valid coil2coil card"),
        (lambda fields: {**fields, "size_multiple": 0}, "no valid coil2coil card"),
        (lambda fields: {**fields, "normalisation": "other"}, "no valid coil2coil card"),
        (lambda fields: {**fields, "neighbours": 1}, "does not fit its card"),
    ],
)
def test_a_wrong_card_is_named(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        load_model(with_metadata(tmp_path / "m.onnx", change))


def test_a_cards_text_cannot_steer_the_terminal(tmp_path):
    path = with_metadata(tmp_path / "m.onnx", lambda fields: {**fields, "card": {"note": "a\x1b[2J\nb"}})
    assert load_model(path).describe().endswith("a[2Jb")


@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="the GPU build is installed"
)
def test_cuda_without_a_gpu_says_how_to_get_it():
    with pytest.raises(InputError, match="onnxruntime-gpu"):
        load_model(device="cuda")


def test_a_whole_number_may_be_written_as_a_float(tmp_path):
    model = load_model(with_metadata(tmp_path / "m.onnx", lambda fields: {**fields, "neighbours": 3.0}))
    assert repr(model.info.neighbours) == "3"


def test_weights_outside_the_file_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.load(BUNDLED_MODEL), "m.onnx", save_as_external_data=True, location="weights")
    with pytest.raises(InputError, match="weights in another file"):
        load_model("m.onnx")


@pytest.mark.parametrize(("device", "n_sessions"), [("cpu", 3), ("cuda", 1)])
def test_calls_side_by_side_get_a_session_each_on_the_cpu_and_share_one_on_a_gpu(monkeypatch, device, n_sessions):
    opened, all_running = [], threading.Barrier(3)

    class Session(onnxruntime.InferenceSession):
        def __init__(self, content, options, providers, **settings):
            opened.append(providers)
            super().__init__(content, options)

        def run(self, *arguments):
            all_running.wait(timeout=60)
            return super().run(*arguments)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr("coil2coil.denoising.model._provider", lambda device: "CPUExecutionProvider")
    model = load_model(threads=8, device=device)
    image = np.random.default_rng(0).random((1, model.info.n_channels, 16, 16), np.float32)
    cores = [1, 1, 1] if device == "cpu" else [1, 3, 8]
    with ThreadPoolExecutor(3) as pool:
        outputs = list(pool.map(lambda n: model.graph(n)({"input": image})["output"], 2 * cores))
    assert len(opened) == n_sessions  # the second three calls have reused them
    assert all(np.array_equal(output, outputs[0]) for output in outputs)
