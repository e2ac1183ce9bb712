"""Requiring the label images that the supervised methods need beside the raw data."""

import numpy as np

from coil2coil.errors import InputError


def require_label(image: np.ndarray | None, method: str, what: str) -> np.ndarray:
    """Return a scan's label image, or raise InputError, naming the `method` and `what` it needs, if there is none."""
    if image is None:
        raise InputError(
            f"the method {method} needs {what} of every scan, which only `coil2coil simulate` writes; "
            "train on its output, or use a self-supervised method such as c2c-null"
        )
    return image
