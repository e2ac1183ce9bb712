"""What defines each baseline."""

import shutil
from functools import partial

import numpy as np
import pytest
import torch
from scans import run
from scipy import fft, stats

import coil2coil
from coil2coil.coils.compressed_sensing import reconstruct, undersample
from coil2coil.denoising.model import BUNDLED_MODEL, open_model
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.training import run as runs
from coil2coil.training.data.batches import Batches
from coil2coil.training.data.examples import Example
from coil2coil.training.data.split import ScanPart
from coil2coil.training.export import export, load_network
from coil2coil.training.loop import TrainingConfig
from coil2coil.training.methods import build_method
from coil2coil.training.networks import build_network
from coil2coil.training.networks.choices import NETWORK_CHOICES, NetworkChoice
from coil2coil.training.options import TrainingOptions
from coil2coil.training.soap import Soap
from coil2coil.training.starting_point import starting_point

BASELINES = ["n2cl", "n2n", "n2v", "n2self", "n2same", "n2n-cs", "ssdn-local"]
method = partial(build_method, complex=False)


def hidden(name, images, step=0):
    images = images.astype(np.float32)
    return method(name).mask_pixels(Example(images, images, np.ones_like(images)), step, np.random.default_rng(step))


def numbered(*shape):
    return np.arange(np.prod(shape)).reshape(shape)


def test_n2v_scores_only_pixels_that_it_took_from_a_neighbour():
    batch = hidden("n2v", numbered(200, 1, 10, 15))
    np.testing.assert_array_equal(batch.input != batch.label, batch.weight > 0)
    assert (batch.weight.reshape(200, 2, 5, 3, 5).sum((2, 4)) == 1).all()
    source, target = (
        np.unravel_index(a[batch.weight > 0].astype(int), (200, 10, 15)) for a in (batch.input, batch.label)
    )
    moves = set(map(tuple, np.subtract(source, target).T))
    assert moves == {(0, down, across) for down in range(-2, 3) for across in range(-2, 3)} - {(0, 0, 0)}


def test_n2self_hides_each_pixel_once_in_16_steps_and_leaks_none():
    images = np.random.default_rng(0).random((1, 1, 9, 10))
    batches = [hidden("n2self", images, step) for step in range(16)]
    assert (sum(batch.weight for batch in batches) == 1).all()
    for step, batch in enumerate(batches):
        np.testing.assert_array_equal(hidden("n2self", images + 100 * batch.weight, step).input, batch.input)
    assert batches[0].input[0, 0, 0, 0] == pytest.approx(images[0, 0, [0, 1, 1], [1, 0, 1]].mean())
    assert batches[0].input[0, 0, 4, 4] == pytest.approx((images[0, 0, 3:6, 3:6].sum() - images[0, 0, 4, 4]) / 8)


def test_n2same_has_the_root_and_no_detached_branch():
    batch = hidden("n2same", np.ones((40, 1, 35, 35)))
    fill = batch.input[batch.input != 1]
    assert (len(fill), fill.mean(), fill.std()) == pytest.approx((1000, 0, 0.2), abs=0.02)
    # For f(y) = w·y the loss is (w − 1)² + 2·w·distance.
    w, distance = torch.tensor(0.25, requires_grad=True), np.sqrt(np.mean((fill.reshape(40, -1) - 1) ** 2, 1)).mean()
    published = method("n2same")
    published.fixed_weight = 2
    loss = published.loss(lambda y: w * y, {name: torch.tensor(a) for name, a in batch.arrays().items()})
    loss.backward()
    assert (loss.item(), w.grad.item()) == pytest.approx((0.75**2 + 0.5 * distance, -1.5 + 2 * distance), rel=1e-4)


@pytest.mark.parametrize("noise_std", [0.05, 0.3])
def test_n2sames_weight_follows_the_noise_and_not_the_anatomy(noise_std):
    anatomy = 3 + head_phantom(1, 140)[:, None] / 4
    batch = hidden("n2same", anatomy + np.random.default_rng(0).normal(0, noise_std, anatomy.shape))
    distance = np.sqrt(np.mean((batch.input - batch.label)[batch.input != batch.label] ** 2))
    loss = method("n2same").loss(lambda y: y, {name: torch.tensor(a) for name, a in batch.arrays().items()})
    assert loss.item() == pytest.approx(1.4 * noise_std * distance, rel=0.1)


@pytest.mark.parametrize(("network", "low", "high"), [("dncnn3-tiny", 1.05, 1.2), ("unet", 1.25, 1.6)])
def test_only_the_unet_is_trained_on_far_more_noise_than_the_scan_has(network, low, high, prepared):
    start, scan = starting_point(TrainingOptions(network=network), has_neighbours=False), prepared[0]
    suited, clean = method("c2c-null"), scan.clean(2)
    suited.adapt_to(start.network)
    inputs = np.array([suited.example(scan, 2, np.random.default_rng(seed)).input[0] for seed in range(30)])
    own = np.abs(scan.slice(2).combined())
    assert low < (inputs - clean)[:, clean > 0.5].std() / (own - clean)[clean > 0.5].std() < high


