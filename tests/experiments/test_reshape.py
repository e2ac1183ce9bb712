import numpy as np
import pytest
import torch

from coil2coil.denoising.model import BUNDLED_MODEL
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.training.examples import Example
from coil2coil.training.export import load_network
from coil2coil.training.networks import build_network
from experiments.bundled.reshape import carry_over


@pytest.fixture(scope="module")
def example():
    clean = head_phantom(7, 64)[None].astype(np.float32)
    noisy = np.abs(clean + 0.1 * np.random.default_rng(0).standard_normal(clean.shape, np.float32))
    label = clean[:, 3:4]
    return Example(noisy, label, np.ones_like(label), noise=np.full_like(label, 0.1))


def outputs(example, **changes):
    """Of the bundled network, and of its copy in a changed shape."""
    torch.manual_seed(0)
    old = load_network(BUNDLED_MODEL)[0]
    new = build_network("unet", old.config | changes)
    carry_over(old, new, [example])
    return [network(torch.from_numpy(example.input)).detach().numpy() for network in (old, new)]


def test_added_blocks_change_nothing(example):
    np.testing.assert_allclose(*outputs(example, down_blocks=(2, 3, 3), up_blocks=(3, 3)), atol=1e-6)


def test_narrowed_gates_keep_the_gain(example):
    old, new = outputs(example, ranks=(12, 16, 0))
    assert not np.array_equal(old, new)
    assert np.mean((new - example.label) ** 2) == pytest.approx(np.mean((old - example.label) ** 2), rel=0.05)
