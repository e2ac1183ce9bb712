"""Several slices from one pass of the network."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from coil2coil.denoising.model import open_model
from coil2coil.denoising.network_passes import plan_passes
from coil2coil.denoising.stack import estimate_noise, estimate_stack
from coil2coil.training.export import export, load_network
from coil2coil.training.networks import build_network

STACK = np.random.default_rng(0).normal(1, 0.1, (7, 32, 40)).astype(np.float32)


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    config = {"neighbours": 3, "widths": [8, 8, 8], "lines": 2, "adjacent": 2, "gives_noise": True}
    return build_network("unet", config).eval()


@pytest.fixture(scope="module")
def content(network):
    return export(network, "scale", {})


def members(present, indices):
    return [one.members for one in plan_passes(present, indices, 3)]


def test_only_adjacent_slices_share_a_pass():
    assert members(np.ones((9, 4, 4), bool), [0, 1, 3, 4, 5, 6, 7]) == [(0,), (1,), (3, 4, 5), (6,), (7,)]


def test_a_slice_with_little_beside_it_to_guide_it_has_its_own_pass():
    present = np.ones((5, 4, 4), bool)
    present[1, :2] = False
    assert members(present, range(5)) == [(0,), (1, 2, 3), (4,)]


def test_the_model_file_gives_the_slices_that_pytorch_does(network, content):
    images, graph = np.stack([STACK, STACK[::-1]]), open_model(content, "m").graph()
    with torch.no_grad():
        centre, log_noise, (before, after) = network(torch.from_numpy(images), n_adjacent=2)
    for n_slices, expected in ((3, torch.cat([before, centre, after], 1)), (1, centre), (0, centre[:, :0])):
        outputs = graph({"input": images}, n_slices)
        np.testing.assert_allclose(outputs["output"], expected, atol=1e-4)
        np.testing.assert_allclose(outputs["noise"], log_noise.exp(), rtol=1e-3)


def test_a_model_without_its_line_finder_is_the_network_that_has_none(network, content):
    plain = copy.deepcopy(network)
    plain.lines = None
    images = np.stack([STACK, STACK[::-1]])
    images[..., 16, :] += 0.3
    with torch.no_grad():
        centre, _, (before, after) = plain(torch.from_numpy(images), n_adjacent=2)
    model = open_model(content, "m")
    without = replace(model, find_lines=False).graph()({"input": images}, 3)["output"]
    np.testing.assert_allclose(without, torch.cat([before, centre, after], 1), atol=1e-4)
    assert np.abs(without - model.graph()({"input": images}, 3)["output"]).max() > 1e-3


def test_slices_share_passes_if_they_are_thin_or_when_asked(content):
    model = open_model(content, "m")

    def differing(spacing, asked=None):
        images = (
            estimate_stack(STACK, model, voxel_size=(spacing, 1, 1), share_passes=s).image for s in (asked, False)
        )
        return np.flatnonzero(
            [not np.allclose(*pair, rtol=0, atol=1e-5) for pair in zip(*images, strict=True)]
        ).tolist()

    assert differing(1) == differing(3, asked=True) == [0, 2, 3, 5]
    assert differing(3) == differing(20, asked=True) == []


def test_empty_slices_around_a_volume_change_nothing(content):
    model = open_model(content, "m")
    padded = estimate_stack(np.pad(STACK, ((2, 1), (0, 0), (0, 0))), model, voxel_size=(1, 1, 1)).image
    np.testing.assert_allclose(padded[2:-1], estimate_stack(STACK, model, voxel_size=(1, 1, 1)).image, atol=1e-5)


def test_the_noise_alone_is_the_noise_of_a_whole_pass(content):
    model = open_model(content, "m")
    whole = estimate_stack(STACK, model, voxel_size=(3, 1, 1), noise_map=True).noise
    np.testing.assert_allclose(estimate_noise(STACK, model, voxel_size=(3, 1, 1)), whole, rtol=0.05)


def test_a_network_that_is_to_be_trained_loses_only_the_adjacent_slices(network, content, tmp_path):
    (tmp_path / "m.onnx").write_bytes(content)
    tuned, _ = load_network(tmp_path / "m.onnx", for_training=True)
    images = torch.from_numpy(STACK[None])
    assert tuned.slices_per_pass == 1
    torch.testing.assert_close(tuned(images), network(images))