def small_blind_spot_net(published):
    torch.manual_seed(0)
    return build_network("ssdn", {"width": 4, "levels": 2, "published": published})


@pytest.fixture(params=[True, False], ids=["published", "local"])
def blind_spot_net(request):
    return small_blind_spot_net(request.param)


def test_ssdns_prior_sees_every_pixel_nearby_but_its_own(blind_spot_net):
    image = torch.rand(1, 1, 8, 12, requires_grad=True)
    mean, variance, _ = blind_spot_net(image, with_parts=True)
    for row, column in np.ndindex(8, 12):
        for prior in mean, variance:
            (gradient,) = torch.autograd.grad(prior[0, 0, row, column], image, retain_graph=True)
            assert gradient[0, 0, row, column] == 0
            near = gradient[0, 0, max(0, row - 1) : row + 2, max(0, column - 1) : column + 2]
            assert near.count_nonzero() == near.numel() - 1


def test_ssdns_model_file_gives_the_posterior_mean(blind_spot_net, tmp_path):
    images = 1 + 0.1 * torch.randn(3, 1, 20, 44)
    mean, variance, noise = (part.detach() for part in blind_spot_net(images, with_parts=True))
    (tmp_path / "m.onnx").write_bytes(export(blind_spot_net, "scale", {}))
    output = open_model(export(load_network(tmp_path / "m.onnx")[0], "scale", {}), "m").graph()(
        {"input": images.numpy()}
    )["output"]
    np.testing.assert_allclose(output, (mean / variance + images / noise) / (1 / variance + 1 / noise), atol=1e-4)

    batch = {"input": images, "weight": torch.ones_like(images)}
    surprise = -stats.norm.logpdf(images, mean, np.sqrt((variance + noise).numpy())) - np.log(2 * np.pi) / 2
    expected = surprise.mean() - 0.1 * noise.sqrt().mean().item()
    assert method("ssdn").loss(blind_spot_net, batch).item() == pytest.approx(expected, rel=1e-4)


def test_the_published_ssdn_has_one_noise_level_for_each_image():
    network = small_blind_spot_net(published=True)
    images = torch.rand(2, 1, 16, 16) * torch.tensor([1.0, 3]).view(2, 1, 1, 1)
    first = network(images, with_parts=True).noise_variance.sqrt()
    torch.testing.assert_close(first, torch.full((2, 1, 1, 1), np.log1p(np.exp(-4)) + 0.001))
    torch.nn.init.normal_(network.noise.head.weight)
    together = network(images, with_parts=True).noise_variance
    assert together[0].item() != pytest.approx(together[1].item(), rel=0.01)
    torch.testing.assert_close(network(images[:1], with_parts=True).noise_variance, together[:1])


def test_the_published_ssdn_learns_each_images_noise_level_and_lowers_the_error():
    torch.manual_seed(0)
    network = build_network("ssdn", {"width": 6, "levels": 1, "published": True})
    optimiser, levels = Soap(network.parameters(), lr=0.01), torch.tensor([0.1, 0.3]).view(2, 1, 1, 1)

    def noisy_and_clean(side):
        clean = (0.5 + torch.rand(2, 1, 1, 1)).expand(2, 1, side, side)
        return clean + levels * torch.randn(clean.shape), clean

    for step in range(150):
        optimiser.param_groups[0]["lr"] = 0.01 * (1 - step / 150)
        optimiser.zero_grad()
        noisy, _ = noisy_and_clean(16)
        method("ssdn").loss(network, {"input": noisy, "weight": torch.ones_like(noisy)}).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimiser.step()
    noisy, clean = noisy_and_clean(16)
    torch.testing.assert_close(network(noisy, with_parts=True).noise_variance.sqrt(), levels, rtol=0.35, atol=0)
    assert (network(noisy) - clean).square().mean() < 0.5 * (noisy - clean).square().mean()


def test_the_local_noise_level_cannot_grow_to_explain_the_anatomy():
    blind_spot_net = small_blind_spot_net(published=False)
    blind_spot_net.noise[-1].bias.data += 100
    image = torch.linspace(1, 3, 128) + 0.1 * torch.randn(1, 1, 128, 128)
    noise = blind_spot_net(image, with_parts=True)[2][..., 20:-20, 20:-20]
    assert noise.sqrt().mean().item() == pytest.approx(0.1, rel=0.05)


def test_the_local_ssdn_stays_within_its_receptive_field():
    blind_spot_net = small_blind_spot_net(published=False)
    image = torch.rand(1, 1, 8, 200, requires_grad=True)
    for column in range(100, 104):
        (gradient,) = torch.autograd.grad(blind_spot_net(image)[0, 0, 4, column], image)
        assert (gradient.abs().sum((0, 1, 2)).nonzero() - column).abs().max() <= blind_spot_net.receptive_field // 2


