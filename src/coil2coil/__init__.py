"""Remove noise from MR images with a network that learns from multi-coil raw data."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coil2coil.api import denoise
    from coil2coil.denoising.model import load_model
    from coil2coil.errors import InputError
    from coil2coil.raw.layout import Layout
    from coil2coil.training.api import train

# On import, ONNX Runtime stores a device id and queues an event for its maker. Every module of ours comes through
# here first, and worker processes inherit the variable.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.6.0"
__all__ = ["InputError", "Layout", "__version__", "denoise", "load_model", "train"]

_HOMES = {
    "InputError": "errors",
    "Layout": "raw.layout",
    "denoise": "api",
    "load_model": "denoising.model",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command starts quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'coil2coil' has no attribute {name!r}")
    return getattr(import_module(f"coil2coil.{_HOMES[name]}"), name)
