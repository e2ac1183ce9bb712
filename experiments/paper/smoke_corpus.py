"""The smoke budget's data: generated heads in fastMRI's layout, as DICOM, and as repeats."""

import tempfile
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pydicom

from coil2coil.files import atomic_write
from coil2coil.simulation.head_phantom import head_phantom
from coil2coil.simulation.raw_file_settings import SimulationSettings
from coil2coil.simulation.raw_files import simulate
from experiments.paper.corpus import Corpus, fastmri_corpus, millimetre_image, save_nifti

CONTRASTS = {"multicoil_train": ("T1", "T1", "T2"), "multicoil_val": ("T1", "T2", "FLAIR")}
"""The scans in each of fastMRI's folders. The first is for validation, and must have the unseen contrast."""
GAMMA = {"T1": 1, "T2": 0.5, "FLAIR": 0.7}
"""The contrasts differ only by this exponent on the grey scale."""
N_SLICES, HEAD_SIDE, MARGIN = 4, 56, 4
VOXEL_SIZE = [3.0, 3.0, 3.0]
IMAGE_NOISE = 0.08
"""The σ of the DICOM image and the repeats, where the brightest tissue is near 1."""
DICOM_SCALE = 1000
N_REPEATED_PEOPLE = 2


def _head(seed: int, contrast: str) -> np.ndarray:
    """Return a clean head, (x, y, z)."""
    head = head_phantom(N_SLICES, HEAD_SIDE, seed) ** GAMMA[contrast]
    return np.pad(head.T, [(MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)])


def _noisy_magnitude(clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    real, imaginary = rng.normal(0, IMAGE_NOISE, (2, *clean.shape))
    return np.hypot(clean + real, imaginary)


def _write_raw_scan(path: Path, contrast: str, seed: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        head = Path(scratch, "head.nii")
        save_nifti(head, millimetre_image(_head(seed, contrast), VOXEL_SIZE))
        settings = SimulationSettings(snr=(40, 40), coils=(6, 6), copies=1, seed=seed)
        next(simulate([head], Path(scratch), settings)).path.rename(path)


def _write_dicom(path: Path, seed: int) -> None:
    pixels = DICOM_SCALE * _noisy_magnitude(_head(seed, "T1")[..., 0].T, np.random.default_rng(seed))
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.MRImageStorage
    dataset.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", bits_stored=12)
    with atomic_write(path) as stream:
        dataset.save_as(stream, enforce_file_format=True)


def _write_repeats(path: Path, seed: int) -> None:
    twice = np.stack([_head(seed, "T1")] * 2, -1)
    save_nifti(path, millimetre_image(_noisy_magnitude(twice, np.random.default_rng(seed)), VOXEL_SIZE))


def generated_corpus(folder: Path) -> Corpus:
    """Write the data into a folder, unless the raw scans are there already. Every file shows another head."""
    seeds = count(1)
    for subfolder, contrasts in CONTRASTS.items():
        for contrast in contrasts:
            seed = next(seeds)
            path = folder / subfolder / f"file_brain_AX{contrast}_{seed}.h5"
            if not path.exists():
                _write_raw_scan(path, contrast, seed)
    dicom = folder / "head.dcm"
    _write_dicom(dicom, next(seeds))
    repeats = [folder / f"repeats{person}.nii" for person in range(N_REPEATED_PEOPLE)]
    for path in repeats:
        _write_repeats(path, next(seeds))
    about = "generated heads and a few steps of training, which test the code and say nothing of the methods"
    return replace(fastmri_corpus(folder, [dicom], repeats), about=about)
