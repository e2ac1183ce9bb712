"""Adding feature maps in a way that every supported release of ONNX Runtime can run on an empty batch."""

import torch


def portable_sum(first: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
    """The sum of maps that come from different branches, exported as a − (−b).

    Where ONNX Runtime cannot prove that the terms of an Add have one shape, it reshapes them for its fast memory
    layout. Up to release 1.30 that fails on an empty batch, which is how a model file skips a branch.
    """
    for other in others:
        first = first - (-other) if torch.onnx.is_in_onnx_export() else first + other
    return first
