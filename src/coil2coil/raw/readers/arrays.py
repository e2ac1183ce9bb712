"""Bare arrays: working out which axis is which, and whether they hold k-space or coil images."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any

import numpy as np

from coil2coil.coils.espirit import calibration_region
from coil2coil.coils.fourier import power, to_images, to_kspace
from coil2coil.coils.sampling import echo_centre, has_holes, is_non_cartesian, nonzero, relative_power
from coil2coil.errors import InputError
from coil2coil.formats.classify.kspace import are_kspace
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers.array_extras import ArrayExtras
from coil2coil.raw.readers.axes import infer_axes, match_axes
from coil2coil.raw.readers.line_order import LineOrder, read_line_order
from coil2coil.raw.readers.readout_arrays import scan_from_readout_array
from coil2coil.raw.readers.slabs import one_at_a_time, skips_partitions, slab_to_slices
from coil2coil.raw.scan import LARGEST_MATRIX, Geometry, RawSlice, Scan, check_memory, check_size

NON_CARTESIAN_REMEDY = "grid it first, for example with bart nufft, and give the coil images"
_PIECE_BYTES = 2**29


def scan_from_array(
    format: str,
    shape: tuple[int, ...],
    take: Callable[[tuple[Any, ...]], np.ndarray],
    layout: Layout,
    name: str = "",
    extras: ArrayExtras | None = None,
) -> Scan:
    """A scan over a complex array of `shape` that `take(index)` reads parts of.

    `extras` stand in for those that `layout` names.
    """
    extras = extras or ArrayExtras.from_files(layout.reference_lines, layout.noise_samples, layout.voxel_size)
    if layout.sequence is not None:
        check_memory(8.0 * prod(shape))
        return scan_from_readout_array(format, _gather(shape, take, [slice(None)] * len(shape)), layout, extras)
    axes = infer_axes(shape) if layout.axes is None else match_axes(shape, layout.axes)
    size = {axis: shape[axes.index(axis)] if axis in axes else 1 for axis in ("volume", "slice", "z", "coil", "x", "y")}
    if max(size["x"], size["y"]) > LARGEST_MATRIX:
        raise InputError(
            f"the array {shape} has an axis past the limit of {LARGEST_MATRIX} samples, as a spiral's has, or a list "
            f"of non-Cartesian samples; {NON_CARTESIAN_REMEDY}"
        )
    check_size(tuple(size.values()))
    check_memory(8.0 * size["z"] * size["coil"] * size["x"] * size["y"])

    order = None if layout.line_order is None else read_line_order(layout.line_order, (size["x"], size["y"]))

    probed: dict[tuple[int, int], np.ndarray] = {}  # the last part that was looked at, which in a 3D scan is all of it

    def probe(index: int) -> tuple[np.ndarray, np.ndarray]:
        probed.clear()
        probed[0, index] = part(0, index)
        return _brightest(probed[0, index])

    def part(volume: int, index: int) -> np.ndarray:
        """(z, coil, x, y)"""
        fixed: dict[str, Any] = {"volume": volume, "slice": index, "": 0}
        values = _gather(shape, take, [fixed.get(axis, slice(None)) for axis in axes])
        left = [axis for axis in axes if axis not in fixed]
        values = values.transpose([left.index(axis) for axis in ("z", "coil", "x", "y") if axis in left])
        values = values.reshape(size["z"], size["coil"], size["x"], size["y"])
        return values if order is None else _sorted(values, order)

    probes = np.unique(np.linspace(0, size["slice"] - 1, 5).round().astype(int))
    sample, measured = max(map(probe, probes), key=lambda found: np.abs(found[0]).sum())
    if not np.isfinite(sample).all() or not sample.any():
        raise InputError("the array holds NaN, infinity or only zeros; export it again")
    _check_domain(sample, layout.domain)
    if layout.domain != "images" and is_non_cartesian(sample):
        raise InputError(
            f"non-Cartesian k-space, such as radial or spiral: every readout holds the centre; {NON_CARTESIAN_REMEDY}"
        )
    domain = layout.domain or _infer_domain(sample)
    if domain == "images" and extras.reference_lines is not None:
        raise InputError("`reference_lines` go with k-space, and this array holds images; leave them out")
    kspace = to_kspace(sample) if domain == "images" else sample
    shift = _centring_shift(kspace) if domain == "kspace" else (0, 0)
    kspace = np.roll(kspace, shift, (1, 2))
    ramp = _origin_ramp(kspace) if domain == "kspace" else None
    x_is_readout = _x_is_readout(kspace if ramp is None else kspace * ramp)
    turned = domain == "kspace" and skips_partitions(np.asarray(measured.any(1 if x_is_readout else 2)))

    def readout_last(values: np.ndarray) -> np.ndarray:
        return values.swapaxes(2, 3) if x_is_readout else values

    @one_at_a_time
    def load_slab(volume: int, index: int) -> list[RawSlice]:
        values = probed.pop((volume, index)) if (volume, index) in probed else part(volume, index)
        for plane in values if domain == "images" or ramp is not None or any(shift) else ():
            plane[:] = to_kspace(plane) if domain == "images" else np.roll(plane, shift, (1, 2))
            plane *= 1 if ramp is None else ramp
        if domain == "images":
            return [RawSlice(plane) for plane in readout_last(values)]
        reference = extras.reference(shape, axes, volume, index)
        if reference is not None:
            reference = readout_last(reference if ramp is None else reference * ramp)
        return slab_to_slices(readout_last(values), reference, turned=turned)

    notes = [f"read {name or 'the array'} {shape} as {domain} with axes {','.join(axis or '-' for axis in axes)}"]
    if ramp is not None or any(shift):
        notes.append("the array was not centred (fftshift); its k-space and its image were centred")
    depth, (rows, cols) = size["z"], sample.shape[:0:-1] if x_is_readout else sample.shape[1:]
    geometry = Geometry(order=(2, 1, 0) if x_is_readout else (1, 2, 0))
    if turned:
        geometry, depth, cols = geometry.turned(depth, depth), cols, depth

    def load(volume: int, index: int) -> RawSlice:
        return load_slab(volume, index // depth)[index % depth]

    return Scan(
        format,
        (size["volume"], size["slice"] * depth, size["coil"], rows, cols),
        load,
        extras.with_voxel_size(geometry),
        extras.noise(size["coil"]),
        tuple(notes),
        is_order_stated=order is not None,
        guessed_axes=tuple(filter(None, axes)) if layout.axes is None and "coil" in axes else None,
    )


def _gather(shape: tuple[int, ...], take: Callable[[tuple[Any, ...]], np.ndarray], index: list[Any]) -> np.ndarray:
    """A copy, in the source's own order in memory, since transposing gigabytes takes far longer than reading them.

    A large one is made piece by piece, so that a mapped file is never all in memory beside it.
    """
    free = [axis for axis, part in enumerate(index) if isinstance(part, slice)]
    corner = take(tuple(slice(2) if isinstance(part, slice) else part for part in index))
    values = np.empty_like(np.asarray(corner), np.complex64, shape=[shape[axis] for axis in free])
    count = 1 + values.nbytes // _PIECE_BYTES
    # Either end may be the file's slowest axis.
    pieces = [
        [slice(n * k // count, n * (k + 1) // count) for k in range(count)] for n in (len(values), shape[free[-1]])
    ]
    for index[free[0]], index[free[-1]] in product(*pieces):
        values[index[free[0]], ..., index[free[-1]]] = take(tuple(index))
    return values


def _sorted(values: np.ndarray, stated: LineOrder) -> np.ndarray:
    """(z, coil, x, y) with its lines in order. In a square, their axis is the one that sorting smooths more."""
    lines = stated.lines
    if stated.echoes.any() or np.any(stated.is_reversed) or not np.array_equal(np.sort(lines), np.arange(len(lines))):
        raise InputError("for an array, `line_order` lists each line once; give its echoes an axis of their own")
    order, energy = np.argsort(lines), relative_power(values.swapaxes(0, 1)).sum(0)

    def smoothing(axis: int) -> float:
        profile = np.log(energy.sum(3 - axis) + 1e-12)
        return float(np.abs(np.diff(profile)).sum() - np.abs(np.diff(profile[order])).sum())

    return values.take(order, max((axis for axis in (2, 3) if values.shape[axis] == len(lines)), key=smoothing))


def _brightest(slab: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (coil, x, y) plane with the most signal, and the (z, x, y) samples that were measured."""
    return max(slab, key=lambda plane: np.abs(plane).sum()).copy(), np.asarray(slab.any(1))


