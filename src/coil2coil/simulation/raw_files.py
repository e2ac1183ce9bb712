"""Writing simulated raw files, in fastMRI's layout, with the truth and a second noisy copy beside each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from coil2coil.coils.brain import brain_mask
from coil2coil.coils.fourier import to_kspace
from coil2coil.coils.sense import Unfolding, inner
from coil2coil.coils.whitening import correlation
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.formats.nifti import is_oriented, volume_writer, voxel_steps
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.fingerprint import truth_files
from coil2coil.raw.grid import make_header, read_first_volume
from coil2coil.raw.layout import Layout
from coil2coil.raw.readers import data_file, is_raw, naming, read_scan, shown
from coil2coil.raw.readers.fastmri import AFFINE
from coil2coil.raw.scan import MOST_COILS, Geometry, check_size
from coil2coil.simulation.coil_arrays import channel_covariance
from coil2coil.simulation.coil_data import Truth, bright_voxels, lay_coils

_FEWEST_FILES = 4  # so that even one volume spans the ranges


@dataclass(frozen=True, kw_only=True)
class Simulation:
    snr: tuple[float, float] = (3.0, 40.0)
    sigma: float | None = None  # the paper's noise model, in place of `snr`
    coils: tuple[int, int] = (4, 32)
    max_correlation: float = 0.2
    n_slices: int = 16  # adjacent ones; 0 takes all
    copies: int | None = None
    brain: bool = False  # whether the signal that sets the noise is the brain's, as in the paper, or all tissue's
    phase_spread: float | None = None  # see `Truth.aligned`; None leaves each coil its own phase
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.snr[0] <= self.snr[1] < math.inf or not (self.sigma is None or 0 < self.sigma < math.inf):
            raise InputError("`snr` and `sigma` must be above 0, and a range goes from low to high, as in 3:40")
        if not 2 <= self.coils[0] <= self.coils[1] <= MOST_COILS:
            raise InputError(f"`coils` must be from 2 to {MOST_COILS}, and a range goes from low to high, as in 4:32")
        if not 0 <= self.max_correlation < 1:
            raise InputError("`max_correlation` must be from 0 to below 1")


@dataclass(frozen=True)
class Simulated:
    path: Path
    truth: Truth
    covariance: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """(n_slices, n_coils, rows, cols)"""
        return self.truth.maps.shape

    @property
    def snr(self) -> float:
        return self.truth.snr(self.covariance)

    @property
    def max_correlation(self) -> float:
        """As used, after making the covariance valid."""
        return float(correlation(self.covariance).max())


def simulate(
    sources: Sequence[Path],
    folder: Path,
    settings: Simulation,
    *,
    layout: Layout | None = None,
    overwrite: bool = False,
) -> Iterator[Simulated]:
    """One raw file for each copy of each magnitude volume or raw scan. SNR and coil count are spread over the files."""
    copies = settings.copies or math.ceil(_FEWEST_FILES / len(sources))
    jobs = [source for source in sources for _ in range(copies)]
    paths = [folder / f"{source.name.split('.')[0]}_{number:03}.h5" for number, source in enumerate(jobs)]
    inputs = {source.resolve() for source in sources}
    for path in (file for raw in paths for file in (raw, *truth_files(raw).values())):
        if path.exists() and (not overwrite or path.resolve() in inputs):
            raise InputError(f"{path} exists; choose another folder{'' if overwrite else ', or add `overwrite=True`'}")
    for source in sources:  # a bad source stops the run before anything is written
        _load(source, replace(settings, n_slices=1, brain=False), 2, np.random.default_rng(0), layout)

    rng = np.random.default_rng(settings.seed)
    snrs, coil_counts = (_spread(limits, len(jobs), rng) for limits in (settings.snr, settings.coils))
    for source, path, snr, n_coils, own in zip(jobs, paths, snrs, coil_counts, rng.spawn(len(jobs)), strict=True):
        truth, geometry = _load(source, settings, round(n_coils), own, layout)
        covariance = channel_covariance(truth.maps.shape[1], settings.max_correlation, own)
        if settings.sigma is None:
            covariance = truth.covariance_for_snr(covariance, snr)
        else:
            covariance = truth.paper_covariance(covariance, settings.sigma)
        _write(path, truth, covariance, geometry, own)
        yield Simulated(path, truth, covariance)


def _spread(limits: tuple[float, float], count: int, rng: np.random.Generator) -> np.ndarray:
    """Evenly on a log scale, in random order."""
    low, high = limits
    return rng.permutation(np.geomspace(low, high, count)) if count > 1 else np.array([math.sqrt(low * high)])


def _slab(areas: np.ndarray, n_slices: int, rng: np.random.Generator) -> slice:
    """Adjacent slices, at a random place among those with much tissue."""
    count = min(n_slices or len(areas), len(areas))
    sums = np.convolve(areas, np.ones(count), "valid")
    start = int(rng.choice(np.flatnonzero(sums >= 0.75 * sums.max())))
    return slice(start, start + count)


def _load(
    source: Path, settings: Simulation, n_coils: int, rng: np.random.Generator, layout: Layout | None
) -> tuple[Truth, Geometry]:
    if is_raw(data_file(source)):
        with naming(source):
            truth, geometry, slab = _from_raw(source, settings.n_slices, rng, layout)
    else:
        volume, header = read_first_volume(source)
        stack, steps = np.abs(volume.T), voxel_steps(header)
        with naming(source):
            check_size((n_coils, *stack.shape[1:]))
        slab = _slab(bright_voxels(stack).sum((1, 2)), settings.n_slices, rng)
        truth, geometry = lay_coils(stack[slab], n_coils, rng), Geometry()
        if steps is not None:
            col, row, thickness = np.linalg.norm(steps, axis=0).tolist()
            geometry = Geometry((thickness, row, col), header.get_best_affine() if is_oriented(header) else None)
    if geometry.affine is not None:
        affine = geometry.affine.copy()
        affine[:3, 3] += slab.start * affine[:3, 2]
        geometry = replace(geometry, affine=affine)
    if settings.phase_spread is not None:
        truth = truth.aligned(settings.phase_spread, rng)
    if settings.brain:
        truth = replace(truth, tissue=brain_mask(np.abs(truth.images), geometry.voxel_size))
    if not truth.tissue.any():
        raise InputError(f"{shown(source)}: holds no tissue to set the noise level by; give an image of anatomy")
    return truth, geometry


def _from_raw(
    source: Path, n_slices: int, rng: np.random.Generator, layout: Layout | None
) -> tuple[Truth, Geometry, slice]:
    """As in the paper: the scan's own maps, and the combination of all its channels as the truth."""
    scan = read_scan(source, layout)
    calibrator = Calibrator(scan)
    if len(calibrator.live) == 1 or calibrator.sampling.acceleration > 1:
        raise InputError("only a fully sampled scan with several coils can serve as a truth")
    areas = np.array([np.abs(calibrator.read(0, index).kspace).max() for index in range(scan.n_slices)])
    slab = _slab(areas, n_slices, rng)
    found = [calibrator.calibrate(0, index) for index in range(scan.n_slices)[slab]]
    images = np.stack([inner(each.slice.maps, each.slice.images) for each in found])
    truth = Truth(images, np.stack([each.slice.maps for each in found]), np.stack([each.tissue for each in found]))
    return truth, Geometry(scan.spacing, scan.geometry.affine), slab


