import numpy as np
import onnx
import pytest
import torch
from scipy import stats

from coil2coil.denoising.model import BUNDLED_MODEL, open_model
from coil2coil.errors import InputError
from coil2coil.training.export import export, load_network
from coil2coil.training.networks import build_network
from coil2coil.training.networks.noise_level import box_mean, box_mean_within
from coil2coil.training.networks.unet import rician_bias
from coil2coil.training.soap import Soap

SMALL = [
    ("dncnn", {"kernel": 3, "layers": 4, "features": 8}),
    ("unet", {"neighbours": 1, "widths": [8, 8, 8]}),
    ("unet", {"widths": [8, 8, 8], "lines": 3, "fade_at": 30.0}),
    ("unet", {"widths": [8, 8, 8], "filters": [8, 16, 4], "ranks": [0, 4, 2]}),
    ("unet", {"complex": True, "widths": [8, 8, 8]}),
]


def network_and_input(name, config, shape=(40, 56)):
    torch.manual_seed(0)
    network = build_network(name, config)
    return network, 0.5 + torch.rand(2, (2 * network.neighbours + 1) * network.components, *shape)


@pytest.mark.parametrize(("kernel", "millions"), [(5, 1.64), (3, 0.59)])
def test_dncnn_has_the_papers_size(kernel, millions):
    network = build_network("dncnn", {"kernel": kernel})
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6, 2) == millions


@pytest.mark.parametrize("k", [1e-6, 1e6])
@pytest.mark.parametrize(("name", "config"), SMALL[1:])
def test_the_unet_scales_with_its_input(name, config, k):
    network, images = network_and_input(name, config)
    torch.testing.assert_close(network(k * images) / k, network(images), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("name", "config"), SMALL)
def test_no_pixel_outside_the_receptive_field_matters(name, config):
    network, images = network_and_input(name, config, (8, 400))
    for column in (200, 207):
        (gradient,) = torch.autograd.grad(network.eval()(images.requires_grad_())[0, 0, 4, column], images)
        used = gradient.abs().sum((0, 1, 2)).nonzero() - column
        assert used.abs().max() <= network.receptive_field // 2


@pytest.mark.parametrize(("name", "config"), SMALL)
def test_export_reload_and_export_again_give_one_output(tmp_path, name, config):
    network, images = network_and_input(name, config)
    network(images)  # moves batch norm's statistics off their initial values
    (tmp_path / "m.onnx").write_bytes(export(network, "scale", {}))
    onnx.checker.check_model(tmp_path / "m.onnx")
    reloaded, _ = load_network(tmp_path / "m.onnx")
    torch.testing.assert_close(reloaded.state_dict(), network.state_dict(), atol=0, rtol=0)
    for content in (tmp_path / "m.onnx").read_bytes(), export(reloaded, "scale", {}):
        np.testing.assert_allclose(
            open_model(content, "m").graph()({"input": images.numpy()})["output"],
            network.eval()(images).detach(),
            atol=1e-4,
        )
        assert b".py" not in content


@pytest.mark.parametrize(("name", "config"), [("transformer", {}), ("unet", {"heads": 4})])
def test_a_network_from_a_later_release_asks_for_an_upgrade(name, config):
    with pytest.raises(InputError, match="upgrade coil2coil"):
        build_network(name, config)


def test_the_floor_is_that_of_rician_noise():
    signal = np.linspace(0, 20, 201)
    np.testing.assert_allclose(rician_bias(torch.tensor(signal)), stats.rice.mean(signal) - signal, atol=0.04)


def test_the_bundled_model_reloads_as_it_runs():
    network, _ = load_network(BUNDLED_MODEL)
    images = 1 + 0.1 * torch.randn(1, 7, 32, 48, generator=torch.manual_seed(0))
    expected = open_model(BUNDLED_MODEL.read_bytes(), "bundled").graph()({"input": images.numpy()})["output"]
    np.testing.assert_allclose(network(images).detach(), expected, atol=1e-4)


def test_soap_solves_an_ill_conditioned_problem_that_adam_does_not():
    def final_error(kind):
        torch.manual_seed(0)
        images = torch.randn(16, 1, 12, 12) + 0.05 * torch.randn(16, 6, 12, 12)
        truth, layer = torch.nn.Conv2d(6, 3, 3), torch.nn.Conv2d(6, 3, 3)
        target, optimiser = truth(images).detach(), kind(layer.parameters(), lr=0.01)
        for step in range(400):
            optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / 400)
            optimiser.zero_grad()
            (error := (layer(images) - target).square().mean()).backward()
            optimiser.step()
        return error.item()

    assert final_error(Soap) < final_error(torch.optim.Adam) / 3


@pytest.mark.parametrize("size", [3, 5, 9])
def test_explicit_padding_gives_the_means_of_a_padded_pool(size):
    image = torch.randn(2, 3, 11, 12, generator=torch.Generator().manual_seed(0))
    for mean, counts_padding in ((box_mean, True), (box_mean_within, False)):
        expected = torch.nn.functional.avg_pool2d(image, size, 1, size // 2, count_include_pad=counts_padding)
        torch.testing.assert_close(mean(image, size), expected)
