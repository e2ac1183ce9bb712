"""Coil2Coil's training pairs as NumPy arrays, for a network and a loop of the user's own."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.training_pairs import Pair, null_pair, paper_pair
from coil2coil.errors import InputError
from coil2coil.raw.calibration import MIN_USABLE_VOXELS, NOTHING_USABLE, calibrate
from coil2coil.raw.scan import Scan
from coil2coil.training import defaults

PAIRINGS: dict[str, Callable[[CoilSlice, np.random.Generator], Pair]] = {"c2c": paper_pair, "c2c-null": null_pair}
MIN_SENSITIVITY = 1e-3
"""Where the label's sensitivity S′ is smaller, its weight is below a millionth, and the voxel is left out."""


class Pairs(NamedTuple):
    """Float32 arrays of one shape. A network f is trained on the mean of `weight * (f(input) - label) ** 2`.

    Attributes:
        input: A noisy magnitude image.
        label: The same signal with independent noise. It is zero where the weight is.
        weight: Zero outside the tissue, and where ghosts or wrapped anatomy would make the two differ.
    """

    input: np.ndarray
    label: np.ndarray
    weight: np.ndarray


def pairs(scan: Scan, method: str = "c2c", *, mask: Path | str = defaults.MASK, seed: int = defaults.SEED) -> Pairs:
    """Draw one training pair for every slice of every volume of a scan.

    The paper's loss |S′·f(I_J) − S_J·I′|² (Park et al., arXiv 2208.07552, Eq. 4) is the weighted squared error of the
    input I_J against the label I′·S_J / S′, with the weight S′². Our pair has a weight of 1 in all usable tissue.

    Args:
        scan: Multi-coil data.
        method: "c2c" for the paper's two halves of the coils, or "c2c-null" for noise from the coils' null space.
        mask: The voxels that count: "object", "brain" or a mask file.
        seed: Picks the halves, or the directions in the null space. Take another for each epoch.

    Returns:
        The named tuple (input, label, weight) of float32 arrays, (n_volumes · n_slices, x, y), in the scan's units.
    """
    check_method(method)
    rng = np.random.default_rng(seed)
    drawn = [draw_pair(coils, method, rng) for coils in calibrated_slices(scan, mask)]
    stacks = [np.stack(planes) for planes in zip(*drawn, strict=True)]
    rows_are_x = scan.geometry.order.index(1) < scan.geometry.order.index(2)
    if not rows_are_x:
        stacks = [stack.swapaxes(1, 2) for stack in stacks]
    return Pairs(*stacks)


def check_method(method: str) -> None:
    if method not in PAIRINGS:
        raise InputError(f"unknown method {method!r} for pairs; choose from {', '.join(PAIRINGS)}")


def calibrated_slices(scan: Scan, mask: Path | str) -> list[CoilSlice]:
    """Estimate the sensitivities, the noise covariance and the mask of every slice of a scan."""
    if not isinstance(scan, Scan):
        raise InputError("pairs come from a coil2coil.Scan; make one with Scan.from_kspace, .from_images or .open")
    slices = list(calibrate(scan, mask))
    if sum(int(coils.mask.sum()) for coils in slices) < MIN_USABLE_VOXELS:
        raise InputError(NOTHING_USABLE)
    return slices


def draw_pair(coils: CoilSlice, method: str, rng: np.random.Generator) -> Pairs:
    """Draw one slice's pair, (rows, columns), with the sensitivities folded into its label and weight."""
    pair = PAIRINGS[method](coils, rng)
    usable = pair.mask & (np.abs(pair.label_sensitivity) > MIN_SENSITIVITY)
    shaded_label = pair.label * pair.input_sensitivity
    label = np.divide(shaded_label, pair.label_sensitivity, out=np.zeros(usable.shape), where=usable)
    weight = np.where(usable, pair.label_sensitivity**2, 0)
    return Pairs(pair.input.astype(np.float32), label.astype(np.float32), weight.astype(np.float32))
