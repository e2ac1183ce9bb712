import hashlib
import json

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


def test_a_gpu_gets_one_session_however_many_cores_there_are(monkeypatch):
    opened = []

    class Session(onnxruntime.InferenceSession):
        def __init__(self, content, options, providers, **settings):
            opened.append(providers)
            super().__init__(content, options)

    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr("coil2coil.denoising.model._provider", lambda device: "CPUExecutionProvider")
    model = load_model(threads=8, device="cuda")
    for cores in (1, 3, 8):
        model.graph(cores)
    assert len(opened) == 1
