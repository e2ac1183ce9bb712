"""Images that a Python caller holds: arrays, tensors, and the types of nibabel, SimpleITK, TorchIO and MONAI.

None of those libraries is imported to recognise its types, since only those who have such an image need it.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Header
from nibabel.spatialimages import SpatialImage

from coil2coil.errors import InputError
from coil2coil.formats import arrays
from coil2coil.formats.volumes import nifti
from coil2coil.formats.volumes.volume_file import WriteOptions
from coil2coil.series.geometry import LPS_TO_RAS, SMALLEST_SIDE
from coil2coil.series.series import Series

AXES = ("x", "y", "z", "volume")
CHANNEL_FIRST = ("volume", "x", "y", "z")
OTHER_AXIS_NAMES = {"slice": "z", "channel": "volume"}

Axes = str | Sequence[str]


@dataclass(frozen=True)
class _Unwrapped:
    """What one library's image holds.

    Attributes:
        array: The voxels, in the library's own order.
        wrap: Makes an image of the same kind from an array and a mark that says what made it.
        axes: The names of the array's axes, where the library fixes them.
        affine: From (x, y, z) to RAS millimetres.
        is_placed: Whether the affine gives a position, and not only the voxel size.
    """

    array: np.ndarray
    wrap: Callable[[np.ndarray, str], Any]
    axes: tuple[str, ...] | None = None
    affine: np.ndarray | None = None
    is_placed: bool = True


@dataclass(frozen=True)
class MemoryImage:
    """A caller's image as a series, with the means to make results of the same type.

    Attributes:
        axes: The name of each axis of the caller's array, from x, y, z and volume.
    """

    series: Series
    axes: tuple[str, ...]
    _source: _Unwrapped

    def like(self, volumes: Iterable[np.ndarray], mark: str) -> Any:
        """Make an image like the caller's from one array, (n_slices, rows, columns), for each volume of the series."""
        result: np.ndarray = np.empty_like(self._source.array, arrays.real_type(self._source.array), subok=False)
        for target, volume in zip(_as_xyz_volume(result, self.axes).T, volumes, strict=True):
            target[:] = volume
        return self._source.wrap(result, mark)

    def map_like(self, volume: np.ndarray, mark: str) -> Any:
        """Make an image of one real volume. A volume axis is dropped if it is the last, and else has length 1."""
        axes = self.axes[:-1] if self.axes[-1] == "volume" else self.axes
        shape = [1 if axis == "volume" else n for axis, n in zip(axes, self._source.array.shape, strict=False)]
        result = np.empty(shape, np.float32)
        _as_xyz_volume(result, axes).T[0] = volume
        return self._source.wrap(result, mark)


def open_image(image: Any, voxel_size: Sequence[float] | None = None, axes: Axes | None = None) -> MemoryImage:
    """Open an image of any supported type. An array's axes are x, y, z and volume, unless `axes` says otherwise."""
    source = _unwrap(image)
    arrays.check_array(source.array)
    names = source.axes if axes is None else _axis_names(axes, source.array.shape)
    return _open(source, names or _usual_axes(source.array.shape, voxel_size), voxel_size)


def open_companion(image: Any, axes: Sequence[str] = AXES) -> Series:
    """Open a mask, a noise map or a noise scan. An array has its image's `axes`, perhaps without the volume axis."""
    source = _unwrap(image)
    if source.array.dtype == bool:
        source = replace(source, array=source.array.astype(np.uint8))
    arrays.check_array(source.array)
    spatial = [axis for axis in axes if axis != "volume"]
    inherited = axes if len(axes) == source.array.ndim else [*spatial, *(a for a in AXES if a not in spatial)]
    return _open(source, source.axes or tuple(inherited[: source.array.ndim]), None).series


def as_array(values: Any) -> np.ndarray:
    """Return the values of an array or a PyTorch tensor as a NumPy array."""
    return _from_tensor(values).array if is_instance(values, "torch", "Tensor") else np.asarray(values)


