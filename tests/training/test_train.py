import itertools
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from scans import phantom, run

import coil2coil
from coil2coil.coils.training_pairs import paper_pair
from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.model import BUNDLED_MODEL
from coil2coil.denoising.stack import denoise_stack
from coil2coil.errors import InputError
from coil2coil.series.series import Series, Volume
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.training import optimisation, replay
from coil2coil.training import run as runs
from coil2coil.training.export import load_network
from coil2coil.training.loop import TrainingConfig
from coil2coil.training.methods import build_method
from coil2coil.training.methods.c2c_null import C2CNull
from coil2coil.training.networks.choices import NETWORK_CHOICES, NetworkChoice
from coil2coil.training.networks.unet import BUNDLED_SHAPE
from coil2coil.training.options import TrainingOptions
from coil2coil.training.starting_point import starting_point

SMALL = {"widths": [8, 8, 8], "down_blocks": [1, 0, 0], "up_blocks": [1, 0]}


@pytest.fixture
def train(site, cache, tmp_path, monkeypatch):
    """Trains a U-Net small enough to learn something in seconds."""
    monkeypatch.setitem(NETWORK_CHOICES, "unet", NetworkChoice("unet", SMALL))
    monkeypatch.setattr(runs, "TrainingConfig", partial(TrainingConfig, n_validations=2, checkpoint_seconds=0))
    return lambda name="m.onnx", **options: coil2coil.train(site, tmp_path / name, cache=cache, **options)


def weights(path):
    return load_network(path, for_training=True)[0].state_dict()


@pytest.mark.parametrize("method", ["c2c", "c2c-null"])
def test_training_from_scratch_lowers_the_true_error(train, prepared, method):
    result = train(method=method, start="scratch", epochs=7, batch_size=4)
    clean, noisy = prepared[0].clean(2), prepared[0].second(2)
    error = coil2coil.denoise(noisy, model=result.model) - clean
    assert error[clean > 0.3].std() < 0.9 * (noisy - clean)[clean > 0.3].std()
    assert result.gain_db > result.start_gain_db + 1
    assert sorted(path.name for path in result.model.parent.iterdir()) == ["m.loss.png", "m.onnx"]
    assert ["method:", method] in [line.split() for line in run("inspect", result.model).splitlines()]


def test_a_unet_from_scratch_learns_the_noise_level_and_denoises_a_series_jointly(train, monkeypatch):
    monkeypatch.setitem(NETWORK_CHOICES, "unet", NetworkChoice("unet", SMALL | {"gives_noise": True}))
    denoiser = Denoiser(coil2coil.load_model(train(start="scratch", epochs=4, batch_size=4).model))
    clean, sigma = np.pad(head_phantom(3, 64, seed=1), [(0, 0), (8, 8), (8, 8)]), 0.1
    noise = np.random.default_rng(0).normal(0, sigma, (2, 6, *clean.shape))
    noisy, tissue = np.hypot(clean + noise[0], noise[1]).astype(np.float32), clean > 0.3
    series = Series(clean.shape, [Volume()] * 6, noisy.__getitem__, np.eye(3))
    joint, alone = (next(replace(denoiser, separately=apart)(series, noise_map=True)) for apart in (False, True))
    assert np.median(alone.noise[tissue]) == pytest.approx(sigma, rel=0.15)
    assert joint.is_joint
    assert (joint.image - clean)[tissue].std() < min(0.7 * sigma, 1.05 * (alone.image - clean)[tissue].std())


@pytest.mark.parametrize(("name", "is_optimal"), [("c2c-null", True), ("c2c", True), ("n2cl", True), ("n2n", False)])
def test_an_examples_noise_level_is_that_of_its_input(prepared, name, is_optimal):
    method, scan, errors = build_method(name, complex=False), prepared[0], []
    method.gives_noise, method.combines_optimally = True, is_optimal
    for index in range(scan.n_slices):
        example, clean = method.example(scan, index, np.random.default_rng(1)), scan.clean(index)
        shading = paper_pair(scan.slice(index), np.random.default_rng(1)).input_sensitivity if name == "c2c" else 1
        errors.append(((example.input[0] - shading * clean) / example.noise[0])[clean > 0.5])
    assert np.concatenate(errors).std() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(("method", "gives_noise"), [("c2c-null", True), ("c2c", True), ("repeats", False)])
def test_a_unet_from_scratch_has_the_bundled_shape(method, gives_noise):
    network = starting_point(TrainingOptions(method, start="scratch"), has_neighbours=True).network
    assert BUNDLED_SHAPE.items() <= network.config.items()
    assert network.gives_noise == gives_noise


def test_a_complex_model_lowers_the_phase_error(train):
    model = coil2coil.load_model(train(complex=True, epochs=4, batch_size=4).model)
    scan = phantom(snr=6, correlation=0)
    truth, noisy = (np.sum(scan.maps.conj() * images, 0) for images in (scan.clean, scan.images))
    before, after = (
        np.angle(x * truth.conj())[scan.truth > 0.5] for x in (noisy, denoise_stack(noisy[None], model)[0])
    )
    assert after.std() < 0.75 * before.std()
    with pytest.raises(InputError, match="needs complex images"):
        coil2coil.denoise(np.abs(noisy), model=model)


def test_fine_tuning_that_does_harm_hands_back_its_start(train, monkeypatch):
    monkeypatch.setattr(C2CNull, "loss", lambda _, network, batch: network(batch["input"]).mean())
    result = train(epochs=1, batch_size=40, learning_rate=0.05)
    assert result.kept_start
    torch.testing.assert_close(weights(result.model), weights(BUNDLED_MODEL), atol=0, rtol=0)


