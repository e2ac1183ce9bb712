"""Bruker ParaVision's reconstructed images, `2dseq`, which are written as NIfTI."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from nibabel.nifti1 import Nifti1Header

from coil2coil.errors import InputError, Skip
from coil2coil.formats import file_types
from coil2coil.formats.volumes import nifti, paravision
from coil2coil.formats.volumes.gradient_table import fsl_sidecars
from coil2coil.formats.volumes.in_memory_file import DAMAGED, InMemoryFile
from coil2coil.formats.volumes.paravision import parameter
from coil2coil.formats.volumes.volume_file import AppendVolume, WriteOptions
from coil2coil.series.geometry import LPS_TO_RAS
from coil2coil.series.kinds import Kind
from coil2coil.series.series import Product

SLICES, COMPLEX_PARTS, DIFFUSION, REPETITIONS = "FG_SLICE", "FG_COMPLEX", "FG_DIFFUSION", "FG_CYCLE"
"""Some of ParaVision's frame groups, which are the axes beyond a frame's own."""
FRAME_KINDS = {"PHASE_IMAGE": Kind.PHASE, "REAL_IMAGE": Kind.REAL, "IMAGINARY_IMAGE": Kind.IMAGINARY}
MAPPING_METHODS = {"fieldmap", "b1map", "flowmap"}
"""The methods whose maps ParaVision labels as magnitude images."""


class _FrameGroup(NamedTuple):
    """One axis of a 2dseq file beyond those of a frame, such as its slices or its echoes."""

    name: str
    length: int


class File(InMemoryFile):
    """A 2dseq file, read through brukerapi. Every frame group but the slices counts volumes, in ParaVision's order."""

    has_position = True

    def read_header(self) -> None:
        dataset = paravision.open_dataset(self.path)
        if set(parameter(dataset, "VisuCoreDimDesc")) != {"spatial"} or dataset.encoded_dim < 2:
            raise Skip(Kind.SPECTRUM)
        if self.path.stat().st_size != prod(map(int, dataset.shape_storage)) * dataset.numpy_dtype.itemsize:
            raise InputError(DAMAGED)
        lengths = [int(length) for length in dataset.shape_final]
        frame = lengths[: dataset.encoded_dim]
        groups = [_FrameGroup(*axis) for axis in zip(dataset.dim_type, lengths, strict=True)][len(frame) :]
        n_slabs = prod(group.length for group in groups if group.name == SLICES)
        volume_groups = [group for group in groups if group.name not in (SLICES, COMPLEX_PARTS)]
        n_volumes = prod(group.length for group in volume_groups)
        volume = (*frame[:2], prod(frame[2:]) * n_slabs)
        self.shape = volume if n_volumes == 1 else (*volume, n_volumes)
        self.is_complex = COMPLEX_PARTS in dataset.dim_type
        self.skip_reason = self._skip_reason(dataset)
        self._b_matrices = _b_matrices(dataset, volume_groups)
        self._seconds_per_volume = None
        if _FrameGroup(REPETITIONS, n_volumes) in groups and "VisuAcqScanTime" in dataset:
            scan_milliseconds = parameter(dataset, "VisuAcqScanTime")[0]
            self._seconds_per_volume = scan_milliseconds / 1000 / n_volumes

        affine = dataset.affine_of_package(0)
        affine[:3] = LPS_TO_RAS @ affine[:3]
        self._voxel_size = np.linalg.norm(affine[:3, :3], axis=0)
        is_one_stack = n_slabs == 1 or (len(frame) == 2 and dataset.num_slice_packages == 1)
        self.affine = affine if is_one_stack else None

    def _skip_reason(self, dataset: Any) -> str | None:
        """Return the kind of image that the parameters state, if it is a map or one component of a complex image."""
        method = str(parameter(dataset, "VisuAcqSequenceName", "")[0]).rpartition(":")[2].lower()
        if str(parameter(dataset, "VisuSeriesTypeId", "")[0]).startswith("DERIVED") or method in MAPPING_METHODS:
            return Kind.MAP
        kinds = (FRAME_KINDS[name] for name in parameter(dataset, "VisuCoreFrameType") if name in FRAME_KINDS)
        return None if self.is_complex else next(kinds, None)

    def load(self) -> np.ndarray:
        dataset = paravision.open_dataset(self.path, with_data=True)
        array = dataset.data  # scaled, and with real and imaginary frames joined
        if SLICES in dataset.dim_type:
            array = np.moveaxis(array, dataset.dim_type.index(SLICES), dataset.encoded_dim)
        return array.astype(np.complex64 if self.is_complex else np.float32).reshape(self.shape, order="F")

    def content_hash(self) -> str:
        """Hash the data together with the parameter files, which hold the geometry and the scaling."""
        parameters = b"".join(file.read_bytes() for file in paravision.parameter_files(self.path))
        return hashlib.sha256(super().content_hash().encode() + parameters).hexdigest()

    def sidecars(self, product: Product) -> dict[str, bytes]:
        """Write FSL's gradient tables from the b-matrices.

        The b-value is a matrix's trace, which includes the imaging gradients. The direction is its principal
        eigenvector.
        """
        if self._b_matrices is None or self.affine is None or product.is_map:
            return {}
        directions = np.linalg.eigh(self._b_matrices).eigenvectors[..., -1] @ LPS_TO_RAS
        return fsl_sidecars(np.trace(self._b_matrices, axis1=1, axis2=2), directions, self.affine)

    def writer(
        self, path: Path, streams: Sequence[BinaryIO], form: WriteOptions
    ) -> AbstractContextManager[AppendVolume]:
        """Write NIfTI. Several slice packages, as in a localizer, share no orientation, so none is written."""
        header = Nifti1Header()
        header.set_data_shape(self.shape)
        header.set_data_dtype(np.complex64 if self.is_complex else np.float32)
        header.set_xyzt_units("mm", "sec" if self._seconds_per_volume else None)
        header["pixdim"][1:5] = [*self._voxel_size, self._seconds_per_volume or 1]
        if self.affine is not None:
            header.set_qform(self.affine, "scanner")
            header.set_sform(self.affine, "scanner")
        header = nifti.derived_header(header, replace(form, keep_dtype=False))
        return nifti.volume_writer(streams[0], header, gzip=file_types.is_gzip_name(path))


def _b_matrices(dataset: Any, volume_groups: list[_FrameGroup]) -> np.ndarray | None:
    """Return the b-matrix of each volume, (n_volumes, 3, 3) in LPS, if the file states one for each diffusion frame."""
    matrices = parameter(dataset, "VisuAcqDiffusionBMatrix").reshape(-1, 3, 3)
    diffusion = _FrameGroup(DIFFUSION, len(matrices))
    if diffusion not in volume_groups:
        return None
    lengths = [group.length for group in volume_groups]
    indices_by_group = np.unravel_index(np.arange(prod(lengths)), lengths, order="F")
    return matrices[indices_by_group[volume_groups.index(diffusion)]]