def _write(path: Path, truth: Truth, covariance: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> None:
    """The raw file comes last, so that it never lacks its truth."""
    n_slices, n_coils, rows, cols = truth.maps.shape
    second = [Unfolding(truth.noisy(i, covariance, rng), truth.maps[i], covariance).image for i in range(n_slices)]
    for name, stack in ("clean", truth.images), ("second", np.stack(second)):
        header = make_header(geometry, (1, n_slices, rows, cols))
        with atomic_write(truth_files(path)[name]) as stream, volume_writer(stream, header, gzip=True) as append:
            append(geometry.to_volume(np.abs(stack)).T)
    with atomic_write(path) as stream, h5py.File(stream, "w") as file:
        kspace = file.create_dataset("kspace", (n_slices, n_coils, cols, rows), np.complex64)
        for index in range(n_slices):
            kspace[index] = to_kspace(truth.noisy(index, covariance, rng)).swapaxes(1, 2)
        thickness, row, col = geometry.voxel_size or (0, 0, 0)
        space = (
            f"<matrixSize><x>{cols}</x><y>{rows}</y><z>1</z></matrixSize>"
            f"<fieldOfView_mm><x>{cols * col}</x><y>{rows * row}</y><z>{thickness}</z></fieldOfView_mm>"
        )
        file["ismrmrd_header"] = (
            f'<ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding><encodedSpace>{space}</encodedSpace>'
            f"<reconSpace>{space}</reconSpace><trajectory>cartesian</trajectory></encoding></ismrmrdHeader>"
        )
        if geometry.affine is not None:
            file.attrs[AFFINE] = geometry.affine