def test_a_stopped_run_ends_as_an_unbroken_one(train, tmp_path):
    def stop(text, share):
        if text.startswith("training") and share > 0.5:
            raise KeyboardInterrupt

    options = {"start": "scratch", "epochs": 1, "batch_size": 16}
    with pytest.raises(KeyboardInterrupt):
        train(**options, progress=stop)
    assert not (tmp_path / "m.onnx").exists()
    (half_written := tmp_path / ".m.checkpoint.0a1b2c3d.partial").touch()
    with pytest.raises(InputError, match="other data or settings"):
        train(**options, seed=1)
    shares = []
    resumed = train(**options, progress=lambda text, share: shares.append(share))
    assert min(shares) > 0.5
    assert not half_written.exists()
    torch.testing.assert_close(weights(resumed.model), weights(train("whole.onnx", **options).model), atol=1e-6, rtol=0)


def test_fine_tuning_keeps_what_the_site_does_not_teach(train, monkeypatch):
    """A site whose labels are its inputs teaches to leave noise in. Flat tissue, which it lacks, must not follow."""

    def keep_the_noise(_, network, batch):
        centre = batch["input"][:, batch["input"].shape[1] // 2, None]
        return ((network(batch["input"]) - centre) ** 2 * batch["weight"]).mean()

    monkeypatch.setattr(C2CNull, "loss", keep_the_noise)
    noisy = (1 + 0.1 * np.random.default_rng(0).normal(size=(64, 64))).astype(np.float32)
    gains = itertools.count()
    monkeypatch.setattr(runs.Validation, "gain", lambda *_: next(gains))
    drifts = []
    for weight in replay.WEIGHT, 0:
        monkeypatch.setattr(replay, "WEIGHT", weight)
        model = train(f"{weight}.onnx", epochs=0.6, batch_size=4, learning_rate=2e-3).model
        drifts.append(np.std(coil2coil.denoise(noisy, model=model) - coil2coil.denoise(noisy)))
    assert drifts[0] < 0.3 * drifts[1]


def test_the_papers_preset():
    options = TrainingOptions(preset="paper")
    start = starting_point(options, has_neighbours=True)
    assert (options.method_name, start.origin, start.normalisation) == ("c2c", "scratch", "standardise")
    published = {"kernel": 5, "layers": 18, "features": 64, "batch_norm": True, "smooth_skip": False}
    assert start.network.config == {"neighbours": 0, "complex": False, **published}
    assert start.network.layers[2].weight.var().item() == pytest.approx(2 / (2 * 64 * 25), rel=0.05)  # Xavier
    assert type(optimisation.build_optimiser(options, start.network)) is torch.optim.Adam
    assert [optimisation.learning_rate(options, 10, step, 0) for step in (9, 25)] == pytest.approx(
        [1e-4, 1e-4 * 0.87**2]
    )
    assert (start.batching(options).batch_size, start.batching(options).patch) == (8, None)


@pytest.mark.parametrize(
    ("choices", "start"),
    [({}, BUNDLED_MODEL), ({"method": "c2c"}, None), ({"start": "scratch"}, None), ({"network": "dncnn3"}, None)],
)
def test_only_the_default_method_starts_from_the_bundled_model(choices, start):
    assert TrainingOptions(**choices).start_file == start


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "magic"], "unknown method"),
        (["--minutes", "0"], "above 0"),
        (["--from", "absent.onnx"], "does not exist"),
        (["--method", "c2c", "--complex"], "magnitudes only"),
        (["--from", BUNDLED_MODEL, "--complex"], "is a magnitude model"),
        (["--device", "abacus"], "unknown device"),
    ],
)
def test_bad_options_leave_nothing(site, tmp_path, options, cause):
    assert cause in run("train", site, "-o", tmp_path / "m.onnx", *options, fails=True)
    assert not list(tmp_path.iterdir())


def test_an_unreadable_file_is_named_and_skipped(site, cache, tmp_path, caplog):
    (tmp_path / "cut.h5").write_bytes(next(site.glob("*.h5")).read_bytes()[:3000])
    said = run("train", site, tmp_path / "cut.h5", "-o", tmp_path / "m.onnx", "--minutes", 0.001, "--cache", cache)
    assert "Held-out gain (split by scan)" in said
    assert f"skipped {tmp_path / 'cut.h5'}" in caplog.text


def test_one_coil_is_refused(tmp_path):
    np.save(tmp_path / "one.npy", phantom().images[:1])
    assert "it has one coil" in run("train", tmp_path / "one.npy", "-o", tmp_path / "out" / "m.onnx", fails=True)
    assert not (tmp_path / "out").exists()


def test_an_existing_model_is_kept(site, tmp_path):
    (tmp_path / "m.onnx").write_text("mine")
    assert "--overwrite" in run("train", site, "-o", tmp_path / "m.onnx", fails=True)
    assert (tmp_path / "m.onnx").read_text() == "mine"


def test_without_the_extra_the_remedy_is_named(site, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning_fabric", None)
    assert ".[train]" in run("train", site, "-o", tmp_path / "m.onnx", fails=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_is_used_where_there_is_one(train):
    result = train(start="scratch", epochs=3, batch_size=4)
    assert coil2coil.load_model(result.model).info.card["training"].endswith("cuda")
    assert result.gain_db > result.start_gain_db + 1
