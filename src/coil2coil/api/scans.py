"""Multi-coil scans from Python: making one from arrays or files, and reconstructing it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats.in_memory import Axes, MemoryImage, as_array, open_image, split_axes
from coil2coil.raw import scan as raw
from coil2coil.raw.finding import find_scans
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.array_extras import ArrayExtras
from coil2coil.raw.readers.arrays import scan_from_array
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.source import as_list, named

log = logging.getLogger("coil2coil")


@dataclass(frozen=True)
class Scan(raw.Scan):
    """Multi-coil data, which `denoise`, `reconstruct`, `evaluate`, `pairs` and `train` take.

    A scan reads from its array or its file when it is used, so leave those unchanged until then. Its `notes` say what
    was inferred about them.
    """

    @classmethod
    def from_kspace(
        cls,
        array: Any,
        axes: Axes | None = None,
        *,
        reference_lines: Any = None,
        noise_samples: Any = None,
        voxel_size: Sequence[float] | None = None,
    ) -> "Scan":
        """Cartesian k-space, with zeros where nothing was measured.

        Args:
            array: A complex array or tensor.
            axes: Its axes in order, from x, y, coil, slice, z (in 3D k-space) and volume, as in "slice,coil,x,y". They
                can be inferred only for one slice with far fewer coils than lines.
            reference_lines: Fully sampled, centred k-space from a separate calibration scan, with the same axes.
            noise_samples: Complex noise in the units of `array`, (n_coils, n_samples).
            voxel_size: Millimetres along x, along y and from slice to slice. Without it, slices are taken as unrelated.
        """
        extras = ArrayExtras(_optional(reference_lines), _optional(noise_samples), voxel_size)
        return cls._from_array(array, axes, "kspace", extras)

    @classmethod
    def from_images(
        cls,
        array: Any,
        axes: Axes | None = None,
        *,
        noise_samples: Any = None,
        voxel_size: Sequence[float] | None = None,
    ) -> "Scan":
        """Complex images of every coil, from any linear reconstruction that treats the coils alike and apart.

        The arguments are those of `from_kspace`. The noise samples must have passed through the same reconstruction.
        """
        return cls._from_array(array, axes, "images", ArrayExtras(None, _optional(noise_samples), voxel_size))

    @classmethod
    def open(cls, path: Path | str | Sequence[Path | str], layout: Layout | None = None, **stated: Any) -> "Scan":
        """A raw file, or the folder or the files of one scan's per-coil images.

        Args:
            path: What to open.
            layout: What the file does not say about itself.
            stated: The fields of `Layout` as keywords, as in `axes="slice,coil,x,y"`.
        """
        if "axes" in stated:
            stated["axes"] = _axis_names(stated["axes"])
        first, *others = find_scans(as_list(path), replace(layout or Layout(), **stated)).sources
        if others:
            raise InputError(f"found {1 + len(others)} scans; open them one by one")
        with named(first.name):
            return cls._of(first.read())

    @classmethod
    def _from_array(cls, array: Any, axes: Axes | None, domain: str, extras: ArrayExtras) -> "Scan":
        values = as_array(array)
        if values.dtype.kind != "c":
            raise InputError(f"coil data are complex, and this array is {values.dtype}; give them with their phase")
        layout = Layout(axes=_axis_names(axes), domain=domain)
        return cls._of(scan_from_array("array", values.shape, values.__getitem__, layout, extras=extras))

    @classmethod
    def _of(cls, scan: raw.Scan) -> "Scan":
        return cls(**{field.name: getattr(scan, field.name) for field in fields(scan)})


def reconstruct(scan: raw.Scan, *, complex: bool = False) -> np.ndarray:
    """The image that `denoise` starts from: the coils combined, and any acceleration unfolded.

    Returns:
        (x, y, z) or (x, y, z, n_volumes) in the data's own units: float32 magnitudes, or with `complex` complex64.
    """
    if not isinstance(scan, raw.Scan):
        raise InputError("reconstruct takes a coil2coil.Scan; make one with Scan.from_kspace, .from_images or .open")
    image = open_scan(scan, complex=complex)
    return image.like(map(image.series.read, range(scan.n_volumes)), mark="")


def open_scan(scan: raw.Scan, *, complex: bool, threads: int | None = None) -> MemoryImage:
    """The scan's reconstruction, whose results are arrays. Doubts about it are logged as warnings."""
    reconstruction = Reconstruction(scan, threads)
    for note in reconstruction.findings.notes:
        log.warning("%s", note)
    series = reconstruction.series(complex=complex)
    shape = series.shape[::-1] if scan.n_volumes == 1 else (*series.shape[::-1], scan.n_volumes)
    template = np.broadcast_to(np.complex64(0) if complex else np.float32(0), shape)
    return replace(open_image(template, axes=("x", "y", "z", "volume")[: len(shape)]), series=series)


def _axis_names(axes: Axes | None) -> tuple[str, ...] | None:
    return None if axes is None else split_axes(axes)


def _optional(array: Any) -> np.ndarray | None:
    return None if array is None else as_array(array)
