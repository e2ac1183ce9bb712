"""The NIfTI header of a scan's reconstruction, and reading images and masks that lie on its grid."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Header

from coil2coil.errors import InputError
from coil2coil.formats.volumes import mask_file, nifti
from coil2coil.raw.readers import errors_naming_file
from coil2coil.raw.scan import Geometry, Scan
from coil2coil.series.region import Region
from coil2coil.series.series import Series, Volume


def make_header(geometry: Geometry, shape: tuple[int, int, int, int], dtype: type = np.float32) -> Nifti1Header:
    """Make a header for (n_volumes, n_slices, rows, cols). An unknown orientation or voxel size stays unset."""
    header = Nifti1Header()
    volume = geometry.to_volume(np.empty(shape[1:], bool)).shape
    header.set_data_shape(volume if shape[0] == 1 else (*volume, shape[0]))
    header.set_data_dtype(dtype)
    if geometry.voxel_size is not None:
        header["pixdim"][1:4] = np.take(geometry.voxel_size, geometry.order)
        header.set_xyzt_units("mm")
    if geometry.affine is not None:
        header.set_sform(geometry.affine, "scanner")
        header.set_qform(geometry.affine, "scanner")
    return header


def scan_header(scan: Scan, dtype: type = np.float32) -> Nifti1Header:
    """Make the header of the scan's reconstruction, with phase oversampling cropped."""
    rows, cols = scan.view
    affine = scan.geometry.affine
    if affine is not None:
        affine = affine.copy()
        affine[:3, 3] += affine[:3, :3] @ np.take((0, rows.start, cols.start), scan.geometry.order)
    geometry = replace(scan.geometry, affine=affine)
    return make_header(geometry, (*scan.shape[:2], rows.stop - rows.start, cols.stop - cols.start), dtype)


def read_first_volume(path: Path) -> tuple[np.ndarray, Nifti1Header]:
    """Read a NIfTI file's first volume as (x, y, z), with zeros for what is not finite, and its header."""
    with errors_naming_file(path):
        header = nifti.read_header(path)
        with nifti.open_series(path, header) as series:
            return np.nan_to_num(series.read(0).T, posinf=0, neginf=0), header


def scan_series(scan: Scan, read: Callable[[int], np.ndarray]) -> Series:
    """Make a series with the geometry of the scan's reconstruction, whose volumes come from `read`."""
    header = scan_header(scan)
    return Series(
        shape=header.get_data_shape()[2::-1],
        volumes=[Volume()] * scan.n_volumes,
        read=read,
        steps=nifti.voxel_steps(header) if scan.spacing else None,
        origin=nifti.origin(header),
        is_oriented=nifti.is_oriented(header),
    )


def read_mask_region(path: Path) -> Region:
    """Read the file that the `mask` option of `evaluate` or `train` names."""
    if not path.is_file():
        raise InputError(f"`mask` is object, brain or a NIfTI file, and there is no file {path}")
    with errors_naming_file(path):
        return mask_file.read_mask(path)


def read_mask(path: Path, scan: Scan) -> np.ndarray:
    """Place a mask file on the scan as `denoise` would. Returns (n_slices, rows, cols) bool, oversampling included."""
    placed = read_mask_region(path).on_grid_of(scan_series(scan, read=lambda _: np.empty(0)))
    region = np.zeros((scan.n_slices, *scan.shape[-2:]), bool)
    region[:, *scan.view] = scan.geometry.to_stack(placed.T)
    return region
