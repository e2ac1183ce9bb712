"""The scans that the experiments start from."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np

from coil2coil.coils.fourier import centred, to_images, to_kspace
from coil2coil.errors import InputError
from coil2coil.files import atomic_write

VOLUMES = {
    "train": {
        "ms01": ("ms01_t1", "ms01_t2", "ms01_flair"),
        "ms04": ("ms04_t1", "ms04_t2", "ms04_flair"),
        "forrest02": ("forrest02_t1_3d",),
        "uiha": ("uiha_t1_3d",),
        "bmed360": ("brain_t1_stripped",),
    },
    "validation": {"ms12": ("ms12_t1", "ms12_t2", "ms12_flair")},
    "test": {
        name: (name,)
        for name in (
            *("ms03_flair", "ms09_flair", "stroke_flair", "adi_t2", "brain_pd", "colin27_t1", "brain_t1_seg3d"),
            *("crlab_t1", "philips1_t1_3d", "tumour1_t1gd", "tumour2_t1gd", "vs001_t1gd_3d"),
        )
    },
}
"""Each person's volumes."""
N_SLICES = {"train": 16, "validation": 4, "test": 5}
PIXEL, SPACING = 1.0, 3.0  # mm
NOISE_SCALE = 0.5
"""The noise laid over these volumes, over what the paper's formula gives. It brings the scores near the paper's."""
REAL_SCANS = ("brain_7ch_images.npz", "phantom_32ch.dat")
DICOM_SERIES = ("philips_classic/t1", "siemens_classic", "prostate_series")


@dataclass(frozen=True)
class Source:
    path: Path
    contrast: str
    person: str


@dataclass(frozen=True)
class Corpus:
    sources: dict[str, list[Source]]
    """For "train", "validation" and "test", with no person in two of them."""
    real: list[Path]
    """Raw scans to train on with no added noise."""
    dicom: list[Path]
    n_top_slices: int
    """Left out of every scan."""
    real_mask: str
    about: str
    noise_scale: float = 1.0

    def identity(self) -> str:
        files = [source.path for sources in self.sources.values() for source in sources] + self.real
        return hashlib.sha256(repr([(path.name, path.stat().st_size) for path in files]).encode()).hexdigest()[:16]


def fastmri(folder: Path, dicom: list[Path]) -> Corpus:
    """Every twentieth scan of the training folder chooses the learning rates. Each scan counts as one person."""

    def scans(*names: str) -> list[Source]:
        paths = next((found for name in names if (found := sorted((folder / name).glob("file_brain_*.h5")))), [])
        named = [(path, re.match(r"file_brain_AX(T1|T2|FLAIR)", path.name)) for path in paths]
        if len(sources := [Source(path, match[1], path.stem) for path, match in named if match]) < 2:
            raise InputError(f"{folder} lacks fastMRI's brain scans in {' or '.join(names)}; give the folder above it")
        return sources

    everyone, test = scans("multicoil_train"), scans("multicoil_test_full", "multicoil_val")
    train = [source for number, source in enumerate(everyone) if number % 20]
    sources = {"train": train, "validation": everyone[::20], "test": test}
    about = "raw scans in fastMRI's layout, with their own coils except where the number of coils is varied"
    return Corpus(sources, [source.path for source in train], dicom, 3, "brain", about)


def anatomy(data: Path, work: Path, dicom: list[Path]) -> Corpus:
    """Brain volumes, to be given simulated coils."""
    sources: dict[str, list[Source]] = {role: [] for role in VOLUMES}
    for role, people in VOLUMES.items():
        for person, name in ((person, name) for person, names in people.items() for name in names):
            if not (path := next(data.glob(f"anatomy/*/{name}.nii.gz"), None)):
                raise InputError(f"{data} has no {name}.nii.gz in anatomy; docs/paper.md says what --data must hold")
            if not (target := work / "anatomy" / f"{name}.nii").exists():
                save_nifti(target, _cleaner(nibabel.load(path), N_SLICES[role]))
            sources[role].append(Source(target, re.search("_(t1|t2|flair|pd)", name)[1].upper(), person))
    dicom = dicom or [path for series in DICOM_SERIES for path in sorted((data / "formats" / series).glob("*"))[:1]]
    real = [data / "raw" / name for name in REAL_SCANS]
    about = "simulated coils over real anatomy, so gaps and ranks compare with the paper's and absolute values do not"
    return Corpus(sources, real, dicom, 0, "object", about, NOISE_SCALE)


def save_nifti(path: Path, image: nibabel.Nifti1Image) -> None:
    with atomic_write(path) as stream:
        stream.write(image.to_bytes())


def millimetre_image(volume: np.ndarray, voxel_size: list[float]) -> nibabel.Nifti1Image:
    image = nibabel.Nifti1Image(volume.astype(np.float32), np.diag([*voxel_size, 1]))
    image.header.set_xyzt_units("mm")
    return image


def _cleaner(image: nibabel.Nifti1Image, n_slices: int) -> nibabel.Nifti1Image:
    """Slices of the upper brain, with k-space cropped so that less of the volume's own noise passes for truth."""
    *pixel, thickness = image.header.get_zooms()
    slices = np.asarray(image.dataobj, np.float32)[..., :: max(1, round(SPACING / thickness))]
    first = round(0.55 * slices.shape[2]) - n_slices // 2
    kspace = to_kspace(slices[..., first : first + n_slices], (0, 1))
    extents = np.multiply(kspace.shape[:2], pixel)
    kept = np.minimum(2 * np.round(extents / PIXEL / 2).astype(int), kspace.shape[:2])
    volume = np.abs(to_images(kspace[*map(centred, kspace.shape, kept)], (0, 1)))
    return millimetre_image(volume, [*(extents / kept), thickness * max(1, round(SPACING / thickness))])
