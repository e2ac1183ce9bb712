"""Reading a bare array: working out its axes, whether it holds k-space or coil images, and where its origin is."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from coil2coil.coils.espirit import calibration_region
from coil2coil.coils.fourier import squared_magnitude, to_images, to_kspace
from coil2coil.coils.sampling import echo_centre, has_holes, is_non_cartesian, nonzero, relative_power
from coil2coil.errors import InputError
from coil2coil.formats.classify.kspace import are_kspace
from coil2coil.raw.layout import AXES, Domain, Layout
from coil2coil.raw.limits import MAX_MATRIX, check_samples, check_size
from coil2coil.raw.readers.array_axes import SLAB_AXES, as_slab, infer_axes, match_axes
from coil2coil.raw.readers.array_extras import ArrayExtras
from coil2coil.raw.readers.line_order_file import LineOrder, read_line_order
from coil2coil.raw.readers.pulseq_arrays import scan_from_readout_array
from coil2coil.raw.readers.slabs import cache_last_slab, skips_partitions, slab_to_slices
from coil2coil.raw.scan import N_PROBES, Geometry, RawSlice, Scan

NON_CARTESIAN_REMEDY = "grid it first, for example with bart nufft, and give the coil images"
_PIECE_BYTES = 2**29


@dataclass(frozen=True)
class ArrayThresholds:
    """The numbers by which a bare array's conventions are inferred, all empirical."""

    min_concentration_ratio: float = 3
    """The energy must be this many times as concentrated in one domain as in the other."""
    uncentred_one_in: int = 16
    """An echo within this fraction of an axis from its end shows that k-space was not centred."""
    edge_quantile: float = 0.75
    max_middle_to_edge: float = 0.2
    """An image is not centred if its middle lines are darker than this share of that quantile of its first lines."""
    max_readout_end_energy: float = 0.7
    """The readout's ends, which the receiver damps, have less than this share of the energy at the other axis's."""


THRESHOLDS = ArrayThresholds()


class _Probe(NamedTuple):
    """What one slice or slab shows of the array's conventions."""

    plane: np.ndarray  # the (coil, x, y) plane with the most signal
    measured: np.ndarray  # (z, x, y) bool


@dataclass(frozen=True)
class _Convention:
    """How an array differs from centred k-space with the readout last.

    Attributes:
        domain: What it holds.
        shift: The roll along x and y that centres its k-space.
        ramp: The phase, (x, y), by which k-space is multiplied to centre its image, if that needs it.
        x_is_readout: Whether the readout runs along x.
    """

    domain: Domain
    shift: tuple[int, ...]
    ramp: np.ndarray | None
    x_is_readout: bool

    @classmethod
    def infer(cls, plane: np.ndarray, stated_domain: str | None) -> "_Convention":
        """Infer it from one (coil, x, y) plane, and refuse what is neither Cartesian k-space nor images."""
        if not np.isfinite(plane).all() or not plane.any():
            raise InputError("the array holds NaN, infinity or only zeros; export it again")
        _check_domain(plane, stated_domain)
        if stated_domain != Domain.IMAGES and is_non_cartesian(plane):
            raise InputError(
                "non-Cartesian k-space, such as radial or spiral: every readout holds the centre; "
                + NON_CARTESIAN_REMEDY
            )
        domain = Domain(stated_domain) if stated_domain else _infer_domain(plane)
        if domain is Domain.IMAGES:
            return cls(domain, (0, 0), None, _x_is_readout(to_kspace(plane)))
        shift = _centring_shift(plane)
        kspace = np.roll(plane, shift, (1, 2))
        ramp = _origin_ramp(kspace)
        return cls(domain, shift, ramp, _x_is_readout(kspace if ramp is None else kspace * ramp))

    @property
    def is_centred(self) -> bool:
        return self.ramp is None and not any(self.shift)

    def to_centred_kspace(self, slab: np.ndarray) -> None:
        """Convert (z, coil, x, y) in place, one plane at a time, so that a large slab is never copied."""
        for plane in slab:
            if self.domain is Domain.IMAGES:
                plane[:] = to_kspace(plane)
            if any(self.shift):
                plane[:] = np.roll(plane, self.shift, (1, 2))
            if self.ramp is not None:
                plane *= self.ramp

    def readout_last(self, slab: np.ndarray) -> np.ndarray:
        return slab.swapaxes(2, 3) if self.x_is_readout else slab