def _check_domain(sample: np.ndarray, stated: str | None) -> None:
    """The wrong domain would later be reported as lines that are out of order."""
    if stated == "images" and are_kspace(sample):
        raise InputError("the array was given as coil images, but holds k-space; give it as k-space")
    if stated == "kspace" and are_kspace(to_kspace(sample)):
        raise InputError("the array was given as k-space, but holds coil images; give it as images")


def _infer_domain(sample: np.ndarray) -> str:
    """Energy gathers in far fewer samples of k-space than of an image."""
    as_given, transformed = (float(np.mean(relative_power(data) ** 2)) for data in (sample, to_images(sample)))
    if max(as_given, transformed) < 3 * min(as_given, transformed):
        raise InputError('cannot tell k-space from coil images here; say `domain="kspace"` or `domain="images"`')
    return "kspace" if as_given > transformed else "images"


def _centring_shift(kspace: np.ndarray) -> tuple[int, ...]:
    """The roll that brings the echo from the ends, where a plain FFT leaves it, to the middle."""
    places = zip(echo_centre(kspace), kspace.shape[1:], strict=True)
    return tuple(n // 2 if min(centre, n - centre) <= n // 16 else 0 for centre, n in places)


def _origin_ramp(kspace: np.ndarray) -> np.ndarray | None:
    """The phase that moves the image by half its size, if a cross of air tears the object into four corners."""
    kspace = kspace / np.abs(kspace).max()
    floor = np.median(power(kspace).sum(0)[nonzero(kspace)])  # most of k-space is noise
    coarse = np.sqrt(np.maximum(power(to_images(calibration_region(kspace))).sum(0) - floor, 0))
    if not all(np.median(view[len(view) // 2]) < 0.2 * np.quantile(view[0], 0.75) for view in (coarse, coarse.T)):
        return None
    x, y = (np.exp(2j * np.pi * (np.arange(n) - n // 2) * (n // 2) / n) for n in kspace.shape[1:])
    return np.outer(x, y).astype(np.complex64)


def _x_is_readout(kspace: np.ndarray) -> bool:
    """Lines are skipped only across the readout, and the receiver damps the noise only at the readout's ends."""
    measured = nonzero(kspace)
    skips_x, skips_y = (has_holes(measured, axis) for axis in (0, 1))
    if skips_x or skips_y:
        return skips_y
    energy = relative_power(to_images(kspace))
    ends = [0, 1, -2, -1]
    return bool(np.median(energy[ends]) < 0.7 * np.median(energy[:, ends]))
