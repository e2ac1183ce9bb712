"""The Python interface. `train` and the training pairs are in `training`."""

from coil2coil.api.denoising import denoise

__all__ = ["denoise"]
