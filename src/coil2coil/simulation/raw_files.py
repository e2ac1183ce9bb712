"""Writing simulated raw files, in fastMRI's layout, with the truth and a second noisy copy beside each."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py
import numpy as np

from coil2coil.coils.fourier import to_kspace
from coil2coil.coils.sense import Unfolding, coil_inner_product
from coil2coil.coils.whitening import correlation
from coil2coil.errors import InputError
from coil2coil.files import atomic_write
from coil2coil.formats.volumes.nifti import is_oriented, volume_writer, voxel_steps
from coil2coil.raw.calibration import Calibrator
from coil2coil.raw.layout import Layout
from coil2coil.raw.limits import check_size
from coil2coil.raw.nifti_grid import make_header, read_first_volume
from coil2coil.raw.readers import data_file, errors_naming_file, is_raw, path_without_identifiers, read_scan
from coil2coil.raw.readers.fastmri import AFFINE
from coil2coil.raw.scan import Geometry
from coil2coil.raw.scan_files import truth_files
from coil2coil.series.brain_extraction import brain_mask
from coil2coil.simulation.coil_arrays import channel_covariance
from coil2coil.simulation.coil_data import Truth, bright_voxels, lay_coils
from coil2coil.simulation.raw_file_settings import SimulationSettings

MIN_FILES = 4
"""By default at least so many files are written, so that even one volume spans the ranges of SNR and coils."""
MIN_SLAB_CONTENT = 0.75
"""A slab is drawn from among those with at least this share of the fullest slab's tissue."""


@dataclass(frozen=True)
class _Slab:
    """The noise-free content of one file, and which of its source's slices it is."""

    truth: Truth
    geometry: Geometry
    slices: slice


@dataclass(frozen=True)
class SimulatedFile:
    """A raw file that was written, with its truth and the covariance of its noise."""

    path: Path
    truth: Truth
    covariance: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of its coil images, (n_slices, n_coils, rows, cols)."""
        return self.truth.maps.shape

    @property
    def snr(self) -> float:
        return self.truth.snr(self.covariance)

    @property
    def max_correlation(self) -> float:
        """The highest correlation between two channels, after the covariance was made positive definite."""
        return float(correlation(self.covariance).max())


def simulate(
    sources: Sequence[Path],
    folder: Path,
    settings: SimulationSettings,
    *,
    layout: Layout | None = None,
    overwrite: bool = False,
) -> Iterator[SimulatedFile]:
    """Write a raw file for each copy of each magnitude volume or raw scan. SNR and coil count vary over the files."""
    copies = settings.copies or math.ceil(MIN_FILES / len(sources))
    jobs = [source for source in sources for _ in range(copies)]
    paths = [folder / f"{source.name.split('.')[0]}_{number:03}.h5" for number, source in enumerate(jobs)]
    inputs = {source.resolve() for source in sources}
    for path in (file for raw in paths for file in (raw, *truth_files(raw).values())):
        if path.exists() and (not overwrite or path.resolve() in inputs):
            remedy = "choose another folder" if overwrite else "choose another folder, or add `overwrite=True`"
            raise InputError(f"{path} exists; {remedy}")
    for source in sources:  # a bad source stops the run before anything is written
        if not data_file(source).exists():
            raise InputError(f"{source}: no such file; check the path")
        _load(source, replace(settings, n_slices=1, brain=False), 2, np.random.default_rng(0), layout)

    rng = np.random.default_rng(settings.seed)
    snrs = _log_spaced(settings.snr, len(jobs), rng)
    coil_counts = _log_spaced(settings.coils, len(jobs), rng)
    for source, path, snr, n_coils, own in zip(jobs, paths, snrs, coil_counts, rng.spawn(len(jobs)), strict=True):
        truth, geometry = _load(source, settings, round(n_coils), own, layout)
        covariance = channel_covariance(truth.maps.shape[1], settings.max_correlation, own)
        if settings.sigma is None:
            covariance = truth.covariance_for_snr(covariance, snr)
        else:
            covariance = truth.paper_covariance(covariance, settings.sigma)
        _write(path, truth, covariance, geometry, own)
        yield SimulatedFile(path, truth, covariance)


def _log_spaced(limits: tuple[float, float], count: int, rng: np.random.Generator) -> np.ndarray:
    """Space `count` values evenly on a log scale between the limits, in random order."""
    low, high = limits
    return rng.permutation(np.geomspace(low, high, count)) if count > 1 else np.array([math.sqrt(low * high)])


def _choose_slices(areas: np.ndarray, n_slices: int, rng: np.random.Generator) -> slice:
    """Draw adjacent slices at a random place among those with much tissue. `areas` measures each slice's tissue."""
    count = min(n_slices or len(areas), len(areas))
    sums = np.convolve(areas, np.ones(count), "valid")
    start = int(rng.choice(np.flatnonzero(sums >= MIN_SLAB_CONTENT * sums.max())))
    return slice(start, start + count)


