"""The NIfTI header of a scan's reconstruction, and reading images and masks that lie on its grid."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from nibabel.nifti1 import Nifti1Header
from scipy import ndimage

from coil2coil.errors import InputError
from coil2coil.formats.nifti import is_oriented, open_series, read_header
from coil2coil.raw.readers import naming
from coil2coil.raw.scan import Geometry, Scan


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
    with naming(path):
        header = read_header(path)
        with open_series(path, header) as series:
            return np.nan_to_num(series.read(0).T, posinf=0, neginf=0), header


def read_mask(path: Path, scan: Scan) -> np.ndarray:
    """Bool (n_slices, rows, cols): placed by position if both files give one, and else voxel for voxel."""
    if not path.is_file():
        raise InputError(f"`mask` is object, brain or a NIfTI file, and there is no file {path}")
    values, header = read_first_volume(path)
    mask, target = np.abs(values) > 0, scan_header(scan)
    shape = target.get_data_shape()[:3]
    if is_oriented(header) and is_oriented(target):
        transform = np.linalg.pinv(header.get_best_affine()) @ target.get_best_affine()
        mask = ndimage.affine_transform(mask, transform, output_shape=shape, order=0, mode="grid-constant")
    elif mask.shape != shape:
        raise InputError(f"the mask is {mask.shape} and the scan {shape}; draw it on the scan denoised at strength 0")
    region = np.zeros((scan.n_slices, *scan.shape[-2:]), bool)
    region[:, *scan.view] = scan.geometry.to_stack(mask)
    return region
