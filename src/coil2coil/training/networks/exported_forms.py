"""Operations that a model file spells differently from training, to the same result, for the sake of ONNX Runtime."""

import torch
from torch.nn import functional


def in_fast_layout(features: torch.Tensor, width: int) -> torch.Tensor:
    """The same `width` channels, exported as a convolution that copies them.

    ONNX Runtime keeps the output of a convolution in a blocked memory layout. Only there can it fold an activation or a
    sum into the convolution before it. Other maps are converted to and fro for each layer.
    """
    if not torch.onnx.is_in_onnx_export():
        return features
    return functional.conv2d(features, torch.ones(width, 1, 1, 1), groups=width)


def absolute(features: torch.Tensor, width: int) -> torch.Tensor:
    """|v|, exported as a leaky ReLU of slope −1 on a copy. Unlike Abs, that stays in the fast layout."""
    if not torch.onnx.is_in_onnx_export():
        return features.abs()
    return functional.leaky_relu(in_fast_layout(features, width), -1.0)


def depth_to_space(features: torch.Tensor) -> torch.Tensor:
    """`pixel_shuffle` by 2, exported as two swaps of a pair of axes, which take a third of the time of DepthToSpace."""
    if not torch.onnx.is_in_onnx_export():
        return functional.pixel_shuffle(features, 2)
    batch, channels, rows, columns = features.shape
    wide = features.reshape(batch * channels // 2, 2, rows * columns).transpose(1, 2)
    tall = wide.reshape(batch * channels // 4, 2, rows, 2 * columns).transpose(1, 2)
    return tall.reshape(batch, channels // 4, 2 * rows, 2 * columns)


def portable_sum(first: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
    """The sum of maps that come from different branches, exported as a − (−b).

    Where ONNX Runtime cannot prove that the terms of an Add have one shape, it reshapes them for its fast memory
    layout. Up to release 1.30 that fails on an empty batch, which is how a model file skips a branch.
    """
    for other in others:
        first = first - (-other) if torch.onnx.is_in_onnx_export() else first + other
    return first
