"""Pairs from the real raw scans that may train the bundled model."""

from pathlib import Path

import numpy as np

from coil2coil.coils.pairs import null_pair
from coil2coil.coils.slices import CoilSlice
from coil2coil.denoising.neighbours import with_neighbours
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.readers import read_scan
from coil2coil.simulation.coil_arrays import log_uniform
from coil2coil.training.examples import Example

FILES = ("brain_7ch_images.npz", "phantom_32ch.dat")


def load_slices(folder: Path) -> list[CoilSlice]:
    return [coils for name in FILES for coils in calibrate(read_scan(folder / name))]


def draw_real(coils: CoilSlice, neighbours: int, rng: np.random.Generator) -> Example:
    a = log_uniform(rng, 1, 5)
    pair = null_pair(coils, rng, a=a)
    noise = np.sqrt(coils.unfolding().variance * (1 + a**2) / 2)
    scale = pair.input[pair.mask].mean()
    slices = with_neighbours(pair.input[None], 0, neighbours, 0)
    return Example(slices / scale, pair.label[None] / scale, pair.mask[None], noise=noise[None] / scale)