def test_n2ns_copies_have_independent_noise_of_one_strength(prepared):
    scan, errors = prepared[0], []
    for index in range(scan.n_slices):
        pair, clean = method("n2n").example(scan, index, np.random.default_rng(index)), scan.clean(index)
        errors.append([(image[0] - clean)[clean > 0.5] for image in (pair.input, pair.label)])
    first, second = np.concatenate(errors, axis=1)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05
    assert first.std() == pytest.approx(second.std(), rel=0.1)


def test_undersamplings_are_independent_and_densest_at_the_centre():
    rng = np.random.default_rng(0)
    first, second = np.array([[undersample((30, 41), 0.5, rng) for _ in range(200)] for _ in range(2)])
    assert first.mean() == pytest.approx(0.5, abs=0.01)
    assert first[:, 0, 0].all() and first[:, 15, 20].mean() < 0.3
    assert (first & second).mean() == pytest.approx((first.mean(0) * second.mean(0)).mean(), abs=0.005)


def test_compressed_sensing_keeps_the_samples_and_beats_zero_filling():
    rng, image = np.random.default_rng(0), head_phantom(1, 96)[0, :91] * np.exp(0.7j)
    kspace, kept = fft.fft2(image), undersample(image.shape, 0.5, rng)
    result = reconstruct(kspace * kept, kept, rng)
    np.testing.assert_allclose(fft.fft2(result)[kept], kspace[kept], atol=1e-6)
    assert np.linalg.norm(result - image) < 0.5 * np.linalg.norm(fft.ifft2(kspace * kept) - image)


@pytest.fixture(scope="module")
def noisy_site(site, tmp_path_factory):
    """At a higher SNR no blind-spot method can beat the input on so small and sharp a head."""
    folder = tmp_path_factory.mktemp("noisy")
    run("simulate", site.parent / "h.nii", "-o", folder, "--copies", 2, "--coils", 4, "--snr", 4)
    return folder


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_learns_to_lower_the_true_error(name, noisy_site, cache, tmp_path, monkeypatch):
    network = "ssdn-small" if name == "ssdn-local" else "dncnn3-small"
    choice = NETWORK_CHOICES[network]
    tiny = {"width": 4, "levels": 1} if name == "ssdn-local" else {**choice.config, "layers": 3, "features": 8}
    monkeypatch.setitem(NETWORK_CHOICES, network, NetworkChoice(choice.kind, tiny))
    monkeypatch.setattr(runs, "TrainingConfig", partial(TrainingConfig, n_validations=1))
    options = {"method": name, "network": network, "epochs": 3, "batch_size": 4, "learning_rate": 0.01}
    result = coil2coil.train(noisy_site, tmp_path / "m.onnx", cache=cache, **options)

    clean = np.pad(head_phantom(1, 64, seed=1)[0], 8)
    noise = np.random.default_rng(0).normal(0, 0.18, (2, *clean.shape))
    noisy = np.hypot(clean + noise[0], noise[1])
    before, after = (
        np.mean((x - clean)[clean > 0.3] ** 2) for x in (noisy, coil2coil.denoise(noisy, model=result.model))
    )
    assert after < 0.8 * before
    assert result.gain_db > result.start_gain_db + 0.5


@pytest.mark.parametrize("name", ["n2self", "ssdn"])
def test_the_papers_preset_takes_whole_slices(name, prepared):
    options = TrainingOptions(name, "paper", batch_size=1)
    start = starting_point(options, has_neighbours=False)
    batch = Batches([ScanPart(prepared[0], (2,))], method(name), start.batching(options), 0)(0)
    assert all(np.greater_equal(batch.input.shape[2:], prepared[0].shape[2:]))
    with torch.no_grad():
        assert method(name).loss(start.network, {key: torch.tensor(a) for key, a in batch.arrays().items()}).isfinite()
    # The paper's count for SSDN is that of the blind-spot network, without the one that estimates the noise.
    weights = [weight for key, weight in start.network.named_parameters() if not key.startswith("noise.")]
    millions = sum(weight.numel() for weight in weights) / 1e6
    assert round(millions, 2) == {"n2self": 1.64, "ssdn": 1.27}[name]


@pytest.mark.parametrize(("name", "need"), [("n2cl", "a clean image"), ("n2n", "a second noisy copy")])
def test_supervised_methods_refuse_data_without_a_truth(name, need, site, cache, tmp_path):
    scan = shutil.copy(min(site.glob("*.h5")), tmp_path)
    assert need in run("train", scan, "-o", tmp_path / "m.onnx", "--method", name, "--cache", cache, fails=True)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    "options",
    [
        ["--method", "ssdn", "--network", "unet"],
        ["--method", "c2c", "--network", "ssdn"],
        ["--method", "n2v", "--network", "unet"],
        ["--method", "n2self", "--from", BUNDLED_MODEL],
    ],
)
def test_a_network_that_does_not_suit_the_method_is_refused(options, site, tmp_path):
    assert "cannot train" in run("train", site, "-o", tmp_path / "m.onnx", *options, fails=True)
    assert not list(tmp_path.iterdir())
