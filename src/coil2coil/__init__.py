"""Remove noise from MR images with a network that learns from multi-coil raw data.

The names in `__all__`, together with `PairDataset`, are the whole public interface.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coil2coil.api.denoising import denoise
    from coil2coil.api.evaluation import evaluate
    from coil2coil.api.scans import Scan, reconstruct
    from coil2coil.denoising.model import load_model
    from coil2coil.errors import InputError
    from coil2coil.raw.layout import Layout
    from coil2coil.training.api import train
    from coil2coil.training.data.numpy_pairs import pairs
    from coil2coil.training.data.pair_dataset import PairDataset as PairDataset

# When ONNX Runtime is imported, it stores a device ID and queues a telemetry event, unless this variable is set.
# This module runs before any other of the package, and worker processes inherit the variable.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.9.1"
# PairDataset is left out, so that `from coil2coil import *` needs no PyTorch.
__all__ = [
    "InputError",
    "Layout",
    "Scan",
    "__version__",
    "denoise",
    "evaluate",
    "load_model",
    "pairs",
    "reconstruct",
    "train",
]

_MODULE_OF_NAME = {
    "InputError": "errors",
    "Layout": "raw.layout",
    "PairDataset": "training.data.pair_dataset",
    "Scan": "api.scans",
    "denoise": "api.denoising",
    "evaluate": "api.evaluation",
    "load_model": "denoising.model",
    "pairs": "training.data.numpy_pairs",
    "reconstruct": "api.scans",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that the command starts quickly."""
    if name not in _MODULE_OF_NAME:
        raise AttributeError(f"module 'coil2coil' has no attribute {name!r}")
    return getattr(import_module(f"coil2coil.{_MODULE_OF_NAME[name]}"), name)