def split_axes(axes: Axes) -> tuple[str, ...]:
    """Normalise axis names that are given as "x,y,coil" or as ("x", "y", "coil")."""
    return tuple(name.strip().lower() for name in (axes.split(",") if isinstance(axes, str) else axes))


def is_instance(image: object, module: str, name: str) -> bool:
    """Test for a class `name` of the package `module`, as `isinstance` would, without importing that package."""
    return any(kind.__module__.partition(".")[0] == module and kind.__name__ == name for kind in type(image).__mro__)


def _open(source: _Unwrapped, axes: tuple[str, ...], voxel_size: Sequence[float] | None) -> MemoryImage:
    """Make the series. A `voxel_size` that the caller gives replaces the image's own geometry."""
    array, affine = _as_xyz_volume(source.array, axes), source.affine
    if voxel_size is not None:
        series = arrays.to_series(array, arrays.steps_of(voxel_size, source.array.ndim))
    else:
        series = arrays.to_series(array, None if affine is None else affine[:3, :3])
        if affine is not None and source.is_placed:
            series = replace(series, origin=affine[:3, 3], is_oriented=True)
    return MemoryImage(series, axes, source)


def _as_xyz_volume(array: np.ndarray, axes: Sequence[str]) -> np.ndarray:
    """Return a view with the four axes x, y, z and volume, in that order."""
    names = [*axes, *(axis for axis in AXES if axis not in axes)]
    return arrays.with_four_axes(array).transpose([names.index(axis) for axis in AXES])


def _axis_names(axes: Axes, shape: tuple[int, ...]) -> tuple[str, ...]:
    """Check the names that the caller has given for an array's axes, and translate their synonyms."""
    names = tuple(OTHER_AXIS_NAMES.get(name, name) for name in split_axes(axes))
    if "coil" in names:
        raise InputError("coil images are combined as they are denoised; pass coil2coil.Scan.from_images(array, axes)")
    if len(set(names)) != len(names) or len(names) != len(shape) or not {"x", "y"} <= set(names) <= set(AXES):
        raise InputError(f"`axes` names each axis of shape {shape} once, in order, from x, y, z and volume")
    return names


def _usual_axes(shape: tuple[int, ...], voxel_size: Sequence[float] | None) -> tuple[str, ...]:
    """Take an array's axes for x, y, z and volume, unless it looks as if its slices or channels came first.

    That is so if the slices would be thin strips although two other axes make whole planes. Guessing would then risk
    denoising across unrelated images, so the caller is asked to name the axes.
    """
    thin = int(np.argmin(shape[:2]))
    is_strips = shape[thin] < SMALLEST_SIDE <= sorted(shape)[-2]
    if is_strips and voxel_size is not None:  # a volume is then sliced by its geometry, and so is a series of slabs
        sizes = np.diag(arrays.steps_of(voxel_size, len(shape)))
        is_strips = len(shape) == len(AXES) and sizes[thin] <= np.delete(sizes, thin).max()
    if is_strips:
        likely = ",".join(CHANNEL_FIRST if len(shape) == len(AXES) else ("z", "x", "y"))
        raise InputError(
            f'the axes of shape {shape} are ambiguous; name them in order, as in `axes="{likely}"`, '
            "or pass coil data as a coil2coil.Scan"
        )
    return AXES[: len(shape)]


def _unwrap(image: Any) -> _Unwrapped:
    """Take the array and the geometry out of an image of any supported type."""
    if isinstance(image, SpatialImage):
        return _from_nibabel(image)
    if is_instance(image, "SimpleITK", "Image"):
        return _from_itk(image)
    if is_instance(image, "torchio", "Subject"):
        raise InputError('a TorchIO Subject holds several images; pass one of them, as in subject["t1"]')
    if is_instance(image, "torchio", "Image"):
        return _from_torchio(image)
    if is_instance(image, "monai", "MetaTensor"):
        return _from_monai(image)
    if is_instance(image, "torch", "Tensor"):
        return _from_tensor(image)
    # Other subclasses lose their class, since a `numpy.matrix` cannot take further axes.
    return _Unwrapped(image if np.ma.isMaskedArray(image) else np.asarray(image), lambda array, _: array)


