"""Networks to model files, and back."""

import copy
import io
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import numpy_helper

from coil2coil.denoising.info import METADATA_KEY, ModelInfo, Normalisation
from coil2coil.denoising.model import open_model, read_model_file
from coil2coil.errors import InputError
from coil2coil.training.networks import Network, build_network, network_name


def export(network: Network, normalisation: Normalisation, card: dict[str, Any]) -> bytes:
    """The bytes of a model file. The graph's initialisers are the network's weights, under their own names."""
    network = copy.deepcopy(network).cpu().eval()
    sample = torch.ones(1, (2 * network.neighbours + 1) * network.components, 32, 32)
    free = {0: "batch", 2: "rows", 3: "columns"}
    inputs = {"input": sample}
    if network.takes_noise_level:
        inputs |= {"noise_level": sample[:, :1].clone(), "n_slices": torch.tensor(network.slices_per_pass)}
    if network.finds_lines:
        inputs["find_lines"] = torch.tensor(1)
    outputs = ["output", "noise"] if network.gives_noise else ["output"]
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # The tracing exporter announces its successor.
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            buffer,
            dynamo=False,
            opset_version=17,
            do_constant_folding=False,
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes=dict.fromkeys(["input", "noise_level", "noise"], free) | {"output": free | {1: "slices"}},
        )
    model = onnx.load_from_string(buffer.getvalue())
    # The exporter leaves out weights that are unused or equal to another.
    stored = {tensor.name for tensor in model.graph.initializer}
    aliases = {node.output[0]: node for node in model.graph.node if node.op_type == "Identity"}
    for name, weight in network.state_dict().items():
        if name not in stored:
            if name in aliases:
                model.graph.node.remove(aliases[name])
            model.graph.initializer.append(numpy_helper.from_array(weight.numpy(), name))
    if network.takes_noise_level:  # In ONNX an input is optional if an initialiser of its name gives a default.
        for axis in free:
            model.graph.input[1].type.tensor_type.shape.dim[axis].Clear()
        model.graph.initializer.append(numpy_helper.from_array(torch.zeros(1, 1, 1, 1).numpy(), "noise_level"))
    for name in sorted(inputs.keys() & {"n_slices", "find_lines"}):
        model.graph.initializer.append(numpy_helper.from_array(torch.tensor(1).numpy(), name))
    for node in model.graph.node:
        node.doc_string = ""  # Stack traces, with the paths of the machine that trained it.
    info = ModelInfo(
        network=network_name(network),
        config=network.config,
        complex=network.complex,
        neighbours=network.neighbours,
        size_multiple=network.size_multiple,
        receptive_field=network.receptive_field,
        normalisation=normalisation,
        slices_per_pass=network.slices_per_pass,
        card={**card, "parameters": sum(weight.numel() for weight in network.parameters())},
    )
    onnx.helper.set_model_props(model, {METADATA_KEY: info.to_json()})
    return model.SerializeToString()


def load_network(path: Path, *, for_training: bool = False) -> tuple[Network, ModelInfo]:
    """The PyTorch network inside a model file.

    Args:
        for_training: Leave out the U-Net's branch for adjacent slices. It reads the features of the body, which it
            would no longer understand once that has learned from other data.
    """
    content = read_model_file(path)
    info = open_model(content, str(path)).info
    stored = {tensor.name: tensor for tensor in onnx.load_from_string(content).graph.initializer}
    config = {name: value for name, value in info.config.items() if not (for_training and name == "adjacent")}
    network = build_network(info.network, config)
    if missing := network.state_dict().keys() - stored.keys():
        raise InputError(f"{path} lacks the weight {min(missing)}; start from the file as `coil2coil train` wrote it")
    network.load_state_dict({name: torch.tensor(numpy_helper.to_array(stored[name])) for name in network.state_dict()})
    return network, info
