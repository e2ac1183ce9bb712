"""Remove noise from MR images with a network that learns from multi-coil raw data."""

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
    from coil2coil.training.dataset import PairDataset as PairDataset
    from coil2coil.training.pairs import pairs

# On import, ONNX Runtime stores a device id and queues an event for its maker. Every module of ours comes through
# here first, and worker processes inherit the variable.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.7.0"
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

_HOMES = {
    "InputError": "errors",
    "Layout": "raw.layout",
    "PairDataset": "training.dataset",
    "Scan": "api.scans",
    "denoise": "api.denoising",
    "evaluate": "api.evaluation",
    "load_model": "denoising.model",
    "pairs": "training.pairs",
    "reconstruct": "api.scans",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'coil2coil' has no attribute {name!r}")
    return getattr(import_module(f"coil2coil.{_HOMES[name]}"), name)
