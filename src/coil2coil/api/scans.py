"""The public class `Scan`, which holds multi-coil data from an array or a file, and the function `reconstruct`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from coil2coil.errors import InputError
from coil2coil.formats.python_images import Axes, MemoryImage, as_array, open_image, split_axes
from coil2coil.raw import scan as raw
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.array_extras import ArrayExtras
from coil2coil.raw.readers.arrays import scan_from_array
from coil2coil.raw.reconstruction import Reconstruction
from coil2coil.raw.scan_discovery import find_scans
from coil2coil.raw.scan_source import as_list, errors_naming

log = logging.getLogger("coil2coil")


@dataclass(frozen=True)
class Scan(raw.Scan):
    """Multi-coil MR data, as `denoise`, `reconstruct`, `evaluate`, `pairs` and `train` take them.

    Make a scan with `Scan.open`, `Scan.from_kspace` or `Scan.from_images`. It reads from its file or its array when it
    is used, so leave those unchanged until then. Its `notes` say what was inferred about the data.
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
        """Make a scan from an array of Cartesian k-space.

        Args:
            array: A complex array or tensor, with zeros where nothing was measured.
            axes: The names of its axes in order, chosen from x, y, coil, slice, z (the partitions of 3D k-space) and
                volume, as in `"slice,coil,x,y"`. They can be inferred only for one slice with far fewer coils than
                lines.
            reference_lines: Fully sampled, centred k-space from a separate calibration scan, with the same axes.
            noise_samples: Complex noise in the units of `array`, (n_coils, n_samples). Without it, the coils' noise
                covariance is measured in the air beside the object.
            voxel_size: The voxel size in millimetres along x, along y and from slice to slice. Without it, the slices
                are taken as unrelated.

        Returns:
            The scan, which refers to `array` and does not copy it.

        Raises:
            InputError: If the array is not complex, or its axes are wrongly named or cannot be inferred.

        Example:
            ```python
            scan = coil2coil.Scan.from_kspace(kspace, axes="slice,coil,x,y", voxel_size=(0.9, 0.9, 3))
            ```
        """
        extras = ArrayExtras(_optional_array(reference_lines), _optional_array(noise_samples), voxel_size)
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
        """Make a scan from the complex image of every coil.

        The images may come from any linear reconstruction that treats each coil alike and does not mix the coils, such
        as the gridding of a radial or spiral scan.

        Args:
            array: A complex array or tensor.
            axes: The names of its axes in order, chosen from x, y, coil, slice and volume, as in `"x,y,coil"`.
            noise_samples: Complex noise that has passed through the same reconstruction, (n_coils, n_samples). Without
                it, the coils' noise covariance is measured in the air beside the object, where streaks bias it.
            voxel_size: The voxel size in millimetres along x, along y and from slice to slice. Without it, the slices
                are taken as unrelated.

        Returns:
            The scan, which refers to `array` and does not copy it.

        Raises:
            InputError: If the array is not complex, or its axes are wrongly named or cannot be inferred.

        Example:
            ```python
            scan = coil2coil.Scan.from_images(coil_images, axes="x,y,coil")
            ```
        """
        return cls._from_array(array, axes, "images", ArrayExtras(None, _optional_array(noise_samples), voxel_size))

    @classmethod
    def open(cls, path: Path | str | Sequence[Path | str], layout: Layout | None = None, **stated: Any) -> "Scan":
        """Open a raw file, or the per-coil images of one scan.

        Args:
            path: A raw file, or the folder or the list of files that holds each coil's magnitude and phase images.
            layout: The facts about the file that it does not state itself.
            **stated: Fields of `Layout` as keywords, such as `axes="slice,coil,x,y"`. They override those of `layout`.

        Returns:
            The scan.

        Raises:
            InputError: If the path holds no readable scan, or more than one.

        Example:
            ```python
            scan = coil2coil.Scan.open("meas.dat")
            scan = coil2coil.Scan.open("kspace.npy", axes="slice,coil,x,y")
            ```
        """
        if "axes" in stated:
            stated["axes"] = _axis_names(stated["axes"])
        first, *others = find_scans(as_list(path), replace(layout or Layout(), **stated)).sources
        if others:
            raise InputError(f"found {1 + len(others)} scans; open them one by one")
        with errors_naming(first.name):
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
        """Convert the readers' scan to this public subclass, which only adds constructors."""
        return cls(**{field.name: getattr(scan, field.name) for field in fields(scan)})


def reconstruct(scan: raw.Scan, *, complex: bool = False) -> np.ndarray:
    """Reconstruct the image that `denoise` starts from, by combining the coils and unfolding any acceleration.

    Args:
        scan: The multi-coil data.
        complex: Return the complex image, instead of its magnitude.

    Returns:
        An array (x, y, z) or (x, y, z, n_volumes) in the data's own units, as float32 or complex64.

    Raises:
        InputError: If `scan` is not a `Scan`, or cannot be reconstructed.

    Example:
        ```python
        scan = coil2coil.Scan.open("meas.dat")
        removed = coil2coil.reconstruct(scan) - coil2coil.denoise(scan)
        ```
    """
    if not isinstance(scan, raw.Scan):
        raise InputError("reconstruct takes a coil2coil.Scan; make one with Scan.from_kspace, .from_images or .open")
    image = open_scan(scan, complex=complex)
    return image.like(map(image.series.read, range(scan.n_volumes)), mark="")


def open_scan(scan: raw.Scan, *, complex: bool, threads: int | None = None) -> MemoryImage:
    """Reconstruct a scan as an image whose results are NumPy arrays, and log any doubts about it as warnings."""
    reconstruction = Reconstruction(scan, threads)
    for note in reconstruction.findings.notes:
        log.warning("%s", note)
    series = reconstruction.series(complex=complex)
    shape = series.shape[::-1] if scan.n_volumes == 1 else (*series.shape[::-1], scan.n_volumes)
    # The template takes no memory. It only gives the results their shape and type.
    template = np.broadcast_to(np.complex64(0) if complex else np.float32(0), shape)
    return replace(open_image(template, axes=("x", "y", "z", "volume")[: len(shape)]), series=series)


def _axis_names(axes: Axes | None) -> tuple[str, ...] | None:
    return None if axes is None else split_axes(axes)


def _optional_array(array: Any) -> np.ndarray | None:
    return None if array is None else as_array(array)
