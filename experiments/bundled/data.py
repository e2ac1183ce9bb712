"""The real data that the bundled model learns from: magnitude volumes for the anatomy, and two raw slices."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from coil2coil.coils.coil_slice import CoilSlice
from coil2coil.coils.training_pairs import null_pair
from coil2coil.denoising.neighbours import with_neighbours
from coil2coil.files import atomic_write
from coil2coil.raw.calibration import calibrate
from coil2coil.raw.readers import read_scan
from coil2coil.simulation.anatomy import TISSUE, Slab, Volume
from coil2coil.simulation.random_draws import log_uniform
from coil2coil.simulation.scans import Anatomy
from coil2coil.training.data.examples import Example
from coil2coil.training.data.simulated_patches import LABELLED

MANIFEST = Path(__file__).with_name("manifest.json")

Denoise = Callable[[np.ndarray, tuple[float, ...]], np.ndarray]
"""Maps (slices, rows, columns) and the voxel size to the denoised slices."""


@dataclass(frozen=True)
class Files:
    """The manifest's files, by their use."""

    training: list[Path]
    validation: list[Path]
    raw: list[Path]


def checked_files(data: Path, manifest: Path) -> Files:
    """The files that the manifest lists. Nothing else is read, and a file with another hash stops the build."""
    files = Files([], [], [])
    for entry in json.loads(manifest.read_text()):
        path = data / entry["file"]
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != entry["sha256"]:
            raise SystemExit(f"{path} is missing, or is not the file that {manifest} lists")
        getattr(files, entry["use"]).append(path)
    return files


def _read(path: Path) -> tuple[np.ndarray, tuple[float, ...]]:
    """The image (slices, rows, columns) with tissue near 1, and its voxel size."""
    source = nib.load(path)
    image = np.ascontiguousarray(np.moveaxis(source.get_fdata(dtype=np.float32), 2, 0))
    sample = image[:, ::4, ::4]
    image /= sample[sample > 0.15 * np.percentile(sample, 99)].mean()
    rows, columns, spacing = map(float, source.header.get_zooms()[:3])
    return image, (spacing, rows, columns)


def store_residual(path: Path, denoise: Denoise, folder: Path) -> None:
    """Keep in `folder` what `denoise` takes out of a volume, unless it is there already."""
    target = folder / f"{path.name}.npy"
    if not target.exists():
        image, voxel_size = _read(path)
        with atomic_write(target) as stream:
            np.save(stream, (image - denoise(image, voxel_size)).astype(np.float32))


def load_volume(path: Path, folder: Path) -> Volume:
    """A volume with the residual that `store_residual` left in `folder`."""
    image, voxel_size = _read(path)
    residual = np.load(folder / f"{path.name}.npy")
    return Volume(image, voxel_size, residual, float(residual[image > TISSUE].std()))


def with_featureless(anatomy: Anatomy, share: float) -> Anatomy:
    """Replace this share of the slabs by uniform tissue."""

    def draw(shape: tuple[int, int, int], snr: float, large_voxels: bool, rng: np.random.Generator) -> Slab:
        if share and rng.random() < share:
            return Slab(np.ones(shape, np.float32), snr)
        return anatomy(shape, snr, large_voxels, rng)

    return draw


def load_raw_slices(paths: list[Path]) -> list[CoilSlice]:
    return [coils for path in paths for coils in calibrate(read_scan(path))]


def draw_real_pair(coils: CoilSlice, neighbours: int, rng: np.random.Generator) -> Example:
    """A null-space pair from a real slice, laid out as a simulated patch with no neighbours."""
    a = log_uniform(rng, 1, 5)
    pair = null_pair(coils, rng, a=a)
    sigma = np.sqrt(coils.unfolding().variance * (1 + a**2) / 2)
    scale = pair.input[pair.mask].mean()
    slices = with_neighbours(pair.input[None], 0, neighbours, 0)
    is_centre = np.equal(LABELLED, 0)[:, None, None]
    return Example(slices / scale, is_centre * pair.label / scale, is_centre * pair.mask, noise=sigma[None] / scale)
