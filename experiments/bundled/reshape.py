"""Carrying a trained U-Net over to another shape, with as little change as can be to what it computes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from coil2coil.training.examples import Example
from coil2coil.training.loop import Batch
from coil2coil.training.networks import Network
from coil2coil.training.networks.unet import GatedBlock
from experiments.bundled.losses import loss

DEVIATION, HEADROOM = 4.0, 8.0
"""Of a gate's summaries: a size at which both layers learn alike, and a mean at which the ReLU changes little."""


def carry_over(old: Network, new: Network, examples: Sequence[Example]) -> None:
    """Copy the weights that fit. Blocks that are new, or have other filters, start by changing nothing."""
    batches = [{name: torch.from_numpy(array) for name, array in one.arrays().items()} for one in examples]
    known, wanted = dict(old.named_modules()), new.state_dict()
    fitting = {name: w for name, w in old.state_dict().items() if name in wanted and wanted[name].shape == w.shape}
    for name, block in new.named_modules():
        if not isinstance(block, GatedBlock):
            continue
        if f"{name}.value.weight" not in fitting:
            fitting |= {f"{name}.mix.{part}": 0 * weight for part, weight in block.mix.state_dict().items()}
        elif isinstance(known[name].gate, nn.Conv2d) and isinstance(block.gate, nn.Sequential):
            _narrow(known[name].gate, block.gate, *_observe(old, known[name].gate, batches))
    new.load_state_dict(fitting, strict=False)


def _observe(network: Network, layer: nn.Module, batches: Sequence[Batch]) -> tuple[torch.Tensor, torch.Tensor]:
    """A layer's outputs and the loss's gradients by them, each (channels, samples)."""
    outputs: list[torch.Tensor] = []
    with layer.register_forward_hook(lambda _layer, _input, output: outputs.append(output)):
        gradients = [torch.autograd.grad(loss(network, batch), outputs[-1])[0] for batch in batches]
    values, slopes = (torch.cat(parts).detach().transpose(0, 1).flatten(1).double() for parts in (outputs, gradients))
    return values, slopes


@torch.no_grad()
def _narrow(full: Any, narrow: Any, values: torch.Tensor, slopes: torch.Tensor) -> None:
    """Keep the principal components of a gate's output, with lengths measured by their effect on the loss."""
    summarise, _, spread = narrow
    metric = torch.linalg.cholesky(torch.cov(slopes)).T
    variances, axes = (
        part[..., -summarise.out_channels :] for part in torch.linalg.eigh(metric @ torch.cov(values) @ metric.T)
    )
    mean, sizes = values.mean(1), variances.sqrt() / DEVIATION
    into = (axes / sizes).T @ metric
    sign = (into @ (values - mean[:, None])).pow(3).mean(1).sign()  # the long tail points away from the ReLU's knee
    into, back = sign[:, None] * into, torch.linalg.solve(metric, axes * sizes * sign)
    summarise.weight.copy_(torch.tensordot(into, full.weight.double(), 1))
    summarise.bias.copy_(into @ (full.bias - mean) + HEADROOM)
    spread.weight.copy_(back[..., None, None])
    spread.bias.copy_(mean - HEADROOM * back.sum(1))