def _from_nibabel(image: SpatialImage) -> _Unwrapped:
    """Unwrap a nibabel image. Results keep its affine and header, and a NIfTI header gets the mark."""
    header, array = image.header, np.asarray(image.dataobj)

    def wrap(values: np.ndarray, mark: str) -> SpatialImage:
        derived = (
            nifti.derived_header(header, WriteOptions(mark)) if isinstance(header, Nifti1Header) else header.copy()
        )
        derived.set_data_dtype(values.dtype)
        return type(image)(values, image.affine, derived)

    if isinstance(header, Nifti1Header):
        affine = nifti.affine(header, image.affine)
        return _Unwrapped(array, wrap, AXES[: array.ndim], affine, nifti.is_oriented(header))
    return _Unwrapped(array, wrap, AXES[: array.ndim], image.affine)


def _from_itk(image: Any) -> _Unwrapped:
    """Unwrap a SimpleITK image, whose array has its axes reversed. Results keep its origin, spacing and direction."""
    import SimpleITK

    def wrap(values: np.ndarray, _: str) -> Any:
        result = SimpleITK.GetImageFromArray(values.T, isVector=False)
        result.CopyInformation(image if values.ndim == image.GetDimension() else image[:, :, :, 0])
        return result

    if "vector" in image.GetPixelIDTypeAsString():
        raise InputError("this SimpleITK image holds vectors or colours; give one component, or a 4D image")
    array = SimpleITK.GetArrayViewFromImage(image).T
    return _Unwrapped(array, wrap, AXES[: array.ndim], arrays.itk_affine(image))


def _from_tensor(tensor: Any) -> _Unwrapped:
    """Unwrap a PyTorch tensor. Results lie on its device, and carry no gradient."""

    def single_precision(source: Any, is_complex: bool) -> Any:
        return source.detach().cfloat() if is_complex else source.detach().real.float()

    def wrap(values: np.ndarray, _: str) -> Any:
        return single_precision(tensor.new_empty(0), np.iscomplexobj(values)).new_tensor(values)

    return _Unwrapped(single_precision(tensor, tensor.is_complex()).numpy(force=True), wrap)


def _from_torchio(image: Any) -> _Unwrapped:
    """Unwrap a TorchIO image, whose tensor has its channels first. Results are copies of it with other data."""
    tensor = _from_tensor(image.data)

    def wrap(values: np.ndarray, mark: str) -> Any:
        result = copy.copy(image)
        result.set_data(tensor.wrap(values, mark))
        return result

    return _Unwrapped(tensor.array, wrap, CHANNEL_FIRST, np.asarray(image.affine))


def _from_monai(image: Any) -> _Unwrapped:
    """Unwrap a MetaTensor. MONAI's transforms put the channels first, but its loader keeps the file's own axes."""
    tensor = _from_tensor(image.as_tensor())
    loaded = tuple(np.ravel(image.meta.get("spatial_shape", ())))  # the shape in the file that it came from
    affine = image.affine.numpy(force=True).astype(float)
    if affine.ndim != 2:
        raise InputError("this MetaTensor is a batch; pass its images one by one, as decollate_batch gives them")
    if len(affine) == 3:  # that of a 2D image gains a z axis
        affine = np.insert(affine, 2, 0, axis=0)
        affine = np.insert(affine, 2, (0, 0, 1, 0), axis=1)
    if image.meta.get("space") == "LPS":
        affine[:3] = LPS_TO_RAS @ affine[:3]
    axes: tuple[str, ...] | None = None
    if loaded and tensor.array.shape[: len(loaded)] == loaded:
        axes = AXES[: image.ndim]
    elif image.ndim == len(AXES) or image.ndim == len(loaded) + 1 or len(image) == 1:
        axes = CHANNEL_FIRST[: image.ndim]

    def wrap(values: np.ndarray, mark: str) -> Any:
        history = copy.deepcopy(image.applied_operations)
        return type(image)(tensor.wrap(values, mark), meta=copy.deepcopy(image.meta), applied_operations=history)

    return _Unwrapped(tensor.array, wrap, axes, affine)