def _load(
    source: Path, settings: SimulationSettings, n_coils: int, rng: np.random.Generator, layout: Layout | None
) -> tuple[Truth, Geometry]:
    """Take a slab of the source, with its coils and the tissue that sets the noise level."""
    if is_raw(data_file(source)):
        with errors_naming_file(source):
            slab = _from_raw(source, settings.n_slices, rng, layout)
    else:
        slab = _from_volume(source, settings.n_slices, n_coils, rng)
    truth, geometry = slab.truth, slab.geometry
    if geometry.affine is not None:
        affine = geometry.affine.copy()
        affine[:3, 3] += slab.slices.start * affine[:3, 2]
        geometry = replace(geometry, affine=affine)
    if settings.phase_spread is not None:
        truth = truth.aligned(settings.phase_spread, rng)
    if settings.brain:
        truth = replace(truth, tissue=brain_mask(np.abs(truth.images), geometry.voxel_size))
    if not truth.tissue.any():
        raise InputError(
            f"{path_without_identifiers(source)}: holds no tissue to set the noise level by; give an image of anatomy"
        )
    return truth, geometry


def _from_volume(source: Path, n_slices: int, n_coils: int, rng: np.random.Generator) -> _Slab:
    """Take a magnitude volume as the truth, and simulate the coils."""
    volume, header = read_first_volume(source)
    stack = np.abs(volume.T)
    with errors_naming_file(source):
        check_size((n_coils, *stack.shape[1:]))
    slices = _choose_slices(bright_voxels(stack).sum((1, 2)), n_slices, rng)
    geometry = Geometry()
    if (steps := voxel_steps(header)) is not None:
        col, row, thickness = np.linalg.norm(steps, axis=0).tolist()
        geometry = Geometry((thickness, row, col), header.get_best_affine() if is_oriented(header) else None)
    return _Slab(lay_coils(stack[slices], n_coils, rng), geometry, slices)


def _from_raw(source: Path, n_slices: int, rng: np.random.Generator, layout: Layout | None) -> _Slab:
    """Keep a scan's own maps, and take the combination of all its channels as the truth, as the paper does."""
    scan = read_scan(source, layout)
    calibrator = Calibrator(scan)
    if len(calibrator.active_coils) == 1 or calibrator.sampling.acceleration > 1:
        raise InputError("only a fully sampled scan with several coils can serve as a truth")
    areas = np.array([np.abs(calibrator.read(0, index).kspace).max() for index in range(scan.n_slices)])
    slices = _choose_slices(areas, n_slices, rng)
    found = [calibrator.calibrate(0, index) for index in range(scan.n_slices)[slices]]
    images = np.stack([coil_inner_product(each.slice.maps, each.slice.images) for each in found])
    truth = Truth(images, np.stack([each.slice.maps for each in found]), np.stack([each.tissue for each in found]))
    return _Slab(truth, Geometry(scan.spacing, scan.geometry.affine), slices)


def _write(path: Path, truth: Truth, covariance: np.ndarray, geometry: Geometry, rng: np.random.Generator) -> None:
    """Write the truth, a second noisy copy and the raw file. The raw file comes last, so it never lacks its truth."""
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