def scan_from_array(
    format: str,
    shape: tuple[int, ...],
    take: Callable[[tuple[Any, ...]], np.ndarray],
    layout: Layout,
    name: str = "",
    extras: ArrayExtras | None = None,
) -> Scan:
    """Make a scan over a complex array, which is read one slice or slab at a time.

    Args:
        format: The file format's name, for the user.
        shape: The array's.
        take: Reads a part of it, given an integer or a slice for every axis.
        layout: What the user states about it. The rest is inferred from a few slices.
        name: The array's name in its file, for the user.
        extras: Stand in for the companions that `layout` names.
    """
    extras = extras or ArrayExtras.from_files(layout.reference_lines, layout.noise_samples, layout.voxel_size)
    if layout.sequence is not None:
        check_samples(shape)
        return scan_from_readout_array(format, _gather(shape, take, [slice(None)] * len(shape)), layout, extras)
    axes = infer_axes(shape) if layout.axes is None else match_axes(shape, layout.axes)
    size = {axis: shape[axes.index(axis)] if axis in axes else 1 for axis in AXES}
    if max(size["x"], size["y"]) > MAX_MATRIX:
        raise InputError(
            f"the array {shape} has an axis past the limit of {MAX_MATRIX} samples, as a spiral's has, or a list "
            f"of non-Cartesian samples; {NON_CARTESIAN_REMEDY}"
        )
    check_size(tuple(size.values()))
    check_samples(size[axis] for axis in SLAB_AXES)

    order = None if layout.line_order is None else read_line_order(layout.line_order, (size["x"], size["y"]))

    def read_slab(volume: int, index: int) -> np.ndarray:
        """Read one slice or slab as (z, coil, x, y)."""
        fixed: dict[str, Any] = {"volume": volume, "slice": index, "": 0}
        values = _gather(shape, take, [fixed.get(axis, slice(None)) for axis in axes])
        values = as_slab(values, [axis for axis in axes if axis not in fixed])
        return values if order is None else _sort_lines(values, order)

    last_probed: dict[tuple[int, int], np.ndarray] = {}  # kept, since in a 3D scan it is the whole array

    def read_probe(index: int) -> _Probe:
        last_probed.clear()
        slab = last_probed[0, index] = read_slab(0, index)
        brightest = max(slab, key=lambda plane: np.abs(plane).sum())
        return _Probe(brightest.copy(), np.asarray(slab.any(1)))

    indices = np.unique(np.linspace(0, size["slice"] - 1, N_PROBES).round().astype(int))
    probe = max(map(read_probe, indices), key=lambda probe: np.abs(probe.plane).sum())
    convention = _Convention.infer(probe.plane, layout.domain)
    holds_images = convention.domain is Domain.IMAGES
    if holds_images and extras.reference_lines is not None:
        raise InputError("`reference_lines` go with k-space, and this array holds images; leave them out")
    measured_lines = np.asarray(probe.measured.any(1 if convention.x_is_readout else 2))
    turned = not holds_images and skips_partitions(measured_lines)

    @cache_last_slab
    def load_slab(volume: int, index: int) -> list[RawSlice]:
        values = last_probed.pop((volume, index)) if (volume, index) in last_probed else read_slab(volume, index)
        convention.to_centred_kspace(values)
        kspace = convention.readout_last(values)
        if holds_images:
            return [RawSlice(plane) for plane in kspace]
        reference = extras.reference(shape, axes, volume, index)
        if reference is not None:
            reference = convention.readout_last(reference if convention.ramp is None else reference * convention.ramp)
        return slab_to_slices(kspace, reference, turned=turned)

    spelled = ",".join(axis or "-" for axis in axes)
    notes = [f"read {name or 'the array'} {shape} as {convention.domain} with axes {spelled}"]
    if not convention.is_centred:
        notes.append("the array was not centred (fftshift); its k-space and its image were centred")
    depth = size["z"]
    rows, cols = (size["y"], size["x"]) if convention.x_is_readout else (size["x"], size["y"])
    geometry = Geometry(order=(2, 1, 0) if convention.x_is_readout else (1, 2, 0))
    if turned:
        geometry = geometry.turned(depth, depth)
        depth, cols = cols, depth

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
    """Copy a part of the array as complex64. `index` has an integer, or a whole slice, for every axis.

    The copy keeps the source's order in memory, since transposing gigabytes takes far longer than reading them. A large
    one is made piece by piece, so that a mapped file is never all in memory beside it.
    """
    free = [axis for axis, part in enumerate(index) if isinstance(part, slice)]
    corner = take(tuple(slice(2) if isinstance(part, slice) else part for part in index))
    values = np.empty_like(np.asarray(corner), np.complex64, shape=[shape[axis] for axis in free])
    count = 1 + values.nbytes // _PIECE_BYTES

    def pieces(axis: int) -> list[slice]:
        return [slice(shape[axis] * k // count, shape[axis] * (k + 1) // count) for k in range(count)]

    first_axis, last_axis = free[0], free[-1]  # both are cut, since either may be the file's slowest
    piece_index = list(index)
    for first, last in product(pieces(first_axis), pieces(last_axis)):
        piece_index[first_axis] = first
        piece_index[last_axis] = last
        values[first, ..., last] = take(tuple(piece_index))
    return values


def _sort_lines(values: np.ndarray, stated: LineOrder) -> np.ndarray:
    """Put the lines of (z, coil, x, y) in the stated order.

    If x and y are equally long, the lines run along the axis whose log energy profile the sorting smooths more.
    """
    lines = stated.lines
    if stated.echoes.any() or np.any(stated.is_reversed) or not np.array_equal(np.sort(lines), np.arange(len(lines))):
        raise InputError("for an array, `line_order` lists each line once; give its echoes an axis of their own")
    order = np.argsort(lines)
    energy = relative_power(values.swapaxes(0, 1)).sum(0)

    def smoothing(axis: int) -> float:
        profile = np.log(energy.sum(3 - axis) + 1e-12)
        return float(np.abs(np.diff(profile)).sum() - np.abs(np.diff(profile[order])).sum())

    return values.take(order, max((axis for axis in (2, 3) if values.shape[axis] == len(lines)), key=smoothing))


def _check_domain(sample: np.ndarray, stated: str | None) -> None:
    """Refuse a stated domain that the data contradict. It would later be reported as lines that are out of order."""
    if stated == Domain.IMAGES and are_kspace(sample):
        raise InputError("the array was given as coil images, but holds k-space; give it as k-space")
    if stated == Domain.KSPACE and are_kspace(to_kspace(sample)):
        raise InputError("the array was given as k-space, but holds coil images; give it as images")


def _infer_domain(sample: np.ndarray) -> Domain:
    """Tell k-space from images by mean(e²) / mean(e)² of the energy e, which gathers in few samples of k-space."""
    as_given = float(np.mean(relative_power(sample) ** 2))
    transformed = float(np.mean(relative_power(to_images(sample)) ** 2))
    if max(as_given, transformed) < THRESHOLDS.min_concentration_ratio * min(as_given, transformed):
        raise InputError('cannot tell k-space from coil images here; say `domain="kspace"` or `domain="images"`')
    return Domain.KSPACE if as_given > transformed else Domain.IMAGES


def _centring_shift(kspace: np.ndarray) -> tuple[int, ...]:
    """The roll that brings the echo from the ends, where a plain FFT leaves it, to the middle."""
    places = zip(echo_centre(kspace), kspace.shape[1:], strict=True)
    return tuple(n // 2 if min(centre, n - centre) <= n // THRESHOLDS.uncentred_one_in else 0 for centre, n in places)


def _origin_ramp(kspace: np.ndarray) -> np.ndarray | None:
    """Return the k-space phase, (x, y), that moves the image by half its size, or None if the image is centred.

    An image with its origin in a corner shows a cross of air, which tears the object into the four corners.
    """
    kspace = kspace / np.abs(kspace).max()
    floor = np.median(squared_magnitude(kspace).sum(0)[nonzero(kspace)])  # most of k-space is noise
    coarse = np.sqrt(np.maximum(squared_magnitude(to_images(calibration_region(kspace))).sum(0) - floor, 0))
    for view in (coarse, coarse.T):
        edge = np.quantile(view[0], THRESHOLDS.edge_quantile)
        if np.median(view[len(view) // 2]) >= THRESHOLDS.max_middle_to_edge * edge:
            return None
    x, y = (np.exp(2j * np.pi * (np.arange(n) - n // 2) * (n // 2) / n) for n in kspace.shape[1:])
    return np.outer(x, y).astype(np.complex64)


def _x_is_readout(kspace: np.ndarray) -> bool:
    """Find the readout axis. Lines are skipped only across it, and the receiver damps the noise only at its ends."""
    measured = nonzero(kspace)
    skips_x, skips_y = has_holes(measured, 0), has_holes(measured, 1)
    if skips_x or skips_y:
        return skips_y
    energy = relative_power(to_images(kspace))
    ends = [0, 1, -2, -1]
    return bool(np.median(energy[ends]) < THRESHOLDS.max_readout_end_energy * np.median(energy[:, ends]))
