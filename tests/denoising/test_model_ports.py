"""What model format 2 adds: a noise level as an input, several slices from one pass, and the level estimated apart."""

import numpy as np
import onnx
import pytest
from msgspec.structs import replace

from coil2coil.denoising.denoiser import Denoiser
from coil2coil.denoising.info import METADATA_KEY, ModelInfo
from coil2coil.denoising.model import load_model, open_model
from coil2coil.denoising.stack import estimate_stack
from coil2coil.errors import InputError
from coil2coil.series.noise_level import NoiseLevel

INFO = ModelInfo("test", {}, False, neighbours=1, size_multiple=1, receptive_field=1, normalisation="scale")
STACK = np.random.default_rng(0).uniform(50, 100, (7, 16, 16)).astype(np.float32)


def adding_model(noise_apart):
    """Adds the level that it is told to each of three slices, and estimates a tenth of the middle one's mean."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        graph (float[n, 3, h, w] input, float[1, 1, 1, 1] noise_level = {0}) => (float output, float noise) {
            output = Add(input, noise_level)
            tenth = Constant<value = float[1, 3, 1, 1] {0, 0.1, 0}>()
            middle = Conv(input, tenth)
            mean = GlobalAveragePool(middle)
            size = Shape(middle)
            noise = Expand(mean, size)
        }""")
    for port in (model.graph.input[1], *model.graph.output):
        port.type.tensor_type.ClearField("shape")
    info = replace(INFO, slices_per_pass=3, noise_apart=noise_apart)
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    return open_model(model.SerializeToString(), "test")


@pytest.mark.parametrize("voxel_size", [None, (1, 1, 1)])
@pytest.mark.parametrize("count", [1, 5, 6, 7])
def test_each_slice_of_a_pass_goes_to_its_own_place(count, voxel_size):
    result = estimate_stack(STACK[:count], adding_model(False), voxel_size=voxel_size, noise_level=2, share_passes=True)
    np.testing.assert_allclose(result.image, STACK[:count] + 2, rtol=1e-5)


def test_a_level_that_is_estimated_apart_is_told_to_the_network():
    result = estimate_stack(STACK, adding_model(True), noise_map=True)
    expected = np.broadcast_to(STACK.mean((1, 2), keepdims=True) / 10, STACK.shape)
    np.testing.assert_allclose([result.noise, result.image - STACK], [expected, expected], rtol=1e-4)


def test_the_bundled_model_told_its_own_estimate_gives_its_own_result():
    model, noisy = load_model(), np.random.default_rng(0).normal(100, 10, (2, 48, 48))
    blind = estimate_stack(noisy, model, noise_map=True)
    np.testing.assert_allclose(estimate_stack(noisy, model, noise_level=blind.noise).image, blind.image, atol=0.01)


def test_a_model_that_cannot_be_told_a_level_says_so():
    model = load_model()
    with pytest.raises(InputError, match="cannot be told a noise level"):
        Denoiser(type(model)(**vars(model) | {"optional_ports": frozenset()}), noise_level=NoiseLevel.uniform(1))
