"""What a bare array cannot say about itself: its reference lines, its noise samples and its voxel size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coil2coil.coils.fourier import centred
from coil2coil.coils.noise_covariance import PARAMETERS as NOISE_PARAMETERS
from coil2coil.coils.noise_covariance import NoiseEstimate
from coil2coil.errors import InputError, parsing
from coil2coil.formats.volumes import cfl
from coil2coil.raw.readers.array_axes import SLAB_AXES, as_slab
from coil2coil.raw.scan import Geometry


@dataclass(frozen=True)
class ArrayExtras:
    """Optional companions of an array of k-space or coil images.

    Attributes:
        reference_lines: Fully sampled, centred k-space from a separate calibration scan. It has the data's axes, and
            may be shorter along x, y and z.
        noise_samples: Complex noise of every coil, in the data's units, with the coils on its first or last axis.
        voxel_size: Millimetres along x, along y, and from slice to slice.
    """

    reference_lines: np.ndarray | None = None
    noise_samples: np.ndarray | None = None
    voxel_size: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for name, array in (("reference_lines", self.reference_lines), ("noise_samples", self.noise_samples)):
            if array is not None and not (np.iscomplexobj(array) and np.isfinite(array).all() and array.any()):
                raise InputError(f"`{name}` must be complex, finite and not all zero; export them again")
        sizes = (1, 1, 1) if self.voxel_size is None else self.voxel_size
        if np.shape(sizes) != (3,) or not all(0 < size < np.inf for size in sizes):
            raise InputError("`voxel_size` is three positive lengths in mm: along x, along y, and from slice to slice")

    @classmethod
    def from_files(
        cls, reference_lines: Path | str | None, noise_samples: Path | str | None, voxel_size: Sequence[float] | None
    ) -> "ArrayExtras":
        """Read the two arrays from .npy or BART .cfl files."""
        return cls(_load(reference_lines), _load(noise_samples), voxel_size)

    def noise(self, n_coils: int) -> NoiseEstimate | None:
        """The noise covariance of one sample. The Fourier transforms are unitary, so it is that of a voxel too."""
        if self.noise_samples is None:
            return None
        samples = np.atleast_2d(self.noise_samples.squeeze())
        if n_coils not in (samples.shape[0], samples.shape[-1]):
            raise InputError(f"`noise_samples` of shape {samples.shape} lack the {n_coils} coils; put them first")
        samples = (samples if len(samples) == n_coils else samples.T).reshape(n_coils, -1)
        if samples.shape[1] < (fewest := NOISE_PARAMETERS.min_scan_samples_per_coil * n_coils):
            raise InputError(f"`noise_samples` has {samples.shape[1]} samples a coil; give at least {fewest}")
        return NoiseEstimate.from_samples(samples, "the noise samples")

    def reference(self, shape: Sequence[int], axes: Sequence[str], volume: int, index: int) -> np.ndarray | None:
        """Return one slice's or slab's calibration lines as (z, coil, x, y), or None if the user gave none.

        They are centred in the data's matrix, and padded with zeros.

        Args:
            shape: The shape of the imaging data, whose axes the lines must share.
            axes: The name of each of those axes. One of length 1 may have an empty name.
            volume: The index of the volume. Lines that have only one volume serve them all.
            index: The index of the slice.
        """
        if self.reference_lines is None:
            return None
        lines = self.reference_lines
        if lines.ndim != len(shape) and lines.squeeze().ndim == sum(n > 1 for n in shape):  # BART pads shapes with ones
            lines = np.expand_dims(lines.squeeze(), [place for place, n in enumerate(shape) if n == 1])
        fits = lines.ndim == len(shape) and all(
            own == n or (own < n and axis in ("x", "y", "z")) or (own == 1 and axis == "volume")
            for own, n, axis in zip(lines.shape, shape, axes, strict=True)
        )
        if not fits:
            raise InputError(
                f"`reference_lines` of shape {lines.shape} do not fit data of shape {tuple(shape)}; "
                "give them the same axes, coils and slices, and at most as many samples"
            )
        chosen = {"volume": volume, "slice": index, "": 0}
        picked = [chosen[axis] % n if axis in chosen else np.s_[:] for axis, n in zip(axes, lines.shape, strict=True)]
        lines = as_slab(lines[*picked], [axis for axis in axes if axis not in chosen])
        padded = np.zeros([shape[axes.index(axis)] if axis in axes else 1 for axis in SLAB_AXES], np.complex64)
        padded[tuple(map(centred, padded.shape, lines.shape))] = lines
        return padded

    def with_voxel_size(self, geometry: Geometry) -> Geometry:
        """Give `geometry` the voxel size that the user stated, if any. That is in the order x, y and slice."""
        if self.voxel_size is None:
            return geometry
        between_slices, between_rows, between_columns = (float(self.voxel_size[n]) for n in np.argsort(geometry.order))
        return replace(geometry, voxel_size=(between_slices, between_rows, between_columns))


def _load(path: Path | str | None) -> np.ndarray | None:
    if path is None:
        return None
    path = Path(path)
    with parsing(f"{path} is damaged, or neither a .npy nor a .cfl file; save the array with numpy.save"):
        if path.suffix == ".cfl":
            return np.fromfile(path, "<c8").reshape(cfl.read_shape(path.with_suffix(".hdr")), order="F")
        with path.open("rb") as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
