"""Bringing intensities to the range that a network was trained on."""

from collections.abc import Iterable

import numpy as np


def offset_and_scale(slices: Iterable[np.ndarray], normalisation: str) -> tuple[float, float]:
    """Networks see (x − offset) / scale, with one offset and scale for all the slices.

    "standardise" takes the mean and the standard deviation of |x|, as the paper does. "scale" takes no offset and
    Σx² / Σ|x|, the mean intensity weighted by intensity, which is about the tissue's however much air is in view.
    """
    sums = np.zeros(3)
    for image in slices:
        values = image[np.isfinite(image)]
        values = np.abs(values.astype(np.result_type(values, np.float64)))
        sums += values.size, values.sum(), np.einsum("i,i", values, values)
    count, total, power = sums.tolist()
    if total == 0:
        return 0.0, 1.0
    if normalisation == "standardise":
        mean = total / count
        return mean, max(power / count - mean**2, 0) ** 0.5 or mean
    return 0.0, power / total
